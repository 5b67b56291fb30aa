"""A camera that counts electrons."""

import functools
import math

import jax
import jax.numpy as jnp
from jax.scipy.special import ndtr

from qpmsim.checks import Number, Value
from qpmsim.control import zeros_unless
from qpmsim.errors import InputError
from qpmsim.settings import Settings, setting
from qpmsim.tracing import is_plainly_zero, is_traced

EXACT_BELOW_E = 8.0
_EXACT_TERMS = 30
"""Below `EXACT_BELOW_E`, a larger count has a probability under 1e-9."""
_AT_ONCE = 2**24
"""More values are exposed a frame at a time, since each takes 50 bytes on the way."""


class Camera(Settings):
    """Turns light, in units of the empty background, into counts. Every default is an ideal camera's."""

    photons: Value = setting(Number(1e-3, 1e9))
    """Mean photoelectrons in a pixel of empty background."""
    read_noise_e: Value = setting(Number(0), 0.0)
    gain_e_per_count: Value = setting(Number(1e-6), 1.0)
    offset_counts: Value = setting(Number(0), 0.0)
    full_well_e: Value = setting(Number(1), None)
    bit_depth: int | None = setting(Number(1, 16, whole=True), None, static=True)
    aperture: Value = setting(Number(0, 1), 0.0)
    """The share of a pixel's width that collects light; 0 samples its centre."""

    def __check_init__(self) -> None:
        if not is_traced(self) and self.photons / self.gain_e_per_count + self.offset_counts > self.saturation_counts:
            raise InputError(
                f"`photons` = {self.photons:g} saturates the empty background; "
                "check `gain_e_per_count`, `bit_depth` and `full_well_e`"
            )

    @property
    def saturation_counts(self) -> float:
        """The count at which the well is full or the converter runs out, for plain settings."""
        well = math.inf if self.full_well_e is None else self.full_well_e / self.gain_e_per_count + self.offset_counts
        return min(well, math.inf if self.bit_depth is None else 2**self.bit_depth - 1)

    def expose(self, light: jax.Array, key: jax.Array) -> jax.Array:
        """Noisy counts, as floats. Gradients pass through the noise and the rounding, and stop at saturation."""
        # Inside a trace, where the choice costs no second compilation, read noise of zero is not drawn.
        return _expose(self, light, key, is_traced(light) and is_plainly_zero(self.read_noise_e))


@functools.partial(jax.jit, static_argnames="silent")
def _expose(camera: Camera, light: jax.Array, key: jax.Array, silent: bool) -> jax.Array:
    if light.ndim > 2 and light.size > _AT_ONCE:
        return jax.lax.map(lambda one: _expose(camera, *one, silent), (light, jax.random.split(key, len(light))))
    return counted(camera, light, noise_draws(key, light.shape, silent))


@functools.partial(jax.jit, static_argnames=("shape", "silent"))
def noise_draws(key: jax.Array, shape: tuple[int, ...], silent: bool = False) -> jax.Array:
    """Standard normals for the shot noise and, unless the camera is `silent`, for the read noise."""
    return jax.random.normal(key, (1 if silent else 2, *shape))


@jax.jit
def counted(camera: Camera, light: jax.Array, normals: jax.Array) -> jax.Array:
    """The same draws serve any camera and any light, and take longer to make than the counts do."""
    electrons = poisson(camera.photons * jnp.maximum(light, 0), normals[0])
    if camera.full_well_e is not None:
        electrons = jnp.minimum(electrons, camera.full_well_e)
    electrons += camera.read_noise_e * normals[-1]
    counts = electrons / camera.gain_e_per_count + camera.offset_counts
    if camera.bit_depth is None:
        return counts
    top = 2**camera.bit_depth - 1
    rounded = jax.lax.stop_gradient(jnp.round(counts)) + (counts - jax.lax.stop_gradient(counts))
    return jnp.where(counts < 0, 0, jnp.where(counts > top, top, rounded))


@jax.custom_jvp
def poisson(mean: jax.Array, normal: jax.Array) -> jax.Array:
    """The Poisson count at the same quantile as each standard normal draw.

    Small means are inverted exactly, and the rest by the Cornish-Fisher series. One draw serves
    both, so a pixel's noise changes little when its light does.
    """
    dim = mean < EXACT_BELOW_E
    root = jnp.sqrt(jnp.maximum(mean, EXACT_BELOW_E))
    deviation = root * normal + (normal**2 + 2) / 6 - normal * (normal**2 + 2) / (72 * root)
    series = jnp.maximum(jnp.floor(mean + deviation), 0)
    return jnp.where(dim, zeros_unless(dim.any(), lambda: _invert_cdf(mean, ndtr(normal)), mean), series)


def _invert_cdf(mean: jax.Array, quantile: jax.Array) -> jax.Array:
    # Rounding leaves the summed probabilities a little short of 1, so the last quantiles are held back.
    remaining = jnp.minimum(quantile, 1 - 1e-6)
    probability, count = jnp.exp(-mean), jnp.zeros_like(mean)
    for next_count in range(1, _EXACT_TERMS):
        remaining -= probability
        count += (remaining > 0).astype(mean.dtype)
        probability *= mean / next_count
    return count


@poisson.defjvp
def _poisson_jvp(primals: tuple[jax.Array, ...], tangents: tuple[jax.Array, ...]) -> tuple[jax.Array, jax.Array]:
    """Noise that grows as the root of the mean: unbiased for the gradients of both mean and variance."""
    mean, count = primals[0], poisson(*primals)
    return count, tangents[0] * (1 + (count - mean) / (2 * jnp.maximum(mean, 1e-3)))
