"""Maps as other programs give them, and what goes wrong in a lab."""

import csv
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
import scipy
import tifffile

from tests.images import read_image
from tests.scopes import bump

OPL_UM = bump((128, 128), height_um=0.9, sigma_um=3.0)
MASS_PG = OPL_UM.sum() * 0.3**2 / 0.18
RADIANS = "--unit rad --wavelength-um 0.6 --pixel-um 0.3"
SCOPE = """kind = "through-focus"
wavelength_um = 0.6
na = 0.4
pixel_um = 0.3
defocus_um = [-2, 2]
"""
QPMSIM = [sys.executable, "-c", "from qpmlab.cli.process import start; start()"]


def rows(path):
    return list(csv.DictReader(Path(path).read_text().splitlines()))


def files(folder):
    return sorted(path.name for path in folder.rglob("*"))


def planes():
    """From the transport equation, in counts above an offset of 200."""
    contrast = 2 * scipy.ndimage.laplace(OPL_UM / 5) / 0.3**2
    return np.random.default_rng(0).poisson(2000 * (1 + np.stack([contrast, -contrast]))).astype(np.uint16) + 200


def test_a_wrapped_map_is_unwrapped_and_levelled(run):
    np.save("wrapped.npy", np.angle(np.exp(1j * (2 * np.pi * OPL_UM / 0.6 + 0.2 * np.arange(128)))))
    run(f"unwrap wrapped.npy {RADIANS} -o opl.tif")
    np.testing.assert_allclose(read_image("opl.tif").values, OPL_UM, atol=0.003)
    assert "was wrapped" in run(f"cells wrapped.npy {RADIANS} -o cells.csv")
    assert float(rows("cells.csv")[0]["dry_mass_pg"]) == pytest.approx(MASS_PG, rel=0.06)


@pytest.mark.parametrize("command", ["cells map.npy -o a.csv", "unwrap map.npy -o a.tif"])
def test_an_inverted_map_is_caught(run, tmp_path, command):
    np.save("map.npy", 3 - 2 * np.pi * OPL_UM / 0.6 + 0.01 * np.arange(128))
    assert "--invert" in run(f"{command} {RADIANS}", fails=True)
    assert files(tmp_path) == ["map.npy"]
    run(f"{command} {RADIANS} --invert")
    peak_um = float(rows("a.csv")[0]["max_opl_um"]) if "cells" in command else read_image("a.tif").values.max()
    assert peak_um == pytest.approx(0.9, abs=0.01)


def test_a_dome_that_fills_its_image_is_not_inverted(run):
    np.save("map.npy", 0.4 * np.sqrt(np.maximum(1 - (np.mgrid[-1:1:64j, -1:1:64j] ** 2).sum(axis=0), 0)))
    assert "1 cells" in run("cells map.npy --unit um --pixel-um 0.3 -o a.csv")


def test_the_matlab_sample(run, shared):
    command = f"cells {shared}/data/formats/matlab73_qlsi_cell.mat --unit um --pixel-um 0.24 -o a.csv"
    assert "Intensity (512x512), Phase (512x512); choose with --array" in run(command, fails=True)
    assert "--invert" in run(f"{command} --array Phase", fails=True)
    run(f"{command} --array Phase --invert")
    assert max(float(row["max_opl_um"]) for row in rows("a.csv")) > 0.25


@pytest.mark.parametrize(
    ("values", "message"),
    [(np.nan, "NaN throughout"), (0, "one value"), (7, "one value"), (1000 * OPL_UM, "check --unit")],
)
def test_maps_that_show_nothing(run, tmp_path, values, message):
    np.save("map.npy", np.full((128, 128), values))
    assert message in run("cells map.npy --unit um --pixel-um 0.3 -o new/a.csv", fails=True)
    assert files(tmp_path) == ["map.npy"]


@pytest.mark.parametrize("value", [np.nan, 0, 100])
@pytest.mark.parametrize("scope", ["scope.toml", "ozaki2019"])
def test_frames_that_show_nothing(run, tmp_path, scope, value):
    Path("scope.toml").write_text(SCOPE + "[camera]\nphotons = 100")
    np.save("frames.npy", np.full((4 if scope == "ozaki2019" else 2, 128, 128), value))
    said = run(f"reconstruct frames.npy --scope {scope} -o opl.tif", fails=True)
    assert "frames.npy" in said and ";" in said
    assert files(tmp_path) == ["frames.npy", "scope.toml"]


@pytest.mark.parametrize("depth", ["bit_depth = 12", ""])
def test_twelve_bits_stored_high_or_low(run, depth):
    Path("scope.toml").write_text(f"{SCOPE}[camera]\nphotons = 2000\noffset_counts = 200\n{depth}")
    for name, step in (("low", 1), ("high", 16)):
        np.save(f"{name}.npy", planes() * step)
        run(f"reconstruct {name}.npy --scope scope.toml --method tie -o {name}.tif")
    np.testing.assert_array_equal(tifffile.imread("high.tif"), tifffile.imread("low.tif"))


