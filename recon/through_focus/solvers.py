"""The methods for through-focus frames."""

import functools

import jax
import jax.numpy as jnp
import numpy as np

from qpmsim import InputError, ThroughFocus
from qpmsim.tracing import is_traced
from recon.background import levelled
from recon.recording import Recording
from recon.result import Diagnostics, Solution
from recon.sign import polarity
from recon.through_focus.planes import Planes, completed, prepared, refuse_equal_planes, separated
from recon.through_focus.tie import many_plane_tie, two_plane_tie
from recon.through_focus.tiling import fit_field
from recon.through_focus.transfer import invert_transfer


def chosen_planes(scope: ThroughFocus, planes: tuple[int, ...] | None, pair: bool) -> tuple[int, ...]:
    """All of them, or for a `pair` the widest: it carries the most signal at the low frequencies, where it is least."""
    count, traced = scope.frame_count, is_traced(scope.defocus_um)
    if count < 2:
        raise InputError("a phase needs two planes, but `defocus_um` lists one")
    if planes is None and pair and count > 2:
        if traced:
            raise InputError("with more than two traced planes, name the pair with `planes`")
        planes = int(np.argmin(scope.defocus_um)), int(np.argmax(scope.defocus_um))
    used = tuple(range(count)) if planes is None else tuple(map(int, planes))
    if not all(0 <= index < count for index in used):
        raise InputError(f"`planes` counts the frames from 0 to {count - 1}, so {used} is out of range")
    if pair and len(used) != 2:
        raise InputError(f"the textbook TIE takes two `planes`, not {len(used)}")
    if len(set(used)) < 2 or (not traced and np.ptp(scope.defocus_um[np.array(used)]) == 0):
        raise InputError("a phase needs two different planes, but their `defocus_um` is the same")
    return used


def textbook(recording: Recording, scope: ThroughFocus) -> Solution:
    _refuse_unusable(recording)
    return _levelled(_textbook(recording.frames, scope, recording.empty, recording.used), {}, recording, scope)


@functools.partial(jax.jit, static_argnames="pair")
def _textbook(frames: jax.Array, scope: ThroughFocus, empty: jax.Array | None, pair: tuple[int, ...]) -> jax.Array:
    (frames, finite), chosen = separated(frames, scope, empty), np.array(pair)
    frames = jnp.where(finite[None], completed(frames)[chosen], jnp.nan)
    return two_plane_tie(frames, scope.defocus_um[chosen], scope.pixel_um, scope.immersion_index)


def cosine_tie(recording: Recording, scope: ThroughFocus) -> Solution:
    planes, found, scope = ready(recording, scope)
    opl_um = many_plane_tie(planes, scope.planes_um, scope.pixel_um, scope.immersion_index)
    return _levelled(jnp.where(planes.lit, opl_um, jnp.nan), found, recording, scope)


def transfer(recording: Recording, scope: ThroughFocus) -> Solution:
    planes, found, scope = ready(recording, scope)
    opl_um = invert_transfer(jnp.where(planes.trusted[None], planes.light, 1), scope)
    return _levelled(jnp.where(planes.lit, opl_um, jnp.nan), found, recording, scope)


def nonlinear_fit(recording: Recording, scope: ThroughFocus) -> Solution:
    planes, found, scope = ready(recording, scope)
    fit = fit_field(planes, scope.optics, recording.sign, scope.pixel_um, scope.plan)
    opl_um, linear_um = (jnp.where(planes.lit, each, jnp.nan) for each in (fit.opl_um, fit.linear_um))
    found |= {"focus_um": scope.focus_um + fit.focus_um, "misfit": fit.misfit}
    found["shifts_um"] += fit.shifts_um
    # The fit has levelled a specimen of known sign itself, and better than a polynomial can.
    if recording.background not in (None, "none") or not recording.sign:
        opl_um = less_background(opl_um, recording, scope)
    return opl_um, found | {"polarity": polarity(linear_um, scope.pixel_um)}


def _refuse_unusable(recording: Recording) -> None:
    if not is_traced(recording.frames):
        frames = np.asarray(recording.frames)
        if not (frames[:, ::2, ::2] > 0).mean(axis=(1, 2)).min() > 0.02:
            raise InputError("the frames hold no light, so they give no phase; check the lamp and the camera's offset")
        if len(frames) > 1:
            if recording.empty is not None and not is_traced(recording.empty):
                frames = frames / np.where(np.asarray(recording.empty) > 0, recording.empty, np.inf)
            refuse_equal_planes(frames if len(recording.used) == len(frames) else frames[list(recording.used)])


def ready(recording: Recording, scope: ThroughFocus) -> tuple[Planes, Diagnostics, ThroughFocus]:
    """Also the microscope with only the planes used."""
    _refuse_unusable(recording)
    if not is_traced(scope.coherence, scope.annulus) and scope.coherence > 0.95 and scope.annulus < 0.5:
        raise InputError(
            f"at a `coherence` of {scope.coherence:g} defocus gives almost no phase contrast; close the condenser to "
            "0.9 or less, or pass --method tie for a rough picture"
        )
    planes, found = prepared(recording.frames, scope, recording.empty, recording.used)
    return planes, found, scope.replace(defocus_um=scope.defocus_um[np.array(recording.used)], flipping=None)


def less_background(opl_um: jax.Array, recording: Recording, scope: ThroughFocus) -> jax.Array:
    """Defocus leaves the zero open, so at least a constant is subtracted."""
    return levelled(opl_um, scope.pixel_um, "constant" if recording.background == "none" else recording.background)


def _levelled(opl_um: jax.Array, found: Diagnostics, recording: Recording, scope: ThroughFocus) -> Solution:
    opl_um = less_background(opl_um, recording, scope)
    return opl_um, found | {"polarity": polarity(opl_um, scope.pixel_um)}
