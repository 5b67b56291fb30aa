"""Immutable groups of physical settings, whose fields declare what they accept."""

import dataclasses
import functools
from collections.abc import Mapping
from typing import Any, Self

import equinox as eqx
import numpy as np

from qpmsim.checks import Parser, refuse_unknown
from qpmsim.errors import InputError
from qpmsim.tracing import is_traced


def setting(parse: Parser, default: Any = dataclasses.MISSING, **options: Any) -> Any:
    """Declare a field of `Settings`. A static one fixes array shapes, so it cannot be traced."""
    return eqx.field(default=default, metadata={"parse": parse}, **options)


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
