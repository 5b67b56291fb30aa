import pytest

import qpmsim

CLEAN = 'kind = "through-focus"\nwavelength_um = 0.55\nna = 0.4\npixel_um = 0.3\ndefocus_um = [-4, 4]\n'


def load(tmp_path, text, encoding="utf-8"):
    (tmp_path / "scope.toml").write_bytes(text.encode(encoding))
    return qpmsim.load_microscope(tmp_path / "scope.toml")


def test_windows_file_reads_like_a_clean_one(tmp_path):
    windows = load(tmp_path, "# 0.55 µm\r\n" + CLEAN.replace("\n", "\r\n"), "utf-8-sig").to_table()
    assert windows == load(tmp_path, CLEAN).to_table()
    assert windows["defocus_um"] == [-4, 4]


@pytest.mark.parametrize("name", ["ozaki2019", "li2021"])
def test_presets_survive_a_round_trip(name):
    scope = qpmsim.load_microscope(name)
    assert type(scope).from_table(scope.to_table()).to_table() == scope.to_table()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN.replace("0.55", "550"), "`wavelength_um` = 550 .* micrometres"),
        (CLEAN.replace("0.55", "5.5e-7"), "`wavelength_um`"),
        (CLEAN.replace("0.3", "300"), "`pixel_um` = 300"),
        (CLEAN.replace("[-4, 4]", "[-4000, 4000]"), "`defocus_um`.*micrometres"),
        (CLEAN.replace("0.4", "1.2"), "`na` = 1.2 exceeds `immersion_index`"),
        (CLEAN.replace("0.4", '"0.4"'), "`na` must be a number"),
        (CLEAN.replace("0.4", "true"), "`na` must be a number"),
        (CLEAN.replace("0.4", "nan"), "`na` must be finite"),
        (CLEAN.replace("0.4", "0,4"), "not valid TOML.*line 3"),
        (CLEAN.replace("na =", "NA ="), "unknown key `NA`; did you mean `na`"),
        (CLEAN.replace("na = 0.4\n", ""), "`na` is missing"),
        (CLEAN.replace("[-4, 4]", "[]"), "`defocus_um` must be a list"),
        (CLEAN.replace("[-4, 4]", "[1, [2]]"), "`defocus_um` must be a list"),
        (CLEAN.replace("through-focus", "through_focus"), "did you mean `through-focus`"),
        (CLEAN.replace("kind", "# kind"), "`kind` is missing"),
        (CLEAN + "coherance = 0.5", "did you mean `coherence`"),
        (CLEAN + "coherence = 1.5", "`coherence` = 1.5"),
        (CLEAN + "bandwidth_um = 20", "`bandwidth_um` = 20"),
        (CLEAN + "steps_deg = [0, 90]", "unknown key `steps_deg`"),
        (CLEAN + "format_version = 2", "`format_version`"),
        (CLEAN + "aberrations_um = {sperical = 0.1}", "did you mean `spherical`"),
        (CLEAN + "[camera]\nphoton = 5", r"in \[camera\], unknown key `photon`"),
        (CLEAN + "[camera]\nphotons = 8000\nbit_depth = 12", "saturates"),
        (CLEAN + "[flaws]\nstep_error = 0.1", "unknown key `step_error`"),
        (CLEAN.replace("[-4, 4]", "[-4, 0, 4]") + "[flipping]", "two planes"),
    ],
)
def test_impossible_settings_get_one_line(tmp_path, text, message):
    with pytest.raises(qpmsim.InputError, match=f"scope.toml: .*{message}") as caught:
        load(tmp_path, text)
    assert "\n" not in str(caught.value)


def test_unknown_preset_lists_the_known_ones():
    with pytest.raises(qpmsim.InputError, match="li2021, ozaki2019"):
        qpmsim.load_microscope("ozaki")


def test_replace_checks_names_and_values():
    scope = qpmsim.load_microscope("li2021")
    with pytest.raises(qpmsim.InputError, match="did you mean `focus_um`"):
        scope.replace(focus=1)
    with pytest.raises(qpmsim.InputError, match="exceeds"):
        scope.replace(na=1.4)
