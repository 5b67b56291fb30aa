import csv
import json
import multiprocessing
import operator
import subprocess
import sys
import time
import tomllib
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import xarray

import qpmlab
import qpmsim
from qpmlab.generation import generate
from qpmlab.samples import Sampler
from qpmsim.files.datasets import ZarrWriter
from qpmsim.files.manifest import read_manifest
from qpmsim.files.maps import load_mask

RECIPE = """
[microscope]
kind = "through-focus"
wavelength_um = 0.55
na = 0.3
pixel_um = 0.5
field_shape = [41, 48]
defocus_um = { uniform = [[-2, 2], [-4, 4]] }
camera.photons = { loguniform = [5000, 50000] }

[reconstruction]
method = "tie"

[[cells]]
kind = "sphere"
label = "=small"
diameter_um = { uniform = [5, 7] }
index = 1.35

[[cells]]
kind = "sphere"
label = "$large"
diameter_um = { uniform = [8, 9] }
index = 1.35
"""
COUNT = 40


@pytest.fixture(scope="module")
def recipe():
    return qpmlab.Recipe(tomllib.loads(RECIPE))


@pytest.fixture(scope="module")
def sampler(recipe):
    return Sampler(recipe)


@pytest.fixture
def quick(monkeypatch, sampler):
    """Every run in a test shares one sampler, and so its compiled code."""
    monkeypatch.setattr("qpmlab.generation.Sampler", lambda _: sampler)
    monkeypatch.setattr("qpmlab.generation.least_batch", lambda: 1)


def same_rows(dataset, batch):
    assert len(dataset) == len(batch["label"])
    for index, row in enumerate(dataset):
        assert set(row) == set(batch)
        for name, value in row.items():
            np.testing.assert_array_equal(value, batch[name][index], name)


def test_a_row_depends_only_on_its_seed_and_index(sampler):
    many, few = sampler.batch(3, range(COUNT)), sampler.batch(3, [33, 4])
    for name, values in few.items():
        np.testing.assert_array_equal(values, many[name][[33, 4]], name)
    assert len(np.unique(many["diameter_um"])) == COUNT
    assert not np.isin(sampler.batch(4, range(4))["diameter_um"], many["diameter_um"]).any()


def test_each_row_is_imaged_and_solved_with_its_own_settings(sampler):
    batch = sampler.batch(0, range(COUNT))
    assert batch["label"].tolist() == ["=small", "$large"] * (COUNT // 2)
    np.testing.assert_allclose(batch["frames"].mean(axis=(1, 2, 3)), batch["microscope.camera.photons"], rtol=0.01)
    np.testing.assert_allclose(batch["dry_mass_pg"], np.pi / 6 * batch["diameter_um"] ** 3 * 0.015 / 0.18, rtol=1e-4)
    assert np.ptp(batch["microscope.defocus_um.1"]) > 1.5
    np.testing.assert_allclose(batch["opl_um"][:, 20, 24], batch["true_opl_um"][:, 20, 24], rtol=0.15)
    np.testing.assert_allclose(batch["intensity"], 1, atol=0.25)


@pytest.mark.parametrize("format", ["zarr", "tiff"])
def test_what_is_stored_is_what_was_made(tmp_path, recipe, sampler, quick, format):
    generate(recipe, tmp_path / "set", COUNT, seed=2, format=format)
    dataset = qpmsim.Dataset(tmp_path / "set")
    same_rows(dataset, sampler.batch(2, range(COUNT)))
    assert [path.name for path in tmp_path.iterdir()] == ["set"]
    assert (tmp_path / "set/contact-sheet.png").stat().st_size > 10_000
    assert qpmlab.Recipe(dataset.record["recipe"]).draw(2, 7).phantom.diameter_um == dataset[7]["diameter_um"]
    if format == "zarr":
        opened = xarray.open_zarr(tmp_path / "set")
        assert opened.frames.dims == ("cell", "frame", "y", "x")
        assert (opened.opl_um.units, opened.pixel_um, float(opened.x[24])) == ("um", 0.5, 0)
        np.testing.assert_array_equal(opened.masks.sel(part="cell")[5], dataset[5]["masks"][0])
        assert opened.label.values[1] == "$large"
    else:
        entry = read_manifest(tmp_path / "set/manifest.csv")[4]
        loaded = qpmsim.load_map(entry.path)
        np.testing.assert_array_equal(loaded.opl_um, dataset[4]["opl_um"])
        assert (loaded.pixel_um, entry.label, load_mask(entry.mask, (41, 48)).max()) == (0.5, "=small", 1)
        with (tmp_path / "set/manifest.csv").open() as file:
            assert next(csv.DictReader(file))["label"] == "'=small"


@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_workers_can_index_a_dataset(tmp_path, recipe, quick, method):
    generate(recipe, tmp_path / "set", 20)
    dataset = qpmsim.Dataset(tmp_path / "set")
    expected = dataset[-1]
    with ProcessPoolExecutor(1, multiprocessing.get_context(method)) as pool:
        np.testing.assert_array_equal(
            pool.submit(operator.getitem, dataset, 19).result(60)["frames"], expected["frames"]
        )


def interrupt(monkeypatch, *arguments, **options):
    write = ZarrWriter.write

    def fail_midway(self, start, images):
        write(self, start, images)
        if start:
            raise KeyboardInterrupt

    with monkeypatch.context() as patched, pytest.raises(KeyboardInterrupt):
        patched.setattr(ZarrWriter, "write", fail_midway)
        generate(*arguments, **options)


def test_an_interrupted_run_keeps_the_old_result_and_refuses_other_settings(
    tmp_path, recipe, sampler, quick, monkeypatch
):
    output = tmp_path / "set"
    interrupt(monkeypatch, recipe, output, COUNT)
    assert not output.exists()
    with pytest.raises(qpmsim.InputError, match="other settings"):
        generate(recipe, output, COUNT, seed=1)
    generate(recipe, output, 3, seed=1, overwrite=True)
    interrupt(monkeypatch, recipe, output, COUNT, overwrite=True)
    assert len(qpmsim.Dataset(output)) == 3
    with (tmp_path / "set.partial/rows.jsonl").open("a") as notes:
        notes.write('{"label": "cut sh')
    assert "resumed after 16" in generate(recipe, output, COUNT, overwrite=True)
    same_rows(qpmsim.Dataset(output), sampler.batch(0, range(COUNT)))


def test_a_run_that_stops_while_finishing_is_finished(tmp_path, recipe, sampler, quick, monkeypatch):
    with monkeypatch.context() as patched, pytest.raises(ZeroDivisionError):
        patched.setattr("qpmlab.generation.write_record", lambda *_: 1 / 0)
        generate(recipe, tmp_path / "set", COUNT)
    generate(recipe, tmp_path / "set", COUNT)
    same_rows(qpmsim.Dataset(tmp_path / "set"), sampler.batch(0, range(COUNT)))


def test_the_command_resumes_after_a_kill(tmp_path, sampler):
    (tmp_path / "r.toml").write_text(RECIPE)
    command = [Path(sys.executable).with_name("qpmsim"), "generate", "r.toml", "--count", "400", "-o", "set"]
    notes = tmp_path / "set.partial/rows.jsonl"
    with subprocess.Popen(command, cwd=tmp_path) as running:
        while running.poll() is None and not (notes.exists() and notes.stat().st_size > 10_000):
            time.sleep(0.02)
        running.kill()
    assert not (tmp_path / "set").exists()
    finished = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)
    assert "resumed after" in finished.stdout
    assert "400 of 400 cells" in finished.stderr
    rows, opened = range(0, 400, 37), xarray.open_zarr(tmp_path / "set")
    for name, values in sampler.batch(0, rows).items():
        np.testing.assert_array_equal(opened[name].values[rows], values, name)


