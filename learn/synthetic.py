"""Phantom cells of every build, for networks to learn from before they meet measured ones."""

import math
from typing import Any

import jax
import numpy as np

import phantoms
import qpmsim
from learn.cells import CellImage, cut_cells
from qpmsim.batching import stacked
from qpmsim.resample import blurred


def random_cell(rng: np.random.Generator) -> phantoms.Cell:
    """From a floating lymphocyte to a spread epithelial cell. The ranges are wide, and are fitted to no dataset."""
    sphere_um, lying = rng.uniform(6.5, 21), max(rng.uniform(-0.3, 1), 0)
    spread, flatness = lying * rng.uniform(0.1, 0.8), 1 + lying * rng.uniform(0.8, 2.2)
    return phantoms.Cell(
        diameter_um=sphere_um * flatness,
        height_um=sphere_um / flatness**2 * (1 + spread) * rng.uniform(0.8, 1.1),
        index=rng.uniform(1.352, 1.378),
        elongation=1 + min(rng.exponential(0.15 + 0.7 * lying), 3.5),
        rotation_deg=rng.uniform(0, 360),
        spread=spread,
        ruffle=rng.uniform(0, 0.1 + 0.45 * lying),
        nucleus_size=rng.uniform(0.4, 0.85),
        nucleus_contrast=rng.uniform(-0.008, 0.005),
        nucleus_offset=rng.uniform(0, 1),
        nucleoli=float(rng.integers(6)),
        droplets=float(rng.integers(25)),
        mitochondria=float(rng.integers(21)),
        granules=float(rng.integers(128)),
        bump_height=rng.uniform(0.005, 0.12) / flatness**0.5,
        bump_width=rng.uniform(0.025, 0.1),
        seed=float(rng.integers(2**24)),
    )


@qpmsim.batched
def _projected(cell: phantoms.Cell, scale: jax.Array) -> tuple[jax.Array, jax.Array]:
    """With `scale` micrometres to a pixel, which is traced so that every dataset shares the compiled code."""
    y_um, x_um = cell.mesh_um(1.0)
    opl_um, masks = cell.totals(y_um * scale, x_um * scale, scale), cell.masks(y_um * scale, x_um * scale, scale)  # pyright: ignore[reportArgumentType]
    return blurred(opl_um[0], 0.5**2), masks["cell"]


def as_images(cells: list[Any], pixel_um: float) -> list[CellImage]:
    """Each phantom's OPL under its true outline, blurred by half a pixel as a measured map is."""
    sides = np.array([2 ** max(6, math.ceil(math.log2(cell.extent.width_um / pixel_um + 12))) for cell in cells])
    images = {}
    for side in np.unique(sides).tolist():
        alike = np.flatnonzero(sides == side)
        for chosen in np.array_split(alike, min(1 + len(alike) * side**2 // 2**24, len(alike))):
            framed = stacked([cells[at].replace(shape=(side, side), label="") for at in chosen])
            for at, opl_um, mask in zip(chosen, *_projected(framed, np.full(len(chosen), pixel_um)), strict=True):
                images[at] = cut_cells(opl_um, pixel_um, mask)[0]
    return [images[at] for at in range(len(cells))]


def synthetic_cells(count: int, pixel_um: float, seed: int = 0) -> list[CellImage]:
    return as_images([random_cell(np.random.default_rng([seed, index])) for index in range(count)], pixel_um)
