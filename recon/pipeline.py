"""Frames and a microscope in, a levelled OPL map out."""

import functools

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from qpmsim import InputError, Microscope, PhaseShifting, ThroughFocus, phase_per_um
from qpmsim.settings import Value, refuse_unknown
from qpmsim.specimens import MAX_SIDE_PX
from qpmsim.tracing import is_traced
from recon.background import MODELS, remove_background
from recon.filters import typical
from recon.phase_shifting import fringe_field, fringe_mean, has_fringes
from recon.tie import two_plane_tie
from recon.unwrapping import unwrap

MIN_SIDE_PX = 8
METHODS = {PhaseShifting.kind: "n-step", ThroughFocus.kind: "tie"}


class Reconstruction(eqx.Module):
    opl_um: Float[Array, "y x"]
    """Single-pass OPL, NaN where there was no signal."""
    method: str = eqx.field(static=True)
    frames_used: tuple[int, ...] = eqx.field(static=True)


def reconstruct(
    frames: Value,
    scope: Microscope,
    *,
    method: str | None = None,
    background: str = "paraboloid",
    empty: Value = None,
    planes: tuple[int, int] | None = None,
) -> Reconstruction:
    """Recover the OPL from `(frame, y, x)` frames, ideal or in counts.

    `empty` is a recording with no specimen; through focus, one frame of it is enough.
    `planes` chooses two through-focus frames by index, in place of the two farthest apart.
    """
    method = method or METHODS[scope.kind]
    refuse_unknown([method], [METHODS[scope.kind]], f"{scope.kind} method")
    refuse_unknown([background], [*MODELS, "none"], "background")
    if isinstance(scope, PhaseShifting) and scope.steps_deg is None:
        raise InputError("`steps_deg` is missing: N-step retrieval needs the step of each frame")
    frames = _light(frames, scope, "frames", scope.frame_count)
    if empty is not None:
        empty = jnp.asarray(empty)[None] if np.ndim(empty) == 2 else empty
        one_serves = isinstance(scope, ThroughFocus) and len(empty) == 1
        empty = _light(empty, scope, "empty frames", 1 if one_serves else scope.frame_count)
        if empty.shape[1:] != frames.shape[1:]:
            raise InputError(f"the empty frames are {empty.shape[1:]} pixels, but the frames {frames.shape[1:]}")

    if isinstance(scope, PhaseShifting):
        if planes is not None:
            raise InputError("`planes` is for through-focus microscopes")
        used = tuple(range(len(frames)))
        raw_um = _from_interferograms(frames, scope, empty)
    else:
        assert isinstance(scope, ThroughFocus)
        used = _pair(scope, planes)
        raw_um = _from_defocused(frames, scope, empty, used)
        background = "constant" if background == "none" else background  # The TIE leaves the zero open.
    if not is_traced(raw_um) and np.isnan(raw_um).mean() > 0.98:
        raise InputError(f"the frames hold no {'fringes' if scope.passes == 2 else 'light'}, so they give no phase")
    opl_um = raw_um if background == "none" else remove_background(raw_um, scope.pixel_um, background)
    return Reconstruction(opl_um, method, used)


def in_focus_intensity(frames: Value, scope: Microscope) -> Float[Array, "y x"]:
    """The bright-field image that the frames imply, with a median of 1.

    Through focus it is interpolated to the nominal focus; from interferograms it is the specimen's arm alone.
    """
    frames = _light(frames, scope, "frames", scope.frame_count)
    if isinstance(scope, PhaseShifting):
        both_arms = fringe_mean(frames, scope.steps_deg)
        return 2 * both_arms / typical(both_arms, 0.5, 1000) - 1
    assert isinstance(scope, ThroughFocus)
    order = jnp.argsort(scope.defocus_um)
    shares = jax.vmap(lambda one: jnp.interp(0.0, jnp.sort(scope.defocus_um), one[order]))(jnp.eye(len(frames)))
    image = jnp.tensordot(shares, frames, 1, precision="highest")
    return image / typical(image, 0.5, 1000)


