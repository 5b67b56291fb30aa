"""Physical augmentation, as a transform of one cell and of a whole set."""

import dataclasses
import functools
import itertools
import zlib
from collections.abc import Iterable, Iterator
from typing import Any

import jax
import numpy as np

from learn.augmentation.imaging import through, through_any
from learn.augmentation.population import fitted_cells
from learn.augmentation.specimen import as_specimen, deformed
from learn.cells import CellImage, crops, remembered
from learn.datasets import AUGMENTED, FITTED, MEASURED, SYNTHETIC, CellSet, Sample
from qpmsim import InputError, Microscope, OplMap
from qpmsim.checks import MICROMETRES, SEED, Number
from qpmsim.errors import within
from qpmsim.progress import progress
from qpmsim.threads import mapped_ahead
from recon.pipeline import check_options

_RANGES = {
    "copies": Number(0, 1000, whole=True),
    "fitted": Number(0, 100_000, whole=True),
    "deformation": Number(0, 2),
    "defocus_um": Number(0, 50, MICROMETRES),
    "noise_um": Number(0, 0.2, "5 nm is 0.005"),
    "seed": SEED,
}


@dataclasses.dataclass(frozen=True, eq=False)
class Augmenter:
    """`docs/augmentation.md` describes each setting."""

    copies: int = 4
    """Of each cell."""
    fitted: int = 0
    """New cells for each class."""
    deformation: float = 1.0
    defocus_um: float = 6.0
    noise_um: float = 0.006
    scope: Microscope | None = None
    method: str | None = None
    measured_with: Microscope | None = None
    seed: int = 0

    def __post_init__(self) -> None:
        for name, parse in _RANGES.items():
            parse(name, getattr(self, name))
        if self.scope is not None:
            check_options(self.scope, self.method)
        elif self.method is not None:
            raise InputError("a `method` reconstructs the frames of a microscope, so it needs a `scope`")

    def __call__(self, cell: CellImage, rng: np.random.Generator | int) -> CellImage:
        """The cell deformed and imaged again. A speck, or a cell of negative mass, comes back as it is."""
        if cell.dry_mass_pg <= 0 or cell.mask.sum() < 9:
            return dataclasses.replace(cell, derived=True)
        rng, specimen = np.random.default_rng(rng), self._specimen(cell)
        truth = jax.device_get(deformed(specimen, self.deformation, rng).truth(cell.pixel_um))
        opl_map, mask = OplMap(truth.opl_um, cell.pixel_um), truth.masks["cell"]
        if self.scope is None:
            opl_um, intensity, pixel_um = through_any(opl_map, self.defocus_um, self.noise_um, rng), None, cell.pixel_um
        else:
            (opl_um, intensity), pixel_um = self._through_scope(opl_map, rng), self.scope.pixel_um
            middle = (np.arange(len(opl_um)) - len(opl_um) // 2) * pixel_um / cell.pixel_um + len(mask) // 2
            mask = mask[np.ix_(*[middle.round().astype(int).clip(0, len(mask) - 1)] * 2)]
        made = next(crops(opl_um, pixel_um, mask.astype(int), intensity), cell)
        return dataclasses.replace(made, derived=True, border=cell.border)

    @functools.cached_property
    def _specimen(self) -> Any:
        """Deblurring is slow, and is the same for every copy."""
        return functools.lru_cache(256)(functools.partial(as_specimen, measured_with=self.measured_with))

    @functools.cached_property
    def _through_scope(self) -> Any:
        assert self.scope is not None
        return through(self.scope, self.method, self.defocus_um)

    @functools.cached_property
    def _copies_of(self) -> Any:
        return remembered(self.copies_of)

    def copies_of(self, cell: CellImage) -> list[CellImage]:
        """They depend on the cell and the seed alone, so every fold that trains on it can share them."""
        own = zlib.crc32(cell.opl_um[cell.mask].tobytes())
        return [self(cell, np.random.default_rng([self.seed, own, copy])) for copy in range(self.copies)]

    def expand(self, cells: CellSet, verbose: bool = False) -> CellSet:
        """The set with copies of its cells, and new ones. Expand a fold's training cells, never all of them."""
        return CellSet.of(itertools.chain(cells, self.additions(cells, verbose, self._copies_of)))

    def additions(self, cells: CellSet, verbose: bool = False, copies_of: Any = None) -> Iterator[Sample]:
        """Where a set has measured cells, only those are augmented."""
        originals = cells[cells.origins == (MEASURED if MEASURED in cells.origins else SYNTHETIC)]
        with progress(len(originals), 0, "cells augmented", verbose) as reach:
            made = mapped_ahead(copies_of or self.copies_of, originals.cells)
            for done, (sample, copies) in enumerate(zip(originals, made, strict=True), 1):
                yield from (sample._replace(cell=copy, origin=AUGMENTED) for copy in copies)
                reach(done)
        for number, label in enumerate(np.unique(originals.labels).tolist() if self.fitted else []):
            with within(f"class `{label}`"):
                phantoms = fitted_cells(originals[originals.labels == label].cells, self.fitted, self.seed + number)
            yield from (Sample(cell, label, f"fitted {label}", FITTED, "") for cell in self._imaged(phantoms, number))

    def _imaged(self, phantoms: list[CellImage], number: int) -> Iterable[CellImage]:
        as_they_are = dataclasses.replace(self, deformation=0, measured_with=None)
        seeds = ([self.seed, number, index] for index in itertools.count())
        return mapped_ahead(
            lambda pair: as_they_are(pair[0], np.random.default_rng(pair[1])), zip(phantoms, seeds, strict=False)
        )
