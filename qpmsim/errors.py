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
