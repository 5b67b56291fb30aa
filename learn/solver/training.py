"""Training a reconstruction on frames that the simulator makes of known fields."""

import functools
import math
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from learn.cells import Cells
from learn.networks.descent import Course, descend
from learn.networks.views import turned
from learn.networks.weights import Network
from learn.solver.network import UNIT_UM, Unclouder, block_size, evidence
from learn.solver.specimens import random_field, stamps
from learn.solver.trained import TrainedSolver
from learn.storage import fingerprint
from learn.synthetic import synthetic_cells
from qpmsim import Camera, InputError, Microscope, OplMap, ThroughFocus
from qpmsim.checks import Number
from qpmsim.progress import progress
from qpmsim.threads import mapped_ahead
from recon.blocks import block_mean
from recon.through_focus.planes import Planes, pixel_noise
from recon.through_focus.solvers import chosen_planes

STEPS, BATCH, RATE = 2500, 4, 0.003
BLOCKS = 64
"""Along the side of a training field."""
VIEWS = 12
"""How often a field is seen, each time with other noise and turned another way."""
MOST_BYTES = 2**30
PHOTONS, PHOTON_RANGE = 5000.0, 3.0
FOCUS_ERROR = 0.1
"""The rms error of focus in training, as a share of the planes' own rms spread."""
FINEST_PIXEL_UM = 0.1


def train_solver(
    scope: Microscope,
    cells: Cells = (),
    *,
    steps: int = STEPS,
    seed: int = 0,
    checkpoint: str | Path | None = None,
    verbose: bool = False,
) -> TrainedSolver:
    """For this microscope, on phantoms and, in two fields of three, on your measured `cells`."""
    if not isinstance(scope, ThroughFocus):
        raise InputError(f"a reconstruction can be trained for a through-focus microscope, not a {scope.kind} one")
    if scope.pixel_um < FINEST_PIXEL_UM:
        raise InputError(f"`pixel_um` is below the limit of {FINEST_PIXEL_UM} for training; bin the frames")
    chosen_planes(scope, None, pair=False)
    steps, size = int(Number(1, 10**7, whole=True)("steps", steps)), block_size(scope.pixel_um)
    bare, measured = scope.replace(flipping=None, flaws=None, camera=None), stamps(cells)
    if len(cells) and not measured:
        raise InputError("the border cuts every cell, so none can be laid in a field")
    count = min(math.ceil(steps * BATCH / VIEWS), MOST_BYTES // (2 * (scope.frame_count + 1) * (BLOCKS * size) ** 2))
    phantoms = stamps(synthetic_cells(min(count + 8, 600), max(scope.pixel_um, 0.35), seed))
    kinds, fields = [phantoms, measured, measured] if measured else [phantoms], []
    aperture = 0.0 if scope.camera is None else scope.camera.aperture
    with progress(count, 0, "fields imaged", verbose) as reach:
        for field in mapped_ahead(functools.partial(_imaged, bare, aperture, kinds, seed), range(count)):
            fields.append(field)
            reach(len(fields))

    photons, read_noise_e = (scope.camera.photons, scope.camera.read_noise_e) if scope.camera else (PHOTONS, 0.0)
    noise = math.sqrt(photons + read_noise_e**2) / photons
    ready = jax.jit(lambda light, trusted: evidence(Planes(light, trusted, trusted, pixel_noise(light, trusted)), bare))

    def batch_at(step: int) -> Any:
        rng = np.random.default_rng([seed, 1, step])
        views = [_view(fields[rng.integers(count)], noise, not scope.aberrations_um, size, rng) for _ in range(BATCH)]
        return jax.tree.map(lambda *each: np.stack(each), *((ready(*view[1:]), view[0]) for view in views))

    identity = fingerprint(scope.to_table(), steps, seed, [cell.opl_um for cell in measured])
    course = Course(steps, RATE, 100, checkpoint, identity, verbose)
    network, curves = descend(
        Network.drawn(Unclouder, seed, planes=scope.frame_count, size=size), _loss, batch_at, course
    )
    trained_on = f"{len(phantoms):,} synthetic cells" + (f" and {len(measured):,} of the user's" if measured else "")
    return TrainedSolver(network, scope, noise * PHOTON_RANGE**0.5, trained_on, curves)


def _imaged(scope: ThroughFocus, aperture: float, kinds: list, seed: int, index: int) -> np.ndarray:
    """A field's OPL and the contrast in its ideal frames, with the light that its surroundings send in."""
    rng = np.random.default_rng([seed, 0, index])
    margin = math.ceil(scope.plan.blur_um / scope.pixel_um) + 2
    opl_um = random_field(kinds, BLOCKS * block_size(scope.pixel_um) + 2 * margin, scope.pixel_um, rng)
    error_um = FOCUS_ERROR * np.std(scope.planes_um) * np.clip(rng.standard_normal(), -2.5, 2.5)
    scope = scope.replace(focus_um=scope.focus_um + error_um, camera=Camera(photons=1e8, aperture=aperture))
    light = np.asarray(scope.record(OplMap(opl_um, scope.pixel_um), jax.random.key(0))) / 1e8
    return np.array([opl_um, *(light - 1)], np.float16)[:, margin:-margin, margin:-margin].copy()


def _view(
    field: np.ndarray, noise: float, may_turn: bool, size: int, rng: np.random.Generator
) -> tuple[np.ndarray, ...]:
    """The OPL, noisy frames, and where those are trusted: registration can take a strip from any side."""
    if may_turn:
        field = turned(field, rng.integers(8))
    field = np.ascontiguousarray(field, np.float32)
    light, noise = 1 + field[1:], noise * PHOTON_RANGE ** rng.uniform(-0.5, 0.5)
    light += np.float32(noise) * np.sqrt(light.clip(0)) * rng.standard_normal(light.shape, np.float32)
    top, bottom, left, right = rng.integers(0, 2 * size, 4) * (rng.random(4) < 0.25)
    trusted = np.zeros(light.shape[1:], bool)
    trusted[top : len(trusted) - bottom, left : len(trusted) - right] = True
    return field[0], light, trusted


def _loss(network: Unclouder, batch: Any) -> tuple[jax.Array, dict[str, jax.Array]]:
    given, true_um = batch
    found_um, rougher = network(given)

    def error_um(difference_um: jax.Array) -> jax.Array:
        """A cut cell cannot be known well, and its errors would drown those of the whole cells."""
        inward = np.minimum(np.linspace(0, 1, difference_um.shape[1]), np.linspace(1, 0, difference_um.shape[1]))
        weights = 0.05 + np.outer(*[np.minimum(inward / 0.25, 1) ** 2] * 2).astype(np.float32)
        return jnp.sqrt((difference_um**2 * weights[None]).sum(axis=(1, 2)) / weights.sum() + 0.0005**2)

    final_um, blocks_um = error_um(found_um - true_um), block_mean(true_um, network.size)
    guess_um, rough_um = (error_um(UNIT_UM * height - blocks_um) for height in rougher)
    # Logarithms, so that an easy field is made better still.
    loss = jnp.log(final_um / 0.0005) + 0.3 * jnp.log(rough_um / 0.0005) + 0.1 * jnp.log(guess_um / 0.0005)
    return loss.mean(), {"rmse_nm": 1000 * final_um.mean()}
