"""Labelled cells from a generated dataset, a manifest or a folder for each class."""

import dataclasses
import functools
import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np

import qpmsim
from learn.cells import CellImage, cut_cells
from qpmsim import InputError
from qpmsim.errors import within
from qpmsim.files.datasets import CHUNK, MANIFEST, RECORD
from qpmsim.files.folders import SUFFIXES, images_in, is_users, is_zarr
from qpmsim.files.manifest import Entry, read_manifest
from qpmsim.files.maps import load_mask, read_beside
from qpmsim.progress import progress
from qpmsim.threads import mapped_ahead
from recon.maps import open_cell_maps

MAX_CELLS = 200_000
MEASURED, SYNTHETIC, AUGMENTED, FITTED = "measured", "synthetic", "augmented", "fitted"
"""An augmented cell is made from one other, whose group it keeps; a fitted one from all the cells of its class."""


class Sample(NamedTuple):
    cell: CellImage
    label: str
    group: str
    origin: str
    source: str
    """The image that it was cut from."""


@dataclasses.dataclass(frozen=True)
class CellSet:
    """`cells` and `labels` are scikit-learn's X and y. Each field has an entry for each cell."""

    cells: list[CellImage]
    labels: np.ndarray
    groups: np.ndarray
    origins: np.ndarray
    sources: np.ndarray

    @classmethod
    def of(cls, samples: Iterable[Sample]) -> Self:
        samples = list(itertools.islice(samples, MAX_CELLS + 1))
        _refuse_too_many(len(samples))
        texts = (np.array([sample[field] for sample in samples], str) for field in range(1, len(Sample._fields)))
        return cls([sample.cell for sample in samples], *texts)

    def __len__(self) -> int:
        return len(self.cells)

    def __iter__(self) -> Iterator[Sample]:
        return map(Sample, self.cells, *(texts.tolist() for texts in list(vars(self).values())[1:]))

    def __getitem__(self, chosen: Any) -> Self:
        """A subset, by a slice, indices or booleans."""
        indices = np.atleast_1d(np.arange(len(self))[chosen])
        return type(self)(
            [self.cells[at] for at in indices], *(each[indices] for each in list(vars(self).values())[1:])
        )

    def __add__(self, other: Self) -> Self:
        return self.of(itertools.chain(self, other))

    @property
    def description(self) -> str:
        """Such as "40 measured and 900 synthetic cells"."""
        counts = [f"{count:,} {name}" for name, count in zip(*np.unique(self.origins, return_counts=True), strict=True)]
        return " and ".join(counts) + " cells"


def load_cells(
    *datasets: str | Path, labelled: bool = True, intensity: bool = False, verbose: bool = False, **reading: Any
) -> CellSet:
    """The cells of one or more datasets. `reading` holds the options of `qpmsim.load_map`, for maps from elsewhere."""
    return read_all([open_dataset(dataset, labelled, intensity, **reading) for dataset in datasets], verbose)


def read_all(sources: list["Source"], verbose: bool = False) -> CellSet:
    _refuse_too_many(sum(source.images for source in sources))
    return CellSet.of(samples_in(sources, verbose))


def _refuse_too_many(count: int) -> None:
    if count > MAX_CELLS:
        raise InputError(f"that is past the limit of {MAX_CELLS:,} cells in memory; only `predict` takes any number")


class Source(NamedTuple):
    """A dataset that has been checked, and is read a piece at a time."""

    name: str
    images: int
    files: list[Path]
    pieces: list[Callable[[], dict[str, list[Sample]]]]
    """Each gives the cells of one or more images."""
    blank: list[str]
    """The images that were read, and showed no cell."""


def samples_in(sources: list[Source], verbose: bool = False) -> Iterator[Sample]:
    pieces, found = [(source, piece) for source in sources for piece in source.pieces], False
    with progress(len(pieces), 0, "parts of the dataset read", verbose) as reach:
        for done, (source, images) in enumerate(mapped_ahead(lambda pair: (pair[0], pair[1]()), pieces), 1):
            found |= any(images.values())
            source.blank.extend(name for name, samples in images.items() if not samples)
            yield from itertools.chain.from_iterable(images.values())
            reach(done)
    if sources and not found:
        raise InputError(f"{sources[0].name}: no cells were found; check the unit, and that cells are positive")


