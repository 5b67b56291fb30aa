"""Stored datasets: a Zarr store, or TIFFs with a manifest."""

import functools
import itertools
import json
import warnings
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from qpmsim.errors import InputError, decoding, within
from qpmsim.files.images import read_images
from qpmsim.files.manifest import read_rows, write_rows
from qpmsim.files.records import refuse_newer
from qpmsim.files.tiff_output import write_image

FORMAT_VERSION = 1
RECORD, MANIFEST = "dataset.json", "manifest.csv"
IMAGES = {
    "frames": ("frame", "y", "x"),
    "opl_um": ("y", "x"),
    "intensity": ("y", "x"),
    "true_opl_um": ("y", "x"),
    "masks": ("part", "y", "x"),
}
TEXTS = ("label", "population", "stage")
CHUNK = 16
"""Cells in a Zarr chunk: few enough to read one quickly, and enough to keep the files few."""
_COLUMN_CHUNK = 8192

Rows = Callable[[], Iterable[dict[str, Any]]]


def _unit(name: str, record: Mapping[str, Any]) -> str:
    units = {"frames": record["frame_unit"], "intensity": "relative intensity", "masks": "mask", "mask": "cell number"}
    return units.get(name, "um")


class ZarrWriter:
    """Batches start at multiples of `CHUNK`, so one that was cut short is simply written again."""

    def __init__(self, folder: Path, record: Mapping[str, Any]) -> None:
        import zarr

        self._group, self._record, self._arrays = zarr.open_group(folder, mode="a"), record, {}

    def write(self, start: int, images: Mapping[str, np.ndarray]) -> None:
        from zarr.codecs import BloscCodec

        for name, values in images.items():
            if name not in self._arrays:
                wide = values.shape[-1] != images["opl_um"].shape[-1]
                self._arrays[name] = self._group.require_array(
                    name,
                    shape=(self._record["count"], *values.shape[1:]),
                    chunks=(CHUNK, *values.shape[1:]),
                    dtype=values.dtype,
                    compressors=BloscCodec(cname="lz4", shuffle="shuffle"),
                    dimension_names=("cell", *IMAGES[name][:-1], "sensor_x" if wide else "x"),
                    attributes={"units": _unit(name, self._record)},
                )
            self._arrays[name][start : start + len(values)] = values

    def finish(self, rows: Rows, record: Mapping[str, Any]) -> None:
        import zarr

        def add(name: str, dimension: str, length: int, like: Any, **attributes: Any) -> Any:
            return self._group.create_array(
                name,
                shape=(length,),
                chunks=(_COLUMN_CHUNK,),
                dtype=type(like),
                dimension_names=[dimension],
                attributes=attributes,
                overwrite=True,
            )

        columns = {name: add(name, "cell", record["count"], value) for name, value in next(iter(rows())).items()}
        remaining = iter(rows())
        for start in range(0, record["count"], _COLUMN_CHUNK):
            chunk = list(itertools.islice(remaining, _COLUMN_CHUNK))
            for name, column in columns.items():
                column[start : start + len(chunk)] = np.array([row[name] for row in chunk])
        add("part", "part", len(record["parts"]), "")[:] = np.array(record["parts"])
        for axis, side in zip("yx", record["field_shape"], strict=True):
            add(axis, axis, side, 0.0, units="um")[:] = (np.arange(side) - side // 2) * record["pixel_um"]
        self._group.update_attributes(dict(record))
        with warnings.catch_warnings(action="ignore"):  # That the index is an extension, and about our other files.
            zarr.consolidate_metadata(self._group.store)


class TiffWriter:
    def __init__(self, folder: Path, record: Mapping[str, Any]) -> None:
        self._folder, self._record = folder, record

    def write(self, start: int, images: Mapping[str, np.ndarray]) -> None:
        origin = {name: self._record[name] for name in ("seed", "fidelity")}
        for name, stack in {**images, "mask": images["masks"][:, 0]}.items():
            for index, values in enumerate(stack, start):
                write_image(
                    self._folder / _tiff_name(name, index),
                    values.astype(np.uint16) if values.dtype == bool else values,
                    pixel_um=self._record["pixel_um"],
                    unit=_unit(name, self._record),
                    overwrite=True,
                    row=index,
                    **origin,
                )

    def finish(self, rows: Rows, record: Mapping[str, Any]) -> None:
        def with_files(index: int, row: dict[str, Any]) -> dict[str, Any]:
            files = {"path" if name == "opl_um" else name: _tiff_name(name, index) for name in (*IMAGES, "mask")}
            return files | {name: value for name, value in row.items() if value == value}  # NaN is left blank.

        columns = dict.fromkeys(["path", "label", "group", "mask", *with_files(0, {}), *next(iter(rows()))])
        write_rows(self._folder / MANIFEST, itertools.starmap(with_files, enumerate(rows())), list(columns))


def _tiff_name(name: str, index: int) -> str:
    return f"{name}/{index:06}.tif"


WRITERS = {"zarr": ZarrWriter, "tiff": TiffWriter}


class Dataset:
    """A stored dataset as a sequence of dicts. It uses no JAX and pickles small, so DataLoader workers can share it."""

    def __init__(self, folder: str | Path) -> None:
        self.folder = Path(folder).absolute()
        with decoding(folder, "dataset"):
            if not (self.folder / RECORD).is_file():
                raise InputError(f"not a dataset that qpmsim finished: it has no {RECORD}")
            self.record: dict[str, Any] = json.loads((self.folder / RECORD).read_text(encoding="utf-8"))
            refuse_newer(self.record, FORMAT_VERSION)

    def __len__(self) -> int:
        return len(self.columns["label"])

    def __getitem__(self, index: int) -> dict[str, Any]:
        index = range(len(self))[index]
        row = {name: column[index] for name, column in self.columns.items()}
        if self.record["format"] == "zarr":
            return {name: self.read(name, index) for name in IMAGES} | row
        images = {}
        for name, axes in IMAGES.items():
            values = read_images(self.folder / self._rows[index]["path" if name == "opl_um" else name])
            images[name] = np.array(values, bool if name == "masks" else None, ndmin=len(axes))
        return images | row

    def read(self, name: str, rows: int | slice = np.s_[:]) -> np.ndarray:
        """One kind of image, or a column, of a Zarr store."""
        with decoding(self.folder, "dataset"):
            return self._group[name][rows]

    def __reduce__(self) -> tuple[type, tuple[Path]]:
        return Dataset, (self.folder,)

    @functools.cached_property
    def columns(self) -> dict[str, Any]:
        """Everything but the images: a list of text or an array of numbers for each name."""
        names = self.record["columns"]
        if self.record["format"] == "zarr":
            return {name: self.read(name).tolist() if name in TEXTS else self.read(name) for name in names}
        texts = {name: [row[name] for row in self._rows] for name in names}
        return {
            name: cells
            if name in TEXTS
            else np.array([cell or "nan" for cell in cells], int if name == "group" else float)
            for name, cells in texts.items()
        }

    @functools.cached_property
    def _group(self) -> Any:
        import zarr

        return zarr.open_group(self.folder, mode="r")

    @functools.cached_property
    def _rows(self) -> list[dict[str, str]]:
        with within(self.folder / MANIFEST):
            return [row for _, row in read_rows(self.folder / MANIFEST)]
