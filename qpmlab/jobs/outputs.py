"""What the jobs' outputs and reports have in common."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from qpmsim import InputError, Microscope
from qpmsim.files.output import check_output


def check_output_type(output: Path, suffixes: Sequence[str], overwrite: bool, inputs: Sequence[str | Path]) -> None:
    check_output(output, overwrite, inputs)
    if output.suffix.lower() not in suffixes:
        raise InputError(f"{output}: this output's name must end in {suffixes[0]}")


def describe(scope: Microscope) -> dict[str, Any]:
    return {"kind": scope.kind} | scope.to_table()


def radians_note(reading: Mapping[str, Any]) -> str:
    passes = "double-pass" if reading.get("passes") == 2 else "single-pass"
    return f"; radians were read as {passes}" if reading.get("unit") == "rad" else ""
