"""Synthetic inputs of any size, made without JAX so that what is timed afterwards starts cold."""

import numpy as np
import scipy

FIELDS = (127, 131), (964, 1292), (3049, 4093)
"""Small, the first paper's, and ten times that in pixels. The first and last have prime sides."""
PATCHES = (127, 131), (509, 521), (1621, 1619)
"""The same for work that is usually done on less than a whole field."""


def domes(shape, pixel_um=0.27, seed=0):
    """Round cells of 9-14 µm, one to each 31 µm square."""
    rng, pitch = np.random.default_rng(seed), round(31 / pixel_um)
    counts = [max(1, side // pitch) for side in shape]
    y_um, x_um = (np.indices((pitch, pitch), np.float32) - pitch // 2) * pixel_um
    radii_um = rng.uniform(4.5, 7, (*counts, 1, 1)).astype(np.float32)
    tiles_um = 0.04 * np.sqrt(np.maximum(radii_um**2 - y_um**2 - x_um**2, 0))
    opl_um = tiles_um.swapaxes(1, 2).reshape(counts[0] * pitch, -1)[: shape[0], : shape[1]]
    opl_um = np.pad(opl_um, [(0, side - have) for side, have in zip(shape, opl_um.shape, strict=True)])
    return scipy.ndimage.gaussian_filter(opl_um, 0.4 / pixel_um)


def noisy(opl_um, seed=0):
    return opl_um + 0.003 * np.random.default_rng(seed).standard_normal(opl_um.shape, np.float32)


def _counts(light):
    noise = np.random.default_rng(0).standard_normal(light.shape, np.float32)
    return np.uint16(np.clip(1300 * light + 15 * noise + 64, 0, 4000))


def interferograms(shape):
    """For `ozaki2019`."""
    phase = noisy(domes(shape)) * np.float32(4 * np.pi / 0.625)
    return _counts(np.stack([1 + 0.8 * np.cos(phase - np.float32(step * np.pi / 2)) for step in range(4)]))


def planes(shape):
    """At ±3 µm with 0.372 µm pixels, by the transport equation."""
    contrast = 3 * scipy.ndimage.laplace(scipy.ndimage.gaussian_filter(domes(shape, 0.372), 1.5)) / 0.372**2
    return _counts(np.stack([1 + contrast, 1 - contrast]))


def cell_maps(count, pixel_um=0.5):
    """Images of one cell, and labels that go with its height."""
    for index in range(count):
        yield noisy(domes((61, 67), pixel_um, index) * (1 + 0.3 * (index % 2)), index), "ab"[index % 2]


def named(size):
    return "small" if size is None else f"{size[1]}x{size[0]}" if isinstance(size, tuple) else f"{size:,}"
