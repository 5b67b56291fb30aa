"""The folder that a study leaves: its figures as JSON, and its report."""

import contextlib
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from qpmsim import InputError
from qpmsim.files.output import check_output, whole_files
from qpmsim.files.records import write_record

FORMAT_VERSION = 1
METRICS, REPORT = "metrics.json", "report.html"


@contextlib.contextmanager
def result_files(
    folder: Path, names: Sequence[str], overwrite: bool, inputs: Iterable[str | Path] = ()
) -> Iterator[dict[str, Path]]:
    """The files take their places only once all are written. The folder may hold others."""
    if folder.is_file():
        raise InputError(f"{folder}: is a file; name a folder")
    inputs = list(inputs)
    for name in names:
        check_output(folder / name, overwrite, inputs)
    with whole_files([folder / name for name in names], overwrite) as partials:
        yield dict(zip(names, partials, strict=True))


def write_metrics(path: Path, record: dict[str, Any]) -> None:
    write_record(path, record, FORMAT_VERSION)
