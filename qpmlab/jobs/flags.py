"""Values to vary and functions of the user's, as a command line names them."""

import importlib
import runpy
import tomllib
from pathlib import Path
from typing import Any

from qpmsim import InputError
from qpmsim.checks import refuse_unknown


def axis(text: str) -> tuple[str, Any]:
    """From `name=1,2,3`, `name=first:last:count`, `name=first:last:count:log`, or `name=` and a TOML value."""
    name, equals, values = (part.strip() for part in text.partition("="))
    if not equals or not values:
        raise InputError(f"--vary {text}: write name=1,2,3 or name=first:last:count")
    if len(parts := values.split(":")) > 1:
        spacing = "geomspace" if parts[-1] == "log" else "linspace"
        return name, {spacing: [_value(part) for part in parts[: -1 if parts[-1] == "log" else None]]}
    if values[0] in "[{" or "," not in values:
        return name, _value(values)
    return name, [_value(part) for part in values.split(",")]


def _value(text: str) -> Any:
    try:
        return tomllib.loads(f"value = {text}")["value"]
    except tomllib.TOMLDecodeError:
        return float(text) if text.strip().lstrip("+-").replace(".", "", 1).isdecimal() else text.strip()


def own_function(name: str) -> Any:
    """`file.py:function` or `module:function` is imported, which only the command line may ask for."""
    place, _, function = name.rpartition(":")
    if not place or Path(name).exists():
        return name
    if place.endswith(".py") and not Path(place).is_file():
        raise InputError(f"{place}: no such file")
    try:
        names = runpy.run_path(place) if place.endswith(".py") else vars(importlib.import_module(place))
    except ImportError as error:
        raise InputError(f"{name}: {error}") from None
    refuse_unknown([function], [key for key, value in names.items() if callable(value)], f"function of {place}")
    return names[function]
