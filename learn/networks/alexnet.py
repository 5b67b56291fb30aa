"""AlexNet: five convolutions, three poolings and two dense layers."""

import functools
import re

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx

from learn.networks.weights import Network
from learn.storage import Arrays
from qpmsim import InputError
from qpmsim.checks import Number

SIDE, WIDTH = 99, 0.25
"""The defaults; the paper has 227 and 1."""
CHANNELS, DENSE = (64, 192, 384, 256, 256), 4096
_WINDOWS, _POOLED = (11, 5, 3, 3, 3), (0, 1, 4)
_TORCHVISION = {f"features.{at}": f"convolutions.{index}" for index, at in enumerate((0, 3, 6, 8, 10))}
_TORCHVISION |= {"classifier.1": "dense.0", "classifier.4": "dense.1", "classifier.6": "head"}


class AlexNet(nnx.Module):
    """The last maps are averaged to `grid` pixels a side. Li et al. `pool` over 2 x 2, and torchvision over 3 x 3."""

    def __init__(
        self, colours: int, channels: tuple[int, ...], dense: int, grid: int, pool: int, outputs: int, rngs: nnx.Rngs
    ) -> None:
        self.grid, self.pool = grid, pool
        self.convolutions = nnx.List(
            nnx.Conv(before, after, (side, side), 4 if side == 11 else 1, padding=min(side // 2, 2), rngs=rngs)
            for before, after, side in zip((colours, *channels), channels, _WINDOWS, strict=False)
        )
        self.dense = nnx.List(nnx.Linear(before, dense, rngs=rngs) for before in (channels[-1] * grid**2, dense))
        self.head = nnx.Linear(dense, outputs, rngs=rngs)

    def features(self, images: jax.Array) -> jax.Array:
        """The last dense layer's, for `(image, y, x, colour)`."""
        x = images
        for index, convolution in enumerate(self.convolutions):
            x = nnx.relu(convolution(x))
            x = max_pooled(x, self.pool) if index in _POOLED else x
        if x.shape[1] != self.grid:
            x = jnp.einsum("ay,nyxc,bx->nabc", bins := _bins(x.shape[1], self.grid), x, bins)
        x = x.reshape(len(x), -1)
        for layer in self.dense:
            x = nnx.relu(layer(x))
        return x


def max_pooled(x: jax.Array, window: int) -> jax.Array:
    """With a stride of 2, from slices: the gradient of `reduce_window` is several times slower on a CPU."""
    for axis in (1, 2):
        stop = (x.shape[axis] - window) // 2 * 2 + 1
        x = functools.reduce(jnp.maximum, (jax.lax.slice_in_dim(x, at, at + stop, 2, axis) for at in range(window)))
    return x


def _bins(length: int, count: int) -> np.ndarray:
    """Adaptive average pooling, as a matrix."""
    edges, pixels = np.arange(count + 1)[:, None] * length / count, np.arange(length)
    inside = (pixels >= np.floor(edges[:-1])) & (pixels < np.ceil(edges[1:]))
    return (inside / inside.sum(axis=1, keepdims=True)).astype(np.float32)


def alexnet_sizes(side: int, width: float) -> dict:
    """`width` scales the channels, and its square the dense layers."""
    width = float(Number(0.01, 1)("width", width))
    channels = tuple(max(4, round(count * width)) for count in CHANNELS)
    grid = min(((side - 7) // 4 + 1) // 8, 6)
    return {"colours": 1, "channels": channels, "dense": max(16, round(DENSE * width**2)), "grid": grid, "pool": 2}


def from_torchvision(tensors: Arrays) -> tuple[Network, dict]:
    """The network of a `state_dict` of torchvision's AlexNet, and its sizes."""
    tensors = {re.sub(r"^module\.", "", name): values for name, values in tensors.items()}
    arrays = {}
    for theirs, ours in _TORCHVISION.items():
        if not {f"{theirs}.weight", f"{theirs}.bias"} <= set(tensors):
            raise InputError(f"not AlexNet's weights in torchvision's layout: it has no `{theirs}.weight` and bias")
        arrays |= {f"{ours}.kernel": kernel_of(tensors[f"{theirs}.weight"]), f"{ours}.bias": tensors[f"{theirs}.bias"]}
    channels = tuple(len(arrays[f"convolutions.{index}.bias"]) for index in range(5))
    dense, first = len(arrays["dense.0.bias"]), arrays["dense.0.kernel"]
    if len(first) == 36 * channels[-1]:  # PyTorch flattens with the channel first.
        arrays["dense.0.kernel"] = first.reshape(-1, 36, dense).swapaxes(0, 1).reshape(-1, dense)
    sizes = {"colours": 3, "channels": channels, "dense": dense, "grid": 6, "pool": 3}
    return Network.stored(AlexNet, arrays, **sizes, outputs=len(arrays["head.bias"])), sizes


def kernel_of(weight: np.ndarray) -> np.ndarray:
    """PyTorch's `(out, in, ...)` as Flax's `(..., in, out)`."""
    return np.moveaxis(weight, (0, 1), (-1, -2))
