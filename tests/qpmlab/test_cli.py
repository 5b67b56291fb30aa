import csv
import re
import subprocess
import sys

import numpy as np
import PIL.Image
import pytest
import tifffile

import phantoms
import qpmsim
from tests.images import read_image
from tests.scopes import bump

OPL_UM = bump((128, 128), height_um=0.3, sigma_um=2.5)
SCOPE = """kind = "phase-shifting"
wavelength_um = 0.625
na = 0.45
pixel_um = 0.3
steps_deg = [0, 90, 180, 270]
[camera]
photons = 8000
gain_e_per_count = 5
bit_depth = 12
"""
SIMULATE = "simulate map.tif --unit nm --scope scope.toml"


@pytest.fixture
def run(run, tmp_path):
    """The folder holds a map and a microscope."""
    (tmp_path / "scope.toml").write_text(SCOPE)
    tifffile.imwrite("map.tif", 1000 * OPL_UM)
    return run


def test_there_and_back(run, tmp_path):
    run(f"{SIMULATE} -o frames.tif")
    run("reconstruct frames.tif --scope scope.toml -o out/opl.tif")
    frames, opl = read_image(tmp_path / "frames.tif"), read_image(tmp_path / "out/opl.tif")
    assert (frames.values.dtype, frames.record["microscope"]["na"]) == (np.uint16, 0.45)
    assert (opl.values.dtype, opl.pixel_um, opl.record["unit"]) == (np.float32, 0.3, "um")
    assert np.sqrt(np.mean((opl.values - OPL_UM) ** 2)) < 0.001
    run("simulate out/opl.tif --scope scope.toml --ideal -o again.tif")
    assert np.std(tifffile.imread("again.tif") - frames.values / 1600) < 0.02


def test_seed(run):
    for name, seed in (("a", 1), ("b", 1), ("c", 2)):
        run(f"{SIMULATE} --seed {seed} -o {name}.tif")
    a, b, c = (tifffile.imread(f"{name}.tif") for name in "abc")
    assert (a == b).all()
    assert (a != c).mean() > 0.5


def test_phantom_file(run, tmp_path):
    (tmp_path / "p.toml").write_text('kind = "sphere"\ndiameter_um = 8\nindex = 1.35\nshape = [128, 128]')
    run("simulate p.toml --scope scope.toml --ideal -o frames.tif")
    run("reconstruct frames.tif --scope scope.toml -o opl.tif")
    assert tifffile.imread("opl.tif")[64, 64] == pytest.approx(8 * 0.015, rel=0.05)


