"""Numbering the cells in a map."""

import numpy as np
import scipy
from jaxtyping import Float, Int

import recon
from qpmsim import InputError
from qpmsim.checks import Number, refuse_unknown
from qpmsim.units import PIXEL_UM, REFRACTIVE_INCREMENT_UM3_PER_PG
from recon.blocks import block_mean, to_pixels

METHODS = ("watershed", "patches", "triangle")
LEAST_AREA_UM2 = 12.0
LEAST_OPL_UM = 0.012
"""The outline's level above the background, unless noise or a steep rim raises it."""
DEEP_PASS = 0.053
"""The share of a hill's height by which a pass must dip to part two cells; three times this for a slight hill."""
SLIGHT_MASS_PG, SLIGHT_AREA_UM2, FAINT_UM = 80.0, 60.0, 0.09
WIDEST_CELL_UM = 70.0

Labels = Int[np.ndarray, "y x"]


def label_cells(
    opl_um: Float[np.ndarray, "y x"], pixel_um: float, method: str = "watershed", least_area_um2: float | None = None
) -> Labels:
    """An image of cell numbers, from 1 in reading order, with 0 for the background. The map must be levelled."""
    refuse_unknown([method], METHODS, "segmentation method")
    PIXEL_UM("pixel_um", pixel_um)
    least_px = Number(0)("least_area_um2", LEAST_AREA_UM2 if least_area_um2 is None else least_area_um2) / pixel_um**2
    opl_um = np.asarray(opl_um, np.float32)
    if opl_um.ndim != 2:
        raise InputError(f"a map is one image, but this has shape {opl_um.shape}")
    if method == "triangle":
        labels = scipy.ndimage.label(_filled(np.asarray(recon.segment(opl_um))))[0]  # pyright: ignore[reportIndexIssue]
    else:
        labels = _by_watershed(opl_um, pixel_um, split=method == "watershed")
    areas = np.bincount(within := labels[labels > 0], minlength=1)
    numbers, first = np.unique(within[np.diff(within, prepend=0) != 0], return_index=True)
    kept = [number for number in numbers[np.argsort(first)] if areas[number] >= least_px]
    renumbered = np.zeros(len(areas), np.int32)
    renumbered[kept] = np.arange(1, len(kept) + 1)
    return renumbered.take(labels)


def _filled(mask: np.ndarray, most_px: float = np.inf) -> np.ndarray:
    gaps, _ = scipy.ndimage.label(~mask)  # pyright: ignore[reportGeneralTypeIssues]
    is_hole = np.bincount(gaps.ravel()) <= most_px
    is_hole[np.concatenate([gaps[0], gaps[-1], gaps[:, 0], gaps[:, -1]])] = False
    return mask | is_hole.take(gaps)


