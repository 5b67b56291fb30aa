"""OPL and phase maps in any unit, and their masks."""

import contextlib
import dataclasses
import math
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import scipy

import qpmsim
from qpmsim.checks import Number
from qpmsim.errors import InputError, within
from qpmsim.files.images import Selection, Sources, Stack, open_images
from qpmsim.units import PIXEL_UM, opl_um_per

SELECTING = ("array", "axis_order", "channel")
READING = ("unit", "wavelength_um", "passes", "pixel_um", "invert", *SELECTING)
"""The options that say how to read a map from elsewhere."""

Unwrap = Callable[[np.ndarray, float, float], np.ndarray]
"""From wrapped OPL, the OPL of one turn and the pixel size, to a continuous map."""


@contextlib.contextmanager
def open_maps(
    sources: Sources,
    *,
    unit: str | None = None,
    wavelength_um: float | None = None,
    passes: int | None = None,
    pixel_um: float | None = None,
    invert: bool | None = None,
    default_pixel_um: float | None = None,
    mixed: bool = False,
    unwrap: Unwrap | None = None,
    **selecting: Any,
) -> Iterator[Stack]:
    """A map or a series of them, as OPL in micrometres, with a pixel size, and with `turn_um` in the record if known.

    Where the options are for a `mixed` lot of files, one that qpmsim wrote is read as it records.
    A wrapped map is refused unless there is a function to `unwrap` it.
    """
    with open_images(sources, Selection(**selecting)) as stack:
        stored, ours = stack.record.get("unit"), "qpmsim" in stack.record
        if mixed and ours:
            unit = pixel_um = invert = None
        if stack.record.get("rescaled"):  # The file's own numbers have no unit that a user could name.
            unit = None
        pixel_um = next((size for size in (pixel_um, stack.pixel_um, default_pixel_um) if size is not None), None)
        wavelength_um = stack.record.get("wavelength_um") if wavelength_um is None else wavelength_um
        with within(stack.files[0]):
            if stored in ("counts", "relative intensity"):
                raise InputError("holds frames, not a map; `qpmsim reconstruct` makes a map of them")
            if stored is not None and unit not in (None, stored):
                raise InputError(f"its unit is recorded as `{stored}`, not `{unit}`")
            if (unit := unit or stored) is None:
                raise InputError("its unit is not recorded; pass --unit rad, um, nm or pg/um2")
            if pixel_um is None:
                raise InputError("its pixel size is not recorded; pass --pixel-um")
            pixel_um, factor = float(PIXEL_UM("pixel_um", pixel_um)), opl_um_per(unit, wavelength_um, passes or 1)
            turn_um = None if wavelength_um is None else 2 * math.pi * opl_um_per("rad", wavelength_um, passes or 1)

        def plane(number: int) -> np.ndarray:
            opl_um = stack.plane(number).astype(np.float32) * np.float32(-factor if invert else factor)
            if ours or turn_um is None or not _is_wrapped(opl_um, turn_um):
                return opl_um
            if unwrap is None:
                raise InputError(f"{stack.files[0]}: its phase is wrapped; `qpmsim unwrap` makes a map of it")
            return unwrap(opl_um, turn_um, pixel_um)

        yield dataclasses.replace(stack, plane=plane, pixel_um=pixel_um, record={**stack.record, "turn_um": turn_um})


def _is_wrapped(opl_um: np.ndarray, turn_um: float) -> bool:
    """It spans just one turn, and jumps across nearly all of that."""
    if not 0.95 < (np.fmax.reduce(opl_um, None) - np.fmin.reduce(opl_um, None)) / turn_um < 1.002:
        return False
    return sum(int((abs(np.diff(opl_um, axis=axis)) > 0.8 * turn_um).sum()) for axis in (0, 1)) > 3


def load_map(path: Sources, *, frame: int | None = None, **reading: Any) -> "qpmsim.OplMap":
    """Read a map. One that does not record them needs its `unit`, and in radians its `wavelength_um` and `passes`.

    The pixel size is `pixel_um`, or else the file's, or else `default_pixel_um`. `frame` picks one of a series.
    `docs/formats.md` has the other options.
    """
    with open_maps(path, **reading) as maps:
        return one_map(maps, frame)


def one_map(maps: Stack, frame: int | None = None) -> "qpmsim.OplMap":
    with within(maps.files[0]):
        if frame is None and len(maps.shape) != 2:
            raise InputError(f"a map is one image, but this is a stack with {maps.layout}; pick one with --frame")
        number = int(Number(0, maps.numbers.size - 1, whole=True)("frame", frame or 0))
    opl_um = maps.plane(number)
    with within(maps.files[0]):
        if gaps := np.count_nonzero(~np.isfinite(opl_um)):
            raise InputError(f"{gaps:,} pixels are NaN or infinite; fill them, since a specimen needs a value at each")
        assert maps.pixel_um is not None
        return qpmsim.OplMap(opl_um, maps.pixel_um)


def read_beside(
    path: str | Path, role: str, shape: tuple[int, ...], *main: Path, **reading: Any
) -> tuple[np.ndarray, bool]:
    """A mask or an intensity image, for maps of this shape in the `main` files; and whether qpmsim wrote it."""
    with open_images(
        path, Selection(**{name: reading[name] for name in SELECTING if name in reading}).beside(role, path, main)
    ) as stack:
        if stack.shape != shape:
            raise InputError(f"{stack.files[0]}: the {role} is {stack.shape}, but its map is {shape}")
        return stack.read(), "qpmsim" in stack.record


def load_mask(path: str | Path, shape: tuple[int, ...], *main: Path, **reading: Any) -> np.ndarray:
    """Cell numbers, with 0 for the background. The file's own are kept where they are below a million.

    In a two-valued mask that qpmsim did not write, each separate patch is a cell.
    """
    values, ours = read_beside(path, "mask", shape, *main, **reading)
    if not (values >= 0).all() or (values % 1).any():
        raise InputError(f"{path}: a mask holds whole cell numbers, with 0 for the background")
    if len(np.unique(values[values > 0])) == 1 and not ours:
        planes = [scipy.ndimage.label(plane)[0] for plane in values.reshape(-1, *values.shape[-2:])]  # pyright: ignore[reportIndexIssue]
        return np.reshape(planes, values.shape)
    if values.max() < 1e6:
        return values.astype(np.int32)
    return np.unique(np.pad(values.ravel(), (0, 1)), return_inverse=True)[1][:-1].reshape(values.shape)
