"""Outputs that appear whole or not at all."""

import contextlib
import errno
import os
import threading
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from qpmsim.errors import InputError

_unfinished: dict[Path, list[Path]] = {}
"""Temporary files, and the folders that were made for each."""
_placing = threading.RLock()


def nearest_folder(path: Path) -> Path:
    return next(parent for parent in path.absolute().parents if parent.exists())


def check_output(path: Path, overwrite: bool, inputs: Iterable[str | Path] = (), suffixes: Sequence[str] = ()) -> None:
    """Refuse, before any work is done, an output that would destroy something or cannot be written."""
    if path.is_dir():
        raise InputError(f"{path}: is a folder; name a file in it")
    if path.exists() and any(source and Path(source).exists() and path.samefile(source) for source in inputs):
        raise InputError(f"{path}: is also an input; choose another output")
    if path.exists() and not overwrite:
        raise InputError(f"{path}: already exists; pass --overwrite to replace it")
    if suffixes and path.suffix.lower() not in suffixes:
        raise InputError(f"{path}: this output's name must end in {suffixes[0]}")
    if not ((folder := nearest_folder(path)).is_dir() and os.access(folder, os.W_OK)):
        raise InputError(f"{path}: cannot be made in {folder}; choose a folder that you can write to")


@contextlib.contextmanager
def writing(path: Path) -> Iterator[None]:
    """Name the output in an error of the disk. NumPy reports a full one only as a short write."""
    try:
        yield
    except OSError as error:
        if error.filename is None or ".partial" in str(error.filename):
            raise OSError(error.errno or errno.ENOSPC, error.strerror or os.strerror(errno.ENOSPC), str(path)) from None
        raise


@contextlib.contextmanager
def whole_files(paths: Sequence[Path], overwrite: bool) -> Iterator[list[Path]]:
    """Yield temporary paths that all take their places once the block has succeeded."""
    partials = [path.with_name(f".{os.getpid()}.partial.{path.name}") for path in paths]
    try:
        with writing(paths[0]):
            for path, partial in zip(paths, partials, strict=True):
                check_output(path, overwrite)
                with _placing:
                    _unfinished[partial] = [parent for parent in path.absolute().parents if not parent.exists()]
                    path.parent.mkdir(parents=True, exist_ok=True)
            yield partials
        with _placing:
            for path in paths:  # Another program may have made it meanwhile.
                check_output(path, overwrite)
            for path, partial in zip(paths, partials, strict=True):
                partial.replace(path)
    finally:
        _discard(partials)


@contextlib.contextmanager
def whole_file(path: Path, overwrite: bool) -> Iterator[Path]:
    with whole_files([path], overwrite) as partials:
        yield partials[0]


def abandon_outputs() -> None:
    """For a process that is about to end: remove what is half written, and let no other output appear."""
    _placing.acquire()
    _discard(list(_unfinished))


def _discard(partials: Sequence[Path]) -> None:
    with _placing:
        for partial in (each for each in reversed(partials) if each in _unfinished):
            partial.unlink(missing_ok=True)
            for folder in _unfinished.pop(partial):
                with contextlib.suppress(OSError):  # It is not empty.
                    folder.rmdir()
