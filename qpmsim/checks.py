"""Parsers that accept a setting or say what is wrong with it."""

import dataclasses
import difflib
import math
from collections.abc import Callable, Iterable
from typing import Any, TypeAlias

import numpy as np

from qpmsim.errors import InputError
from qpmsim.tracing import array_module, is_traced

Value: TypeAlias = Any
"""A number, a list of numbers or an array, plain or traced."""

Parser: TypeAlias = Callable[[str, Any], Any]
"""Takes a setting's name and value; returns the value to store or raises `InputError`."""

MICROMETRES = "lengths are in micrometres"


@dataclasses.dataclass(frozen=True)
class Number:
    """Accepts finite numbers in a closed range. In `shape`, -1 stands for any length but zero."""

    least: float = -math.inf
    most: float = math.inf
    hint: str = ""
    shape: tuple[int, ...] = ()
    whole: bool = False

    def __call__(self, name: str, value: Any) -> Any:
        if isinstance(value, float) and not (self.shape or self.whole) and self.least < value < self.most:
            return np.float64(value)  # The usual case, which a dataset meets for every setting of every cell.
        traced = is_traced(value)
        try:
            array = array_module(value).asarray(value)
        except ValueError:
            array = np.asarray(None)  # a ragged list
        fits = array.ndim == len(self.shape) and all(
            length == wanted or (wanted == -1 and length > 0)
            for length, wanted in zip(array.shape, self.shape, strict=True)
        )
        if not fits or array.dtype.kind not in ("iu" if self.whole else "iuf"):
            found = f"an array of {array.dtype} {array.shape}" if hasattr(value, "shape") else repr(value)
            raise InputError(f"`{name}` must be {self._expected()}, not {found}")
        if traced:
            return array.astype(float)
        for extreme in (array.min(), array.max()):
            if not np.isfinite(extreme):
                raise InputError(f"`{name}` must be finite, but holds {extreme}")
            if not self.least <= extreme <= self.most:
                hint = f" ({self.hint})" if self.hint else ""
                raise InputError(f"`{name}` = {extreme:g} is outside {self.least:g} to {self.most:g}{hint}")
        if array.ndim > 1 and array.dtype.kind == "f":
            return value if hasattr(value, "devices") else array  # Images stay where they are.
        # Arrays, not Python floats, so that no kind of `jit` takes a setting for a constant.
        return array if self.whole else array.astype(float)[()]

    def _expected(self) -> str:
        noun = "whole number" if self.whole else "number"
        if len(self.shape) > 1:
            return f"a {len(self.shape)}-D array of real numbers"
        if self.shape:
            return f"a list of {self.shape[0]} {noun}s" if self.shape[0] > 0 else f"a list of {noun}s"
        return f"a {noun}"


@dataclasses.dataclass(frozen=True)
class Text:
    """Accepts one of the choices or, if there are none, any text."""

    choices: tuple[str, ...] = ()

    def __call__(self, name: str, value: Any) -> str:
        if not isinstance(value, str):
            raise InputError(f"`{name}` must be text in quotes, not {value!r}")
        if self.choices:
            refuse_unknown([value], self.choices, f"`{name}`")
        return value


def parse_flag(name: str, value: Any) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise InputError(f"`{name}` must be true or false, not {value!r}")
    return bool(value)


def refuse_unknown(given: Iterable[str], known: Iterable[str], what: str = "key") -> None:
    known = list(known)
    for name in given:
        if name not in known:
            close = difflib.get_close_matches(name.lower(), known, n=1)
            advice = f"did you mean `{close[0]}`?" if close else f"choose from {', '.join(known)}"
            raise InputError(f"unknown {what} `{name}`; {advice}")


SEED = Number(0, 2**32 - 1, whole=True)
