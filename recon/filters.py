"""Square neighbourhood filters."""

import functools
from collections.abc import Callable

import jax
import jax.numpy as jnp

BLOCK = 4


def _over_square(image: jax.Array, radius: int, combine: Callable[[jax.Array, jax.Array], jax.Array]) -> jax.Array:
    for window in ((2 * radius + 1, 1), (1, 2 * radius + 1)):
        image = jax.lax.reduce_window(image, jnp.zeros((), image.dtype), combine, window, (1, 1), "SAME")
    return image


def neighbourhood_mean(image: jax.Array) -> jax.Array:
    """One value for each block of pixels: the mean over it and the eight blocks around it."""
    padded = jnp.pad(image, [(BLOCK, BLOCK + -side % BLOCK) for side in image.shape], mode="edge")
    rows = functools.reduce(jnp.add, (padded[offset::BLOCK] for offset in range(BLOCK)))
    blocks = functools.reduce(jnp.add, (rows[:, offset::BLOCK] for offset in range(BLOCK)))
    return _over_square(blocks, 1, jax.lax.add)[1:-1, 1:-1] / (3 * BLOCK) ** 2


def to_pixels(blocks: jax.Array, shape: tuple[int, ...], size: int = BLOCK) -> jax.Array:
    return blocks.repeat(size, axis=0).repeat(size, axis=1)[: shape[0], : shape[1]]


def dilate(mask: jax.Array, radius: int) -> jax.Array:
    return _over_square(mask, radius, jax.lax.max)


def typical(image: jax.Array, quantile: float, samples: int = 10_000) -> jax.Array:
    """A quantile from a sparse grid of pixels, since sorting them all would dominate the time."""
    stride = max(1, int((image.size / samples) ** 0.5))
    return jnp.nanquantile(jax.lax.stop_gradient(image[::stride, ::stride]), quantile)
