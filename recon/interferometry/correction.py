"""Correcting a levelled map for defocus and for the thickness of its cells."""

import functools

import jax
import jax.numpy as jnp
import numpy as np

from qpmsim import PhaseShifting, phase_per_um
from qpmsim.checks import Value
from qpmsim.control import fenced
from qpmsim.fastmath import angle, phasor, power, scaled
from qpmsim.optics.source import FWHM_IN_SIGMAS
from recon.blocks import BLOCK, block_mean, to_pixels, typical
from recon.interferometry.autofocus import Focus, find_focus
from recon.interferometry.refocusing import Padded, in_focus
from recon.interferometry.thickness import excess_um, unexplained_amplitude
from recon.interferometry.unwrapping import lost_turns, moats, unwrap
from recon.result import Solution


def corrected(
    field: jax.Array, raw_um: jax.Array, level_um: jax.Array, scope: PhaseShifting, cells: float, unwrapping: str
) -> Solution:
    """`raw_um` is the field's own OPL. Thickness is corrected only for `cells` of a known sign.

    Each part is compiled on its own, and the unwrapping's cuts are made between them.
    """
    sharp, phase, focus = _in_focus(_flattened(field, raw_um, level_um, scope), level_um, scope)
    sharp_um, local_um = _onto(unwrap(phase, unwrapping), level_um, focus.local_um, scope)
    found = {"focus_um": focus.common_um, "local_focus_um": local_um}
    if cells:
        even, unexplained, rims = _evened(sharp, sharp_um, focus, scope, cells)
        sharp_um, found["height_um"] = _less_excess(sharp_um, lost_turns(*rims), even, unexplained, scope, cells)
    return sharp_um, found


def _turn_um(scope: PhaseShifting) -> Value:
    return scope.wavelength_um / scope.passes


@jax.jit
def _flattened(field: jax.Array, raw_um: jax.Array, level_um: jax.Array, scope: PhaseShifting) -> jax.Array:
    """With a background of 1."""
    signal = jnp.isfinite(level_um)
    usual = typical(jnp.where(signal, power(field), jnp.nan), 0.5, 1000)
    flat = field * phasor(jnp.where(signal, level_um - raw_um, 0) / _turn_um(scope))
    return jnp.where(signal, scaled(flat, jax.lax.rsqrt(usual)), 1)


def _undimmed(field: jax.Array, opl_um: jax.Array, pixel_um: float, scope: PhaseShifting) -> Padded:
    """Focus and thickness are read from the amplitude, which the lamp's bandwidth and the pixels' area dim."""
    spread = 2 * jnp.pi * scope.bandwidth_um / scope.wavelength_um / FWHM_IN_SIGMAS
    gain = jnp.exp(jnp.minimum((spread * opl_um / _turn_um(scope)) ** 2 / 2, 0.5))
    aperture_um = jnp.zeros(()) if scope.camera is None else scope.camera.aperture * scope.pixel_um
    return Padded(jnp.fft.fft2(scaled(field, gain)), pixel_um, 1).at_points(aperture_um)


def _to_grid(image: jax.Array, shape: tuple[int, ...]) -> jax.Array:
    return jnp.pad(jnp.where(jnp.isnan(image), 0, image), [(0, shape[at] - image.shape[at]) for at in (0, 1)])


@jax.jit
def _in_focus(flat: jax.Array, level_um: jax.Array, scope: PhaseShifting) -> tuple[jax.Array, jax.Array, Focus]:
    """The refocused field on its padded grid, its wrapped phase, and the focus."""
    padded, signal = Padded.of(flat, scope.pixel_um), jnp.isfinite(level_um)
    coarse, fixed = jax.lax.stop_gradient((padded.coarse(), scope))
    height_um, seen = (
        block_mean(_to_grid(each, padded.spectrum.shape), padded.coarsening)
        for each in (jax.lax.stop_gradient(level_um), signal.astype(float))
    )
    undimmed = _undimmed(jnp.fft.ifft2(coarse.spectrum), height_um, coarse.pixel_um, fixed)
    focus = find_focus(undimmed, height_um, seen**4, fixed.optics)
    sharp = in_focus(padded, scope.optics, focus.local_um, focus.common_um)
    return sharp, jnp.where(signal, angle(sharp[: len(flat), : flat.shape[1]]), jnp.nan), focus


@jax.jit
def _onto(phase: jax.Array, level_um: jax.Array, local_um: jax.Array, scope: PhaseShifting) -> tuple[jax.Array, ...]:
    """The refocused OPL at the levelled map's turn, and each pixel's focus."""
    turn_um, block = _turn_um(scope), Padded.coarsening_for(scope.pixel_um) * BLOCK
    sharp_um = phase / phase_per_um(scope.wavelength_um, scope.passes)
    sharp_um -= turn_um * jnp.round(typical(sharp_um - level_um, 0.5, 1000) / turn_um)
    return sharp_um, to_pixels(local_um, phase.shape, block)


@functools.partial(jax.jit, static_argnames="cells")
def _evened(sharp: jax.Array, sharp_um: jax.Array, focus: Focus, scope: PhaseShifting, cells: float) -> tuple:
    """The evenly lit field, its amplitude that no thin specimen explains, and its moats."""
    sharp, sharp_um, scope = jax.lax.stop_gradient((sharp, sharp_um, scope))
    inside = np.s_[: len(sharp_um), : sharp_um.shape[1]]
    evening = fenced(lambda lamp: to_pixels(1 / lamp, sharp.shape, len(sharp) // len(lamp)), focus.lamp)
    undimmed = _undimmed(scaled(sharp, evening), _to_grid(sharp_um, sharp.shape), scope.pixel_um, scope)
    even = jnp.fft.ifft2(undimmed.spectrum)
    unexplained = unexplained_amplitude(even, scope.optics, focus.common_um, undimmed)[inside]
    return even[inside], unexplained, moats(cells * sharp_um / _turn_um(scope), jnp.sqrt(power(even[inside])))


@functools.partial(jax.jit, static_argnames="cells")
def _less_excess(
    sharp_um: jax.Array, lost: jax.Array, even: jax.Array, unexplained: jax.Array, scope: PhaseShifting, cells: float
) -> tuple[jax.Array, jax.Array]:
    sharp_um = jnp.where(lost, sharp_um + cells * _turn_um(scope), sharp_um)
    extra_um, height_um = excess_um(sharp_um, even, unexplained, scope.pixel_um, scope.na)
    return sharp_um - extra_um, height_um
