"""Image files in the order of their numbers."""

import math
import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from qpmsim.errors import InputError

TIFF_SUFFIXES = (".tif", ".tiff", ".btf", ".tf8")
PICTURE_SUFFIXES = (".png", ".jpg", ".jpeg", ".bmp")
ARRAY_SUFFIXES = (".npy", ".npz", ".mat", ".h5", ".hdf5", ".zarr")
SUFFIXES = (*TIFF_SUFFIXES, *PICTURE_SUFFIXES, *ARRAY_SUFFIXES)

_AXES = {"t": "T", "time": "T", "pos": "P", "position": "P", "z": "Z", "channel": "C"}
"""By the word before a number in a file's name."""


def is_zarr(path: Path) -> bool:
    return any((path / name).is_file() for name in ("zarr.json", ".zgroup", ".zarray"))


def is_users(path: Path) -> bool:
    """Not one of the hidden files and folders that systems leave."""
    return not path.name.startswith((".", "__MACOSX", "@eaDir", "~$"))


def images_in(folder: Path) -> list[Path]:
    found = (path for path in sorted(folder.iterdir()) if path.suffix.lower() in SUFFIXES and is_users(path))
    return sorted(found, key=_numbered)


def image_files(sources: Sequence[str | Path]) -> list[Path]:
    """The files of one stack: as given, or by number where nobody chose the order."""
    paths = [Path(source) for source in sources]
    if len(paths) == 1 and paths[0].is_dir() and not is_zarr(paths[0]):
        found = images_in(paths[0])
        # Beside pictures, a file of arrays holds settings or results.
        if not (found := [path for path in found if path.suffix.lower() not in ARRAY_SUFFIXES] or found):
            raise InputError(f"{paths[0]}: holds no images ({', '.join(SUFFIXES)})")
        if odd := next((path for path in found if _words(path) != _words(found[0])), None):
            raise InputError(
                f"{paths[0]}: the names {found[0].name} and {odd.name} differ in more than a number; "
                "list the frames in order"
            )
        return found
    # A shell expands frame*.png to 1, 10, 11, 2, ...; a whole run of numbers in that order is never meant.
    by_number = sorted(paths, key=_numbered)
    numbers = [int(number) for path in by_number for number in re.findall(r"\d+", path.stem)[-1:]]
    is_run = len(paths) > 2 and len(numbers) == len(paths) and set(np.diff(numbers)) == {1}
    as_text = [sorted(paths, key=str), sorted(paths, key=lambda path: re.sub(r"[\W_]", "", str(path)))]
    return by_number if is_run and paths in as_text else paths


def arranged(paths: Sequence[Path]) -> tuple[str, np.ndarray]:
    """The axes that files make, and their indices along those: one axis, unless their names count time or position."""
    names, in_a_row = [_numbered(path) for path in paths], ("Q", np.arange(len(paths)))
    if len({_words(path) for path in paths}) > 1:
        return in_a_row
    columns = {at: [name[at] for name in names] for at in range(1, len(names[0]), 2)}
    counters = {at: np.unique(column, return_inverse=True)[1] for at, column in columns.items() if len(set(column)) > 1}
    axes = "".join(_AXES.get(re.split(r"[\W_]+", str(names[0][at - 1]).strip("_- "))[-1], "Q") for at in counters)
    shape = [ranks.max() + 1 for ranks in counters.values()]
    if not set(axes) & {"T", "P"} or math.prod(shape) < len(paths):
        return in_a_row
    if len(counters) == 1:
        return axes, in_a_row[1]
    if math.prod(shape) > 2 * len(paths):  # They move together, as a time stamp does with a count.
        return in_a_row
    grid = np.full(shape, -1)
    grid[tuple(counters.values())] = in_a_row[1]
    if missing := np.count_nonzero(grid < 0):
        raise InputError(
            f"{paths[0].parent}: {missing:,} of the {grid.size:,} files that the names count are missing; "
            "add them, or take away the rest of their recordings"
        )
    return axes, grid


def _numbered(path: Path) -> list[str | int]:
    """Words and numbers in turn."""
    return [int(part) if part.isdecimal() else part for part in re.split(r"(\d+)", path.stem.lower())]


def _words(path: Path) -> tuple[str | int, ...]:
    return tuple(_numbered(path)[::2])
