"""Each public function at three sizes: `python -m benchmarks.features [NAME...]`.

Every row runs in a fresh process, on synthetic input, with no compiled code stored. The functions that are the whole
of a command are run here only small; `benchmarks.commands` has their other sizes.
"""

import contextlib
import functools
import itertools
import sys
import tempfile

import jax
import numpy as np

import learn
import phantoms
import qpmlab
import qpmsim
import recon
from benchmarks import inputs
from benchmarks.inputs import FIELDS, PATCHES
from benchmarks.speed import burst_seconds, in_fresh_process, peak_memory_mb, seconds

FEATURES = {}
COUNTS, CELLS, SMALL = (23, 211, 2111), ((61, 67), (127, 131), (401, 409)), (None,)
KOEHLER = {"wavelength_um": 0.55, "na": 0.45, "pixel_um": 0.2, "coherence": 0.6, "defocus_um": [-5, 0, 5]}
TWO_PLANES = {"wavelength_um": 0.55, "na": 0.4, "pixel_um": 0.372, "coherence": 0.6, "defocus_um": [-3, 3]}


def timed(sizes, *variants):
    """Register a function that makes its inputs for a size, and returns the call to time."""

    def register(build):
        for variant in variants or [None]:
            name = build.__name__ if variant is None else f"{build.__name__}:{variant}"
            FEATURES[name] = sizes, build if variant is None else functools.partial(build, variant=variant)
        return build

    return register


def _scope(variant):
    return qpmsim.ThroughFocus(**KOEHLER) if variant in ("image", "field") else qpmsim.load_microscope(variant)


def _cell_set(count):
    from learn.datasets import Sample

    maps = enumerate(inputs.cell_maps(count))
    return learn.CellSet.of(
        Sample(learn.CellImage(opl_um, opl_um > 0.03, 0.5), label, str(at), "measured", "")
        for at, (opl_um, label) in maps
    )


def _anew(cells):
    """Measures are remembered for each cell, which would flatter a later call."""
    return [learn.CellImage(cell.opl_um, cell.mask, cell.pixel_um) for cell in cells.cells]


@timed(PATCHES, "image", "field")
def microscope(shape, variant):
    scope, specimen = _scope(variant), qpmsim.OplMap(inputs.domes(shape, 0.2), 0.2)
    return lambda: getattr(scope, variant)(specimen)


@timed(PATCHES, "specimen", "settings")
def gradient(shape, variant):
    arguments = qpmsim.OplMap(inputs.domes(shape, 0.2), 0.2), qpmsim.ThroughFocus(**KOEHLER)
    if variant == "specimen":
        return functools.partial(jax.jit(jax.grad(lambda each: (arguments[1].image(each) ** 2).sum())), arguments[0])
    return functools.partial(jax.jit(jax.grad(lambda each: (each.image(arguments[0]) ** 2).sum())), arguments[1])


@timed(PATCHES, "ozaki2019", "li2021")
def record(shape, variant):
    scope = _scope(variant)
    specimen = qpmsim.OplMap(inputs.domes(shape, scope.pixel_um), scope.pixel_um)
    return lambda: scope.record(specimen, jax.random.key(0))


@timed(PATCHES)
def thick_sphere(shape):
    return lambda: _scope("image").image(phantoms.Sphere(16, 1.37, shape=shape))


@timed(CELLS)
def index_volume(shape):
    index = 1.335 + inputs.domes(shape, 0.2)[None].repeat(31, axis=0) / 6.2
    return lambda: _scope("image").replace(fidelity="fast").image(qpmsim.IndexVolume(index, 0.2, 1.335))


@timed(FIELDS)
def camera(shape):
    light = jax.device_put(np.ones((4, *shape), np.float32))
    return lambda: qpmsim.Camera(8000).expose(light, jax.random.key(0))


@timed(COUNTS)
def batched(count):
    scope = qpmsim.ThroughFocus(**KOEHLER | {"coherence": 0, "defocus_um": [3]})
    imaged = qpmsim.batched(lambda opl_um: scope.image(qpmsim.OplMap(opl_um, 0.2)), 8)
    return functools.partial(imaged, np.stack([inputs.domes((127, 131), 0.2)] * count))


@timed(FIELDS)
def load_map(shape):
    np.save("map.npy", inputs.noisy(inputs.domes(shape)))
    return lambda: qpmsim.dry_mass_pg(qpmsim.load_map("map.npy", unit="um", pixel_um=0.27).opl_um, 0.27)


@timed(PATCHES, "Cell", "TimeLapse", "TopHat", "HemiEllipsoid", "MicrolensArray", "PhaseTarget")
def truth(shape, variant):
    return lambda: getattr(phantoms, variant)(shape=shape).truth(0.27)


@timed(COUNTS)
def population(count):
    family, keys = phantoms.load_population("sw480"), jax.random.split(jax.random.key(0), count)
    return lambda: [family.sample(key) for key in keys]


@timed(((301, 307), *FIELDS[1:]))
def culture(shape):
    return phantoms.Culture(["lymphocyte", "sw480"], np.multiply(shape, 0.27), shape=shape).scene


@timed(((127, 131), (307, 401), FIELDS[1]), "thin", "fast")
def scene(shape, variant):
    scope, cells = _scope("ozaki2019").replace(fidelity=variant), culture(shape)()
    return lambda: scope.record(cells, jax.random.key(0))


@timed(CELLS)
def from_measurement(shape):
    measured = qpmsim.OplMap(inputs.domes(shape, 31 / shape[0]), 31 / shape[0])
    return lambda: phantoms.from_measurement(measured, measured.opl_um > 0.02, _scope("image"))


