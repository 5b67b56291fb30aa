"""First call, later calls and peak memory of each feature: `python -m benchmarks.features [FEATURE...]`.

Every row runs in a fresh process, on synthetic cells.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import jax
import numpy as np
import tifffile

import phantoms
import qpmsim
import recon
from benchmarks import truth
from benchmarks.speed import burst_seconds, in_fresh_process, peak_memory_mb, seconds


def _cells(shape, pixel_um):
    tile = truth.cells((min(shape[0], 512), min(shape[1], 512)), pixel_um, 12)
    return np.pad(tile, [(0, side - have) for side, have in zip(shape, tile.shape, strict=True)], mode="wrap")


def _koehler():
    return qpmsim.ThroughFocus(wavelength_um=0.55, na=0.45, pixel_um=0.2, coherence=0.6, defocus_um=[-5, 0, 5])


def image(shape):
    scope, specimen = _koehler(), qpmsim.OplMap(_cells(shape, 0.2), 0.2)
    return lambda: scope.image(specimen)


def specimen_gradient(shape):
    scope, opl_um = _koehler(), _cells(shape, 0.2)
    gradient = jax.jit(jax.grad(lambda opl_um: (scope.image(qpmsim.OplMap(opl_um, 0.2)) ** 2).sum()))
    return lambda: gradient(opl_um)


def settings_gradient(shape):
    scope, specimen = _koehler(), qpmsim.OplMap(_cells(shape, 0.2), 0.2)
    gradient = jax.jit(jax.grad(lambda scope: (scope.image(specimen) ** 2).sum()))
    return lambda: gradient(scope)


def koehler_sphere(shape):
    scope = _koehler()
    return lambda: scope.image(phantoms.Sphere(16, 1.37, shape=shape))


def record(shape, preset):
    scope = qpmsim.load_microscope(preset)
    opl_um = _cells(shape, scope.pixel_um)
    recording = jax.jit(lambda opl_um: scope.record(qpmsim.OplMap(opl_um, scope.pixel_um), jax.random.key(0)))
    return lambda: recording(opl_um)


def reconstruct(shape, preset, method):
    scope, frames = qpmsim.load_microscope(preset), np.asarray(record(shape, preset)())
    jax.clear_caches()
    return lambda: recon.reconstruct(frames, scope, method=method)


def unknown_steps(shape):
    scope, frames = qpmsim.load_microscope("ozaki2019"), np.asarray(record(shape, "ozaki2019")())
    return lambda: recon.reconstruct(frames, scope.replace(steps_deg=None))


def find_cells(shape):
    opl_um = _cells(shape, 0.27) + np.random.default_rng(0).normal(0, 0.003, shape).astype(np.float32)
    return lambda: recon.find_cells(opl_um, 0.27)


def cell_truth(shape):
    return lambda: phantoms.Cell(shape=shape).truth(0.27)


def cell_gradient(shape):
    scope = _koehler().replace(fidelity="fast")
    gradient = jax.jit(jax.grad(lambda cell: (scope.image(cell) ** 2).sum()))
    return lambda: gradient(phantoms.Cell(shape=shape))


def scatter(shape):
    return phantoms.Culture(["lymphocyte", "sw480"], np.multiply(shape, 0.27), shape=shape).scene


def record_scene(shape, fidelity):
    scope, scene = qpmsim.load_microscope("ozaki2019").replace(fidelity=fidelity), scatter(shape)()
    return lambda: scope.record(scene, jax.random.key(0))


def derive(shape):
    known = phantoms.Cell(shape=shape).truth(24 / shape[0])
    return lambda: phantoms.from_measurement(
        qpmsim.OplMap(known.opl_um, 24 / shape[0]), known.masks["cell"], _koehler()
    )


def fit_sphere(shape):
    measured = phantoms.Cell(shape=shape).projected(24 / shape[0])
    return lambda: phantoms.fit_sphere(measured)


FEATURES = [
    *((cell_truth, shape) for shape in [(127, 131), (1021, 1019)]),
    (cell_gradient, (128, 128)),
    *((scatter, shape) for shape in [(301, 307), (964, 1292)]),
    *((record_scene, (301, 307), fidelity) for fidelity in ("fast", "thick")),
    *((record_scene, (964, 1292), fidelity) for fidelity in ("thin", "fast", "thick")),
    *((feature, shape) for feature in (derive, fit_sphere) for shape in [(61, 67), (241, 251)]),
    *((image, shape) for shape in [(127, 131), (512, 512), (1621, 1619)]),
    *((specimen_gradient, shape) for shape in [(512, 512), (4096, 4096)]),
    (settings_gradient, (512, 512)),
    *((koehler_sphere, shape) for shape in [(128, 128), (964, 1292)]),
    *((record, shape, preset) for preset in ("ozaki2019", "li2021") for shape in [(127, 131), (964, 1292)]),
    *(
        (reconstruct, shape, "ozaki2019", method)
        for method in ("refocus", "n-step")
        for shape in [(127, 131), (964, 1292)]
    ),
    *((reconstruct, shape, "li2021", "fit") for shape in [(127, 131), (512, 512), (1621, 1619)]),
    *((reconstruct, (964, 1292), "li2021", method) for method in ("transfer", "tie-dct", "tie")),
    (unknown_steps, (964, 1292)),
    *((find_cells, shape) for shape in [(964, 1292), (4001, 4003)]),
]


def _measure(feature, *arguments):
    call = feature(*arguments)

    def finished():
        jax.block_until_ready(call())

    return seconds(finished), burst_seconds(finished, least_s=2.0), peak_memory_mb()


def time_commands(folder):
    tifffile.imwrite(folder / "map.tif", _cells((964, 1292), 0.27))
    tifffile.imwrite(folder / "small.tif", _cells((512, 512), 0.372))
    for command in (
        "--help",
        "simulate map.tif --unit um --scope ozaki2019 -o frames.tif",
        "reconstruct frames.tif --scope ozaki2019 -o opl.tif",
        "cells opl.tif -o cells.csv",
        "simulate small.tif --unit um --scope li2021 -o flipped.tif",
        "reconstruct flipped.tif --scope li2021 -o fitted.tif",
        "demo",
    ):
        line = [Path(sys.executable).with_name("qpmsim"), *command.split()]
        took_s = seconds(lambda line=line: subprocess.run(line, cwd=folder, check=True, capture_output=True))
        print(f"qpmsim {command:62}{took_s:6.2f} s", flush=True)


if __name__ == "__main__":
    print(f"{'':46} first s   later ms   peak MB")
    for feature, *arguments in FEATURES:
        if sys.argv[1:] and feature.__name__ not in sys.argv:
            continue
        first_s, later_s, peak_mb = in_fresh_process(_measure, feature, *arguments)
        title = " ".join(map(str, [feature.__name__, *arguments]))
        print(f"{title:46}{first_s:8.1f}{1e3 * later_s:11.0f}{peak_mb:10.0f}", flush=True)
    if not sys.argv[1:] or "commands" in sys.argv:
        with tempfile.TemporaryDirectory() as folder:
            time_commands(Path(folder))