def test_colour_jpegs_as_a_time_lapse(run):
    for index in range(8):
        grey = 120 + 100 * np.cos(4 * np.pi / 0.625 * OPL_UM * (1 + index // 4) - index * np.pi / 2)
        PIL.Image.fromarray(np.uint8(grey[..., None] * [1, 0.8, 0.5])).save(f"{index}.jpg", quality=95)
    files = " ".join(f"{index}.jpg" for index in range(8))
    assert "`steps_deg` lists 4" in run(f"reconstruct {files} --scope scope.toml -o opl.tif", fails=True)
    run(f"reconstruct {files} --scope scope.toml --time-lapse -o opl.tif")
    np.testing.assert_allclose(tifffile.imread("opl.tif"), [OPL_UM, 2 * OPL_UM], atol=0.01)


def test_nothing_is_replaced_unasked(run, tmp_path):
    (tmp_path / "frames.tif").write_text("precious")
    assert "--overwrite" in run(f"{SIMULATE} -o frames.tif", fails=True)
    assert (tmp_path / "frames.tif").read_text() == "precious"
    assert "also an input" in run(f"{SIMULATE} -o map.tif --overwrite", fails=True)
    run(f"{SIMULATE} -o frames.tif --overwrite")
    assert tifffile.imread("frames.tif").shape == (4, 128, 128)


def test_pixel_sizes_that_disagree(run, tmp_path):
    run(f"{SIMULATE} -o frames.tif")
    (tmp_path / "scope.toml").write_text(SCOPE.replace("0.3", "0.4"))
    assert "--pixel-um" in run("reconstruct frames.tif --scope scope.toml -o opl.tif", fails=True)
    run("reconstruct frames.tif --scope scope.toml --pixel-um 0.3 -o opl.tif")
    assert read_image(tmp_path / "opl.tif").pixel_um == 0.3


def test_an_error_is_one_line_on_standard_error(tmp_path):
    command = (
        "from qpmlab.cli import main; main()",
        "reconstruct",
        "lost.tif",
        "--scope",
        "li2021",
        "-o",
        "opl.tif",
    )
    done = subprocess.run([sys.executable, "-c", *command], cwd=tmp_path, capture_output=True, text=True)
    assert (done.returncode, done.stdout, done.stderr) == (1, "", "qpmsim: lost.tif: no such file\n")
    assert list(tmp_path.iterdir()) == []


def test_demo(run, tmp_path):
    errors_nm = [float(number) for number in re.findall(r"([\d.]+) nm rms", run("demo -o demo"))]
    assert len(errors_nm) == 4
    assert max(errors_nm) < 10
    assert np.asarray(PIL.Image.open(tmp_path / "demo/demo.png")).std() > 10


def test_a_scene_is_simulated_and_a_population_fitted_to_its_reconstruction(run, tmp_path):
    (tmp_path / "balls.toml").write_text('kind = "sphere"\ndiameter_um = { uniform = [8, 10] }\nindex = 1.35')
    scene = 'kind = "scene"\npopulations = ["balls.toml"]\nfield_um = [90, 90]\nshape = [300, 300]\ntouching = 0'
    (tmp_path / "scene.toml").write_text(scene)
    run("simulate scene.toml --scope scope.toml --fidelity thin -o frames.tif")
    assert read_image(tmp_path / "frames.tif").record["specimen"]["populations"] == ["balls.toml"]
    run("reconstruct frames.tif --scope scope.toml --method n-step -o opl.tif")
    (tmp_path / "m.csv").write_text("path\nopl.tif\n")
    assert "must end in .toml" in run("fit m.csv -o fitted.csv", fails=True)
    run("fit m.csv -o fitted.toml")
    assert 8 < np.median(phantoms.load_population("fitted.toml").table["diameter_um"]["quantiles"]) < 11


def test_unknown_steps_are_reported_and_recorded_and_wrong_signs_stop(run, tmp_path):
    run(f"{SIMULATE} -o frames.tif")
    (tmp_path / "wrong.toml").write_text(SCOPE.replace("[0, 90, 180, 270]", "[0, -90, -180, -270]"))
    assert "`steps_deg`" in run("reconstruct frames.tif --scope wrong.toml -o opl.tif", fails=True)
    assert not (tmp_path / "opl.tif").exists()
    run("reconstruct frames.tif --scope wrong.toml --sign negative -o pit.tif")
    assert tifffile.imread("pit.tif").min() == pytest.approx(-0.3, abs=0.01)

    (tmp_path / "bare.toml").write_text(SCOPE.replace("steps_deg", "# steps_deg"))
    assert "so that the specimen is positive" in run("reconstruct frames.tif --scope bare.toml -o opl.tif")
    found = read_image(tmp_path / "opl.tif").record["diagnostics"]
    np.testing.assert_allclose(found["steps_deg"], [0, 90, 180, 270], atol=1)
    assert found["sign_assumed"]


def test_a_long_time_lapse_is_streamed_and_a_bad_time_point_named(run, tmp_path, monkeypatch):
    run(f"{SIMULATE} -o frames.tif")
    lapse = np.stack([tifffile.imread("frames.tif")] * 6)
    tifffile.imwrite("lapse.tif", lapse, imagej=True, compression="lzw", metadata={"axes": "TZYX"})
    monkeypatch.setattr("qpmsim.files.images.MAX_VALUES", lapse[0].size)  # No more than one is ever read.
    run("reconstruct lapse.tif --scope scope.toml -o opl.tif")
    np.testing.assert_allclose(tifffile.imread("opl.tif"), [OPL_UM] * 6, atol=0.005)
    lapse[4] = lapse[4, :1]
    tifffile.imwrite("bad.tif", lapse, imagej=True)
    assert "time point 4: the frames hold no fringes" in run(
        "reconstruct bad.tif --scope scope.toml -o no.tif", fails=True
    )
    assert not list(tmp_path.glob("*no.tif"))


def rows(path):
    return list(csv.DictReader(path.read_text().splitlines()))


def test_cells_writes_a_table_masks_and_a_picture(run, tmp_path):
    assert "--unit" in run("cells map.tif -o cells.csv", fails=True)
    assert "1 cells" in run("cells map.tif --unit nm --pixel-um 0.3 --masks labels.tif -o cells.csv")
    (cell,) = rows(tmp_path / "cells.csv")
    assert float(cell["dry_mass_pg"]) == pytest.approx(OPL_UM.sum() * 0.3**2 / 0.18, rel=0.05)
    assert (cell["border"], float(cell["x_um"])) == ("0", pytest.approx(64 * 0.3, abs=0.1))
    assert float(cell["area_um2"]) == pytest.approx((tifffile.imread("labels.tif") == 1).sum() * 0.3**2)
    assert (np.asarray(PIL.Image.open(tmp_path / "cells.overlay.png")) == (60, 255, 120)).all(axis=-1).any()

    tifffile.imwrite("lapse.tif", [np.roll(OPL_UM, 8 * time, axis=1) for time in range(3)], photometric="minisblack")
    run("cells lapse.tif --unit um --pixel-um 0.3 --masks moving.tif -o tracks.csv")
    assert [(row["time"], row["track"]) for row in rows(tmp_path / "tracks.csv")] == [
        ("0", "1"),
        ("1", "1"),
        ("2", "1"),
    ]
    assert tifffile.imread("moving.tif").shape == (3, 128, 128)


def test_calibrate_writes_a_microscope_that_loads(run, tmp_path):
    tifffile.imwrite("map.tif", 0 * OPL_UM)
    for seed in range(3):
        run(f"{SIMULATE} --seed {seed} -o empty/{seed}.tif")
    (tmp_path / "bare.toml").write_text(SCOPE.split("[camera]")[0])
    said = run("calibrate empty --scope bare.toml -o fitted.toml")
    assert "cannot fix camera.offset_counts" in said
    assert re.search(r"Temporal phase noise of a pixel: 0\.\d+ nm", said)
    assert qpmsim.load_microscope("fitted.toml").camera.gain_e_per_count == pytest.approx(5, rel=0.03)
    assert "[calibration.uncertainty]" in (tmp_path / "fitted.toml").read_text()
