"""The methods for interferograms."""

import functools
from collections.abc import Callable

import jax
import jax.numpy as jnp

from qpmsim import InputError, PhaseShifting, phase_per_um
from qpmsim.fastmath import angle, power, scaled
from qpmsim.tracing import is_traced
from recon.background import levelled
from recon.blocks import BLOCK, typical
from recon.interferometry.correction import corrected
from recon.interferometry.fringes import fringe_field, hariharan_field, has_fringes, refuse_alike
from recon.interferometry.steps import fit_steps
from recon.interferometry.unwrapping import unwrap
from recon.recording import Recording
from recon.result import Solution
from recon.sign import polarity


def n_step(recording: Recording, scope: PhaseShifting) -> Solution:
    return _from_known_steps(fringe_field, recording, scope)


def hariharan(recording: Recording, scope: PhaseShifting) -> Solution:
    return _from_known_steps(hariharan_field, recording, scope)


def fitted_steps(recording: Recording, scope: PhaseShifting) -> Solution:
    return _with_fitted_steps(recording, scope)[1]


def refocused(recording: Recording, scope: PhaseShifting) -> Solution:
    (field, raw_um, level_um), (opl_um, found) = _with_fitted_steps(recording, scope)
    cells = recording.sign if recording.background != "none" else 0.0
    sharp_um, more = corrected(field, raw_um, level_um, scope, cells, recording.unwrapping)
    return (sharp_um + opl_um - level_um if recording.background == "none" else sharp_um), found | more


def _from_known_steps(retrieve: Callable[..., jax.Array], recording: Recording, scope: PhaseShifting) -> Solution:
    if scope.steps_deg is None:
        raise InputError("`steps_deg` is missing, and this method needs it; the default one finds the steps")
    fields = jax.tree.map(lambda frames: retrieve(frames, scope.steps_deg), (recording.frames, recording.empty))
    _, raw_um = _unwrapped(fields, recording, scope)
    level_um = levelled(raw_um, scope.pixel_um, recording.background)
    return level_um, {"polarity": polarity(level_um, scope.pixel_um)}


def _with_fitted_steps(recording: Recording, scope: PhaseShifting) -> tuple[tuple[jax.Array, ...], Solution]:
    """Also the fringe field, its OPL and that levelled, whatever background is asked for."""
    if scope.steps_deg is not None:
        refuse_alike(scope.steps_deg)
    steps = fit_steps(recording.frames, scope.steps_deg)
    refuse_alike(
        steps.steps_deg, "the frames hold no fringes that move, so they give no phase; did the reference step?"
    )
    of_empty = None if recording.empty is None else fit_steps(recording.empty, steps.steps_deg)
    fields = fringe_field(recording.frames, *steps), of_empty and fringe_field(recording.empty, *of_empty)
    field, raw_um = _unwrapped(fields, recording, scope)
    bare = recording.background == "none"
    level_um = levelled(raw_um, scope.pixel_um, None if bare else recording.background)
    found = {"steps_deg": steps.steps_deg, "gains": steps.gains, "polarity": polarity(level_um, scope.pixel_um)}
    if scope.steps_deg is None:
        # Nothing but the specimen tells the steps' direction. For a surface, they are taken to increase.
        sign = jnp.where((found["polarity"] * recording.sign if recording.sign else steps.steps_deg[1]) < 0, -1.0, 1.0)
        field, raw_um, level_um = jax.lax.complex(field.real, sign * field.imag), sign * raw_um, sign * level_um
        found |= {name: sign * found[name] for name in ("steps_deg", "polarity")} | {"sign_assumed": jnp.array(True)}
    return (field, raw_um, level_um), (raw_um if bare else level_um, found)


def _unwrapped(
    fields: tuple[jax.Array, jax.Array | None], recording: Recording, scope: PhaseShifting
) -> tuple[jax.Array, jax.Array]:
    """The field over the empty one, and its OPL."""
    field, phase, lit = _wrapped(fields, (recording.frames, recording.empty), scope.pixel_um)
    if not is_traced(lit) and float(lit) < 0.02:
        raise InputError("the frames hold no fringes, so they give no phase; check that they are interferograms")
    return field, unwrap(phase, recording.unwrapping) / phase_per_um(scope.wavelength_um, scope.passes)


@functools.partial(jax.jit, static_argnames="pixel_um")
def _wrapped(fields: tuple, frames: tuple, pixel_um: float) -> tuple[jax.Array, ...]:
    signals = jax.tree.map(
        lambda field, frames: has_fringes(field, functools.reduce(jnp.add, frames) / len(frames), pixel_um),
        fields,
        frames,
    )
    signal = functools.reduce(jnp.logical_and, jax.tree.leaves(signals))
    field, reference = jax.tree.map(lambda field: jnp.where(signal & (field != 0), field, 1), fields)
    if reference is not None:
        field = scaled(field * reference.conj(), 1 / (power(reference) + 0.01 * typical(power(reference), 0.9, 1000)))
    return field, jnp.where(signal, angle(field), jnp.nan), signal[::BLOCK, ::BLOCK].mean()
