"""A microscope's frames, from a TIFF stack, a list of images or a folder."""

import math
import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from qpmsim.errors import InputError
from qpmsim.files.images import SUFFIXES, Image, read_image, refuse_oversize


def frame_files(sources: Sequence[str | Path]) -> list[Path]:
    """The files in the order of their frames: as given, or by number where nobody chose the order."""
    paths = [Path(source) for source in sources]
    if len(paths) == 1 and paths[0].is_dir():
        found = [path for path in paths[0].iterdir() if path.suffix.lower() in SUFFIXES and path.name[0] != "."]
        if not found:
            raise InputError(f"{paths[0]}: holds no images ({', '.join(SUFFIXES)})")
        if len({tuple(_numbered(path)[::2]) for path in found}) > 1:
            raise InputError(f"{paths[0]}: its images' names differ in more than a number; list the frames in order")
        return sorted(found, key=_numbered)
    # A shell expands frame*.png to 1, 10, 11, 2, ...; a whole run of numbers in that order is never meant.
    by_number = sorted(paths, key=_numbered)
    numbers = [int(number) for path in by_number for number in re.findall(r"\d+", path.stem)[-1:]]
    is_run = len(paths) > 2 and len(numbers) == len(paths) and set(np.diff(numbers)) == {1}
    as_text = [sorted(paths, key=str), sorted(paths, key=lambda path: re.sub(r"[\W_]", "", str(path)))]
    return by_number if is_run and paths in as_text else paths


def _numbered(path: Path) -> list[str | int]:
    return [int(part) if part.isdecimal() else part for part in re.split(r"(\d+)", path.stem.lower())]


def read_frames(sources: Sequence[str | Path]) -> Image:
    """All the images as one array with one or two stack axes; several files make the first."""
    paths = frame_files(sources)
    first = read_image(paths[0])
    refuse_oversize((len(paths), *first.values.shape), first.values.shape[-2:])
    images = [first, *map(read_image, paths[1:])]
    for path, image in zip(paths, images, strict=True):
        if image.values.shape != first.values.shape:
            raise InputError(f"{path}: is {image.values.shape}, but {paths[0]} is {first.values.shape}")
    values, axes = first.values, first.axes
    if len(paths) > 1 or values.ndim == 2:
        values, axes = np.stack([image.values for image in images]), "Q" + axes
    if values.ndim > 4:
        raise InputError(f"{paths[0]}: has axes {axes} of lengths {values.shape}; only time and frame can be stacked")
    return Image(values, axes, first.pixel_um, first.record)


def as_time_lapse(frames: Image, frames_each: int) -> np.ndarray:
    """`(time, frame, y, x)`. A lone axis is cut into recordings; of two, the frame axis is found by its length."""
    values, lengths = frames.values, frames.values.shape[:-2]
    if len(lengths) == 1:
        if lengths[0] % frames_each:
            raise InputError(f"{lengths[0]} frames are not a whole number of recordings of {frames_each}")
        return values.reshape(-1, frames_each, *values.shape[-2:])
    if frames_each not in lengths:
        raise InputError(f"the stack is {lengths[0]} by {lengths[1]}, but a recording has {frames_each} frames")
    time_is_second = frames.axes[1] == "T" if lengths[0] == lengths[1] else lengths[0] == frames_each
    return values.swapaxes(0, 1) if time_is_second else values


def agreed_pixel_um(frames: Image, microscope_um: float, chosen_um: float | None) -> float:
    """The frames' pixel size, which the user must choose if the file and the microscope disagree."""
    if chosen_um is not None:
        return chosen_um
    if frames.pixel_um is not None and not math.isclose(frames.pixel_um, microscope_um, rel_tol=0.01):
        raise InputError(
            f"the frames' pixels are {frames.pixel_um:g} µm, but the microscope's `pixel_um` is {microscope_um:g}; "
            "choose with --pixel-um"
        )
    return microscope_um
