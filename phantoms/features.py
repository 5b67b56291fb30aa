"""The measures by which cells in a map are compared."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import scipy

from qpmsim.units import REFRACTIVE_INCREMENT_UM3_PER_PG

TEXTURE_SCALE_UM = 1.5
MIN_AREA_UM2 = 12.0


class Features(NamedTuple):
    area_um2: float
    dry_mass_pg: float
    peak_um: float
    eccentricity: float
    """Of the ellipse with the mask's second moments."""
    texture_um: float
    """The rms OPL of the detail finer than about 4 µm, away from the rim."""
    fineness: float
    """The same at half that scale, over `texture_um`."""


def measure(opl_um: np.ndarray, mask: np.ndarray, pixel_um: float) -> Features:
    short, long = np.linalg.eigvalsh(np.cov(np.nonzero(mask), bias=True) + np.eye(2) / 12)
    inside_um = np.asarray(scipy.ndimage.distance_transform_edt(np.pad(mask, 1)))[1:-1, 1:-1] * pixel_um
    interior = inside_um >= min(2 * TEXTURE_SCALE_UM, 0.6 * inside_um.max())
    coarse_um, fine_um = (
        np.sqrt(np.mean(fine_detail(opl_um, scale_um / pixel_um)[interior] ** 2)) + 1e-9
        for scale_um in (TEXTURE_SCALE_UM, TEXTURE_SCALE_UM / 2)
    )
    return Features(
        area_um2=mask.sum() * pixel_um**2,
        dry_mass_pg=opl_um[mask].sum() * pixel_um**2 / REFRACTIVE_INCREMENT_UM3_PER_PG,
        peak_um=opl_um[mask].max(),
        eccentricity=np.sqrt(1 - short / long),
        texture_um=coarse_um,
        fineness=fine_um / coarse_um,
    )


def fine_detail(image: np.ndarray, sigma_px: float) -> np.ndarray:
    """What a Gaussian blur removes. Filtering twice leaves out a cell's own curvature."""
    for _ in range(2):
        image = image - scipy.ndimage.gaussian_filter(image, sigma_px)
    return image


def measure_field(opl_um: np.ndarray, numbers: np.ndarray, pixel_um: float) -> Iterator[Features]:
    """Each cell in an image of cell numbers, but for specks and those that the border cuts."""
    margin = round(4 * TEXTURE_SCALE_UM / pixel_um)
    for number, box in enumerate(scipy.ndimage.find_objects(numbers), 1):
        if box is None or any(
            part.start < 2 or part.stop > side - 2 for part, side in zip(box, numbers.shape, strict=True)
        ):
            continue
        near = tuple(slice(max(part.start - margin, 0), part.stop + margin) for part in box)
        features = measure(opl_um[near], numbers[near] == number, pixel_um)
        if features.area_um2 >= MIN_AREA_UM2 and features.dry_mass_pg > 0:
            yield features
