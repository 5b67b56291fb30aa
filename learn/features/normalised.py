"""The size-free images and statistics of Ozaki et al. They take plain or traced arrays, with a mask of one cell."""

import numpy as np

from learn.features.hog import SIDE
from learn.features.resizing import taps
from qpmsim.checks import Text, Value
from qpmsim.tracing import array_module

NORMALISATION = Text(("path-length", "diameter"))
STATISTICS = ("mean", "standard deviation", "maximum", "skewness", "kurtosis")
LEAST_CHORD = 0.3
"""As a share of the diameter. A sphere's chord vanishes at its rim, where OPL over it would be noise over nothing."""
GREY_LEVELS = 255 / 0.06
"""For a ratio of 1. HOG's normalisation has a floor in grey levels, so the scale matters."""


def normalised_opl(opl_um: Value, mask: Value, pixel_um: float, by: str = "path-length") -> Value:
    """OPL over the chord (OPL/PL) or the diameter (OPL/D) of the sphere with the mask's area; 0 outside the mask."""
    xp = array_module(opl_um, mask)
    weights = xp.asarray(mask, np.float32)
    radius_px = xp.sqrt(weights.sum() / np.pi)
    length_px = 2 * radius_px
    if NORMALISATION("normalisation", by) == "path-length":
        y, x = (xp.arange(side, dtype=np.float32) for side in weights.shape)
        y, x = y - y @ weights.sum(axis=1) / weights.sum(), x - x @ weights.sum(axis=0) / weights.sum()
        length_px *= xp.sqrt(xp.maximum(1 - (y[:, None] ** 2 + x[None] ** 2) / radius_px**2, LEAST_CHORD**2))
    return xp.where(weights > 0, opl_um, 0) / (length_px * pixel_um)


def statistics(ratio: Value, mask: Value) -> Value:
    """`STATISTICS` under the mask. The kurtosis is the excess over a Gaussian's."""
    xp, mask = array_module(ratio, mask), mask != 0
    mean = xp.mean(ratio, where=mask)
    deviation = xp.sqrt(xp.mean((ratio - mean) ** 2, where=mask) + 1e-14)
    square = ((ratio - mean) / deviation) ** 2
    skewness, kurtosis = xp.mean(square * (ratio - mean) / deviation, where=mask), xp.mean(square**2, where=mask) - 3
    return xp.stack([mean, deviation, xp.max(ratio, where=mask, initial=-np.inf), skewness, kurtosis])


def hog_window(ratio: Value, mask: Value) -> Value:
    """The mask's bounding box on 49 x 49 pixels, in grey levels.

    Enlarging by m flattens each pixel's gradient by m, so the values are multiplied by it.
    """
    xp, matrices, factors = array_module(ratio, mask), [], []
    for axis, length in enumerate(mask.shape):
        covered = xp.any(mask, axis=1 - axis)
        first = xp.argmax(covered).astype(np.float32)
        width = length - xp.argmax(covered[::-1]).astype(np.float32) - first
        matrices.append(taps(first - 0.5, width / SIDE, SIDE, length))
        factors.append(SIDE / width)
    return matrices[0] @ ratio @ matrices[1].T * (GREY_LEVELS * (factors[0] + factors[1]) / 2)
