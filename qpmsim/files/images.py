"""The one reader: any image file, list or folder of them as a stack of grey planes."""

import contextlib
import dataclasses
import functools
import importlib
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from qpmsim.checks import Number, refuse_unknown
from qpmsim.errors import InputError, decoding, within
from qpmsim.files.axes import named_axes
from qpmsim.files.folders import PICTURE_SUFFIXES, SUFFIXES, TIFF_SUFFIXES, arranged, image_files, is_zarr
from qpmsim.files.formats.stored import Arrays, Stored, sides
from qpmsim.limits import MAX_PLANES, MAX_SIDE_PX, MAX_VALUES

Sources = str | Path | Sequence[str | Path]

_READERS: dict[str, str] = dict.fromkeys(TIFF_SUFFIXES, "tiff.open_tiff")
_READERS |= dict.fromkeys(PICTURE_SUFFIXES, "pictures.open_picture")
_READERS |= {".npy": "arrays.open_npy", ".npz": "arrays.open_npz", ".mat": "matlab.open_matlab"}
_READERS |= {".h5": "hdf5.open_hdf5", ".hdf5": "hdf5.open_hdf5", ".zarr": "ome_zarr.open_zarr"}
_OPEN_FILES = 32
_LEAST_SIDE_PX = 8
"""Among several arrays, a narrower one is a list of settings."""


class Selection(NamedTuple):
    """What a file leaves open. `docs/formats.md` describes the first three."""

    array: str | None = None
    axis_order: str | None = None
    channel: int | None = None
    role: str = ""
    """Of a file that goes with the main one, such as "mask". Its array of that name is taken if it has one,
    and the other choices are followed only where they fit it."""

    def beside(self, role: str, path: str | Path, main: Sequence[str | Path]) -> "Selection":
        """Where one file holds both, the main array is not the other too."""
        shared = Path(path).resolve() in [Path(each).resolve() for each in main]
        return self._replace(role=role, array=None if shared else self.array)


@dataclasses.dataclass(frozen=True)
class Stack:
    """Planes that are read as they are needed. The last two axes are y and x, and no other has length 1."""

    shape: tuple[int, ...]
    axes: str
    plane: Callable[[int], np.ndarray]
    """By its number in the flattened stack."""
    pixel_um: float | None
    record: Mapping[str, Any]
    """The unit and settings, where the file records them."""
    files: tuple[Path, ...]
    colours: int = 0
    """How many samples were made into each grey value."""

    @property
    def numbers(self) -> np.ndarray:
        return np.arange(math.prod(self.shape[:-2])).reshape(self.shape[:-2])

    @property
    def layout(self) -> str:
        """For messages, such as "t=5, z=4, y=96, x=128"."""
        names = ("?" if axis == "Q" else axis.lower() for axis in self.axes)
        return ", ".join(f"{name}={length}" for name, length in zip(names, self.shape, strict=True))

    def read(self, numbers: np.ndarray | None = None) -> np.ndarray:
        """An array of planes in place of their numbers; by default all."""
        numbers = self.numbers if numbers is None else numbers
        shape = (*numbers.shape, *self.shape[-2:])
        if math.prod(shape) > MAX_VALUES:
            raise InputError(f"{self.files[0]}: {sides(shape)} is past the limit of {MAX_VALUES:,} values at once")
        return np.stack([self.plane(int(number)) for number in numbers.flat]).reshape(shape)


def read_images(sources: Sources, selection: Selection | None = None) -> np.ndarray:
    with open_images(sources, selection) as stack:
        return stack.read()


