"""The examples run, and the docs' Python and TOML are what the product accepts."""

import re
import runpy
import tomllib
from pathlib import Path

import pytest

import phantoms
import qpmlab
import qpmsim
from qpmlab.sweeps.running import checked_axes
from qpmlab.sweeps.specimens import set_up

ROOT = Path(__file__).resolve().parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(encoding="utf-8"), re.DOTALL | re.MULTILINE)


def test_round_trip_example():
    example = runpy.run_path(str(ROOT / "examples/round_trip.py"))
    assert example["found_pg"] == pytest.approx(float(example["true_pg"]), rel=0.04)


def test_readme_shows_the_sweep_example():
    assert blocks(ROOT / "README.md", "python")[0] in (ROOT / "examples/three_way_sweep.py").read_text(encoding="utf-8")


def test_fit_focus_example():
    assert runpy.run_path(str(ROOT / "examples/fit_focus.py"))["focus_um"] == pytest.approx(1.2, abs=0.01)


def test_sweep_example():
    error_nm = runpy.run_path(str(ROOT / "examples/three_way_sweep.py"))["found"].rmse_nm.mean(["bump_height", "cell"])
    assert (error_nm.diff("photons") < 0).all() and error_nm[0, -1] > error_nm[2, -1]


def test_augmentation_example():
    example = runpy.run_path(str(ROOT / "examples/augment_measured.py"))
    assert min(example["masses_pg"]) < example["measured"].dry_mass_pg < max(example["masses_pg"])


def test_python_page_runs():
    names = {}
    exec("\n".join(blocks(ROOT / "docs/python.md", "python")), names)
    assert names["stack"].shape == (5, 2, 96, 96)


def test_classifiers_page_runs():
    names = {}
    exec("\n".join(blocks(ROOT / "docs/classifiers.md", "python")), names)
    assert abs(names["slopes"]).max() > 0 == abs(names["slopes"][names["dome_um"][0] == 0]).max()


def test_property_example():
    runpy.run_path(str(ROOT / "examples/property_test.py"))["test_within_5_nm"]()
    assert blocks(ROOT / "docs/strategies.md", "python")[0] in (ROOT / "examples/property_test.py").read_text("utf-8")


def test_phantoms_page_runs():
    names = {}
    exec("\n".join(blocks(ROOT / "docs/phantoms.md", "python")), names)
    assert names["stages"][-1] == "daughters"
    assert names["changed"].truth(0.3).dry_mass_pg == pytest.approx(
        0.8 * float(names["derived"].amounts(0.3)[1]) / 0.18
    )


@pytest.mark.parametrize("text", [block for page in PAGES for block in blocks(page, "toml")])
def test_toml_blocks_load(tmp_path, text):
    (tmp_path / "block.toml").write_text(text, encoding="utf-8")
    if "[axes]" in text:
        study = tomllib.loads(text)
        setup = set_up(study["cells"], study["scope"], study["repeats"], study["seed"], study["fidelity"])
        assert len(checked_axes(study["axes"], setup, None, 0)) == 400
    elif "[[cells]]" in text:
        assert qpmlab.load_recipe(tmp_path / "block.toml").draw(0, 0).label
    elif "population =" in text:
        assert phantoms.load_population(tmp_path / "block.toml").extremes
    else:
        load = qpmsim.load_microscope if "wavelength_um" in text else phantoms.load_phantom
        assert load(tmp_path / "block.toml").to_table()
