"""An array as a file holds it, before anything is read."""

import dataclasses
import functools
import math
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np

from qpmsim.errors import InputError

Index = tuple[int | slice, ...]

_KEPT_VALUES = 2**26
_UM_PER = {"nm": 1e-3, "nanometer": 1e-3, "mm": 1e3, "millimeter": 1e3, "cm": 1e4, "centimeter": 1e4, "inch": 25400.0}
_UM_PER |= dict.fromkeys(["um", "µm", "μm", "\\u00b5m", "micron", "microns", "micrometer", "micrometre"], 1.0)
_FINEST_PRINT_UM = 20.0
"""A size in inches or centimetres that is coarser than this (1,270 dpi) is a printer's, not a microscope's."""


@dataclasses.dataclass(frozen=True)
class Stored:
    shape: tuple[int, ...]
    take: Callable[[Index], np.ndarray]
    """By an entry for each axis."""
    axes: str | None = None
    """A letter for each, where the file names them: `S` is colour, `P` position and `Q` anything else."""
    pixel_um: float | None = None
    record: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    companions: tuple[Path, ...] = ()
    """Other files that hold parts of it."""

    @classmethod
    def of(cls, array: Any, **facts: Any) -> Self:
        """Of anything that is indexed as NumPy arrays are. A small one is read once, since its chunks span planes."""
        whole = functools.cache(lambda: array[...] if math.prod(array.shape) <= _KEPT_VALUES else array)
        return cls(tuple(array.shape), lambda index: whole()[index], **facts)

    @classmethod
    def joined(cls, parts: Sequence[Self], axis: str = "Q") -> Self:
        """Along a new first axis."""
        first = parts[0]
        if other := next((part for part in parts if part.shape != first.shape), None):
            raise InputError(f"images of {sides(first.shape)} and of {sides(other.shape)} cannot make one stack")
        if len(parts) == 1:
            return first

        def take(index: Any) -> np.ndarray:
            if isinstance(index[0], slice):
                return np.stack([part.take(index[1:]) for part in parts[index[0]]])
            return parts[index[0]].take(index[1:])

        axes = first.axes or ("YX" if len(first.shape) == 2 else None)
        return dataclasses.replace(first, shape=(len(parts), *first.shape), take=take, axes=axes and axis + axes)


Arrays = dict[str, Stored]
"""A file that can hold only one gives it the name ""."""


def sides(shape: Sequence[int]) -> str:
    return "x".join(map(str, shape))


def is_real(dtype: np.dtype) -> bool:
    return dtype.kind in "buif"


def real_pixel_um(width: float, height: float, unit: str) -> float | None:
    """None for a size without a unit, and for a print resolution."""
    um_per_unit = _UM_PER.get(unit.lower(), 0.0)
    width_um, height_um = width * um_per_unit, height * um_per_unit
    if not width_um or (um_per_unit >= 1e4 and width_um > _FINEST_PRINT_UM):
        return None
    if not math.isclose(width_um, height_um, rel_tol=0.01):
        raise InputError(f"its pixels are {width_um:g} by {height_um:g} µm, and must be square")
    return float(f"{width_um:.7g}")  # A file holds a fraction, which only approximates the size meant.
