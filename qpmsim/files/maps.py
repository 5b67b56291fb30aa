"""OPL and phase maps as specimens, and their masks."""

import contextlib
import dataclasses
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import scipy

from qpmsim.errors import InputError, within
from qpmsim.files.images import Stack, open_image, read_image
from qpmsim.settings import Number
from qpmsim.specimens import OplMap
from qpmsim.units import PIXEL_UM, opl_um_per


@contextlib.contextmanager
def open_maps(
    path: str | Path,
    *,
    unit: str | None = None,
    wavelength_um: float | None = None,
    passes: int = 1,
    pixel_um: float | None = None,
    default_pixel_um: float | None = None,
    mixed: bool = False,
) -> Iterator[Stack]:
    """A map or a series of them, as OPL in micrometres and with a pixel size. `load_map` explains the options.

    Where the options are for a `mixed` lot of files, one that qpmsim wrote keeps the unit and size that it records.
    """
    with open_image(Path(path)) as stack:
        stored = stack.record.get("unit")
        if mixed and "qpmsim" in stack.record:
            unit = pixel_um = None
        pixel_um = next((size for size in (pixel_um, stack.pixel_um, default_pixel_um) if size is not None), None)
        wavelength_um = stack.record.get("wavelength_um") if wavelength_um is None else wavelength_um
        with within(path):
            if stored is not None and unit not in (None, stored):
                raise InputError(f"its unit is recorded as `{stored}`, not `{unit}`")
            if (unit := unit or stored) is None:
                raise InputError("its unit is not recorded; pass --unit rad, um, nm or pg/um2")
            if pixel_um is None:
                raise InputError("its pixel size is not recorded; pass --pixel-um")
            pixel_um, factor = float(PIXEL_UM("pixel_um", pixel_um)), opl_um_per(unit, wavelength_um, passes)
        yield dataclasses.replace(
            stack, plane=lambda number: stack.plane(number).astype(np.float32) * factor, pixel_um=pixel_um
        )


def load_map(path: str | Path, *, frame: int | None = None, **reading: Any) -> OplMap:
    """Read a map. One that does not record them needs its `unit`, and in radians its `wavelength_um` and `passes`.

    The pixel size is `pixel_um`, or else the file's, or else `default_pixel_um`. `frame` picks one of a series.
    """
    with open_maps(path, **reading) as maps:
        with within(path):
            if frame is None and len(maps.shape) != 2:
                raise InputError(
                    f"a map is one image, but this is a stack of shape {maps.shape}; pick one with --frame"
                )
            number = int(Number(0, maps.numbers.size - 1, whole=True)("frame", frame or 0))
        opl_um = maps.plane(number)
    with within(path):
        if gaps := np.count_nonzero(~np.isfinite(opl_um)):
            raise InputError(f"{gaps:,} pixels are NaN or infinite; a specimen needs a value at each")
        assert maps.pixel_um is not None
        return OplMap(opl_um, maps.pixel_um)


def load_mask(path: str | Path, shape: tuple[int, ...], renumbered: bool = True) -> np.ndarray:
    """An image of cell numbers, with 0 for the background.

    In a two-valued mask that qpmsim did not write, each separate patch is a cell.
    Unless it is `renumbered` from 1, it keeps its own numbers where they are below a million.
    """
    image = read_image(Path(path))
    values = image.values
    if values.shape != shape:
        raise InputError(f"{path}: the mask is {values.shape}, but its map is {shape}")
    if not (values >= 0).all() or (values % 1).any():
        raise InputError(f"{path}: a mask holds whole cell numbers, with 0 for the background")
    if len(np.unique(values[values > 0])) == 1 and not image.record:
        return scipy.ndimage.label(values)[0]  # pyright: ignore[reportIndexIssue]
    if not renumbered and values.max() < 1e6:
        return values.astype(np.int32)
    return np.unique(np.pad(values.ravel(), (0, 1)), return_inverse=True)[1][:-1].reshape(shape)
