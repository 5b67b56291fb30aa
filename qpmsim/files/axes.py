"""Which of an array's axes are the image's, and what the others mean."""

from qpmsim.errors import InputError
from qpmsim.files.formats.stored import Stored, sides

LETTERS = "y and x, f for frame, t for time, p for position, c for channel or s for colour"


def named_axes(stored: Stored, given: str | None) -> str:
    """A letter for each axis: the user's, or else the file's, or else those that its shape leaves no doubt of."""
    long = [length for length in stored.shape if length > 1]
    if len(long) < 2:
        raise InputError(
            f"is {sides(stored.shape) or 'one number'}, which is no image; save the frames or the map themselves"
        )
    if given is None and stored.axes is not None:
        return stored.axes
    letters = _by_shape(long) if given is None else given.upper().replace(",", "").replace("Z", "F")
    if len(set(letters) - {"Q"}) < len(letters.replace("Q", "")) or not {"Y", "X"} <= set(letters) <= set("YXFTPCSQ"):
        raise InputError(f"--axis-order {given}: give each axis a letter of its own: {LETTERS}")
    if len(letters) == len(stored.shape):
        return letters
    if len(letters) != len(long):
        raise InputError(f"is {sides(stored.shape)}, but --axis-order {given} names {len(letters)} axes")
    remaining = iter(letters)
    return "".join(next(remaining) if length > 1 else "Q" for length in stored.shape)


def _by_shape(shape: list[int]) -> str:
    """The image is the first two axes or the last two."""
    others, first, last = "Q" * (len(shape) - 2), shape[:2], shape[-2:]
    # In an array of frames by y by x by colour, neither pair is.
    if len(shape) < 4 or not _is_far_larger(shape[1:3], [max(min(first), min(last))]):
        for is_likelier in (_is_far_larger, _is_far_squarer, _is_alone_square):
            if not others or is_likelier(last, first):
                return others + "YX"
            if is_likelier(first, last):
                return "YX" + others
    usual = "tpcf"[-len(others) :] if len(others) > 2 else "tf"[-len(others) :]
    raise InputError(
        f"is {sides(shape)}, and does not say which axes are the image's; name them with --axis-order, "
        f"such as {usual}yx or yx{usual[::-1]}: {LETTERS}"
    )


def _is_far_larger(pair: list[int], other: list[int]) -> bool:
    return min(pair) >= 3 * min(other)


def _is_far_squarer(pair: list[int], other: list[int]) -> bool:
    return min(pair) >= min(other) and 2 * max(pair) / min(pair) <= max(other) / min(other)


def _is_alone_square(pair: list[int], other: list[int]) -> bool:
    return pair[0] == pair[1] and other[0] != other[1]
