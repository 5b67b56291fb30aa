"""How real instruments depart from the ideal frames. Every default is flawless."""

from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from qpmsim.checks import MICROMETRES, Number, Value, parse_flag
from qpmsim.fastmath import phasor, scaled
from qpmsim.optics.fourier import Shape, fast_length
from qpmsim.settings import Settings, setting
from qpmsim.specimens import centred_mesh_um

_SHARE = "it is a fraction: 2 % is 0.02"
_JITTER_REACH = 5
"""Random shifts are planned for up to this many standard deviations."""


class Wobble(NamedTuple):
    """The standard normal draws behind one recording's random flaws."""

    shift: Float[Array, "frame 2"]
    lamp: Float[Array, " frame"]
    step: Float[Array, " frame"]
    pattern_key: jax.Array

    @classmethod
    def draw(cls, frames: int, key: jax.Array) -> Self:
        normal = jax.random.normal(key, (frames, 4))
        return cls(normal[:, :2], normal[:, 2], normal[:, 3], jax.random.fold_in(key, 1))


class Flaws(Settings):
    flicker: Value = setting(Number(0, 0.3, _SHARE), 0.0)
    """The rms change of the lamp's brightness, frame by frame."""
    vignetting: Value = setting(Number(0, 0.99, _SHARE), 0.0)
    """The share of the light lost in the field's corners."""
    drift_um: Value = setting(Number(-50, 50, MICROMETRES, shape=(2,)), (0.0, 0.0))
    """How far the specimen moves in (y, x) from each frame to the next."""
    vibration_um: Value = setting(Number(0, 10, MICROMETRES), 0.0)
    """The rms random shift of each frame, along each axis."""

    def largest_shift_um(self, frames: int) -> Value:
        return abs(self.drift_um).max() * (frames - 1) + _JITTER_REACH * self.vibration_um

    def shifts_um(self, wobble: Wobble) -> Float[Array, "frame 2"]:
        steady = jnp.arange(len(wobble.shift), dtype=float)[:, None] * self.drift_um[None, :]
        return steady + self.vibration_um * wobble.shift

    def illumination(self, shape: Shape, wobble: Wobble) -> Float[Array, "frame y x"]:
        y, x = centred_mesh_um(shape, 1.0)
        radius_square = (y**2 + x**2) / max((shape[0] // 2) ** 2 + (shape[1] // 2) ** 2, 1)
        lamp = jnp.maximum(1 + self.flicker * wobble.lamp, 0)
        return lamp[:, None, None] * jnp.exp(jnp.log1p(-self.vignetting) * radius_square)[None]


class InterferometerFlaws(Flaws):
    curvature_per_mm: Value = setting(Number(-50, 50), 0.0)
    """How much more the specimen's wavefront is curved than the reference's: 1 / radius, at the specimen."""
    tilt_mrad: Value = setting(Number(-1000, 1000, shape=(2,)), (0.0, 0.0))
    """The (y, x) angle between the two wavefronts, at the specimen."""
    step_error: Value = setting(Number(-0.9, 1, _SHARE), 0.0)
    """The share by which every step is too large."""
    step_jitter_deg: Value = setting(Number(0, 90), 0.0)
    phase_noise_um: Value = setting(Number(0, 0.5, MICROMETRES), 0.0)
    """The rms of a fixed pattern, as single-pass OPL."""
    phase_noise_grain_um: Value = setting(Number(0, 100, MICROMETRES), 0.5)
    """The standard deviation of the Gaussian that smooths that pattern."""
    pattern_seed: int = setting(Number(0, 2**31 - 1, whole=True), 0, static=True)
    fixed_pattern: bool = setting(parse_flag, True, static=True)
    """The pattern belongs to the instrument. Without this each recording has its own, as crops of a field do."""

    def steps_deg(self, nominal_deg: jax.Array, wobble: Wobble) -> jax.Array:
        return nominal_deg * (1 + self.step_error) + self.step_jitter_deg * wobble.step

    def reference(
        self, shape: Shape, pixel_um: float, wavelength_um: Value, aperture_um: Value, wobble: Wobble
    ) -> jax.Array:
        """The factor on the fringe term. Fringes that are fine beside a pixel's aperture lose contrast."""
        y_um, x_um = centred_mesh_um(shape, pixel_um)
        curvature, tilt = self.curvature_per_mm / 1000, self.tilt_mrad / 1000
        path_um = curvature * (y_um**2 + x_um**2) / 2 + tilt[0] * y_um + tilt[1] * x_um
        path_um += 2 * self.phase_noise_um * self._pattern(shape, pixel_um, wobble)
        kept_y, kept_x = (
            jnp.sinc((curvature * along_um + tilt[axis]) * aperture_um / wavelength_um)
            for axis, along_um in enumerate((y_um, x_um))
        )
        return scaled(phasor(path_um / wavelength_um), kept_y * kept_x)

    def _pattern(self, shape: Shape, pixel_um: float, wobble: Wobble) -> jax.Array:
        """Smooth noise of unit variance."""
        grid = fast_length(shape[0]), fast_length(shape[1])
        blur_y, blur_x = (
            jnp.exp(-2 * (jnp.pi * self.phase_noise_grain_um * jnp.fft.fftfreq(length, pixel_um)) ** 2)
            for length in grid
        )
        blur = blur_y[:, None] * blur_x[None, : grid[1] // 2 + 1] / jnp.sqrt(jnp.mean(blur_y**2) * jnp.mean(blur_x**2))
        white = jax.random.normal(jax.random.key(self.pattern_seed) if self.fixed_pattern else wobble.pattern_key, grid)
        return jnp.fft.irfft2(scaled(jnp.fft.rfft2(white), blur), grid)[: shape[0], : shape[1]]
