"""Bringing a measured field into focus, cell by cell.

A specimen that only delays the light changes no amplitude in focus. That holds for thick cells too, at the mirror,
about which a cell and its mirror image are symmetric. Out of focus by z, the amplitude changes by `-z/2` times the
wavefront's Laplacian, so the one is regressed on the other.
"""

import dataclasses
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Complex, Float

from qpmsim import Microscope
from qpmsim.fastmath import angle, power, scaled, smoothstep
from qpmsim.optics.fourier import fast_length
from qpmsim.optics.pupil import Optics
from qpmsim.settings import Value
from recon.filters import BLOCK, block_mean, pooled, to_pixels
from recon.radial import looked_up, over_source, tabulated_radii, wave_transfers

CELL_WINDOW_UM = 5.0
"""The standard deviation of the Gaussian within which a cell is judged."""
COARSE_PIXEL_UM = 0.55
_STAGES = [(1.5, 0.05, 0), (1.2, 0.3, 0), (1, 1, 1), (1, 1, 1), (1, 1, 1)]
"""Far from focus only coarse detail obeys the law: the scale, how far rims are shunned, and if cells may differ."""
PLANES = 21
"""Cells may differ in focus by ten depths of field either way."""


class Padded(NamedTuple):
    """A field's spectrum on a periodic grid, with a background of 1 beyond its border."""

    spectrum: Complex[Array, "fy fx"]
    pixel_um: float
    coarsening: int
    """The grid's sides are multiples of this many blocks."""

    @classmethod
    def of(cls, field: Complex[Array, "y x"], pixel_um: float, margin_um: float = 6.0) -> "Padded":
        coarsening = max(1, min(round(COARSE_PIXEL_UM / pixel_um), 8))
        unit = coarsening * BLOCK
        margins = [(0, unit * fast_length((side + margin_um / pixel_um) / unit) - side) for side in field.shape]
        return cls(jnp.fft.fft2(_continued(field, margins, 1.5 / pixel_um)), pixel_um, coarsening)

    @property
    def radius_per_um(self) -> jax.Array:
        fy, fx = (jnp.asarray(np.fft.fftfreq(side, self.pixel_um) ** 2) for side in self.spectrum.shape)
        return jnp.sqrt(fy[:, None] + fx[None])

    def at_points(self, aperture_um: Value) -> "Padded":
        """As it was before the pixels averaged it over their area."""
        along_y, along_x = (jnp.sinc(np.fft.fftfreq(side, self.pixel_um) * aperture_um) for side in self.spectrum.shape)
        return self._replace(spectrum=scaled(self.spectrum, jnp.outer(1 / along_y, 1 / along_x)))

    def coarse(self) -> "Padded":
        spectrum = self.spectrum
        for axis, side in enumerate(spectrum.shape):
            low, _, high = jnp.split(
                spectrum, [side // self.coarsening // 2, side - side // self.coarsening // 2], axis
            )
            spectrum = jnp.concatenate([low, high], axis)
        return Padded(spectrum / self.coarsening**2, self.pixel_um * self.coarsening, 1)


def _continued(field: jax.Array, margins: list[tuple[int, int]], fade_px: float) -> jax.Array:
    """A cell that the border cuts fades out beyond it, since a sharp cut would diffract."""
    for axis, (_, margin) in enumerate(margins):
        fade = np.expand_dims(np.exp(-((np.arange(1, margin + 1) / fade_px) ** 2) / 2), 1 - axis)
        last, first = (jnp.take(field, jnp.array([index]), axis) - 1 for index in (-1, 0))
        field = jnp.concatenate([field, 1 + scaled(last, fade) + scaled(first, np.flip(fade, axis))], axis)
    return field


def mean_pupil(optics: Optics, focus_um: Value) -> Complex[Array, " radius"]:
    """The filter from a thin specimen's transmission to the field, averaged over the source."""
    at_focus = dataclasses.replace(optics, planes_um=jnp.reshape(focus_um, (1,)))
    return over_source(wave_transfers(at_focus, tabulated_radii(optics)))[0]


def _undoing(sharp: jax.Array, blurred: jax.Array) -> jax.Array:
    """What the source's size has blurred away cannot come back, and what lies past the pupil is left alone."""
    return scaled(sharp * blurred.conj() + 0.02, 1 / (power(blurred) + 0.02))


def refocused_pupil(optics: Optics, focus_um: Value) -> Complex[Array, " radius"]:
    sharp, blurred = jax.vmap(mean_pupil, (None, 0))(optics, jnp.stack([0 * focus_um, focus_um]))
    return blurred * _undoing(sharp, blurred)


def depth_of_field_um(optics: Optics) -> Value:
    return optics.wavelength_um * optics.immersion_index / (4 * optics.na**2)


def in_focus(
    padded: Padded, optics: Optics, focus_um: Float[Array, "y_block x_block"], common_um: jax.Array
) -> jax.Array:
    """The field with each block's defocus undone, interpolated between planes about `common_um`."""
    spacing_um, sharp = depth_of_field_um(optics), mean_pupil(optics, 0.0)
    position = jnp.clip((focus_um - common_um) / spacing_um, -(PLANES // 2), PLANES // 2)

    def add(total: jax.Array, plane: jax.Array) -> tuple[jax.Array, None]:
        share = jnp.maximum(1 - jnp.abs(position - plane), 0)

        def shown() -> jax.Array:
            undoing = _undoing(sharp, mean_pupil(optics, common_um + plane * spacing_um))
            field = jnp.fft.ifft2(padded.spectrum * looked_up(undoing, optics, padded.radius_per_um))
            return scaled(field, to_pixels(share, field.shape, len(field) // len(share)))

        return jax.lax.cond(share.max() > 0, lambda: total + shown(), lambda: total), None

    return jax.lax.scan(add, jnp.zeros_like(padded.spectrum), jnp.arange(PLANES, dtype=float) - PLANES // 2)[0]


@jax.jit
def refocus(field: Complex[Array, "y x"], scope: Microscope, focus_um: Value) -> Complex[Array, "y x"]:
    """What a field that was recorded at `focus_um`, with a background of 1, would be in focus."""
    padded = Padded.of(field, scope.pixel_um, 6 + scope.plan.blur_um)
    focus_um = jnp.asarray(focus_um, float)
    everywhere = jnp.full([side // BLOCK for side in padded.spectrum.shape], focus_um)
    return in_focus(padded, scope.optics, everywhere, focus_um)[: field.shape[0], : field.shape[1]]


class Focus(NamedTuple):
    local_um: Float[Array, "y_block x_block"]
    common_um: jax.Array
    lamp: Float[Array, "y_block x_block"]
    """The background's amplitude."""


def find_focus(padded: Padded, opl_um: Float[Array, "y x"], optics: Optics) -> Focus:
    """From a levelled field and its OPL. The search starts at the microscope's own focus."""
    coarse, inside = padded.coarse(), np.s_[: opl_um.shape[0], : opl_um.shape[1]]
    pixel_um, shape = coarse.pixel_um, coarse.spectrum.shape
    height_um = block_mean(jnp.zeros(padded.spectrum.shape).at[inside].set(jnp.nan_to_num(opl_um)), padded.coarsening)
    seen = block_mean(jnp.zeros(padded.spectrum.shape).at[inside].set(jnp.isfinite(opl_um)), padded.coarsening) ** 4
    specimen = smoothstep(jnp.abs(height_um) / 0.04 - 0.3)
    k_square = (2 * jnp.pi * coarse.radius_per_um[:, : shape[1] // 2 + 1]) ** 2
    window = CELL_WINDOW_UM / pixel_um / BLOCK
    # Light from beyond the border or a gap is unknown.
    seen = jnp.clip(2 * _smoothed(seen[None], [1.5], k_square)[0] - 1, 0, 1) ** 4

    log_amplitude = jnp.log(power(jnp.fft.ifft2(coarse.spectrum)) + 1e-3) / 2
    clear = seen * (1.001 - jnp.minimum(4 * _smoothed(specimen[None], [1.5], k_square)[0], 1)) + 1e-9
    total, weight = pooled(block_mean(jnp.stack([clear * log_amplitude, clear])), 3 * window)
    log_lamp = total / weight

    def improve(focus: tuple[jax.Array, jax.Array], stage: jax.Array) -> tuple[tuple[jax.Array, jax.Array], jax.Array]:
        (local_um, common_um), (scale, strictness, local) = focus, stage
        field = in_focus(coarse, optics, local_um, common_um)
        change = jnp.log(power(field) + 1e-2) / 2 - 0.005 - to_pixels(log_lamp, shape)
        slopes = [
            angle(jnp.roll(field, -1, axis) * field.conj()) * optics.wavelength_um / (2 * jnp.pi * pixel_um)
            for axis in (0, 1)
        ]
        curvature = sum(slope - jnp.roll(slope, 1, axis) for axis, slope in enumerate(slopes)) / pixel_um
        images = jnp.stack([change, curvature, curvature, slopes[0] ** 2 + slopes[1] ** 2, (jnp.exp(change) - 1) ** 2])
        change, curvature, broad, steepness, unevenness = _smoothed(images, [0.9, 0.9, 1.25, 1, 1], k_square * scale**2)
        # A round cell's rim obeys no such law, and it rings: so steep and uneven parts count for little, and the
        # regressor is a smoother one than the ringing.
        rim = 1 + strictness * jnp.abs(steepness) / 0.03**2
        weights = seen * specimen / (1 + strictness * jnp.abs(unevenness) / 0.05**2) * jax.lax.rsqrt(rim**3)
        # The source's size and the pixels' also dim slopes. The regressor is made partly blind to that.
        spread = (optics.coherence * optics.na / 0.16) ** 4
        overlap = (weights * steepness * broad).sum() / ((weights * steepness**2).sum() + 1e-20)
        broad -= (0.3 + 0.6 * spread / (1 + spread)) * overlap * steepness
        gain = -0.85 * curvature / (2 * optics.immersion_index)  # Ringing, which does not respond, adds to it.
        sums = block_mean(weights[None] * jnp.stack([-broad * change, -broad * gain, gain**2, change**2]))
        (pull, hold), overall = pooled(sums[:2], window), sums.sum(axis=(1, 2))
        usual = (hold * sums[1]).sum() / (overall[1] + 1e-20)
        if_common = common_um + (overall[0] + (sums[1] * (local_um - common_um)).sum()) / (overall[1] + 1e-12)
        doubt = 0.1 * jnp.abs(usual) + 1e-12
        if_local = (pull + pooled(sums[1] * local_um, window) + doubt * if_common) / (jnp.maximum(hold, 0) + doubt)
        common_um = jnp.clip(if_common, common_um - 5, common_um + 5)
        apart_um = local * (if_local - if_common)
        # Cells on one mirror share their focus, unless they clearly do not.
        apart_um *= smoothstep(jnp.abs(apart_um) / 0.7 - 0.7)
        return (common_um + apart_um, common_um), jnp.stack([overall[2], overall[3]])

    start_um = jnp.asarray(optics.planes_um[0], float)
    (local_um, common_um), sums = jax.lax.scan(
        improve, (jnp.full(log_lamp.shape, start_um), start_um), jnp.asarray(_STAGES)
    )
    # A defocus that explains little of the amplitude is not believed.
    signal, scatter = sums[-1]
    believed = smoothstep((common_um - start_um) ** 2 * signal / (scatter + 1e-20) / 0.06 - 0.5)
    retreat_um = (1 - believed) * (common_um - start_um)
    return Focus(local_um - retreat_um, common_um - retreat_um, jnp.exp(log_lamp))


def _smoothed(images: jax.Array, sigmas_um: list[float], k_square: jax.Array) -> jax.Array:
    kept = jnp.exp(-k_square[None] * np.square(sigmas_um)[:, None, None] / 2)
    return jnp.fft.irfft2(scaled(jnp.fft.rfft2(images), kept), images.shape[1:])
