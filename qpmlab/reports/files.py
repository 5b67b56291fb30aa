"""The folder that a study leaves: its figures as JSON, and its report."""

import contextlib
import json
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from qpmsim import InputError
from qpmsim.files.images import VERSION
from qpmsim.files.output import check_output, whole_file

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
    existed = folder.exists()
    try:
        with contextlib.ExitStack() as files:
            yield {name: files.enter_context(whole_file(folder / name, overwrite)) for name in names}
    finally:
        if not existed and folder.exists() and not any(folder.iterdir()):
            folder.rmdir()


def write_metrics(path: Path, record: dict[str, Any]) -> None:
    stamped = {"qpmsim": VERSION, "format_version": FORMAT_VERSION, **record}
    # JSON has no NaN, so a figure that could not be had is null.
    plain = json.loads(
        json.dumps(stamped, default=lambda each: each.tolist() if hasattr(each, "tolist") else str(each)),
        parse_constant=lambda _: None,
    )
    path.write_text(json.dumps(plain, indent=1), encoding="utf-8")
