"""Outputs that appear whole or not at all."""

import contextlib
import os
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import BinaryIO

import numpy as np

from qpmsim.errors import InputError


def check_output(path: Path, overwrite: bool, inputs: Iterable[str | Path] = ()) -> None:
    """Refuse, before any work is done, an output that would destroy something."""
    if not path.exists():
        return
    if path.is_dir():
        raise InputError(f"{path}: is a folder; name a file in it")
    if any(source and Path(source).exists() and path.samefile(source) for source in inputs):
        raise InputError(f"{path}: is also an input; choose another output")
    if not overwrite:
        raise InputError(f"{path}: already exists; pass --overwrite to replace it")


@contextlib.contextmanager
def whole_file(path: Path, overwrite: bool) -> Iterator[Path]:
    """Yield a temporary path that becomes `path` once the block has succeeded."""
    check_output(path, overwrite)
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{os.getpid()}.partial.{path.name}")
    try:
        yield partial
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


class Spool:
    """Images of one size, kept on disk until the last is known."""

    def __init__(self, file: BinaryIO) -> None:
        self._file, self.shape, self.dtype = file, (0,), np.dtype(bool)

    def append(self, image: np.ndarray) -> None:
        np.save(self._file, image)
        self.shape, self.dtype = (self.shape[0] + 1, *image.shape), np.promote_types(self.dtype, image.dtype)

    def __iter__(self) -> Iterator[np.ndarray]:
        self._file.seek(0)
        return (np.load(self._file) for _ in range(self.shape[0]))


@contextlib.contextmanager
def spool_beside(path: Path) -> Iterator[Spool]:
    """On the output's disk, since a temporary folder may be in memory."""
    folder = next(parent for parent in path.absolute().parents if parent.is_dir())
    with tempfile.TemporaryFile(dir=folder) as file:
        yield Spool(file)
