"""A folder that is built beside its place, survives a kill, and appears there whole."""

import contextlib
import json
import os
import shutil
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import filelock
import numpy as np

from qpmsim import InputError
from qpmsim.files.output import writing
from qpmsim.files.records import plain

_LOCK = "qpmsim.lock"


class Work:
    """`data` becomes the output. Rows are noted once their files are written, so the notes say where to go on."""

    def __init__(self, folder: Path) -> None:
        self.data, self._notes = folder / "data", folder / "rows.jsonl"

    def begin(self) -> None:
        self._notes.write_bytes(b"")
        self.data.mkdir()

    def resume_at(self, multiple: int) -> int:
        """Drop the notes after the last whole multiple of rows, and return how many are left."""
        done = size = 0
        with self._notes.open("a+b") as notes:
            notes.seek(0)
            for count, line in enumerate(iter(notes.readline, b""), 1):
                if count % multiple == 0 and line.endswith(b"\n"):
                    done, size = count, notes.tell()
            notes.truncate(size)
        return done

    def note(self, columns: Mapping[str, np.ndarray]) -> None:
        rows = zip(*(column.tolist() for column in columns.values()), strict=True)
        with self._notes.open("a", encoding="utf-8") as notes:
            notes.writelines(json.dumps(dict(zip(columns, row, strict=True))) + "\n" for row in rows)

    def rows(self) -> Iterator[dict[str, Any]]:
        with self._notes.open(encoding="utf-8") as notes:
            yield from map(json.loads, notes)


def check_folder(output: Path, overwrite: bool, record: str, parts: Iterable[str]) -> None:
    """Only a dataset with this `record` is ever replaced, and only if it holds nothing but its `parts`."""
    if not output.exists() or (output.is_dir() and not any(output.iterdir())):
        return
    if not (output / record).is_file():
        raise InputError(f"{output}: already exists and is not a dataset of this kind; choose a new or empty folder")
    if not overwrite:
        raise InputError(f"{output}: already exists; pass --overwrite to replace it")
    if others := sorted({path.name for path in output.iterdir()} - {record, ".DS_Store", *parts}):
        raise InputError(f"{output}: holds {others[0]}, which is not part of the dataset; move it first")


@contextlib.contextmanager
def resumable_folder(output: Path, settings: Mapping[str, Any], overwrite: bool) -> Iterator[Work]:
    """Work on with what an earlier run with these settings left. The caller has checked what `output` holds."""
    output = output.resolve()
    if os.path.ismount(output) or Path.cwd().is_relative_to(output):
        raise InputError(f"{output}: this folder cannot be replaced; name a new one inside it")
    folder = output.with_name(output.name + ".partial")
    work, kept, text = (
        Work(folder),
        folder / "qpmsim-settings.json",
        json.dumps(settings, sort_keys=True, default=plain),
    )
    ours = kept.exists() or (folder.is_dir() and all(path.name == _LOCK for path in folder.iterdir()))
    if folder.exists() and not ours:
        raise InputError(f"{folder}: is in the way of the unfinished output; move it")
    folder.mkdir(parents=True, exist_ok=True)
    try:
        lock = filelock.FileLock(folder / _LOCK, blocking=False).acquire()
    except filelock.Timeout:
        raise InputError(f"{output}: another qpmsim is writing it") from None
    with lock, writing(output):
        started = work.data.exists()
        if not started or kept.read_text(encoding="utf-8") != text:
            if started and work.resume_at(1) and not overwrite:
                raise InputError(
                    f"{folder}: holds a run that was begun with other settings; "
                    "repeat those to finish it, or pass --overwrite to start again"
                )
            for old in (work.data, folder / "old"):
                shutil.rmtree(old, ignore_errors=True)
            kept.write_text(text, encoding="utf-8")
            work.begin()
        for stray in list(work.data.rglob("*.partial*")):  # Files that a kill caught half written.
            stray.unlink()
        try:
            yield work
        except (InputError, OSError):
            if not work.resume_at(1):  # There is nothing to resume.
                shutil.rmtree(folder, ignore_errors=True)
            raise
        if output.exists():
            output.rename(folder / "old")
        work.data.rename(output)
    shutil.rmtree(folder)
