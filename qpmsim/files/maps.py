"""OPL and phase maps as specimens."""

from pathlib import Path

import numpy as np

from qpmsim.errors import InputError
from qpmsim.files.images import read_image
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
) -> OplMap:
    """Read a map. One that qpmsim did not write needs its `unit`, and in radians its `wavelength_um`.

    The pixel size is `pixel_um`, or else the file's, or else `default_pixel_um`.
    """
    image = read_image(Path(path))
    stored = image.record.get("unit")
    pixel_um = next((size for size in (pixel_um, image.pixel_um, default_pixel_um) if size is not None), None)
    try:
        if image.values.ndim != 2:
            raise InputError(f"a map is one image, but this is a stack of shape {image.values.shape}")
        if stored is not None and unit not in (None, stored):
            raise InputError(f"its unit is recorded as `{stored}`, not `{unit}`")
        if (unit := unit or stored) is None:
            raise InputError("its unit is not recorded; pass --unit rad, um, nm or pg/um2")
        if pixel_um is None:
            raise InputError("its pixel size is not recorded; pass --pixel-um")
        if gaps := np.count_nonzero(~np.isfinite(image.values)):
            raise InputError(f"{gaps:,} pixels are NaN or infinite; a specimen needs a value at each")
        return OplMap(image.values.astype(np.float32) * opl_um_per(unit, wavelength_um, passes), pixel_um)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
