"""What is measured of each cell."""

import numpy as np
import scipy

from qpmsim import InputError
from qpmsim.units import REFRACTIVE_INCREMENT_UM3_PER_PG

Table = dict[str, np.ndarray]


def measure_cells(
    opl_um: np.ndarray,
    labels: np.ndarray,
    pixel_um: float,
    increment_um3_per_pg: float = REFRACTIVE_INCREMENT_UM3_PER_PG,
) -> Table:
    """Columns with a row for each number in `labels`. Positions are the outlines' centroids, from the first pixel."""
    opl_um, labels = np.asarray(opl_um), np.asarray(labels)
    if labels.shape != opl_um.shape:
        raise InputError(f"the labels are {labels.shape}, but the map is {opl_um.shape}")
    known = np.isfinite(opl_um)
    y, x = np.nonzero(labels)
    numbers, rows, pixels = np.unique(labels[y, x], return_inverse=True, return_counts=True)
    values_um = np.where(known[y, x], opl_um[y, x], 0).astype(float)

    def mean(values: np.ndarray) -> np.ndarray:
        return np.bincount(rows, values, len(numbers)) / pixels

    peaks_um = np.full(len(numbers), -np.inf)
    np.maximum.at(peaks_um, rows, values_um)
    # The edge of a wide area without signal, such as a stop's, is a border too.
    unseen = np.pad(~known, 1, constant_values=True)
    if not known.all():
        unseen[1:-1, 1:-1] = scipy.ndimage.minimum_filter(~known, 3)
        unseen[1:-1, 1:-1] = scipy.ndimage.maximum_filter(unseen[1:-1, 1:-1], 3)
    at_border = unseen[y, x + 1] | unseen[y + 2, x + 1] | unseen[y + 1, x] | unseen[y + 1, x + 2]
    areas_um2, means_um = pixels * pixel_um**2, mean(values_um)
    return {
        "cell": numbers,
        "y_um": mean(y) * pixel_um,
        "x_um": mean(x) * pixel_um,
        "diameter_um": 2 * np.sqrt(areas_um2 / np.pi),
        "area_um2": areas_um2,
        "mean_opl_um": means_um,
        "max_opl_um": peaks_um,
        "std_opl_um": np.sqrt(mean((values_um - means_um[rows]) ** 2)),
        "dry_mass_pg": means_um * areas_um2 / increment_um3_per_pg,
        "border": mean(at_border) > 0,
    }
