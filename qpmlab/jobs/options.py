"""What the jobs' options and summaries have in common."""

from collections.abc import Iterable, Mapping
from typing import Any


def given(options: dict[str, Any], names: Iterable[str] | None = None) -> dict[str, Any]:
    """Take these options out, or all of them, and return those that were set."""
    taken = {name: options.pop(name, None) for name in list(options if names is None else names)}
    return {name: value for name, value in taken.items() if value is not None}


def radians_note(reading: Mapping[str, Any]) -> str:
    passes = "double-pass" if reading.get("passes") == 2 else "single-pass"
    return f"; radians were read as {passes}" if reading.get("unit") == "rad" else ""
