"""A stack of images as a microscope's recordings, or as maps in time and position."""

import contextlib
import math
from collections.abc import Iterator

import numpy as np

from qpmsim.errors import InputError, within
from qpmsim.files.axes import LETTERS
from qpmsim.files.folders import TIFF_SUFFIXES
from qpmsim.files.images import Selection, Sources, Stack, open_images


@contextlib.contextmanager
def open_frames(sources: Sources, selection: Selection, frames_each: int) -> Iterator[Stack]:
    """`frames_each` is how many a recording has, or 0 if that is unknown."""
    with open_images(sources, selection) as stack:
        lone_colour_tiff = len(stack.shape) == 2 and stack.colours and stack.files[0].suffix.lower() in TIFF_SUFFIXES
        if not lone_colour_tiff or frames_each not in (0, stack.colours):
            yield stack
            return
    # An array of three or four frames that is saved with its frames last becomes a colour TIFF.
    with open_images(sources, selection._replace(axis_order="yxf")) as stack:
        if stack.plane(0).itemsize == 1 and not selection.role:
            raise InputError(
                f"{stack.files[0]}: is one 8-bit colour picture; if its {len(stack.numbers)} colours are the frames, "
                "pass --axis-order yxf"
            )
        yield stack


def recordings(stack: Stack, frames_each: int, time_lapse: bool = False) -> np.ndarray:
    """The planes' numbers as `(time, position, frame)`. With `time_lapse`, a lone axis is cut into recordings."""
    numbers, axes = np.atleast_1d(stack.numbers), stack.axes[:-2] or "Q"
    others = [length for axis, length in zip(axes, numbers.shape, strict=True) if axis != "P"]
    # Steps are sometimes acquired as positions, and then no other axis has their number.
    as_frames = frames_each in numbers.shape and frames_each not in others and not time_lapse
    if axes.count("P") == 1 and others and not as_frames:
        numbers, axes = np.moveaxis(numbers, axes.index("P"), 0), axes.replace("P", "")
    else:
        numbers = numbers[None]
    with within(stack.files[0]):
        if len(axes) > 2:
            picked = "pick one channel with --channel, or " if "C" in axes else ""
            raise InputError(
                f"its axes are {stack.layout}, but beside position only time and frame can be stacked; "
                f"{picked}name them with --axis-order: {LETTERS}"
            )
        if len(axes) == 1:
            return _cut(numbers, frames_each if time_lapse else numbers.shape[1])
        return numbers.transpose((1, 0, 2) if _time_is_first(stack, numbers[0], axes, frames_each) else (2, 0, 1))


def _cut(numbers: np.ndarray, frames_each: int) -> np.ndarray:
    if not frames_each:
        raise InputError("to cut these frames into recordings, give `steps_deg`; rough values are enough")
    if numbers.shape[1] % frames_each:
        raise InputError(f"{numbers.shape[1]} frames are not a whole number of recordings of {frames_each}")
    return numbers.reshape(len(numbers), -1, frames_each).swapaxes(0, 1)


def _time_is_first(stack: Stack, numbers: np.ndarray, axes: str, frames_each: int) -> bool:
    """The frame axis is known by its length, or else by the labels, or else it is the second."""
    first, second = numbers.shape
    if frames_each not in (0, first, second):
        raise InputError(f"its axes are {stack.layout}, but a recording has {frames_each} frames")
    if "F" in axes:
        return axes[1] == "F"
    if frames_each and first != second:
        return second == frames_each
    if "T" in axes:
        return axes[0] == "T"
    # A step or a defocus changes an image more than time does. If it does not here, the order is in doubt.
    every = max(1, max(stack.shape[-2:]) // 128)
    corner = np.array([[stack.plane(number)[::every, ::every] for number in row] for row in numbers[:4, :4]], float)
    over_first, over_second = (np.nan_to_num(corner).var(axis=axis, ddof=1).mean() for axis in (0, 1))
    if over_first > over_second:
        raise InputError(
            f"its axes are {stack.layout}, and either of the stacked ones could be the frames; "
            f"name them with --axis-order, such as tfyx or ftyx: {LETTERS}"
        )
    return True


def in_time_and_place(maps: Stack) -> tuple[np.ndarray, dict[str, int]]:
    """The maps' numbers as `(time, position)`, and the lengths of those two axes that they have."""
    axes = "".join("P" if axis == "P" else "T" for axis in maps.axes[:-2])
    if len(set(axes)) < len(axes):
        picked = "pick one channel with --channel, or " if "C" in maps.axes else ""
        raise InputError(
            f"{maps.files[0]}: its axes are {maps.layout}, but maps can be stacked only in time and position; "
            f"{picked}name them with --axis-order: {LETTERS}"
        )
    lengths = {axis: maps.shape[axes.index(axis)] for axis in "TP" if axis in axes}
    return (maps.numbers.T if axes == "PT" else maps.numbers).reshape(lengths.get("T", 1), -1), lengths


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
