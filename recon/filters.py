"""Local means and other neighbourhood filters."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np

from qpmsim.settings import Value

BLOCK = 4


def over_square(image: jax.Array, radius: int, combine: Callable[[jax.Array, jax.Array], jax.Array]) -> jax.Array:
    for window in ((2 * radius + 1, 1), (1, 2 * radius + 1)):
        image = jax.lax.reduce_window(image, jnp.zeros((), image.dtype), combine, window, (1, 1), "SAME")
    return image


def block_mean(images: Value, size: int = BLOCK) -> Value:
    """The mean of each whole block in `(..., y, x)` images."""
    height, width = (side - side % size for side in images.shape[-2:])
    rows = sum(images[..., offset:height:size, :] for offset in range(size))
    return sum(rows[..., offset:width:size] for offset in range(size)) / size**2  # pyright: ignore[reportIndexIssue]


def neighbourhood_mean(image: jax.Array) -> jax.Array:
    """One value for each block of pixels: the mean over it and the eight blocks around it."""
    padded = jnp.pad(image, [(BLOCK, BLOCK + -side % BLOCK) for side in image.shape], mode="edge")
    return over_square(block_mean(padded), 1, jax.lax.add)[1:-1, 1:-1] / 9


def to_pixels(blocks: jax.Array, shape: tuple[int, ...], size: int = BLOCK) -> jax.Array:
    return blocks.repeat(size, axis=0).repeat(size, axis=1)[: shape[0], : shape[1]]


def unbinned(blocks: jax.Array, shape: tuple[int, ...], size: int) -> jax.Array:
    """As `to_pixels`, but smooth."""
    for axis in (0, 1) if size > 1 else ():
        blocks = _interpolated(blocks, size, axis)
    return blocks[: shape[0], : shape[1]]


def _interpolated(image: jax.Array, factor: int, axis: int) -> jax.Array:
    """Cubic, between the middles of the bins."""
    position = (np.arange(image.shape[axis] * factor) + 0.5) / factor - 0.5
    nodes = np.floor(position).astype(int) + np.arange(-1, 3)[:, None]
    distance = abs(position - nodes)
    weights = np.where(distance < 1, 1 + distance**2 * (1.5 * distance - 2.5), (1 - distance) * (distance - 2) ** 2 / 2)
    taps = (jnp.take(image, np.maximum(node, 0), axis, mode="clip") for node in nodes)
    return jnp.asarray(sum(tap * np.expand_dims(weight, 1 - axis) for tap, weight in zip(taps, weights, strict=True)))


def pooled(images: jax.Array, sigma_px: float) -> jax.Array:
    """A Gaussian blur of small `(..., y, x)` images, with nothing beyond their border."""
    along_y, along_x = (
        jnp.exp(-(((jnp.arange(side)[:, None] - jnp.arange(side)[None]).astype(float) / sigma_px) ** 2) / 2)
        for side in images.shape[-2:]
    )
    return jnp.einsum("ay,...yx,xb->...ab", along_y, images, along_x, precision="highest") / (2 * jnp.pi * sigma_px**2)


def dilate(mask: jax.Array, radius: int) -> jax.Array:
    return over_square(mask, radius, jax.lax.max)


def typical(image: jax.Array, quantile: float, samples: int = 10_000) -> jax.Array:
    """A quantile from a sparse grid of pixels, since sorting them all would dominate the time."""
    stride = max(1, int((image.size / samples) ** 0.5))
    return jnp.nanquantile(jax.lax.stop_gradient(image[::stride, ::stride]), quantile)
