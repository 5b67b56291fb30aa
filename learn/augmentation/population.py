"""New cells, from a population of phantoms that is fitted to a class."""

import jax
import numpy as np

from learn.cells import CellImage, Cells, remembered
from learn.synthetic import as_images
from phantoms.features import MIN_AREA_UM2, measure
from phantoms.population_fit import MAX_CELLS, population_of, twin
from qpmsim import InputError


@remembered
def _twin(cell: CellImage) -> dict[str, float]:
    return twin(measure(cell.opl_um, cell.mask, cell.pixel_um), cell.pixel_um, None, cell.number)


def fitted_cells(cells: Cells, count: int, seed: int) -> list[CellImage]:
    whole = [cell for cell in cells if not cell.border and cell.area_um2 >= MIN_AREA_UM2 and cell.dry_mass_pg > 0]
    if len(whole) < 2:
        raise InputError(f"a population is fitted to two or more whole cells, and there are {len(whole)}")
    chosen = np.random.default_rng(seed).permutation(len(whole))[:MAX_CELLS]
    population = population_of([_twin(whole[at]) for at in chosen], "")
    members = [population.sample(key) for key in jax.random.split(jax.random.key(seed), count)]
    return as_images(members, max(cell.pixel_um for cell in whole))
