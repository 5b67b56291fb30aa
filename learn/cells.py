"""One cell, cut from its map: what every classifier takes."""

import dataclasses
import functools
import weakref
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any, TypeVar

import numpy as np
import scipy

from qpmsim import InputError
from qpmsim.checks import Value
from qpmsim.units import PIXEL_UM, REFRACTIVE_INCREMENT_UM3_PER_PG
from recon.cells.survey import levelled_and_labelled, levelled_around

T = TypeVar("T")

MARGIN_UM = 3.0
"""Kept around the mask for augmentation, which images the cell's rim again. Classifiers do not look at it."""
LONE_FIELD_UM, LONE_SHARE = 100.0, 0.85
"""An image no wider than this, with this share of its dry mass in one patch, shows one cell."""
MOST_OPL_UM = 20.0


@dataclasses.dataclass(frozen=True, eq=False)
class CellImage:
    opl_um: np.ndarray
    mask: np.ndarray
    pixel_um: float
    intensity: np.ndarray | None = None
    """The bright-field image, with a background of 1."""
    number: int = 1
    """In the mask of the whole image."""
    corner: tuple[int, int] = (0, 0)
    """Where in the whole image this one starts."""
    border: bool = False
    """Whether the whole image's border cuts the cell."""
    derived: bool = False
    """Whether augmentation made it, so that it is no independent evidence."""

    def __post_init__(self) -> None:
        PIXEL_UM("pixel_um", self.pixel_um)
        opl_um, mask = np.array(self.opl_um, np.float32), np.asarray(self.mask) != 0
        for name, other in (("mask", mask), ("intensity", self.intensity)):
            if other is not None and not (opl_um.ndim == 2 and np.shape(other) == opl_um.shape):
                raise InputError(f"a cell is one image, but its OPL is {opl_um.shape} and its {name} {np.shape(other)}")
        if not np.isfinite(opl_um[mask]).any():
            raise InputError(f"the mask of cell {self.number} covers no pixel with a value")
        if (peak_um := np.nanmax(abs(opl_um[mask]))) > MOST_OPL_UM:
            raise InputError(f"cell {self.number} has an OPL of {peak_um:g} µm, which no cell has; check the unit")
        object.__setattr__(self, "opl_um", _without_gaps(opl_um))
        object.__setattr__(self, "mask", mask)
        if self.intensity is not None:
            object.__setattr__(self, "intensity", _without_gaps(np.array(self.intensity, np.float32)))

    @property
    def area_um2(self) -> float:
        return float(self.mask.sum() * self.pixel_um**2)

    @property
    def diameter_um(self) -> float:
        """Of the circle with the cell's area."""
        return 2 * (self.area_um2 / np.pi) ** 0.5

    @property
    def dry_mass_pg(self) -> float:
        return float(self.opl_um[self.mask].sum() * self.pixel_um**2 / REFRACTIVE_INCREMENT_UM3_PER_PG)

    @property
    def centre_um(self) -> np.ndarray:
        """The outline's centroid, (y, x) from the whole image's first pixel."""
        return (np.argwhere(self.mask).mean(axis=0) + self.corner) * self.pixel_um


Cells = Sequence[CellImage]


def _without_gaps(image: np.ndarray) -> np.ndarray:
    return image if np.isfinite(image).all() else continued(image, np.isfinite(image))


def continued(image: np.ndarray, known: np.ndarray) -> np.ndarray:
    """Each pixel that is not known takes the nearest one that is."""
    nearest = scipy.ndimage.distance_transform_edt(~known, return_distances=False, return_indices=True)
    return image[tuple(nearest)]  # pyright: ignore[reportArgumentType]


