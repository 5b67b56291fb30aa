"""TOML files of settings."""

import tomllib
from collections.abc import Mapping
from importlib import resources
from pathlib import Path
from typing import Any, TypeVar

import tomli_w

from qpmsim.checks import Text
from qpmsim.errors import InputError, within
from qpmsim.files.output import whole_file
from qpmsim.microscopes import Microscope, PhaseShifting, ThroughFocus

FORMAT_VERSION = 1
PRESETS = Path(str(resources.files("qpmsim") / "presets"))

T = TypeVar("T")


def read_table(path: str | Path) -> dict[str, Any]:
    """A file's keys, less the `format_version`, which is checked."""
    try:
        table = tomllib.loads(Path(path).read_text(encoding="utf-8-sig"))
    except UnicodeDecodeError:
        raise InputError(f"{path}: not UTF-8 text, which a TOML file must be") from None
    except (FileNotFoundError, IsADirectoryError):
        raise InputError(f"{path}: no such file") from None
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{path}: not valid TOML: {error}") from None
    if (version := table.pop("format_version", FORMAT_VERSION)) != FORMAT_VERSION:
        raise InputError(f"{path}: `format_version` is {version!r}, and this qpmsim reads {FORMAT_VERSION}")
    return table


def write_table(path: str | Path, table: Mapping[str, Any], overwrite: bool = False) -> None:
    with whole_file(Path(path), overwrite) as partial:
        partial.write_text(tomli_w.dumps({"format_version": FORMAT_VERSION, **table}), encoding="utf-8")


def locate(source: str | Path, built_in: Path, what: str, folder: Path = Path()) -> Path:
    """The user's file, relative to `folder`, or else the one of that name among those `built_in`."""
    named = {path.stem: path for path in sorted(built_in.glob("*.toml"))}
    path = folder / source if (folder / source).is_file() else named.get(str(source))
    if path is None:
        raise InputError(f"{source}: no such file, and not a {what} ({', '.join(named)})")
    return path


def split_kind(table: Mapping[str, Any], kinds: Mapping[str, T]) -> tuple[T, dict[str, Any]]:
    """What the table's `kind` chooses, and its other keys."""
    if "kind" not in table:
        raise InputError(f"the key `kind` is missing; choose from {', '.join(kinds)}")
    others = dict(table)
    return kinds[Text(tuple(kinds))("kind", others.pop("kind"))], others


def microscope_from_table(table: Mapping[str, Any]) -> Microscope:
    kind, settings = split_kind(table, {kind.kind: kind for kind in (PhaseShifting, ThroughFocus)})
    settings.pop("calibration", None)  # A record for the reader.
    return kind.from_table(settings)


def microscope_table(scope: Microscope) -> dict[str, Any]:
    return {"kind": scope.kind} | scope.to_table()


def load_microscope(source: str | Path) -> Microscope:
    """Read a microscope from a TOML file, or by a preset's name."""
    path = locate(source, PRESETS, "preset")
    table = read_table(path)
    with within(path):
        return microscope_from_table(table)
