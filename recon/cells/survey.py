"""A map's cells, found and measured."""

from typing import NamedTuple

import numpy as np
import scipy

from recon.cells.measurement import Table, measure_cells
from recon.cells.segmentation import Labels, label_cells
from recon.polynomial import less_polynomial

LEVEL_WITHIN_UM = 0.005


class Cells(NamedTuple):
    labels: Labels
    table: Table
    opl_um: np.ndarray
    """The map that was measured."""
    levelled: bool
    """Whether that is not the one given."""


def find_cells(
    opl_um: np.ndarray, pixel_um: float, method: str = "watershed", least_area_um2: float | None = None
) -> Cells:
    """A map whose background is not at zero is levelled first, since its cells' masses would be wrong."""
    opl_um = np.asarray(opl_um, np.float32)
    level_um, labels = levelled_and_labelled(opl_um, pixel_um, method, least_area_um2)
    return Cells(labels, measure_cells(level_um, labels, pixel_um), level_um, level_um is not opl_um)


def levelled_and_labelled(
    opl_um: np.ndarray, pixel_um: float, method: str = "watershed", least_area_um2: float | None = None
) -> tuple[np.ndarray, Labels]:
    labels = label_cells(opl_um, pixel_um, method, least_area_um2)
    level_um = levelled_around(opl_um, labels, pixel_um if method == "triangle" else None)
    return level_um, labels if level_um is opl_um else label_cells(level_um, pixel_um, method, least_area_um2)


def levelled_around(opl_um: np.ndarray, labels: Labels, pixel_um: float | None = None) -> np.ndarray:
    """The map less a paraboloid through what lies between its cells, or the map itself if that is at zero.

    With `pixel_um`, cells that the labels leave out are found and avoided too.
    """
    if pixel_um is not None and _may_slope(opl_um, labels):
        labels = np.maximum(labels, label_cells(opl_um, pixel_um))
    if not _may_slope(opl_um, labels):
        return opl_um
    level_um = less_polynomial(opl_um, scipy.ndimage.maximum_filter(labels > 0, 7), 2)
    return level_um if np.nanmean((opl_um - level_um) ** 2) > LEVEL_WITHIN_UM**2 else opl_um


def _may_slope(opl_um: np.ndarray, labels: Labels) -> bool:
    clear_um = opl_um[::3, ::3][labels[::3, ::3] == 0]
    clear_um = clear_um[np.isfinite(clear_um)]
    return len(clear_um) > 100 and np.abs(np.quantile(clear_um, [0.25, 0.75])).max() > LEVEL_WITHIN_UM
