"""TOML files that describe one group of settings, chosen by their `kind`."""

import tomllib
from collections.abc import Mapping
from importlib import resources
from pathlib import Path
from typing import TypeVar

from qpmsim.errors import InputError
from qpmsim.microscopes import Microscope, PhaseShifting, ThroughFocus
from qpmsim.settings import Settings, refuse_unknown

FORMAT_VERSION = 1
PRESETS = Path(str(resources.files("qpmsim") / "presets"))

S = TypeVar("S", bound=Settings)


def load_settings(path: str | Path, kinds: Mapping[str, type[S]]) -> S:
    try:
        table = tomllib.loads(Path(path).read_text(encoding="utf-8-sig"))
        if (version := table.pop("format_version", FORMAT_VERSION)) != FORMAT_VERSION:
            raise InputError(f"`format_version` is {version!r}, and this qpmsim reads {FORMAT_VERSION}")
        if "kind" not in table:
            raise InputError(f"the key `kind` is missing; choose from {', '.join(kinds)}")
        kind = str(table.pop("kind"))
        refuse_unknown([kind], kinds, "`kind`")
        return kinds[kind].from_table(table)
    except UnicodeDecodeError:
        raise InputError(f"{path}: not UTF-8 text, which a TOML file must be") from None
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{path}: not valid TOML: {error}") from None
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def load_microscope(source: str | Path) -> Microscope:
    """Read a microscope from a TOML file, or by a preset's name."""
    presets = {path.stem: path for path in sorted(PRESETS.glob("*.toml"))}
    path = Path(source) if Path(source).is_file() else presets.get(str(source))
    if path is None:
        raise InputError(f"{source}: no such file, and not a preset ({', '.join(presets)})")
    return load_settings(path, {kind.kind: kind for kind in (PhaseShifting, ThroughFocus)})