def cut_cells(
    opl_um: Value, pixel_um: float, numbers: Value = None, intensity: Value = None, outlined: bool = False
) -> list[CellImage]:
    """The cells of a map, which is levelled if it needs it. Without an image of cell `numbers` it is segmented.

    To be `outlined` afresh, the numbers only say which cell is which. Do that with a phantom's true mask:
    it lies well inside the outline that any image shows, and a classifier trained on it fails on images.
    """
    opl_um, pixel_um = np.asarray(opl_um, np.float32), float(PIXEL_UM("pixel_um", pixel_um))
    if numbers is not None and (np.shape(numbers) != opl_um.shape or opl_um.ndim != 2):
        raise InputError(f"a map is one image, but this is {opl_um.shape} and its mask {np.shape(numbers)}")
    if numbers is None:
        opl_um, segments = levelled_and_labelled(opl_um, pixel_um)
        numbers = _as_one_if_lone(segments, opl_um, pixel_um)
    elif outlined:
        opl_um, segments = levelled_and_labelled(opl_um, pixel_um, "patches")
        numbers = _renumbered(segments, np.asarray(numbers, int))
    else:
        numbers = np.asarray(numbers, int)
        opl_um = levelled_around(opl_um, numbers, pixel_um)
    if intensity is not None and np.shape(intensity) != opl_um.shape:
        raise InputError(f"the intensity is {np.shape(intensity)}, but the map {opl_um.shape}")
    return list(crops(opl_um, pixel_um, numbers, intensity))


def crops(opl_um: np.ndarray, pixel_um: float, numbers: np.ndarray, intensity: Value) -> Iterator[CellImage]:
    margin = round(MARGIN_UM / pixel_um) + 1
    for number, box in enumerate(scipy.ndimage.find_objects(numbers), 1):
        if box is not None:
            near = tuple(slice(max(part.start - margin, 0), part.stop + margin) for part in box)
            yield CellImage(
                opl_um[near],
                numbers[near] == number,
                pixel_um,
                None if intensity is None else intensity[near],
                number,
                (near[0].start, near[1].start),
                any(part.start == 0 or part.stop == side for part, side in zip(box, numbers.shape, strict=True)),
            )


def _as_one_if_lone(numbers: np.ndarray, opl_um: np.ndarray, pixel_um: float) -> np.ndarray:
    """A picture of one cell gives one, even if that is dividing or has debris beside it."""
    if numbers.max() < 2 or max(numbers.shape) * pixel_um > LONE_FIELD_UM:
        return numbers
    patches = scipy.ndimage.label(numbers > 0)[0]  # pyright: ignore[reportIndexIssue]
    masses = np.bincount(patches.ravel(), np.nan_to_num(opl_um).ravel())[1:]
    return (patches == 1 + masses.argmax()).astype(int) if masses.max() > LONE_SHARE * masses.sum() else numbers


def _renumbered(segments: np.ndarray, numbers: np.ndarray) -> np.ndarray:
    """The segments that touch a known cell, each pixel with the nearest one's number. A missed cell keeps its own."""
    touching = np.zeros(segments.max() + 1, bool)
    touching[segments[numbers > 0]], touching[0] = True, False
    found = touching[segments] * (continued(numbers, numbers > 0) if numbers.max() > 1 else 1)
    seen = np.bincount(found.ravel(), minlength=numbers.max() + 1) > 0
    return np.where(seen[numbers], found, np.maximum(numbers, found))


def as_cells(cells: Any) -> list[CellImage]:
    cells = list(cells)
    if not cells:
        raise InputError("there are no cells")
    for cell in cells:
        if not isinstance(cell, CellImage):
            raise InputError(f"cells come from learn.load_cells or learn.cut_cells; this is a {type(cell).__name__}")
    return cells


def remembered(function: Callable[..., T]) -> Callable[..., T]:
    """For a function of one cell and of plain settings, which every fold would otherwise compute again."""
    results: weakref.WeakKeyDictionary[CellImage, dict[Hashable, T]] = weakref.WeakKeyDictionary()

    @functools.wraps(function)
    def recalled(cell: CellImage, *settings: Hashable) -> T:
        known = results.setdefault(cell, {})
        if settings not in known:
            known[settings] = function(cell, *settings)
        return known[settings]

    return recalled
