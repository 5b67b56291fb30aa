"""NumPy's files. Their headers are read first, and pickled objects never."""

import contextlib
import functools
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from numpy.lib import format as npy

from qpmsim.errors import InputError
from qpmsim.files.formats.stored import Arrays, Stored, is_real


@contextlib.contextmanager
def open_npy(path: Path) -> Iterator[Arrays]:
    array = np.load(path, mmap_mode="r", allow_pickle=False)
    if not is_real(array.dtype):
        raise InputError(f"holds {array.dtype} values, not real numbers")
    yield {"": Stored.of(array)}


@contextlib.contextmanager
def open_npz(path: Path) -> Iterator[Arrays]:
    with np.load(path, allow_pickle=False) as archive:
        whole, arrays = functools.cache(archive.__getitem__), {}
        for name in archive.files:
            with archive.zip.open(f"{name}.npy") as member:
                header = npy.read_array_header_1_0 if npy.read_magic(member) == (1, 0) else npy.read_array_header_2_0
                shape, _, dtype = header(member)
            if is_real(dtype):
                arrays[name] = Stored(shape, lambda index, name=name: whole(name)[index])
        yield arrays
