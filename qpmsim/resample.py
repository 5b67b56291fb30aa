"""Reading an image between its pixels."""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from qpmsim.checks import Value
from qpmsim.control import sum_over
from qpmsim.fastmath import phasor, scaled, sinc
from qpmsim.optics.fourier import fast_length

_LOBES = 4


def turned(y: jax.Array, x: jax.Array, angle_deg: Value) -> tuple[jax.Array, jax.Array]:
    """Points turned about the origin, from +x toward +y."""
    cos, sin = jnp.cos(jnp.radians(angle_deg)), jnp.sin(jnp.radians(angle_deg))
    return y * cos + x * sin, x * cos - y * sin


def half_mesh(shape: tuple[int, ...], pitch: float = 1.0) -> tuple[np.ndarray, np.ndarray]:
    """A column and a row of the frequencies of `rfft2`."""
    return np.fft.fftfreq(shape[0], pitch)[:, None], np.fft.rfftfreq(shape[1], pitch)[None, :]


def blurred(image: Float[Array, "y x"], variance_px2: Value) -> jax.Array:
    """A Gaussian blur that wraps around, and is differentiable in its width down to none."""
    kept_y, kept_x = (jnp.exp(-2 * jnp.pi**2 * variance_px2 * f**2) for f in half_mesh(image.shape))
    return jnp.fft.irfft2(scaled(jnp.fft.rfft2(image), kept_y * kept_x), image.shape)


def moved_back(image: Float[Array, "y x"], shift_px: Value, angle_deg: Value = None) -> jax.Array:
    """Undo a turn about the middle followed by a (y, x) shift. What came from beyond the border is NaN.

    Rows and columns are slid by Fourier interpolation, which neither blurs nor colours the noise.
    """
    y, x = ((jnp.arange(side, dtype=float) - side // 2) for side in image.shape)
    angle = 0.0 if angle_deg is None else jnp.radians(angle_deg)
    lean = jnp.tan(angle / 2)  # A turn is three shears.
    image = _slid(image, shift_px[1] - lean * (y - shift_px[0]))
    image = _slid(image.T, shift_px[0] + jnp.sin(angle) * x).T
    image = image if angle_deg is None else _slid(image, -lean * y)
    from_y, from_x = turned(y[:, None], x[None, :], jnp.degrees(angle))
    beyond = (abs(from_y + shift_px[0] - y.mean()) > len(y) / 2) | (abs(from_x + shift_px[1] - x.mean()) > len(x) / 2)
    return jnp.where(beyond, jnp.nan, image)


def _slid(rows: jax.Array, by_px: jax.Array) -> jax.Array:
    width, lead = rows.shape[1], 16
    length = fast_length(width + 2 * lead)
    # The rim fades to the mean, so that the row's two ends meet without a step that would ring.
    mean = rows.mean(axis=1, keepdims=True)
    spectrum = jnp.fft.rfft(jnp.pad(rows - mean, ((0, 0), (lead, length - width - lead)), mode="linear_ramp"))
    slid = jnp.fft.irfft(spectrum * phasor(by_px[:, None] * jnp.fft.rfftfreq(length)[None]), length)
    return slid[:, lead : lead + width] + mean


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