def _by_watershed(opl_um: np.ndarray, pixel_um: float, split: bool) -> Labels:
    """Each hill of the smoothed map is a cell, unless its pass is shallow. Without `split`, each patch is one."""
    size = max(1, min(round(0.7 / pixel_um), min(opl_um.shape) // 8))
    step_um, known = size * pixel_um, np.isfinite(opl_um)
    opl_um = np.where(known, opl_um, 0)
    coarse_um = block_mean(np.pad(opl_um, [(0, -side % size) for side in opl_um.shape], "edge"), size)
    smooth_um = scipy.ndimage.gaussian_filter(coarse_um, 0.6 / step_um)
    floor_um = _floor_um(smooth_um, step_um)
    noise_um = 1.5 * np.median(abs(coarse_um - smooth_um)[::2, ::2])
    height_um, level_um = smooth_um - floor_um, max(LEAST_OPL_UM, 2 * noise_um)
    foreground = _filled(height_um > level_um, 30 / step_um**2)
    cells = _split(foreground, height_um, step_um) if split else scipy.ndimage.label(foreground)[0]  # pyright: ignore[reportIndexIssue]

    def fine(image: np.ndarray) -> np.ndarray:
        return to_pixels(image, opl_um.shape, size)

    # Smoothing has widened steep rims, so outlines are drawn on the map itself.
    outline_um = np.maximum(level_um, 0.05 * scipy.ndimage.maximum_filter(height_um, 1 + 2 * round(1.5 / step_um)))
    inside = np.minimum(_mean_of_nine(opl_um), opl_um + noise_um) > fine(floor_um + outline_um)
    return fine(cells.astype(np.int32)) * (known & _filled(inside, 30 / pixel_um**2))


def _mean_of_nine(image: np.ndarray) -> np.ndarray:
    """Several times as fast as SciPy's filter."""
    padded = np.pad(image, 1, "edge")
    rows = padded[:-2] + padded[1:-1] + padded[2:]
    return (rows[:, :-2] + rows[:, 1:-1] + rows[:, 2:]) / 9


def _split(foreground: np.ndarray, height_um: np.ndarray, step_um: float) -> Labels:
    from skimage.segmentation import watershed

    # Droplets and nucleoli are not summits, and a waist counts as a pass.
    relief_um = scipy.ndimage.grey_opening(height_um, 1 + 2 * round(3 / step_um / 2))
    relief_um += 0.0017 * step_um * np.minimum(scipy.ndimage.distance_transform_edt(foreground), 10 / step_um)
    relief_um = scipy.ndimage.gaussian_filter(relief_um, 0.8 / step_um)
    hills = watershed(-relief_um, mask=foreground)
    return _joined(hills, relief_um, height_um, step_um)[hills]


def _floor_um(smooth_um: np.ndarray, step_um: float) -> np.ndarray:
    """The level between the cells. A crowded map has been levelled by its cells, which leaves that below zero."""
    size = max(1, round(4 / step_um))
    blocks_um = block_mean(np.pad(smooth_um, [(0, -side % size) for side in smooth_um.shape], "edge"), size)
    width = 1 + 2 * round(WIDEST_CELL_UM / 2 / (size * step_um))
    floor_um = scipy.ndimage.gaussian_filter(scipy.ndimage.grey_opening(blocks_um, width), width / 6)
    return to_pixels(floor_um, smooth_um.shape, size)


def _joined(hills: Labels, relief_um: np.ndarray, height_um: np.ndarray, step_um: float) -> np.ndarray:
    """For each hill, the one that stands for its cell; 0 for debris."""
    count = hills.max() + 1
    areas_um2, masses_pg = (
        np.bincount(hills.ravel(), weights, count) * step_um**2
        for weights in (None, height_um.ravel() / REFRACTIVE_INCREMENT_UM3_PER_PG)
    )
    summits_um = np.zeros(count, relief_um.dtype)
    np.maximum.at(summits_um, hills.ravel(), relief_um.ravel())
    sides, passes_um = [], []
    for before, after in ((np.s_[:-1], np.s_[1:]), (np.s_[:, :-1], np.s_[:, 1:])):
        meet = (hills[before] != hills[after]) & (hills[before] > 0) & (hills[after] > 0)
        sides.append(np.stack([hills[before][meet], hills[after][meet]], axis=1))
        passes_um.append(np.minimum(relief_um[before][meet], relief_um[after][meet]))
    order = np.argsort(-np.concatenate(passes_um))
    sides, passes_um = np.sort(np.concatenate(sides))[order], np.concatenate(passes_um)[order]

    groups = scipy.cluster.hierarchy.DisjointSet(range(count))
    for highest in np.sort(np.unique(sides, axis=0, return_index=True)[1]):
        low, high = sorted((groups[int(side)] for side in sides[highest]), key=summits_um.__getitem__)
        depth = 1 - passes_um[highest] / max(summits_um[low], 1e-9)
        slight = masses_pg[low] < SLIGHT_MASS_PG or areas_um2[low] < SLIGHT_AREA_UM2
        if low != high and (
            depth < (3 * DEEP_PASS if slight else DEEP_PASS) or (slight and summits_um[low] < FAINT_UM)
        ):
            groups.merge(low, high)
            for totals, combine in ((areas_um2, sum), (masses_pg, sum), (summits_um, max)):
                totals[groups[low]] = combine(totals[[low, high]])
    cells = np.array([groups[hill] for hill in range(count)])
    standing_pg = np.maximum(masses_pg[np.unique(cells)[1:]], 1e-9)
    usual_pg = np.quantile(standing_pg, 0.5, method="inverted_cdf", weights=standing_pg) if len(standing_pg) else 0
    return np.where((masses_pg[cells] < min(SLIGHT_MASS_PG, usual_pg / 5)) & (summits_um[cells] < FAINT_UM), 0, cells)