def test_nothing_of_the_user_is_replaced(tmp_path, recipe, quick):
    (tmp_path / "mine").mkdir()
    (tmp_path / "mine/notes.txt").touch()
    with pytest.raises(qpmsim.InputError, match="not a dataset"):
        generate(recipe, tmp_path / "mine", 2, overwrite=True)
    generate(recipe, tmp_path / "set", 2)
    with pytest.raises(qpmsim.InputError, match="--overwrite"):
        generate(recipe, tmp_path / "set", 2)
    (tmp_path / "mine").rename(tmp_path / "set/mine")
    with pytest.raises(qpmsim.InputError, match="holds mine"):
        generate(recipe, tmp_path / "set", 2, overwrite=True)
    (tmp_path / "set/mine").rename(tmp_path / "new.partial")
    with pytest.raises(qpmsim.InputError, match="in the way"):
        generate(recipe, tmp_path / "new", 2, overwrite=True)
    assert (tmp_path / "new.partial/notes.txt").exists()


def test_the_thin_fidelity_records_how_far_it_is_from_the_thick(tmp_path, recipe):
    assert "from the thick model" in generate(recipe, tmp_path / "set", 2, fidelity="thin")
    assert 0.03 < qpmsim.Dataset(tmp_path / "set").record["fidelity_error"]["frames"] < 0.4


def test_a_later_format_is_refused(tmp_path):
    (tmp_path / "dataset.json").write_text(json.dumps({"qpmsim": "9.0", "format_version": 2}))
    with pytest.raises(qpmsim.InputError, match="upgrade"):
        qpmsim.Dataset(tmp_path)


@pytest.mark.parametrize(
    ("before", "after", "message"),
    [
        ("[microscope]", "fidelty = 'fast'\n[microscope]", "did you mean `fidelity`"),
        ("[microscope]", "fidelity = 'best'\n[microscope]", "thick, fast, thin"),
        ("[microscope]", "time_points = 3\n[microscope]", "`time_min`"),
        ('"tie"', '"n-step"', r"\[reconstruction\].*tie"),
        ("pixel_um = 0.5", "pixel_um = { uniform = [0.4, 0.5] }", "cannot vary"),
        ("na = 0.3", "na = { uniform = [0.3, 1.2] }", r"\[microscope\].*immersion_index"),
        ("[8, 9]", "[8, 900]", r"\[\[cells\]\] number 2.*`diameter_um` = 900"),
        ("[41, 48]", "[4100, 4800]", "limit"),
    ],
)
def test_mistakes_are_refused_before_anything_is_written(tmp_path, before, after, message):
    (tmp_path / "r.toml").write_text(RECIPE.replace(before, after))
    with pytest.raises(qpmsim.InputError, match=message):
        generate(tmp_path / "r.toml", tmp_path / "set", 4)
    assert [path.name for path in tmp_path.iterdir()] == ["r.toml"]