def open_dataset(path: str | Path, labelled: bool = True, intensity: bool = False, **reading: Any) -> Source:
    path = Path(path)
    if not path.exists():
        raise InputError(f"{path}: no such file or folder")
    if (path / RECORD).is_file():
        dataset = qpmsim.Dataset(path)
        if dataset.record["format"] == "zarr":
            starts = range(0, len(dataset), CHUNK)
            pieces = [functools.partial(_generated, dataset, start, intensity, str(path)) for start in starts]
            return Source(str(path), len(dataset), [path / RECORD], list(pieces), [])
    path = path / MANIFEST if (path / MANIFEST).is_file() else path
    entries = _entries(path, intensity)
    for entry in entries:
        if labelled and not entry.label:
            raise InputError(
                f"{entry.path}: has no label; give a manifest's column `label`, or a folder for each class"
            )
        if intensity and entry.intensity is None:
            raise InputError(f"{entry.path}: has no intensity image; name one in a manifest's column `intensity`")
    files = [file for entry in entries for file in (entry.path, entry.mask, entry.intensity) if file]
    pieces = [functools.partial(_listed, entry, reading) for entry in entries]
    return Source(str(path), len(entries), [path, *files], list(pieces), [])


def _entries(path: Path, intensity: bool) -> list[Entry]:
    if is_zarr(path) or (path.is_file() and path.suffix.lower() in SUFFIXES):
        return [Entry(path, "", path.name, None, None)]
    if path.is_file():
        return read_manifest(path, intensity)
    entries = []
    for file in _images_under(path):
        # A folder within a class's holds one cell's frames, or one dish's fields.
        parts = file.relative_to(path).parts
        entries.append(Entry(file, parts[0] if len(parts) > 1 else "", "/".join(parts[:2]), None, None))
    if not entries:
        raise InputError(f"{path}: holds no images ({', '.join(SUFFIXES)}), and no {MANIFEST}")
    return entries


def _images_under(folder: Path) -> Iterator[Path]:
    yield from images_in(folder)
    for inner in sorted(folder.iterdir()):
        if inner.is_dir() and is_users(inner) and not is_zarr(inner):
            yield from _images_under(inner)


def _generated(dataset: qpmsim.Dataset, start: int, intensity: bool, name: str) -> dict[str, list[Sample]]:
    rows, images = slice(start, start + CHUNK), {}
    opl_um, masks = dataset.read("opl_um", rows), dataset.read("masks", rows)[:, 0]
    light = dataset.read("intensity", rows) if intensity else [None] * len(masks)
    for row, (one_um, mask, bright) in enumerate(zip(opl_um, masks, light, strict=True), start):
        label, group, source = dataset.columns["label"][row], str(dataset.columns["group"][row]), f"{name}[{row}]"
        with within(source):
            cells = cut_cells(one_um, dataset.record["pixel_um"], mask, bright, outlined=True)
        images[source] = [Sample(cell, label, group, SYNTHETIC, source) for cell in cells]
    return images


def _listed(entry: Entry, reading: Mapping[str, Any]) -> dict[str, list[Sample]]:
    """A stack is a time-lapse: all its cells are of one group."""
    with open_cell_maps(entry.path, mixed=True, **reading) as maps:
        assert maps.pixel_um is not None
        generated = "fidelity" in maps.record
        origin = maps.record.get("origin", SYNTHETIC if generated else MEASURED)
        masks = None if entry.mask is None else load_mask(entry.mask, maps.shape, entry.path, **reading)
        light = (
            None
            if entry.intensity is None
            else read_beside(entry.intensity, "intensity", maps.shape, entry.path, **reading)[0]
        )
        images = {}
        for place, number in np.ndenumerate(maps.numbers):
            opl_um, source = maps.plane(int(number)), f"{entry.path}[{number}]" if place else str(entry.path)
            with within(source):
                numbers, bright = (None if each is None else each[place] for each in (masks, light))
                if numbers is not None and maps.record.get("levelled"):  # One of augment's crops.
                    crop = CellImage(opl_um, numbers, maps.pixel_um, bright, border=maps.record["border"])
                    cells = [dataclasses.replace(crop, derived=origin in (AUGMENTED, FITTED))]
                else:
                    cells = cut_cells(opl_um, maps.pixel_um, numbers, _relative(bright), generated)
            images[source] = [Sample(cell, entry.label, entry.group, origin, source) for cell in cells]
    return images


def _relative(light: np.ndarray | None) -> np.ndarray | None:
    if light is None:
        return None
    if not (usual := np.nanmedian(light)) > 0:
        raise InputError("its intensity image is dark")
    return light / usual
