"""Immutable groups of physical settings, whose fields declare what they accept."""

import dataclasses
import difflib
import functools
import math
from collections.abc import Callable, Iterable, Mapping
from typing import Any, Self, TypeAlias

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np

from qpmsim.errors import InputError
from qpmsim.tracing import is_traced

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
            array = jnp.asarray(value) if traced else np.asarray(value)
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
            return value if isinstance(value, jax.Array) else array  # Images stay where they are.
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


def setting(parse: Parser, default: Any = dataclasses.MISSING, **options: Any) -> Any:
    """Declare a field of `Settings`. A static one fixes array shapes, so it cannot be traced."""
    return eqx.field(default=default, metadata={"parse": parse}, **options)


def refuse_unknown(given: Iterable[str], known: Iterable[str], what: str = "key") -> None:
    known = list(known)
    for name in given:
        if name not in known:
            close = difflib.get_close_matches(name.lower(), known, n=1)
            advice = f"did you mean `{close[0]}`?" if close else f"choose from {', '.join(known)}"
            raise InputError(f"unknown {what} `{name}`; {advice}")


class Settings(eqx.Module):
    """A pytree that checks its plain values when it is built; traced values are checked for shape only."""

    def __post_init__(self) -> None:
        for field in self._settings():
            value = getattr(self, field.name)
            if value is None and field.default is None:
                continue
            if field.metadata.get("static") and is_traced(value):
                raise InputError(f"`{field.name}` fixes array shapes, so it cannot be traced")
            value = field.metadata["parse"](field.name, value)
            if field.metadata.get("static") and isinstance(value, np.ndarray | np.generic):
                value = tuple(value.tolist()) if value.ndim else value.item()
            setattr(self, field.name, value)

    @classmethod
    @functools.cache
    def _settings(cls) -> list[dataclasses.Field]:
        return [field for field in dataclasses.fields(cls) if "parse" in field.metadata]

    def replace(self, **changes: Any) -> Self:
        """A copy with some settings changed, to plain or traced values."""
        refuse_unknown(changes, (field.name for field in dataclasses.fields(self)), "setting")
        return dataclasses.replace(self, **changes)

    @classmethod
    def from_table(cls, table: Mapping[str, Any]) -> Self:
        """Build from the keys and values of a TOML table."""
        refuse_unknown(table, (field.name for field in cls._settings()))
        for field in cls._settings():
            if field.default is field.default_factory is dataclasses.MISSING and field.name not in table:
                raise InputError(f"the key `{field.name}` is missing")
        return cls(**table)

    def to_table(self) -> dict[str, Any]:
        """The settings as plain Python values, which `from_table` reads back."""
        values = {field.name: getattr(self, field.name) for field in self._settings()}
        return {name: _plain(value) for name, value in values.items() if value is not None}

    @classmethod
    def parse(cls, name: str, value: Any) -> Self:
        """The `Parser` for a nested group, given as itself or as a table."""
        if isinstance(value, cls):
            return value
        if not isinstance(value, Mapping):
            raise InputError(f"`{name}` must be a table of settings, not {value!r}")
        try:
            return cls.from_table(value)
        except InputError as error:
            raise InputError(f"in [{name}], {error}") from None


def _plain(value: Any) -> Any:
    if isinstance(value, Settings):
        return value.to_table()
    if isinstance(value, Mapping):
        return {name: _plain(item) for name, item in value.items()}
    return np.asarray(value).tolist()
