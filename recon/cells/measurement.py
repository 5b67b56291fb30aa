"""What is measured of each cell."""

import numpy as np
import scipy

from qpmsim import InputError
from qpmsim.units import REFRACTIVE_INCREMENT_UM3_PER_PG

Table = dict[str, np.ndarray]
MEASURES = "cell y_um x_um diameter_um area_um2 mean_opl_um max_opl_um std_opl_um dry_mass_pg border".split()  # noqa: SIM905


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
    places = np.flatnonzero(labels != 0)
    within, (y, x) = labels.take(places), np.divmod(places, labels.shape[1])
    starts = np.flatnonzero(np.diff(within, prepend=0))  # Sorting only the runs of one number is far quicker.
    numbers, rows = np.unique(within[starts], return_inverse=True)
    rows = rows.repeat(np.diff(starts, append=len(within)))
    pixels, values_um = np.bincount(rows), np.where(known.take(places), opl_um.take(places), 0).astype(float)

    def mean(values: np.ndarray) -> np.ndarray:
        return np.bincount(rows, values, len(numbers)) / pixels

    peaks_um = np.full(len(numbers), -np.inf)
    np.maximum.at(peaks_um, rows, values_um)
    # The edge of a wide area without signal, such as a stop's, is a border too.
    unseen = np.pad(~known, 1, constant_values=True)
    if not known.all():
        unseen[1:-1, 1:-1] = scipy.ndimage.minimum_filter(~known, 3)
        unseen[1:-1, 1:-1] = scipy.ndimage.maximum_filter(unseen[1:-1, 1:-1], 3)
    at_border = (unseen[:-2, 1:-1] | unseen[2:, 1:-1] | unseen[1:-1, :-2] | unseen[1:-1, 2:]).take(places)
    areas_um2, means_um = pixels * pixel_um**2, mean(values_um)
    place_um, size = (mean(y) * pixel_um, mean(x) * pixel_um), (2 * np.sqrt(areas_um2 / np.pi), areas_um2)
    heights_um = means_um, peaks_um, np.sqrt(mean((values_um - means_um[rows]) ** 2))
    columns = numbers, *place_um, *size, *heights_um, means_um * areas_um2 / increment_um3_per_pg, mean(at_border) > 0
    return dict(zip(MEASURES, columns, strict=True))
