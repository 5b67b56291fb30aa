"""Local means and other neighbourhood filters."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np

from qpmsim.cubic import cubic_weight
from recon.blocks import BLOCK, block_mean


def over_square(image: jax.Array, radius: int, combine: Callable[[jax.Array, jax.Array], jax.Array]) -> jax.Array:
    for window in ((2 * radius + 1, 1), (1, 2 * radius + 1)):
        image = jax.lax.reduce_window(image, jnp.zeros((), image.dtype), combine, window, (1, 1), "SAME")
    return image


def neighbourhood_mean(image: jax.Array) -> jax.Array:
    """One value for each block of pixels: the mean over it and the eight blocks around it."""
    blocks = block_mean(continued(image, [(0, -side % BLOCK) for side in image.shape]))
    return over_square(continued(blocks, [(1, 1), (1, 1)]), 1, jax.lax.add)[1:-1, 1:-1] / 9


def continued(image: jax.Array, margins: list[tuple[int, int]]) -> jax.Array:
    """Padding by the edge, as one kernel where `jnp.pad` makes several."""
    for axis, (side, (before, after)) in enumerate(zip(image.shape, margins, strict=True)):
        if before or after:
            image = jnp.take(image, np.arange(-before, side + after).clip(0), axis, mode="clip")
    return image


def neighbours(image: jax.Array, axis: int, step: int, beyond: float = 0.0) -> jax.Array:
    """Each pixel's neighbour `step` along an axis. Unlike `roll`, this fuses into a loop that vectorises."""
    margins = [(-step, step, 0) if at == axis else (0, 0, 0) for at in range(image.ndim)]
    return jax.lax.pad(image, jnp.asarray(beyond, image.dtype), margins)


def unbinned(blocks: jax.Array, shape: tuple[int, ...], size: int) -> jax.Array:
    """As `to_pixels`, but smooth."""
    for axis in (0, 1) if size > 1 else ():
        blocks = _interpolated(blocks, size, axis)
    return blocks[: shape[0], : shape[1]]


def _interpolated(image: jax.Array, factor: int, axis: int) -> jax.Array:
    """Cubic, between the middles of the bins."""
    position = (np.arange(image.shape[axis] * factor) + 0.5) / factor - 0.5
    nodes = np.floor(position).astype(int) + np.arange(-1, 3)[:, None]
    weights = cubic_weight(abs(position - nodes))
    taps = (jnp.take(image, np.maximum(node, 0), axis, mode="clip") for node in nodes)
    return jnp.asarray(sum(tap * np.expand_dims(weight, 1 - axis) for tap, weight in zip(taps, weights, strict=True)))


def dilate(mask: jax.Array, radius: int) -> jax.Array:
    return over_square(mask, radius, jax.lax.max)
