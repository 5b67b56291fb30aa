"""Bringing a measured field into focus, by a distance that may differ from place to place."""

import dataclasses
from collections.abc import Callable

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Complex, Float

from qpmsim import Microscope
from qpmsim.checks import Value
from qpmsim.fastmath import power, scaled, sinc
from qpmsim.optics.fourier import fast_length
from qpmsim.optics.pupil import Optics
from recon.blocks import BLOCK, to_pixels
from recon.radial import looked_up, over_source, tabulated_radii, wave_transfers

COARSE_PIXEL_UM = 0.55
RINGS = 2**14
PLANES = 21
"""Cells may differ in focus by ten depths of field either way."""


class Padded(eqx.Module):
    """A field's spectrum on a periodic grid, with a background of 1 beyond its border."""

    spectrum: Complex[Array, "fy fx"]
    pixel_um: float = eqx.field(static=True)
    coarsening: int = eqx.field(static=True)
    """The grid's sides are multiples of this many blocks."""

    @classmethod
    def of(cls, field: Complex[Array, "y x"], pixel_um: float, margin_um: float = 6.0) -> "Padded":
        coarsening = cls.coarsening_for(pixel_um)
        unit = coarsening * BLOCK
        margins = [(0, fast_length(side + margin_um / pixel_um, unit, 2 * 3 * 5 * 7) - side) for side in field.shape]
        return cls(jnp.fft.fft2(_continued(field, margins, 1.5 / pixel_um)), pixel_um, coarsening)

    @staticmethod
    def coarsening_for(pixel_um: float) -> int:
        return max(1, min(round(COARSE_PIXEL_UM / pixel_um), 8))

    def radial_filter(self, optics: Optics) -> Callable[[Complex[Array, " radius"]], Complex[Array, "fy fx"]]:
        """From a table to each frequency. Taking the nearest of many rings is far faster than interpolating."""
        step = jax.lax.stop_gradient(tabulated_radii(optics)[-1]) ** 2 / RINGS
        fy, fx = (np.fft.fftfreq(side, self.pixel_um) ** 2 / step for side in self.spectrum.shape)
        nearest = jnp.minimum(fy[:, None] + fx[None] + 0.5, RINGS).astype(int)

        def spread(table: jax.Array) -> jax.Array:
            rings = looked_up(jnp.stack([table.real, table.imag]), optics, jnp.sqrt(jnp.arange(RINGS + 1.0) * step))
            return jax.lax.complex(*(jnp.take(part, nearest, mode="clip") for part in rings))

        return spread

    def at_points(self, aperture_um: Value) -> "Padded":
        """As it was before the pixels averaged it over their area."""
        along_y, along_x = (sinc(np.fft.fftfreq(side, self.pixel_um) * aperture_um) for side in self.spectrum.shape)
        return dataclasses.replace(self, spectrum=scaled(self.spectrum, jnp.outer(1 / along_y, 1 / along_x)))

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
    sides, field = field.shape, jnp.pad(field, margins)
    for axis, (side, (_, margin)) in enumerate(zip(sides, margins, strict=True)):
        fade = np.expand_dims(np.exp(-((np.arange(1, margin + 1) / fade_px) ** 2) / 2), 1 - axis)
        last, first = (jax.lax.index_in_dim(field, index, axis) - 1 for index in (side - 1, 0))
        beyond = 1 + scaled(last, fade) + scaled(first, np.flip(fade, axis))
        field = jax.lax.dynamic_update_slice_in_dim(field, beyond, side, axis)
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
    radial_filter = padded.radial_filter(optics)
    position = jnp.clip((focus_um - common_um) / spacing_um, -(PLANES // 2), PLANES // 2)

    def add(total: jax.Array, plane: jax.Array) -> tuple[jax.Array, None]:
        share = jnp.maximum(1 - jnp.abs(position - plane), 0)

        def shown() -> jax.Array:
            undoing = _undoing(sharp, mean_pupil(optics, common_um + plane * spacing_um))
            field = jnp.fft.ifft2(padded.spectrum * radial_filter(undoing))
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