def _light(frames: Value, scope: Microscope, name: str, count: int) -> jax.Array:
    """Checked frames, proportional to the light, one for each step or plane."""
    if np.ndim(frames) != 3 or not MIN_SIDE_PX <= min(np.shape(frames)[1:]) <= max(np.shape(frames)) <= MAX_SIDE_PX:
        raise InputError(
            f"the {name} must be (frame, y, x) with sides of {MIN_SIDE_PX} to {MAX_SIDE_PX}, not {np.shape(frames)}"
        )
    flipping = scope.flipping if isinstance(scope, ThroughFocus) and len(frames) == 1 else None
    if flipping is None and len(frames) != count:
        key = "steps_deg" if isinstance(scope, PhaseShifting) else "defocus_um"
        raise InputError(f"the number of {name} is {len(frames)}, but `{key}` lists {scope.frame_count}")
    frames = _without_offset(jnp.asarray(frames), 0.0 if scope.camera is None else scope.camera.offset_counts)
    return frames if flipping is None else flipping.split(frames, scope.pixel_um)


@jax.jit
def _without_offset(frames: jax.Array, offset: Value) -> jax.Array:
    frames = frames.astype(float)
    # Frames that lie below the offset are ideal ones, which never had it.
    return frames - jnp.where(jnp.nanmean(frames) > offset, offset, 0)


def _from_interferograms(frames: jax.Array, scope: PhaseShifting, empty: jax.Array | None) -> jax.Array:
    field, signal = _fringes(fringe_field(frames, scope.steps_deg), frames, scope.pixel_um)
    if empty is not None:
        reference, also_signal = _fringes(fringe_field(empty, scope.steps_deg), empty, scope.pixel_um)
        field, signal = field * reference.conj(), signal & also_signal
    return _unwrapped(field, signal, phase_per_um(scope.wavelength_um, scope.passes))


@functools.partial(jax.jit, static_argnames="pixel_um")
def _fringes(field: jax.Array, frames: jax.Array, pixel_um: float) -> tuple[jax.Array, jax.Array]:
    """The field, made safe to take the angle of, and where it has a signal."""
    signal = has_fringes(field, frames.mean(axis=0), pixel_um)
    return jnp.where(signal & (field != 0), field, 1), signal


@jax.jit
def _unwrapped(field: jax.Array, signal: jax.Array, radians_per_um: Value) -> jax.Array:
    return unwrap(jnp.where(signal, jnp.angle(field), jnp.nan)) / radians_per_um


def _pair(scope: ThroughFocus, planes: tuple[int, int] | None) -> tuple[int, int]:
    """The widest pair carries the most signal at the low frequencies, where the TIE is weakest."""
    if scope.frame_count < 2:
        raise InputError("the TIE needs two planes, but `defocus_um` lists one")
    if planes is not None and not all(0 <= index < scope.frame_count for index in planes):
        raise InputError(f"`planes` counts the frames from 0 to {scope.frame_count - 1}, so {planes} is out of range")
    if is_traced(scope.defocus_um):
        if planes is None and scope.frame_count > 2:
            raise InputError("with more than two traced planes, name the pair with `planes`")
        return (planes[0], planes[1]) if planes else (0, 1)
    first, second = planes or (int(np.argmin(scope.defocus_um)), int(np.argmax(scope.defocus_um)))
    if scope.defocus_um[first] == scope.defocus_um[second]:
        raise InputError("the TIE needs two different planes, but their `defocus_um` is the same")
    return first, second


@functools.partial(jax.jit, static_argnames="pair")
def _from_defocused(
    frames: jax.Array, scope: ThroughFocus, empty: jax.Array | None, pair: tuple[int, ...]
) -> jax.Array:
    if empty is not None:
        lit = empty > 0.05 * jnp.nanmean(empty)
        frames = jnp.where(lit, frames / jnp.where(lit, empty, 1), jnp.nan)
    chosen = np.array(pair)
    return two_plane_tie(frames[chosen], scope.defocus_um[chosen], scope.pixel_um, scope.immersion_index)
