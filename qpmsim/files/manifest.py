"""CSV manifests that list maps with their labels, groups and masks."""

import csv
import io
import itertools
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path, PureWindowsPath
from typing import Any, NamedTuple

from qpmsim.errors import InputError, within

_FORMULA = re.compile(r"^(?='*[=+\-@\t\r])")
_ESCAPED = re.compile(r"^'(?='*[=+\-@\t\r])")


class Entry(NamedTuple):
    path: Path
    label: str
    group: str
    mask: Path | None
    intensity: Path | None


def read_manifest(path: str | Path, intensity: bool = False) -> list[Entry]:
    """The rows, with every file checked to exist. Labels stay text; a row without a group is its own.

    The column `intensity` is read only if it is asked for.
    """
    path = Path(path)
    with within(path):
        entries = []
        for line, row in read_rows(path):
            with within(f"line {line}"):
                if not row.get("path"):
                    raise InputError("`path` is empty")
                image, mask = (_file(path.parent, row.get(column, "")) for column in ("path", "mask"))
                assert image is not None
                label, group = (row.get(column, "").replace("\N{NO-BREAK SPACE}", " ") for column in ("label", "group"))
                bright_field = _file(path.parent, row.get("intensity", "")) if intensity else None
                entries.append(Entry(image, label, group or row["path"], mask, bright_field))
        if not entries:
            raise InputError("lists no images")
        return entries


def write_rows(path: Path, rows: Iterable[Mapping[str, Any]], columns: Sequence[str] | None = None) -> None:
    """The columns are by default the first row's.

    Text that a spreadsheet would run as a formula gets a leading apostrophe, which reading removes.
    """
    rows = iter(rows)
    first = list(itertools.islice(rows, 1))
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, columns or list(first[0]))
        writer.writeheader()
        for row in itertools.chain(first, rows):
            writer.writerow(
                {name: _FORMULA.sub("'", cell) if isinstance(cell, str) else cell for name, cell in row.items()}
            )


def read_rows(path: Path) -> list[tuple[int, dict[str, str]]]:
    """Rows with their line numbers. The header is the first row that some delimiter gives a `path` column."""
    try:
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise InputError('not UTF-8 text; in a spreadsheet, save it as "CSV UTF-8"') from None
    for delimiter in ",;\t|":
        reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
        try:
            rows = [(reader.line_num, [_ESCAPED.sub("", cell.strip()) for cell in row]) for row in reader]
        except csv.Error as error:
            raise InputError(f"line {reader.line_num}: {error}") from None
        for start, (_, cells) in enumerate(rows):
            if "path" in (header := [cell.lower() for cell in cells]):
                return _under(header, [(line, row) for line, row in rows[start + 1 :] if any(row) and row != cells])
    raise InputError("it needs a header with a column named `path`")


def _under(header: list[str], rows: list[tuple[int, list[str]]]) -> list[tuple[int, dict[str, str]]]:
    for column in ("path", "label", "group", "mask"):
        if header.count(column) > 1:
            raise InputError(f"the column `{column}` appears twice")
    for line, row in rows:
        if any(row[len(header) :]):
            raise InputError(f"line {line}: has more values than the header has columns")
    return [(line, dict(zip(header, row, strict=False))) for line, row in rows]


def _file(folder: Path, name: str) -> Path | None:
    """A path from another computer's drive is followed from the manifest's folder on, if it goes through that."""
    if not name:
        return None
    typed = PureWindowsPath(name)
    path, parts, here = folder / typed.as_posix(), [part.lower() for part in typed.parts], folder.resolve().name.lower()
    if typed.drive and not path.exists():
        if here not in parts:
            raise InputError(f"{name}: no such file; write the paths relative to the manifest")
        path = folder.joinpath(*typed.parts[len(parts) - parts[::-1].index(here) :])
    if not path.exists():
        raise InputError(f"{name}: no such file; correct or remove that row")
    return path
