"""MATLAB's files, with axes in its order. A struct's fields are `name.field`; a cell array of images is a stack."""

import contextlib
import math
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import scipy

from qpmsim.errors import InputError
from qpmsim.files.formats.stored import Arrays, Stored, is_real
from qpmsim.limits import MAX_VALUES


@contextlib.contextmanager
def open_matlab(path: Path) -> Iterator[Arrays]:
    if h5py.is_hdf5(path):  # Version 7.3.
        with h5py.File(path) as file:
            yield dict(_within(file))
    elif sum(math.prod(shape) for _, shape, _ in scipy.io.whosmat(path)) > MAX_VALUES:
        raise InputError(f"is past the limit of {MAX_VALUES:,} values; save it with -v7.3")
    else:
        yield dict(_within(scipy.io.loadmat(path, simplify_cells=True)))


def _within(struct: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Stored]]:
    for name, value in struct.items():
        if name.startswith(("#", "__")):
            continue
        if isinstance(value, Mapping):
            yield from _within(value, f"{prefix}{name}.")
        elif (stored := _stored(value)) is not None:
            yield prefix + name, stored


def _stored(value: Any) -> Stored | None:
    if not isinstance(value, np.ndarray | h5py.Dataset) or (isinstance(value, h5py.Dataset) and _is_text(value)):
        return None
    if value.dtype == object:
        cells = np.ravel(value[()], "F") if isinstance(value, np.ndarray) else map(value.file.get, value[()].flat)
        parts = [_stored(cell) for cell in cells]
        images = [part for part in parts if part is not None]
        return (
            Stored.joined(images) if len(images) == len(parts) and len({each.shape for each in images}) == 1 else None
        )
    if not is_real(value.dtype):
        return None
    stored = Stored.of(value)
    if isinstance(value, np.ndarray):
        return stored
    return Stored(stored.shape[::-1], lambda index: stored.take(index[::-1]).T)  # HDF5 lists the axes backward.


def _is_text(dataset: Any) -> bool:
    return dataset.attrs.get("MATLAB_class") == b"char"