def test_positions_are_kept_apart_from_frames_to_tracks(run):
    Path("scope.toml").write_text(SCOPE)
    np.save("frames.npy", [[np.roll(planes(), 30 * place + 3 * time, 2) for time in range(3)] for place in (-1, 1)])
    run("reconstruct frames.npy --axis-order ptfyx --scope scope.toml --method tie -o opl.tif")
    assert read_image("opl.tif").axes == "TPYX"
    run("cells opl.tif --least-area-um2 100 --masks labels.tif -o cells.csv")
    largest = [row for row in rows("cells.csv") if float(row["max_opl_um"]) > 0.1]
    assert [(row["time"], row["position"]) for row in largest] == [(t, p) for t in "012" for p in "01"]
    assert [float(row["x_um"]) > 19.2 for row in largest] == [False, True] * 3
    assert len({(row["position"], row["track"]) for row in largest}) == 2
    assert tifffile.imread("labels.tif").shape == (3, 2, 128, 128)


def test_a_mistyped_option_is_one_line(run):
    assert run("cells a.tif --units um", fails=True).endswith("see `qpmsim cells --help`")


def test_an_output_that_cannot_be_made_is_refused_first(run):
    np.save("map.npy", OPL_UM)
    assert "cannot be made" in run("cells map.npy --unit um --pixel-um 0.3 -o map.npy/a.csv", fails=True)


def test_a_terminal_without_a_micro_sign(tmp_path):
    np.save(tmp_path / "map.npy", OPL_UM)
    command = [*QPMSIM, *f"unwrap map.npy {RADIANS} -o a.tif".split()]
    done = subprocess.run(command, cwd=tmp_path, env=os.environ | {"PYTHONIOENCODING": "ascii"}, capture_output=True)
    assert (done.returncode, b" ?m" in done.stdout) == (0, True)


def test_a_full_disk(tmp_path):
    np.save(tmp_path / "map.npy", OPL_UM)
    limited = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000)); " + QPMSIM[2]
    command = "cells map.npy --unit um --pixel-um 0.3 --masks new/a.tif -o new/a.csv"
    done = subprocess.run([*QPMSIM[:2], limited, *command.split()], cwd=tmp_path, capture_output=True, text=True)
    assert (done.returncode, done.stderr.count("\n"), files(tmp_path)) == (1, 1, ["map.npy"])
    assert done.stderr.startswith("qpmsim: new/a.csv: ") and "free some space" in done.stderr


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_an_interruption_leaves_nothing(tmp_path, stop):
    np.save(tmp_path / "maps.npy", np.broadcast_to(np.float16(OPL_UM), (1000, 128, 128)))
    command = [*QPMSIM, *["cells", "maps.npy", "--unit", "um", "--pixel-um", "0.3", "-o", "new/a.csv"]]
    with subprocess.Popen(command, cwd=tmp_path, stderr=subprocess.PIPE, text=True) as running:
        while not list(tmp_path.glob("new/.*.csv")) and running.poll() is None:
            time.sleep(0.01)
        running.send_signal(stop)
        said = running.communicate()[1]
    assert (running.returncode, files(tmp_path)) == (130, ["maps.npy"])
    assert said.splitlines()[-1].startswith("qpmsim: interrupted") and "Traceback" not in said


@pytest.mark.skipif(sys.platform != "linux", reason="The cache is moved by XDG_CACHE_HOME")
def test_a_repeated_command_compiles_nothing_and_mends_its_cache(tmp_path):
    np.save(tmp_path / "frames.npy", [1 + np.cos(OPL_UM / 0.05 - step * np.pi / 2) for step in range(4)])
    environment = {name: value for name, value in os.environ.items() if not name.startswith("JAX_")}
    environment |= {"XDG_CACHE_HOME": str(tmp_path), "JAX_EXPLAIN_CACHE_MISSES": "1"}
    command = [*QPMSIM, *["reconstruct", "frames.npy", "--scope", "ozaki2019", "-o", "a.tif", "--overwrite"]]

    def compiled():
        done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True, check=True)
        assert "Error reading" not in done.stderr
        return done.stderr.count("PERSISTENT COMPILATION CACHE MISS")

    assert compiled() > 0 == compiled()
    (damaged := next((tmp_path / "qpmsim/compiled").iterdir())).write_bytes(b"cut")
    assert compiled() == 1 and not damaged.exists()


@pytest.mark.parametrize("command", ["--help", "cells map.npy --unit um --pixel-um 0.3 -o a.csv"])
def test_what_needs_no_jax_does_not_wait_for_it(tmp_path, command):
    np.save(tmp_path / "map.npy", OPL_UM + 0.001 * np.arange(128))
    line = [sys.executable, "-X", "importtime", *QPMSIM[1:], *command.split()]
    imported = subprocess.run(line, cwd=tmp_path, capture_output=True, text=True, check=True).stderr.split()
    assert "typer" in imported and "jax" not in imported
