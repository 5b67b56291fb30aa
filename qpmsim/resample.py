"""Reading an image between its pixels."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from qpmsim.fastmath import scaled, sinc
from qpmsim.settings import Value
from qpmsim.tracing import sum_over

_LOBES = 4


def turned(y: jax.Array, x: jax.Array, angle_deg: Value) -> tuple[jax.Array, jax.Array]:
    """Points turned about the origin, from +x toward +y."""
    cos, sin = jnp.cos(jnp.radians(angle_deg)), jnp.sin(jnp.radians(angle_deg))
    return y * cos + x * sin, x * cos - y * sin


def blurred(image: Float[Array, "y x"], variance_px2: Value) -> jax.Array:
    """A Gaussian blur that wraps around, and is differentiable in its width down to none."""
    fy, fx = jnp.fft.fftfreq(image.shape[0])[:, None], jnp.fft.rfftfreq(image.shape[1])[None, :]
    kept = jnp.exp(-2 * jnp.pi**2 * variance_px2 * (fy**2 + fx**2))
    return jnp.fft.irfft2(scaled(jnp.fft.rfft2(image), kept), image.shape)


def sample_at(image: Float[Array, "y x"], y: jax.Array, x: jax.Array) -> jax.Array:
    """Lanczos interpolation at pixel coordinates; beyond the border the edge continues.

    Linear interpolation would blur, and a reconstruction would read that blur as defocus.
    """
    taps = jnp.arange(1 - _LOBES, _LOBES + 1).reshape(-1, *[1] * y.ndim)

    def neighbours(position: jax.Array, length: int) -> tuple[jax.Array, jax.Array]:
        indices = jnp.floor(position).astype(int)[None] + taps
        distance = position[None] - indices.astype(float)
        weights = sinc(distance) * sinc(distance / _LOBES)
        return jnp.clip(indices, 0, length - 1), weights / weights.sum(axis=0, keepdims=True)

    columns, across = neighbours(x, image.shape[1])

    def of_row(row: tuple[jax.Array, jax.Array]) -> jax.Array:
        return row[1] * sum(image[row[0], column] * weight for column, weight in zip(columns, across, strict=True))

    return sum_over(of_row, neighbours(y, image.shape[0]))
