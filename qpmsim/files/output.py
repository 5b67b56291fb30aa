"""Outputs that appear whole or not at all."""

import contextlib
import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from qpmsim.errors import InputError


def check_output(path: Path, overwrite: bool, inputs: Iterable[str | Path] = ()) -> None:
    """Refuse, before any work is done, an output that would destroy something."""
    if not path.exists():
        return
    if path.is_dir():
        raise InputError(f"{path}: is a folder; name a file in it")
    if any(Path(source).exists() and path.samefile(source) for source in inputs):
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
