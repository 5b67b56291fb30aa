"""A map's cells, found and measured."""

from typing import NamedTuple

import numpy as np

from recon.background import background_around
from recon.cells.measurement import Table, measure_cells
from recon.cells.segmentation import Labels, label_cells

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
    labels = label_cells(opl_um, pixel_um, method, least_area_um2)
    clear_um = opl_um[::3, ::3][labels[::3, ::3] == 0]
    clear_um = clear_um[np.isfinite(clear_um)]
    levelled = False
    if len(clear_um) > 100 and np.abs(np.quantile(clear_um, [0.25, 0.75])).max() > LEVEL_WITHIN_UM:
        around = labels if method == "watershed" else label_cells(opl_um, pixel_um)
        background_um = np.asarray(background_around(opl_um, around > 0))
        if levelled := bool(np.nanmean(background_um**2) > LEVEL_WITHIN_UM**2):
            opl_um = opl_um - background_um
            labels = label_cells(opl_um, pixel_um, method, least_area_um2)
    return Cells(labels, measure_cells(opl_um, labels, pixel_um), opl_um, levelled)
