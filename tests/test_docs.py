"""The examples and the docs' snippets run, and the docs name what the product has."""

import importlib
import re
import runpy
import tomllib
from pathlib import Path

import numpy as np
import pytest
import typer

import phantoms
import qpmlab
import qpmsim
from qpmlab.cli import app
from qpmlab.sweeps.running import checked_axes
from qpmlab.sweeps.specimens import set_up

ROOT = Path(__file__).resolve().parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(encoding="utf-8"), re.DOTALL | re.MULTILINE)


def test_tutorials_run(run):
    text, names = (ROOT / "docs/tutorials.md").read_text(encoding="utf-8"), {}
    for language, block in re.findall(r"^```(\w+)\n(.*?)^```", text, re.DOTALL | re.MULTILINE):
        if language == "sh":
            for line in block.splitlines():
                run(line.removeprefix("qpmsim "))
        elif language == "python":
            exec(block, names)
        else:
            Path(block.split()[1]).write_text(block.partition("\n")[2])
    exec(blocks(ROOT / "docs/datasets.md", "python")[0], names)
    np.testing.assert_allclose(names["batch"]["opl_um"][0], names["stored"][0]["opl_um"], atol=1e-5)
    for table in ("cells.csv", "theirs.csv"):
        assert np.genfromtxt(table, delimiter=",", names=True)["dry_mass_pg"] == pytest.approx(126, rel=0.05)
    assert qpmsim.load_microscope("fitted.toml").camera.photons == pytest.approx(8000, rel=0.05)
    error_nm = np.genfromtxt("sweep/summary.csv", delimiter=",", names=True)["rmse_nm"].reshape(3, 2)
    assert (error_nm[:, 0] > error_nm[:, 1]).all() and error_nm[:, 1].argmin() == 1


def test_no_snippet_is_left_out():
    ran = "".join(blocks(ROOT / "docs/tutorials.md", "sh")).splitlines()
    for page in PAGES:  # The README's two that install are what continuous integration runs.
        assert all(line in ran or "pip install" in line for line in "".join(blocks(page, "sh")).splitlines())
    with_python = {page.stem for page in PAGES if blocks(page, "python")}
    assert with_python == {"README", "tutorials", "datasets", "python", "classifiers", "strategies", "phantoms"}


def test_synopses_show_every_command_with_options_that_it_has():
    commands = typer.main.get_command(app).commands
    lines = [line for page in PAGES for block in blocks(page, "text") for line in block.splitlines()]
    assert {line.split()[1] for line in lines} == set(commands)
    for line in lines:
        options = {name for parameter in commands[line.split()[1]].params for name in parameter.opts}
        assert set(re.findall(r"(?<![\w-])--?[a-z][\w-]*", line)) <= options, line


@pytest.mark.parametrize("package", ["qpmsim", "phantoms", "recon", "learn", "qpmlab", "qpmlab.jobs"])
def test_api_page_lists_every_public_name(package):
    section = (ROOT / "docs/api.md").read_text(encoding="utf-8").split(f"## {package}\n")[1].split("\n## ")[0]
    module = importlib.import_module(package)
    assert [name for name in module.__all__ if f"`{name}`" not in section or not hasattr(module, name)] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!https)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        target = page.parent / (file or page.name)
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings]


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
