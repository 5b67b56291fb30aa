"""Images on coarser pixels, plain or traced."""

import numpy as np

from qpmsim.checks import Value
from qpmsim.tracing import array_module, ascending, held, product

BLOCK = 4


def block_mean(images: Value, size: int = BLOCK) -> Value:
    """The mean of each whole block in `(..., y, x)` images."""
    height, width = (side - side % size for side in images.shape[-2:])
    rows = sum(images[..., offset:height:size, :] for offset in range(size))
    return sum(rows[..., offset:width:size] for offset in range(size)) / size**2  # pyright: ignore[reportIndexIssue]


def to_pixels(blocks: Value, shape: tuple[int, ...], size: int = BLOCK) -> Value:
    return blocks.repeat(size, axis=1).repeat(size, axis=0)[: shape[0], : shape[1]]


def pooled(images: Value, sigma_px: float) -> Value:
    """A Gaussian blur of small `(..., y, x)` images, with nothing beyond their border."""
    xp = array_module(images, sigma_px)
    along_y, along_x = (
        xp.exp(
            -(((xp.arange(side, dtype=np.float32)[:, None] - xp.arange(side, dtype=np.float32)[None]) / sigma_px) ** 2)
            / 2
        )
        for side in images.shape[-2:]
    )
    return product(product(along_y, images), along_x) / (2 * np.pi * sigma_px**2)


def typical(image: Value, quantile: float, samples: int = 4000) -> Value:
    """A quantile from a sparse grid of pixels, since sorting them all would dominate the time. NaN is left out."""
    stride = max(1, int((image.size / samples) ** 0.5))
    xp, sample = array_module(image), held(image[::stride, ::stride]).ravel()
    place = quantile * (xp.maximum((sample == sample).sum(), 1) - 1).astype(np.float32)
    below, above = ascending(sample)[xp.stack([xp.floor(place), xp.ceil(place)]).astype(int)]
    return below + (place % 1).astype(sample.dtype) * (above - below)
