"""A cell as a network sees it."""

from typing import NamedTuple, Self

import numpy as np

from learn.cells import CellImage, Cells
from learn.features.resizing import taps
from qpmsim import InputError
from qpmsim.checks import Number

KNEE_UM = 0.05
"""Heights above this are compressed, so that a thin skirt shows beside a round cell."""


def parse_side(side: int) -> int:
    return int(Number(40, 512, whole=True)("side", side))


class View(NamedTuple):
    """A square of fixed size in micrometres, so that a cell's size shows. Outside the mask it is zero."""

    side: int
    field_um: float
    input: str

    @classmethod
    def around(cls, cells: Cells, side: int, input: str) -> Self:
        """It holds nine cells in ten whole."""
        widths_um = [(np.ptp(np.nonzero(cell.mask), axis=1).max() + 1) * cell.pixel_um for cell in cells]
        return cls(side, 1.15 * float(np.quantile(widths_um, 0.9)), input)

    def of(self, cell: CellImage) -> np.ndarray:
        if self.input == "phase":
            values = np.arcsinh((cell.opl_um - np.quantile(cell.opl_um[cell.mask], 0.02)) / KNEE_UM) + 0.2
        elif cell.intensity is None:
            raise InputError("this model takes intensity images; load the cells with `intensity=True`")
        else:
            values = np.arcsinh(20 * (cell.intensity - 1))
        step = self.field_um / self.side / cell.pixel_um
        down, across = (
            taps(along.mean() - step * self.side / 2, step, self.side, length)
            for along, length in zip(np.nonzero(cell.mask), cell.mask.shape, strict=True)
        )
        return (down @ np.where(cell.mask, values, 0) @ across.T).astype(np.float32)


def turned(image: np.ndarray, way: int | np.integer) -> np.ndarray:
    """One of the eight flips and quarter turns."""
    return np.rot90(image[..., ::-1] if way >= 4 else image, int(way % 4), (-2, -1))
