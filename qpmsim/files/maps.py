"""OPL and phase maps as specimens, and their masks."""

from pathlib import Path

import numpy as np
import scipy

from qpmsim.errors import InputError, within
from qpmsim.files.images import read_image
from qpmsim.settings import Number
from qpmsim.specimens import OplMap
from qpmsim.units import opl_um_per


def load_map(
    path: str | Path,
    *,
    unit: str | None = None,
    wavelength_um: float | None = None,
    passes: int = 1,
    pixel_um: float | None = None,
    default_pixel_um: float | None = None,
    frame: int | None = None,
) -> OplMap:
    """Read a map. One that does not record them needs its `unit`, and in radians its `wavelength_um`.

    The pixel size is `pixel_um`, or else the file's, or else `default_pixel_um`. `frame` picks one of a series.
    """
    image = read_image(Path(path))
    values, stored = image.values, image.record.get("unit")
    pixel_um = next((size for size in (pixel_um, image.pixel_um, default_pixel_um) if size is not None), None)
    wavelength_um = image.record.get("wavelength_um") if wavelength_um is None else wavelength_um
    with within(path):
        if frame is not None:
            series = values.reshape(-1, *values.shape[-2:])
            values = series[Number(0, len(series) - 1, whole=True)("frame", frame)]
        if values.ndim != 2:
            raise InputError(f"a map is one image, but this is a stack of shape {values.shape}; pick one with --frame")
        if stored is not None and unit not in (None, stored):
            raise InputError(f"its unit is recorded as `{stored}`, not `{unit}`")
        if (unit := unit or stored) is None:
            raise InputError("its unit is not recorded; pass --unit rad, um, nm or pg/um2")
        if pixel_um is None:
            raise InputError("its pixel size is not recorded; pass --pixel-um")
        if gaps := np.count_nonzero(~np.isfinite(values)):
            raise InputError(f"{gaps:,} pixels are NaN or infinite; a specimen needs a value at each")
        return OplMap(values.astype(np.float32) * opl_um_per(unit, wavelength_um, passes), pixel_um)


def load_mask(path: str | Path, shape: tuple[int, ...]) -> np.ndarray:
    """An image of cell numbers, with 0 for the background.

    In a two-valued mask that qpmsim did not write, each separate patch is a cell.
    """
    image = read_image(Path(path))
    values = image.values
    if values.shape != shape:
        raise InputError(f"{path}: the mask is {values.shape}, but its map is {shape}")
    if not (values >= 0).all() or (values % 1).any():
        raise InputError(f"{path}: a mask holds whole cell numbers, with 0 for the background")
    if len(np.unique(values[values > 0])) == 1 and not image.record:
        return scipy.ndimage.label(values)[0]  # pyright: ignore[reportIndexIssue]
    return np.unique(np.append(values, 0), return_inverse=True)[1][:-1].reshape(shape)
