"""Fields to train on: cells laid at random, from a lone one to a confluent sheet, and cut by the border."""

import numpy as np
import scipy

from learn.cells import CellImage, Cells
from phantoms.deblurring import SKIRT_UM, fading


def stamps(cells: Cells) -> list[CellImage]:
    """Whole cells that fade out beyond their masks."""
    whole = [cell for cell in cells if not cell.border and cell.dry_mass_pg > 0]
    outside_px = (np.asarray(scipy.ndimage.distance_transform_edt(~cell.mask)) for cell in whole)
    return [
        CellImage(cell.opl_um * fading(outside * cell.pixel_um / SKIRT_UM), cell.mask, cell.pixel_um)
        for cell, outside in zip(whole, outside_px, strict=True)
    ]


def random_field(kinds: list[list[CellImage]], side: int, pixel_um: float, rng: np.random.Generator) -> np.ndarray:
    """An OPL map. As in a dish, its cells are alike: neighbours in one list of `kinds`."""
    kind = kinds[rng.integers(len(kinds))]
    first, gain, zoom = rng.integers(len(kind)), rng.lognormal(0, 0.25), rng.lognormal(0, 0.12)
    margin = side // 2
    field_um, taken = np.zeros((2, side + 2 * margin, side + 2 * margin), np.float32)
    inner, coverage, places = np.s_[margin:-margin, margin:-margin], rng.uniform(0.04, 0.85), []
    huddle = rng.uniform(0.2, 1)
    for _ in range(60):
        cell = kind[(first + rng.integers(40)) % len(kind)]
        opl_um, mask = _turned(cell, zoom * cell.pixel_um / pixel_um, rng.uniform(0, 2 * np.pi), margin)
        reach = np.sqrt(mask.sum() / np.pi)
        for _ in range(25):
            centre = rng.uniform(margin - min(reach, margin / 2), margin + side + min(reach, margin / 2), 2)
            if places and rng.random() < huddle:
                (other, other_reach), angle = places[rng.integers(len(places))], rng.uniform(0, 2 * np.pi)
                centre = other + (reach + other_reach) * rng.uniform(0.7, 1) * np.array([np.sin(angle), np.cos(angle)])
            corner = np.clip(centre - len(mask) / 2, 0, len(taken) - len(mask)).astype(int)
            box = tuple(slice(start, start + len(mask)) for start in corner)
            if taken[box][mask].sum() < 0.25 * mask.sum():
                # Where cells overlap they merge, as they do when they press on each other.
                field_um[box] = np.cbrt(field_um[box] ** 2 * field_um[box] + opl_um**2 * opl_um)
                taken[box][mask] = 1
                places.append((centre, reach))
                break
        if taken[inner].mean() > coverage:
            break
    return np.float32(gain) * field_um[inner] + _clutter_um(side, pixel_um, rng)


def _clutter_um(side: int, pixel_um: float, rng: np.random.Generator) -> np.ndarray:
    """A real background has grain and specks, which the network must not take for a thin cell."""
    grain, specks = rng.standard_normal((side, side), np.float32), np.zeros((side, side), np.float32)
    grain = scipy.ndimage.gaussian_filter(grain, np.exp(rng.uniform(np.log(0.2), np.log(2))) / pixel_um)
    places = rng.integers(side, size=(2, rng.integers(8)))
    specks[tuple(places)] = rng.normal(0.03, 0.05, places.shape[1]) / pixel_um**2
    specks = scipy.ndimage.gaussian_filter(specks, rng.uniform(0.3, 1) / pixel_um)
    return grain * np.float32(rng.uniform(0, 0.06) ** 2 / grain.std()) + specks


def _turned(cell: CellImage, zoom: float, angle: float, most_px: int) -> tuple[np.ndarray, np.ndarray]:
    zoom = min(zoom, 2 * most_px / max(cell.mask.shape))
    side = min(int(np.hypot(*cell.mask.shape) * zoom) + 1, 3 * most_px)
    matrix = np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]]) / zoom
    offset = np.array(cell.mask.shape) / 2 - matrix @ np.full(2, side / 2)
    opl_um, mask = (
        scipy.ndimage.affine_transform(image, matrix, offset, (side, side), order=order)
        for image, order in ((cell.opl_um, 3), (cell.mask, 0))
    )
    return opl_um, mask
