"""A microscope's frames, from a TIFF stack, a list of images or a folder."""

import contextlib
import dataclasses
import math
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from qpmsim.errors import InputError
from qpmsim.files.images import SUFFIXES, Image, Stack, open_image

_OPEN_FILES = 32


def frame_files(sources: Sequence[str | Path]) -> list[Path]:
    """The files in the order of their frames: as given, or by number where nobody chose the order."""
    paths = [Path(source) for source in sources]
    if len(paths) == 1 and paths[0].is_dir():
        if not (found := images_in(paths[0])):
            raise InputError(f"{paths[0]}: holds no images ({', '.join(SUFFIXES)})")
        if len({tuple(_numbered(path)[::2]) for path in found}) > 1:
            raise InputError(f"{paths[0]}: its images' names differ in more than a number; list the frames in order")
        return found
    # A shell expands frame*.png to 1, 10, 11, 2, ...; a whole run of numbers in that order is never meant.
    by_number = sorted(paths, key=_numbered)
    numbers = [int(number) for path in by_number for number in re.findall(r"\d+", path.stem)[-1:]]
    is_run = len(paths) > 2 and len(numbers) == len(paths) and set(np.diff(numbers)) == {1}
    as_text = [sorted(paths, key=str), sorted(paths, key=lambda path: re.sub(r"[\W_]", "", str(path)))]
    return by_number if is_run and paths in as_text else paths


def images_in(folder: Path, suffixes: Sequence[str] = SUFFIXES) -> list[Path]:
    """In the order of their numbers, without the hidden files that systems leave."""
    found = (path for path in sorted(folder.iterdir()) if path.suffix.lower() in suffixes and path.name[0] != ".")
    return sorted(found, key=_numbered)


def _numbered(path: Path) -> list[str | int]:
    return [int(part) if part.isdecimal() else part for part in re.split(r"(\d+)", path.stem.lower())]


@contextlib.contextmanager
def open_frames(sources: Sequence[str | Path]) -> Iterator[Stack]:
    """All the images as one stack with one or two axes; several files make the first."""
    paths = frame_files(sources)
    with open_image(paths[0]) as first, contextlib.ExitStack() as others:
        opened, each = {0: first}, math.prod(first.shape[:-2])

        def plane(number: int) -> np.ndarray:
            if (index := number // each) not in opened:
                if len(opened) > _OPEN_FILES:
                    others.close()
                    opened.clear()
                opened[index] = others.enter_context(open_image(paths[index]))
            if opened[index].shape != first.shape:
                raise InputError(f"{paths[index]}: is {opened[index].shape}, but {paths[0]} is {first.shape}")
            return opened[index].plane(number % each)

        stack = first
        if len(paths) > 1 or len(first.shape) == 2:
            stack = dataclasses.replace(first, shape=(len(paths), *first.shape), axes="Q" + first.axes, plane=plane)
        if len(stack.shape) > 4:
            raise InputError(
                f"{paths[0]}: has axes {stack.axes} of lengths {stack.shape}; only time and frame can be stacked"
            )
        yield stack


def read_frames(sources: Sequence[str | Path]) -> Image:
    with open_frames(sources) as stack:
        return stack.whole()


def recordings(frames: Stack, frames_each: int) -> np.ndarray:
    """The planes' numbers as `(time, frame)`. A lone axis is cut up; of two, the frame axis is found by its length.

    With `frames_each` unknown, as 0, it is the second axis unless that is labelled as time.
    """
    numbers = frames.numbers
    if numbers.ndim == 1:
        if not frames_each:
            raise InputError("to cut these frames into recordings, give `steps_deg`; rough values are enough")
        if len(numbers) % frames_each:
            raise InputError(f"{len(numbers)} frames are not a whole number of recordings of {frames_each}")
        return numbers.reshape(-1, frames_each)
    first, second = numbers.shape
    if frames_each not in (0, first, second):
        raise InputError(f"the stack is {first} by {second}, but a recording has {frames_each} frames")
    time_is_second = frames.axes[1] == "T" if first == second or not frames_each else first == frames_each
    return numbers.T if time_is_second else numbers


def agreed_pixel_um(frames: Stack, microscope_um: float, chosen_um: float | None) -> float:
    """The frames' pixel size, which the user must choose if the file and the microscope disagree."""
    if chosen_um is not None:
        return chosen_um
    if frames.pixel_um is not None and not math.isclose(frames.pixel_um, microscope_um, rel_tol=0.01):
        raise InputError(
            f"the frames' pixels are {frames.pixel_um:g} µm, but the microscope's `pixel_um` is {microscope_um:g}; "
            "choose with --pixel-um"
        )
    return microscope_um
