"""A sweep's result as a labelled dataset, and its files."""

import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import scipy

from qpmlab.sweeps.axes import Axes, name_of
from qpmlab.sweeps.bench import Row
from qpmlab.sweeps.specimens import Setup
from qpmsim import InputError
from qpmsim.files.manifest import write_rows
from qpmsim.files.records import stamped, write_record
from qpmsim.files.toml import microscope_table

if TYPE_CHECKING:
    import xarray

FORMAT_VERSION = 1
RECORD = "sweep.json"
FILES = STORE, ROWS, SUMMARY, REPORT = "sweep.zarr", "results.csv", "summary.csv", "report.html"
TEXTS = ("predicted", "error")


def refuse_clashes(names: Sequence[str]) -> None:
    taken = [*TEXTS, "cell", "point", "label", "decision", "lead", "correct"]
    for name in names:
        if name in taken:
            raise InputError(f"the result already has a `{name}`; rename that metric")
        taken.append(name)


class Table:
    """Gathers rows as they come."""

    def __init__(self, axes: Axes, setup: Setup, metrics: Sequence[str], seed: int) -> None:
        self._axes, self._setup, self._seed = axes, setup, seed
        self._columns = {name: self._blank(name) for name in (*metrics, "error")}

    def _blank(self, name: str) -> np.ndarray:
        shape = len(self._axes), len(self._setup.specimens)
        return np.full(shape, "", object) if name in TEXTS else np.full(shape, np.nan)

    def add(self, cell: int, points: range, rows: Sequence[Row]) -> None:
        for point, row in zip(points, rows, strict=True):
            for name, value in row.items():
                if name not in self._columns:
                    self._columns[name] = self._blank(name)
                self._columns[name][point, cell] = str(value) if name in TEXTS else value

    def dataset(self) -> "xarray.Dataset":
        import xarray

        axes, setup = self._axes, self._setup
        dims = ["point"] if axes.sampled else axes.order
        coords = {name: ("point" if axes.sampled else name, axes.coordinates(name)) for name in axes.values}
        coords |= {"cell": ("cell", np.arange(len(setup.specimens)))}
        coords |= {"label": ("cell", np.array([specimen.label for specimen in setup.specimens], object))}
        record = stamped({"origin": setup.origin, "seed": self._seed}, FORMAT_VERSION)
        record |= {
            "axes": list(axes.values),
            "fixed": {".".join(each): name_of(value) for each, value in axes.fixed.items()},
        }
        record |= {
            "microscope": microscope_table(setup.scope),
            "reconstruction": setup.reconstruction,
        }
        variables = {name: ([*dims, "cell"], values.reshape(*axes.shape, -1)) for name, values in self._columns.items()}
        found = xarray.Dataset(variables, coords, record)
        return found if axes.sampled else found.transpose(*axes.values, "cell")


def numeric(found: "xarray.Dataset") -> list[str]:
    return [str(name) for name in found.data_vars if name not in TEXTS]


def mean_and_interval(values: np.ndarray, share: bool = False) -> np.ndarray:
    """Along the last axis, the mean and the ends of its 95 % interval: Student's, or Wilson's for a `share`."""
    with warnings.catch_warnings(action="ignore"):  # Of points at which one cell or none is left.
        mean, count = np.nanmean(values, axis=-1), np.isfinite(values).sum(axis=-1)
        if share:
            z = scipy.special.ndtri(0.975)
            middle = (count * mean + z**2 / 2) / (count + z**2)
            half = z * np.sqrt(count * mean * (1 - mean) + z**2 / 4) / (count + z**2)
        else:
            middle, half = (
                mean,
                np.nanstd(values, axis=-1, ddof=1) / np.sqrt(count) * scipy.stats.t.ppf(0.975, count - 1),
            )
    return np.array([mean, middle - half, middle + half])


def summarise(values: Any) -> list[Any]:
    """That, over the cells of one of a result's variables."""
    like = values.isel(cell=0, drop=True)
    return [like.copy(data=each) for each in mean_and_interval(values.values, share=values.name == "correct")]


def save(found: "xarray.Dataset", folder: Path) -> None:
    from qpmlab.reports.sweep import sweep_report

    with warnings.catch_warnings(action="ignore"):  # That the index of a store is an extension of Zarr.
        found.to_zarr(folder / STORE, mode="w")  # pyright: ignore[reportCallIssue, reportArgumentType]
    summary = (found["error"] != "").sum("cell").to_dataset(name="failed")
    for name in numeric(found):
        summary = summary.assign(dict(zip((name, f"{name}_low", f"{name}_high"), summarise(found[name]), strict=True)))
    for name, dataset in ((ROWS, found), (SUMMARY, summary)):
        frame = dataset.to_dataframe().reset_index()
        rows = (
            {key: _cell(value) for key, value in zip(frame, row, strict=True)} for row in frame.itertuples(False, None)
        )
        write_rows(folder / name, rows)
    (folder / REPORT).write_text(sweep_report(found), encoding="utf-8")
    write_record(folder / RECORD, found.attrs, FORMAT_VERSION)


def _cell(value: Any) -> Any:
    return value if not isinstance(value, float) else "" if np.isnan(value) else float(f"{value:.7g}")
