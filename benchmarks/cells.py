"""Cells a second at 128² with shot noise, beside the peers: `python -m benchmarks.cells [thin thick koehler]`.

Everyone gets all the cores. Contenders take turns, and each rate is the median of the rounds.
"""

import importlib.util
import multiprocessing
import sys
import warnings
from concurrent.futures import ProcessPoolExecutor

import jax
import jax.numpy as jnp
import numpy as np

import phantoms
import qpmsim
from benchmarks import truth
from benchmarks.contenders import _pupils
from benchmarks.speed import seconds
from qpmsim.batching import stacked
from qpmsim.threads import CORES

SHAPE, PIXEL_UM, PHOTONS = (128, 128), 0.25, 5000
SCOPE = qpmsim.ThroughFocus(
    wavelength_um=0.55, na=0.45, pixel_um=PIXEL_UM, defocus_um=[3], field_shape=SHAPE, camera=qpmsim.Camera(PHOTONS)
)
MANY = 1 if jax.default_backend() == "cpu" else 16


def draw(count):
    population = phantoms.load_population("sw480").replace(shape=SHAPE, label="")
    return [population.sample(jax.random.key(index)) for index in range(count)]


def job(record, specimens, size, together=False):
    """Times `record(specimen, key)` over the specimens, on a thread for each core or else as one `vmap`."""
    count = len(jax.tree.leaves(specimens)[0])
    keys = np.asarray(jax.random.key_data(jax.random.split(jax.random.key(0), count)))

    def of_one(specimen, key):
        return record(specimen, jax.random.wrap_key_data(key))

    run = jax.jit(jax.vmap(of_one)) if together else qpmsim.batched(of_one, size * MANY)
    return lambda: count / seconds(lambda: np.asarray(run(specimens, keys)))


def fitted(scope, cells):
    scope = scope.replace(plan=qpmsim.Plan.tight())
    for cell in cells:
        scope = scope.planned_for(cell)
    return scope


def chromatix_image(side):
    import chromatix.functional as cx

    pupil = jnp.asarray(_pupils(SCOPE, (side, side), 1)[0, 0])

    def image(opl_um):
        wave = cx.plane_wave((side, side), PIXEL_UM, SCOPE.wavelength_um, power=None)
        phase = 2 * np.pi / SCOPE.wavelength_um * jnp.pad(opl_um, (0, side - SHAPE[0]))
        field = cx.kernel_propagate(cx.phase_change(wave, phase), pupil).u[: SHAPE[0], : SHAPE[1]]
        return (field.real**2 + field.imag**2)[None]

    return image


def thin():
    cells = stacked(draw(256) * MANY * 2)
    maps = qpmsim.batched(lambda cell: cell.projected(PIXEL_UM).opl_um, 32)(cells)
    ideal = np.stack([truth.abbe(SCOPE, opl_um, grid=2048, points=1) for opl_um in maps[:4]])

    def error(image):
        return truth.contrast_error(SCOPE, np.stack([image(opl_um) for opl_um in maps[:4]]), ideal)

    def image_by(scope):
        return lambda opl_um: scope.image(qpmsim.OplMap(opl_um, PIXEL_UM))

    # Like the peer, at the least padding that is within 1 %.
    scopes = (SCOPE.replace(plan=qpmsim.Plan.tight(), tolerance=each) for each in (0.2, 0.1, 0.05, 0.02, 0.01))
    scope = next(scope for scope in scopes if error(image_by(scope)) <= 0.01)
    ours = error(image_by(scope))
    jobs = {
        f"qpmsim at tolerance {scope.tolerance}, {ours:.2%} off": job(
            lambda opl_um, key: scope.record(qpmsim.OplMap(opl_um, PIXEL_UM), key), maps, 32
        ),
        "qpmsim, also drawing each cell": job(scope.replace(fidelity="thin").record, cells, 32),
    }
    if importlib.util.find_spec("chromatix"):
        from chromatix.ops import shot_noise

        side = next((side for side in (128, 144, 160, 180, 192, 200, 216) if error(chromatix_image(side)) <= 0.01), 256)
        image = chromatix_image(side)
        for way, together in (("vmap", True), ("threads", False)):
            jobs[f"Chromatix at {side}², {error(image):.2%} off, {way}"] = job(
                lambda opl_um, key: shot_noise(key, PHOTONS * image(opl_um)), maps[: 128 * MANY**2], 16, together
            )
    return jobs