@timed(CELLS)
def fit_sphere(shape):
    return lambda: phantoms.fit_sphere(qpmsim.OplMap(inputs.domes(shape, 31 / shape[0]), 31 / shape[0]))


@timed(FIELDS, "refocus", "fit-steps", "n-step")
def interferograms(shape, variant):
    return functools.partial(recon.reconstruct, inputs.interferograms(shape), _scope("ozaki2019"), method=variant)


@timed(PATCHES, "fit", "transfer", "tie-dct", "tie")
def through_focus(shape, variant):
    return functools.partial(recon.reconstruct, inputs.planes(shape), qpmsim.ThroughFocus(**TWO_PLANES), method=variant)


@timed(FIELDS, "fit_steps", "fringe_field", "in_focus_intensity")
def of_frames(shape, variant):
    more = {"fit_steps": None, "fringe_field": [0, 90, 180, 270], "in_focus_intensity": _scope("ozaki2019")}
    return functools.partial(getattr(recon, variant), inputs.interferograms(shape), more[variant])


@timed(FIELDS, "two_plane_tie", "invert_transfer")
def of_planes(shape, variant):
    light, scope = inputs.planes(shape) / np.float32(1364), qpmsim.ThroughFocus(**TWO_PLANES)
    more = (scope.defocus_um, 0.372) if variant == "two_plane_tie" else (scope,)
    return functools.partial(getattr(recon, variant), light, *more)


@timed(COUNTS)
def transfer_function(count):
    return lambda: recon.transfer_function(_scope("image"), np.linspace(0, 2, count))


@timed(FIELDS, "guided", "goldstein", "least-squares")
def unwrap(shape, variant):
    return functools.partial(recon.unwrap, np.angle(np.exp(40j * inputs.noisy(inputs.domes(shape)))), variant)


@timed(FIELDS)
def refocus(shape):
    return functools.partial(recon.refocus, np.exp(20j * inputs.domes(shape)), _scope("ozaki2019"), 2.0)


@timed(FIELDS, "remove_background", "segment", "find_cells", "cut_cells")
def of_map(shape, variant):
    function = learn.cut_cells if variant == "cut_cells" else getattr(recon, variant)
    return functools.partial(function, inputs.noisy(inputs.domes(shape)), *[0.27] * (variant != "segment"))


@timed(FIELDS)
def tracker(shape):
    table, following = recon.find_cells(inputs.domes(shape), 0.27).table, recon.Tracker()
    following.link(table)
    return lambda: following.link(table)


@timed((101, 1009, 10_007))
def hog(count):
    return functools.partial(learn.hog, np.random.default_rng(0).random((count, 49, 49), np.float32))


@timed(COUNTS, "morphology", "hog-svm", "stats-svm", "mass-forest")
def fit_and_predict(count, variant):
    cells = _cell_set(count)
    return lambda: learn.classifier(variant).fit(_anew(cells), cells.labels).predict(_anew(cells))


@timed(COUNTS)
def grouped_folds(count):
    return functools.partial(learn.grouped_folds, np.arange(10 * count) % 2, np.arange(10 * count))


@timed((3, 23, 211))
def augmenter(count):
    cells = _cell_set(count)
    return lambda: learn.Augmenter().expand(cells)


@timed((5, 47, 467))
def batches(size):
    stream = functools.cache(lambda: qpmlab.batches("wbc-cancer", size))
    return lambda: [next(stream()) for _ in range(3)]


@timed(CELLS)
def cramer_rao(shape):
    scope = qpmsim.ThroughFocus(**TWO_PLANES, fidelity="fast")
    return lambda: qpmlab.cramer_rao(scope, phantoms.Sphere(10, 1.36, shape=shape), 1e4)


@timed(SMALL, "generate", "sweep", "league", "evaluate", "pretrain")
def whole_job(_, variant):
    turns, cells, cell = itertools.count(), _cell_set(23), phantoms.Cell(10, shape=(96, 96))
    return {
        "generate": lambda: qpmlab.generate("wbc-cancer", f"cells{next(turns)}", 16, fidelity="thin"),
        "sweep": lambda: qpmlab.sweep(cell, {"focus_um": [-1, 1], "method": "n-step"}, "ozaki2019", fidelity="fast"),
        "league": lambda: qpmlab.league(cell, "ozaki2019", repeats=2),
        "evaluate": lambda: learn.evaluate(learn.classifier(), cells).metrics,
        "pretrain": lambda: learn.pretrain(steps=5),
    }[variant]


def _measure(name, size):
    compiled = []
    jax.monitoring.register_event_duration_secs_listener(
        lambda event, *_, **__: compiled.extend([event] * event.endswith("backend_compile_duration"))
    )
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        call = FEATURES[name][1](size)
        first_s = seconds(lambda: jax.block_until_ready(call()))
        compiled.clear()
        later_s = burst_seconds(lambda: jax.block_until_ready(call()))
    return first_s, later_s, peak_memory_mb(), len(compiled)


if __name__ == "__main__":
    print("| Function | Sizes | First call (s) | Later calls (ms) | Peak (GB) | Compiled again |")
    print("|---" * 6 + "|")
    for name, (sizes, _) in FEATURES.items():
        if not sys.argv[1:] or {name, name.partition(":")[0]} & set(sys.argv):
            first_s, later_s, peak_mb, again = np.transpose([in_fresh_process(_measure, name, size) for size in sizes])
            columns = (
                [inputs.named(size) for size in sizes],
                [f"{each:.1f}" for each in first_s],
                [f"{float(f'{1e3 * each:.2g}'):,g}" for each in later_s],
                [f"{each / 1024:.1f}" for each in peak_mb],
                [f"{again.sum():.0f}"],
            )
            print(f"| `{name}` | {' | '.join(' / '.join(column) for column in columns)} |", flush=True)
