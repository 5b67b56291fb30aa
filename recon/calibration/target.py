"""Finding the calibration object in the frames."""

import numpy as np
import scipy

from phantoms import Phantom, Sphere
from qpmsim import InputError
from qpmsim.units import MEDIUM_INDEX
from recon.cells.measurement import measure_cells
from recon.cells.segmentation import label_cells

Window = tuple[slice, slice]

LARGEST_SIDE_PX = 384
"""Of the window on a plate. Aberrations change across a field, and time grows with it."""


def find_bead(opl_um: np.ndarray, pixel_um: float, blur_um: float, known: Sphere | None) -> tuple[Sphere, Window]:
    """The bead with the most room around it, as a first guess, and a window on it."""
    smooth_um = scipy.ndimage.gaussian_filter(np.nan_to_num(opl_um), 0.4 / pixel_um)
    labels = label_cells(np.where(smooth_um > 0.2 * smooth_um.max(), smooth_um, 0), pixel_um, "triangle", 0.5)
    beads = measure_cells(opl_um, labels, pixel_um)
    whole = ~beads["border"] & (beads["max_opl_um"] > 0.6 * smooth_um.max())
    if smooth_um.max() < 0.01 or not whole.any():
        raise InputError(
            "the frames show no whole bead; give another object with --specimen, or frames of nothing with --empty"
        )
    places_um, extent_um = np.stack([beads["y_um"], beads["x_um"]], axis=1), np.multiply(opl_um.shape, pixel_um)
    room_um = np.minimum(
        scipy.spatial.KDTree(places_um).query(places_um, [2])[0][:, 0] / 2,
        np.minimum(places_um, extent_um - places_um).min(axis=1),
    )
    best = np.argmax(np.where(whole, room_um, -1))
    diameter_um = beads["diameter_um"][best] if known is None else known.diameter_um
    reach_px = round((diameter_um / 2 + blur_um + 3) / pixel_um)
    rows, columns = (
        slice(max(at - reach_px, 0), min(at + reach_px, side))
        for at, side in zip(np.round(places_um[best] / pixel_um).astype(int), opl_um.shape, strict=True)
    )
    contrast = 1.5 * beads["mean_opl_um"][best] / diameter_um
    bead = Sphere(diameter_um, MEDIUM_INDEX + contrast) if known is None else known
    return _placed(bead, places_um[best], (rows, columns), pixel_um)


def find_plate(opl_um: np.ndarray, pixel_um: float, plate: Phantom) -> tuple[Phantom, Window]:
    """The place and turn at which a known object's curvature matches the map's best, and a window on it."""
    step = max(1, -(-max(opl_um.shape) // 256))
    seen = scipy.ndimage.gaussian_laplace(np.nan_to_num(opl_um), 1.5 * step)[::step, ::step]
    seen = np.pad(seen[3:-3, 3:-3], 3)
    pitch_um = step * pixel_um
    # The pattern is drawn wide enough to hold the field at any place in one period.
    spare = round(getattr(plate, "pitch_um", max(seen.shape) * pitch_um) / pitch_um / 2) + 1
    wide = plate.replace(shape=[side + 2 * spare for side in seen.shape], centre_um=(0, 0))

    def match(turned: Phantom) -> tuple[float, np.ndarray, Phantom]:
        pattern = scipy.ndimage.gaussian_laplace(np.asarray(turned.projected(pitch_um).opl_um), 1.5)
        energy = scipy.signal.fftconvolve(pattern**2, np.ones(seen.shape), "valid")
        scores = scipy.signal.correlate(pattern, seen, "valid") / np.sqrt(np.maximum(energy, 0.01 * energy.max()))
        corner = np.array(np.unravel_index(scores.argmax(), scores.shape))
        return scores.max(), (np.array(pattern.shape) // 2 - corner) * pitch_um, turned

    def best_of(angles_deg: np.ndarray) -> tuple[float, np.ndarray, Phantom]:
        return max((match(wide.replace(rotation_deg=angle)) for angle in angles_deg), key=lambda found: found[0])

    if hasattr(plate, "rotation_deg"):
        rough = best_of(getattr(plate, "rotation_deg") + np.arange(-45.0, 45, 2))[2]  # noqa: B009
        _, centre_um, plate = best_of(getattr(rough, "rotation_deg") + np.linspace(-1.5, 1.5, 13))  # noqa: B009
    else:
        _, centre_um, plate = match(wide)
    sides = np.minimum(opl_um.shape, LARGEST_SIDE_PX)
    detail = scipy.ndimage.uniform_filter(seen**2, sides // step, mode="constant")
    starts = np.clip(
        np.array(np.unravel_index(detail.argmax(), detail.shape)) * step - sides // 2, 0, opl_um.shape - sides
    )
    rows, columns = (slice(start, start + side) for start, side in zip(starts, sides, strict=True))
    return _placed(plate, centre_um, (rows, columns), pixel_um)


def _placed(target: Phantom, place_um: np.ndarray, window: Window, pixel_um: float) -> tuple:
    shape = [int(part.stop - part.start) for part in window]
    middle_um = np.array([part.start + side // 2 for part, side in zip(window, shape, strict=True)]) * pixel_um
    return target.replace(shape=shape, centre_um=place_um - middle_um, label=""), window