@contextlib.contextmanager
def open_images(sources: Sources, selection: Selection | None = None) -> Iterator[Stack]:
    """Several files make the first axis, or the first few if their names count time or position."""
    paths = image_files([sources] if isinstance(sources, str | Path) else sources)
    for path in paths:
        if not path.exists():
            raise InputError(f"{path}: no such file")
    opening = functools.partial(_open_file, selection=selection or Selection())
    with opening(paths[0]) as first, contextlib.ExitStack() as others:
        companions = {path.resolve() for path in first.files[1:]}
        paths = [path for path in paths if not companions or path.resolve() not in companions]
        if len(paths) == 1:
            yield first
            return
        (axes, order), opened, each = arranged(paths), {0: first}, first.numbers.size

        def plane(number: int) -> np.ndarray:
            if (index := int(order.flat[number // each])) not in opened:
                if len(opened) > _OPEN_FILES:
                    others.close()
                    opened.clear()
                opened[index] = others.enter_context(opening(paths[index]))
            if (stack := opened[index]).shape != first.shape:
                raise InputError(
                    f"{paths[index]}: is {sides(stack.shape)}, but {paths[0]} is {sides(first.shape)}; "
                    "the files of a stack must be alike"
                )
            return stack.plane(number % each)

        if "C" in axes and selection is not None and selection.channel is not None:
            channel = _channel(selection, order.shape[axes.index("C")])
            order, axes = order.take(channel, axes.index("C")), axes.replace("C", "")
        shape, files = (*order.shape, *first.shape), (*paths, *first.files[1:])
        with within(paths[0]):
            _refuse_oversize(shape)
        yield dataclasses.replace(first, shape=shape, axes=axes + first.axes, plane=plane, files=files)


@contextlib.contextmanager
def _open_file(path: Path, selection: Selection) -> Iterator[Stack]:
    suffix = ".zarr" if is_zarr(path) else path.suffix.lower()
    # A picture is known by its contents, so it can have any name.
    module, reader = _READERS.get(suffix, _READERS[".png"]).split(".")
    opening = getattr(importlib.import_module(f"qpmsim.files.formats.{module}"), reader)
    remedy = {} if suffix in _READERS else {"remedy": f"save it as one of {', '.join(SUFFIXES)}"}
    with contextlib.ExitStack() as files:
        with decoding(path, "image", **remedy):
            stack = _as_stack(_chosen(files.enter_context(opening(path)), selection), selection, path)
        yield dataclasses.replace(stack, plane=decoding(path, "image")(stack.plane))


def _chosen(arrays: Arrays, selection: Selection) -> Stored:
    if "" in arrays:
        return arrays[""]
    images = {name: each for name, each in arrays.items() if len(each.shape) > 1}
    images = {name: each for name, each in images.items() if sorted(each.shape)[-2] >= _LEAST_SIDE_PX} or images
    if not images:
        raise InputError("holds no array of real numbers that could be an image")
    names = [] if selection.array is None else [name.strip() for name in selection.array.split(",")]
    if selection.role:
        own = [name for name in images if name.lower() == selection.role]
        names = own or (names if set(names) <= set(images) else [])
    if not names and len(images) > 1:
        listed = ", ".join(f"{name} ({sides(each.shape)})" for name, each in images.items())
        remedy = f"name one of them `{selection.role}`" if selection.role else "choose with --array"
        raise InputError(f"holds several arrays: {listed}; {remedy}")
    refuse_unknown(names, images, "array")
    return Stored.joined([images[name] for name in names or images])


def _as_stack(stored: Stored, selection: Selection, path: Path) -> Stack:
    long = sum(length > 1 for length in stored.shape)
    fits = not selection.role or len((selection.axis_order or "").replace(",", "")) in (long, len(stored.shape))
    axes = named_axes(stored, selection.axis_order if fits else None)
    lengths, fixed = dict(zip(axes, stored.shape, strict=True)), {}
    split = next((axis for axis in "CS" if lengths.get(axis, 1) > 1), None)
    if selection.channel is not None and split is not None:
        fixed = {axes.index(split): _channel(selection, lengths[split])}
    within_plane = [at for at, axis in enumerate(axes) if axis in "YXS" and at not in fixed]
    stacked = [at for at, length in enumerate(stored.shape) if length > 1 and at not in (*within_plane, *fixed)]
    shape = (*(stored.shape[at] for at in stacked), lengths["Y"], lengths["X"])
    _refuse_oversize(shape)
    colours = lengths["S"] if len(within_plane) > 2 else 0
    if colours not in (0, 3, 4):
        raise InputError(f"colour has 3 or 4 samples, not {colours}; use c for an axis of channels")

    def plane(number: int) -> np.ndarray:
        places = fixed | dict(zip(stacked, map(int, np.unravel_index(number, shape[:-2])), strict=True))
        index = tuple(slice(None) if at in within_plane else places.get(at, 0) for at in range(len(axes)))
        values = np.transpose(stored.take(index), np.argsort(["YXS".index(axes[at]) for at in within_plane]))
        if colours:
            return _numbered_colours(values) if selection.role == "mask" else _luma(values)
        return np.ascontiguousarray(values, values.dtype.newbyteorder("="))

    named = "".join(axes[at] for at in stacked) + "YX"
    return Stack(shape, named, plane, stored.pixel_um, stored.record, (path, *stored.companions), colours)


def _channel(selection: Selection, count: int) -> int:
    return int(Number(0, count - 1, "channels are counted from 0", whole=True)("channel", selection.channel))


def _refuse_oversize(shape: tuple[int, ...]) -> None:
    if max(shape[-2:]) > MAX_SIDE_PX or math.prod(shape[:-2]) > MAX_PLANES:
        raise InputError(
            f"{sides(shape)} is past the limit of {MAX_SIDE_PX:,} pixels a side and {MAX_PLANES:,} planes; "
            "crop or split it"
        )


def _luma(samples: np.ndarray) -> np.ndarray:
    """Written so that a grey picture keeps its values exactly."""
    red, green, blue = (samples[..., at].astype(np.float32) for at in range(3))
    return green + 0.299 * (red - green) + 0.114 * (blue - green)


def _numbered_colours(samples: np.ndarray) -> np.ndarray:
    red, green, blue = (samples[..., at].astype(np.int64) for at in range(3))
    return np.where((red == green) & (green == blue), green, 2**48 + (red << 32) + (green << 16) + blue)
