"""Calibrated TIFFs."""

import contextlib
import json
import tempfile
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import tifffile

from qpmsim.files.formats.tiff import FORMAT_VERSION
from qpmsim.files.output import nearest_folder, whole_file, writing
from qpmsim.files.records import plain, stamped


class Spool:
    """Images of one size, kept on disk until the last is known."""

    def __init__(self, file: BinaryIO) -> None:
        self._file, self._count, self.sides, self.dtype = file, 0, (0, 0), np.dtype(bool)

    def append(self, image: np.ndarray) -> None:
        np.save(self._file, image)
        self._count, self.sides, self.dtype = self._count + 1, image.shape, np.promote_types(self.dtype, image.dtype)

    def __iter__(self) -> Iterator[np.ndarray]:
        self._file.seek(0)
        return (np.load(self._file) for _ in range(self._count))


@contextlib.contextmanager
def spool_beside(path: Path) -> Iterator[Spool]:
    """On the output's disk, since a temporary folder may be in memory."""
    with writing(path), tempfile.TemporaryFile(prefix=".partial", dir=nearest_folder(path)) as file:
        yield Spool(file)


def write_image(
    path: str | Path,
    values: np.ndarray | Spool,
    stacked: dict[str, int] | None = None,
    *,
    pixel_um: float,
    unit: str,
    overwrite: bool = False,
    **settings: Any,
) -> None:
    """Write a TIFF that ImageJ opens to scale, with the unit and settings as JSON in its Info.

    `stacked` has the lengths of a spool's time `T` and position `P`. ImageJ shows positions, like frames, as slices.
    """
    if isinstance(values, Spool):
        stacked, planes, sides = stacked or {}, values, values.sides
    else:
        stacked = {"Z": len(values)} if values.ndim == 3 else {}
        planes, sides = np.reshape(values, (-1, *values.shape[-2:])), values.shape[-2:]
    axes = "".join(stacked) + "YX"
    record = stamped({"unit": unit, "pixel_um": pixel_um, "axes": axes, **settings}, FORMAT_VERSION)
    dtype = np.dtype(np.uint16 if values.dtype == np.uint16 else np.float32)
    with warnings.catch_warnings(), whole_file(Path(path), overwrite) as partial:
        warnings.filterwarnings("ignore", ".*truncating ImageJ")  # Past 4 GB, that is how ImageJ wants it.
        tifffile.imwrite(
            partial,
            (np.asarray(plane, dtype) for plane in planes),
            shape=(*stacked.values(), *sides),
            dtype=dtype,
            imagej=True,
            resolution=(1 / pixel_um, 1 / pixel_um),
            metadata={"axes": axes.replace("P", "Z"), "unit": "um", "Info": json.dumps(record, default=plain)},
        )
