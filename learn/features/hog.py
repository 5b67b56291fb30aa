"""Histograms of oriented gradients (Dalal and Triggs 2005), in floating point, with OpenCV's conventions."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from qpmsim import InputError
from qpmsim.batching import in_pieces
from qpmsim.checks import Value
from qpmsim.control import fenced
from qpmsim.fastmath import angle
from qpmsim.tracing import is_traced

SIDE, CELL, BINS = 49, 7, 9
BLOCKS = SIDE // CELL - 1
LENGTH = BLOCKS**2 * 4 * BINS
_LANES = 80

_WITHIN = np.arange(2 * CELL)
_SHARES = np.exp(-2 * ((_WITHIN - CELL) / CELL) ** 2) * np.maximum(
    1 - abs((_WITHIN + 0.5) / CELL - np.array([[0.5], [1.5]])), 0
)
"""Along an axis, each pixel's weight in its block's two cells: a Gaussian window times a linear split."""
_ACROSS = np.concatenate(
    [np.pad(_SHARES, ((0, 0), (CELL * at, CELL * (BLOCKS - 1 - at)))) for at in range(BLOCKS)]
).astype(np.float32)


def hog(images: Value) -> Value:
    """1,296 numbers for each `(..., 49, 49)` image in grey levels. It works under `jit`, `vmap` and `grad`."""
    if np.shape(images)[-2:] != (SIDE, SIDE):
        raise InputError(f"HOG takes images of {SIDE} x {SIDE} pixels, not {np.shape(images)}")
    flat = images.reshape(-1, SIDE, SIDE)
    if is_traced(images):
        return _of_many(flat).reshape(*images.shape[:-2], LENGTH)
    return _in_pieces(np.asarray(flat)).reshape(*images.shape[:-2], LENGTH)


def _of_many(images: Float[Array, "image y x"]) -> Float[Array, "image 1296"]:
    """With the images along the last axis, every step is the same in each lane of a vector."""
    count = len(images)
    grey = fenced(lambda each: each.reshape(count, -1).T.reshape(SIDE, SIDE, count).astype(float), images)
    magnitude, bins = fenced(_polar, *fenced(_gradients, grey))
    ramps = jnp.stack(fenced(_ramps_down, magnitude, bins), axis=1).reshape(2 * BLOCKS, SIDE, -1)
    ramps = jnp.einsum("bx,axr->abr", _ACROSS, ramps, precision="highest").reshape(
        BLOCKS, 2, BLOCKS, 2, BINS + 1, count
    )
    blocks = fenced(_normalised, fenced(_histograms, ramps))
    return blocks.transpose(5, 2, 0, 3, 1, 4).reshape(count, LENGTH)


def _gradients(grey: jax.Array) -> tuple[jax.Array, jax.Array]:
    """Central differences; the border is mirrored, so it has none."""
    down, across = grey[2:] - grey[:-2], grey[:, 2:] - grey[:, :-2]
    return jnp.pad(down, ((1, 1), (0, 0), (0, 0))), jnp.pad(across, ((0, 0), (1, 1), (0, 0)))


def _polar(down: jax.Array, across: jax.Array) -> tuple[jax.Array, jax.Array]:
    """The magnitude, and the direction in bins from the middle of the first, plus one."""
    bins = angle(jax.lax.complex(across, down)) * (BINS / np.pi) - 0.5
    return jnp.sqrt(down**2 + across**2 + 1e-20), 1 + bins - BINS * jnp.floor(bins / BINS)


def _ramps_down(magnitude: jax.Array, bins: jax.Array) -> list[jax.Array]:
    """`magnitude · min(bins, k)`, summed down each block's two cells. That is half the work of voting for bins."""
    magnitude, bins = (each.reshape(BLOCKS + 1, CELL, SIDE, 1, -1) for each in (magnitude, bins))
    knees = jnp.arange(1.0, BINS + 2)[None, None, :, None]

    def ramp(row: int, share: float) -> jax.Array:
        at = np.s_[row // CELL : row // CELL + BLOCKS, row % CELL]
        return share * magnitude[at] * jnp.minimum(bins[at], knees)

    return [
        functools.reduce(jnp.add, (ramp(row, share) for row, share in enumerate(cell) if share))
        for cell in _SHARES.tolist()
    ]


def _histograms(ramps: jax.Array) -> jax.Array:
    """A vote that is split between two bins is the ramps' second difference. The last bin adjoins the first."""
    first, rises = ramps[..., :1, :], jnp.diff(ramps, axis=-2)
    return jnp.concatenate([first - rises[..., :1, :] + rises[..., -1:, :], -jnp.diff(rises, axis=-2)], axis=-2)


def _normalised(blocks: jax.Array) -> jax.Array:
    """L2, clipped at 0.2, and L2 again."""

    def norm(values: jax.Array) -> jax.Array:
        return jnp.sqrt((values**2).sum(axis=(1, 3, 4), keepdims=True) + 1e-20)

    blocks = jnp.clip(blocks * (1 / (norm(blocks) + 0.1 * 4 * BINS)), 0, 0.2)
    return blocks * (1 / (norm(blocks) + 1e-3))


_in_pieces = in_pieces(_of_many, _LANES)


def per_cell(descriptor: np.ndarray) -> np.ndarray:
    """For pictures: `(7, 7, 9)`, the mean over the blocks that hold each cell."""
    blocks = np.reshape(descriptor, (BLOCKS, BLOCKS, 2, 2, BINS))
    total, count = np.zeros((2, BLOCKS + 1, BLOCKS + 1, BINS))
    for x, y in np.ndindex(2, 2):
        total[y : y + BLOCKS, x : x + BLOCKS] += blocks[:, :, x, y].swapaxes(0, 1)
        count[y : y + BLOCKS, x : x + BLOCKS] += 1
    return total / count