def deeptrack_optics(**options):
    warnings.simplefilter("ignore")
    import deeptrack as dt

    lens = {"NA": 0.45, "wavelength": 550e-9, "resolution": PIXEL_UM * 1e-6, "magnification": 1}
    return dt, dt.Brightfield(**lens, output_region=(0, 0, *SHAPE), **options)


def deeptrack_errors(mie):
    """At every focus near the right one. It multiplies an index contrast by the medium's index, so that is undone."""
    dt, optics = deeptrack_optics(refractive_index_medium=1.335, padding=(32,) * 4)
    for z in range(-22, -12):
        sphere = dt.Sphere(position=(64, 64), radius=7.5e-6, refractive_index=1.335 + 0.025 / 1.335, z=z)
        yield truth.contrast_error(SCOPE, np.asarray(optics(sphere)())[None, ..., 0], mie)


def deeptrack_rate(count):
    """A sphere with a nucleus and no organelles, which is its least work for a cell."""
    dt, optics = deeptrack_optics()
    rng = np.random.default_rng(0)
    cell = dt.Sphere(position=(64, 64), radius=lambda: 7.5e-6 * rng.lognormal(0, 0.12), refractive_index=1.355, z=12)
    nucleus = dt.Sphere(position=(64, 64), radius=0.7 * cell.radius, refractive_index=1.332, z=12)
    pipeline = optics(cell & nucleus) >> dt.Poisson(snr=PHOTONS**0.5)
    pipeline.update()()
    return count / seconds(lambda: [pipeline.update()() for _ in range(count)])


def thick():
    cells = draw(128)
    scope = fitted(SCOPE, cells)
    sphere, jobs = phantoms.Sphere(15, 1.36, shape=SHAPE), {}
    mie = truth.mie(SCOPE, sphere, grid=1024)
    for name in ("thick", "fast"):
        model = scope.replace(fidelity=name)
        error = truth.contrast_error(SCOPE, model.image(sphere), mie)
        jobs[f"qpmsim, {name}, {error:.1%} off"] = job(model.record, stacked(cells * MANY), 8)
    if importlib.util.find_spec("deeptrack"):
        print(f"DeepTrack2 is at best {min(deeptrack_errors(mie)):.1%} from Lorenz-Mie theory")
        pool = ProcessPoolExecutor(CORES, multiprocessing.get_context("spawn"))
        jobs["DeepTrack2, one process"] = lambda: pool.submit(deeptrack_rate, 8).result()
        jobs["DeepTrack2, a process a core"] = lambda: sum(pool.map(deeptrack_rate, [8] * CORES))
    return jobs


def koehler():
    cells, jobs = draw(8), {}
    scopes = {"coherence 0.6": SCOPE.replace(coherence=0.6), "ozaki2019": qpmsim.load_microscope("ozaki2019")}
    for name, scope in scopes.items():
        for fidelity in ("thick", "fast"):
            recording = fitted(scope.replace(fidelity=fidelity), draw(128)).record
            jobs[f"qpmsim, {name}, {fidelity}"] = job(recording, stacked(cells * MANY**2), 1)
    return jobs


WORKS = {"thin": thin, "thick": thick, "koehler": koehler}

if __name__ == "__main__":
    print(jax.devices()[0].device_kind)
    for work in sys.argv[1:] or WORKS:
        jobs = WORKS[work]()
        rounds = [[each() for each in jobs.values()] for _ in range(6)][1:]  # The first round compiles.
        print(f"\n{work:48} cells/s   first row's lead")
        for name, rate, lead in zip(
            jobs, np.median(rounds, 0), np.median(np.array(rounds)[:, :1] / rounds, 0), strict=True
        ):
            print(f"{name:46}{rate:10.1f}{lead:10.1f}x", flush=True)
