"""The JSON records that qpmsim stores, each stamped with its version."""

import json
from collections.abc import Mapping
from importlib import metadata
from pathlib import Path
from typing import Any

from qpmsim.errors import InputError

VERSION = metadata.version("qpmsim")


def stamped(record: Mapping[str, Any], format_version: int) -> dict[str, Any]:
    return {"qpmsim": VERSION, "format_version": format_version, **record}


def refuse_newer(record: Mapping[str, Any], format_version: int) -> None:
    if record["format_version"] > format_version:
        raise InputError(f"written by qpmsim {record['qpmsim']}; upgrade to read it")


def write_record(path: Path, record: Mapping[str, Any], format_version: int) -> None:
    """As JSON, which has no NaN: a figure that could not be had is null."""
    text = json.dumps(stamped(record, format_version), default=plain)
    path.write_text(json.dumps(json.loads(text, parse_constant=lambda _: None), indent=1), encoding="utf-8")


def plain(value: Any) -> Any:
    """What JSON takes in place of an array or a path."""
    return value.tolist() if hasattr(value, "tolist") else str(value)
