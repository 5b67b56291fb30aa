import re
import subprocess
import sys

import numpy as np
import PIL.Image
import pytest
import tifffile

import phantoms
from qpmlab.cli import main
from qpmsim.files.images import read_image
from tests.scopes import bump

OPL_UM = bump((96, 125), height_um=0.3, sigma_um=2.5)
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
def run(tmp_path, monkeypatch, capsys):
    """Runs a command in a folder with a map and a microscope; returns what it printed, or its error."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "scope.toml").write_text(SCOPE)
    tifffile.imwrite("map.tif", 1000 * OPL_UM)

    def run(command, fails=False):
        monkeypatch.setattr(sys, "argv", ["qpmsim", *command.split()])
        with pytest.raises(SystemExit) as stopped:
            main()
        assert bool(stopped.value.code) == fails, stopped.value.code
        return stopped.value.code if fails else capsys.readouterr().out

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
    (tmp_path / "p.toml").write_text('kind = "sphere"\ndiameter_um = 8\nindex = 1.35\nshape = [96, 125]')
    run("simulate p.toml --scope scope.toml --ideal -o frames.tif")
    run("reconstruct frames.tif --scope scope.toml -o opl.tif")
    assert tifffile.imread("opl.tif")[48, 62] == pytest.approx(8 * 0.015, rel=0.05)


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
    assert tifffile.imread("frames.tif").shape == (4, 96, 125)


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
    run("reconstruct frames.tif --scope scope.toml -o opl.tif")
    (tmp_path / "m.csv").write_text("path\nopl.tif\n")
    assert "must end in .toml" in run("fit m.csv -o fitted.csv", fails=True)
    run("fit m.csv -o fitted.toml")
    assert 8 < np.median(phantoms.load_population("fitted.toml").table["diameter_um"]["quantiles"]) < 11
