"""The one exception that means "fix your input"."""

import contextlib
from collections.abc import Iterator


class InputError(ValueError):
    """A setting, array or file that cannot be used. The message is one line and names the cause."""


@contextlib.contextmanager
def within(place: object) -> Iterator[None]:
    """Put a file's or a table's name in front of the errors that it causes."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{place}: {error}") from None


@contextlib.contextmanager
def decoding(path: object, what: str, remedy: str = "copy or save it again") -> Iterator[None]:
    """`within`, for reading a file: each decoder has exceptions of its own for a damaged one."""
    with within(path):
        try:
            yield
        except (InputError, MemoryError, PermissionError):
            raise
        except Exception as error:
            raise InputError(f"not a readable {what} ({' '.join(str(error).split())}); {remedy}") from None
