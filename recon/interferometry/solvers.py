"""The methods for interferograms."""

import functools
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np

from qpmsim import InputError, PhaseShifting, phase_per_um
from qpmsim.fastmath import angle, phasor, power, scaled
from qpmsim.optics.source import FWHM_IN_SIGMAS
from qpmsim.tracing import is_traced
from recon.background import levelled
from recon.filters import to_pixels, typical
from recon.interferometry.autofocus import find_focus
from recon.interferometry.fringes import fringe_field, hariharan_field, has_fringes, refuse_alike
from recon.interferometry.refocusing import Padded, in_focus
from recon.interferometry.steps import Steps, fit_steps
from recon.interferometry.thickness import excess_um, unexplained_amplitude
from recon.interferometry.unwrapping import lost_turns, unwrap
from recon.recording import Recording
from recon.result import Diagnostics, Solution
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
    change_um, more = _correction(field, raw_um, level_um, scope, cells, recording.unwrapping)
    return opl_um + change_um, found | more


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
    refuse_alike(steps.steps_deg, "the frames hold no fringes that move, so they give no phase")
    of_empty = None if recording.empty is None else fit_steps(recording.empty, steps.steps_deg)
    fields = _retrieved(recording.frames, steps), None if of_empty is None else _retrieved(recording.empty, of_empty)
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


@jax.jit
def _retrieved(frames: jax.Array, steps: Steps) -> jax.Array:
    return fringe_field(frames / steps.gains[:, None, None], steps.steps_deg)


def _unwrapped(
    fields: tuple[jax.Array, jax.Array | None], recording: Recording, scope: PhaseShifting
) -> tuple[jax.Array, jax.Array]:
    """The field over the empty one, and its OPL."""
    field, raw_um, lit = _compiled_unwrapping(fields, (recording.frames, recording.empty), scope, recording.unwrapping)
    if not is_traced(lit) and lit < 0.02:
        raise InputError("the frames hold no fringes, so they give no phase")
    return field, raw_um


@functools.partial(jax.jit, static_argnames="unwrapping")
def _compiled_unwrapping(fields: tuple, frames: tuple, scope: PhaseShifting, unwrapping: str) -> tuple[jax.Array, ...]:
    signals = jax.tree.map(
        lambda field, frames: has_fringes(field, frames.mean(axis=0), scope.pixel_um), fields, frames
    )
    signal = functools.reduce(jnp.logical_and, jax.tree.leaves(signals))
    field, reference = jax.tree.map(lambda field: jnp.where(signal & (field != 0), field, 1), fields)
    if reference is not None:
        field = scaled(field * reference.conj(), 1 / (power(reference) + 0.01 * typical(power(reference), 0.9, 1000)))
    return field, _opl_um(field, signal, scope, unwrapping), signal.mean()


def _opl_um(field: jax.Array, signal: jax.Array, scope: PhaseShifting, unwrapping: str) -> jax.Array:
    return unwrap(jnp.where(signal, angle(field), jnp.nan), unwrapping) / phase_per_um(
        scope.wavelength_um, scope.passes
    )


@functools.partial(jax.jit, static_argnames=("cells", "unwrapping"))
def _correction(
    field: jax.Array, raw_um: jax.Array, level_um: jax.Array, scope: PhaseShifting, cells: float, unwrapping: str
) -> tuple[jax.Array, Diagnostics]:
    """What refocusing changes in the levelled map, and for `cells` of a known sign what their thickness does."""
    optics, signal, inside = scope.optics, jnp.isfinite(level_um), np.s_[: len(field), : field.shape[1]]
    turn_um = scope.wavelength_um / scope.passes
    flat = field * phasor(jnp.nan_to_num(level_um - raw_um) / turn_um)
    flat = jnp.where(signal, flat * jax.lax.rsqrt(typical(jnp.where(signal, power(flat), jnp.nan), 0.5, 1000)), 1)
    padded = Padded.of(flat, scope.pixel_um)
    # The focus and the thickness are read from the amplitude, which the pixels' area and the lamp's bandwidth dim.
    aperture_um = 0.0 if scope.camera is None else scope.camera.aperture * scope.pixel_um
    spread = 2 * jnp.pi * scope.bandwidth_um / scope.wavelength_um / FWHM_IN_SIGMAS
    fading = jnp.exp(-jnp.minimum((spread * jnp.nan_to_num(level_um) / turn_um) ** 2 / 2, 0.5))
    undimmed = Padded.of(jax.lax.stop_gradient(scaled(flat, 1 / fading)), scope.pixel_um).at_points(
        jax.lax.stop_gradient(aperture_um)
    )
    fixed = jax.lax.stop_gradient(optics)
    focus = find_focus(undimmed, jax.lax.stop_gradient(level_um), fixed)
    sharp = in_focus(padded, optics, focus.local_um, focus.common_um)

    sharp_um = _opl_um(sharp[inside], signal, scope, unwrapping)
    sharp_um -= turn_um * jnp.round(typical(sharp_um - level_um, 0.5, 1000) / turn_um)
    block = len(sharp) // len(focus.lamp)
    found = {"focus_um": focus.common_um, "local_focus_um": to_pixels(focus.local_um, field.shape, block)}
    if cells:
        even = in_focus(undimmed, fixed, focus.local_um, focus.common_um)
        even = scaled(even, 1 / to_pixels(focus.lamp, sharp.shape, block))
        sharp_um += cells * turn_um * lost_turns(cells * sharp_um / turn_um, jnp.sqrt(power(even[inside])))
        unexplained = unexplained_amplitude(even, fixed, focus.common_um, padded)[inside]
        extra_um, found["height_um"] = excess_um(sharp_um, even[inside], unexplained, scope.pixel_um, scope.na)
        sharp_um -= extra_um
    return sharp_um - level_um, found
