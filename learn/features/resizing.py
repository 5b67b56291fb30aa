"""A cell on other pixels. One function resamples for every classifier, with NumPy or, when traced, with JAX."""

import numpy as np

from learn.cells import CellImage, continued
from qpmsim.checks import Value
from qpmsim.cubic import cubic_weight
from qpmsim.tracing import array_module


def taps(start: Value, step: Value, count: int, length: int) -> Value:
    """The `(count, length)` matrix for new pixels `step` wide, whose first begins at the coordinate `start`.

    It interpolates with a cubic, widened where it shrinks so that fine detail does not alias.
    Beyond the image there is nothing.
    """
    xp = array_module(start, step)
    width = xp.maximum(step, 1.0)
    centres = start + (xp.arange(count, dtype=np.float32) + 0.5) * step
    weights = cubic_weight(abs(centres[:, None] - xp.arange(length, dtype=np.float32)[None]) / width)
    within = abs(centres - (length - 1) / 2) <= length / 2 + 1e-3
    return xp.where(within[:, None], weights / xp.maximum(weights.sum(axis=1, keepdims=True), 1e-6), 0)


def at_pixel(cell: CellImage, pixel_um: float) -> tuple[np.ndarray, np.ndarray]:
    """The cell's OPL and mask on pixels of this size. Nothing outside the mask has a part in it."""
    step = pixel_um / cell.pixel_um
    if abs(step - 1) < 0.01:
        return cell.opl_um, cell.mask
    down, across = (taps(-0.5, step, max(1, round(side / step)), side) for side in cell.mask.shape)
    cover = down @ cell.mask @ across.T
    return down @ continued(cell.opl_um, cell.mask) @ across.T, cover >= min(0.5, cover.max())
