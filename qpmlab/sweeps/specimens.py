"""The cells that a sweep or a stress test is run on, with their microscope."""

import contextlib
import itertools
import math
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np

import phantoms
import qpmsim
from learn.augmentation.specimen import as_specimen
from learn.datasets import CellSet, load_cells
from phantoms.population import BUILT_IN as POPULATIONS
from qpmlab.recipe import BUILT_IN as RECIPES
from qpmlab.recipe import MAX_COUNT, Recipe, load_recipe
from qpmlab.sweeps.axes import Point, changes_of
from qpmlab.sweeps.settings import changed
from qpmsim import InputError, Microscope, Plan
from qpmsim.checks import SEED, Number, refuse_unknown
from qpmsim.files.maps import READING
from qpmsim.files.toml import read_table
from qpmsim.microscopes import FIDELITY
from qpmsim.units import PIXEL_UM

USUAL_CELLS, MAX_CELLS = 20, 100_000


class Specimen(NamedTuple):
    phantom: phantoms.Phantom
    label: str
    key: Any
    """The data of its noise's key, which is the same at every point."""
    group: str


class Setup(NamedTuple):
    specimens: list[Specimen]
    scope: Microscope
    reconstruction: dict[str, Any]
    origin: str


def set_up(
    cells: Any,
    scope: Microscope | str | Path | None,
    repeats: int | None,
    seed: int,
    fidelity: str | None,
    **reading: Any,
) -> Setup:
    """`cells` is a recipe, a population, one or more phantoms, or measured cells; by name, by path or as itself."""
    refuse_unknown(reading, READING, "option")
    source = _opened(cells, reading) if isinstance(cells, str | Path) else cells
    usual = len(source) if isinstance(source, list) else USUAL_CELLS
    count = int(Number(1, MAX_CELLS, whole=True)("repeats", usual if repeats is None else repeats))
    reconstruction = {}
    if isinstance(source, Recipe) and scope is None:
        if source.varying:
            raise InputError(f"the recipe varies the microscope's `{min(source.varying)}`; give a `scope`")
        scope, reconstruction = source.scopes[0], dict(source.reconstruction)
    if scope is None:
        raise InputError("these cells need a microscope: give `scope`")
    scope = scope if isinstance(scope, Microscope) else qpmsim.load_microscope(scope)
    scope = scope.replace(fidelity=FIDELITY("fidelity", fidelity or scope.fidelity), plan=Plan.tight())

    drawn = _drawn(source, count, int(SEED("seed", seed)), scope)
    widths_um = [
        phantom.extent.width_um for phantom, _, _ in drawn if phantom.shape is None and not phantom.fills_field
    ]
    side = 32 * math.ceil((1.3 * max(widths_um, default=0) + 10) / scope.pixel_um / 32)
    specimens = []
    for index, (phantom, label, group) in enumerate(drawn):
        shape = phantom.shape or (scope.field_shape if phantom.fills_field else (side, side))
        key = np.random.SeedSequence([seed, index]).generate_state(2)
        specimens.append(Specimen(phantom.replace(shape=shape, label=""), label, key, group))
    measured = isinstance(source, CellSet) and "measured" in source.origins
    return Setup(specimens, scope, reconstruction, "measured cells, imaged again" if measured else "synthetic cells")


def with_room_for(setup: Setup, survey: list[Point]) -> Setup:
    """With larger fields where a sweep makes the cells larger or the pixels finer, so that none is cut."""
    growths = [1.0]
    for point, specimen in itertools.product(survey, setup.specimens[:16]):
        with contextlib.suppress(InputError):  # Such a point fails on its own.
            if not specimen.phantom.fills_field:
                width_um = changed(specimen.phantom, dict(changes_of(point, "phantom"))).extent.width_um
                finer = setup.scope.pixel_um / PIXEL_UM(
                    "pixel_um", dict(changes_of(point, "true")).get("pixel_um", setup.scope.pixel_um)
                )
                growths.append(finer * width_um / specimen.phantom.extent.width_um)
    if max(growths) < 1.1:
        return setup
    shapes = (
        [16 * math.ceil(side * max(growths) / 16) for side in each.phantom.shape or ()] for each in setup.specimens
    )
    return setup._replace(
        specimens=[
            each._replace(phantom=each.phantom.replace(shape=shape))
            for each, shape in zip(setup.specimens, shapes, strict=True)
        ]
    )


def _opened(name: str | Path, reading: dict[str, Any]) -> Any:
    path = Path(name)
    if path.exists() and path.suffix.lower() != ".toml":
        return load_cells(path, labelled=False, **reading)
    if "cells" in read_table(path) if path.is_file() else (RECIPES / f"{name}.toml").is_file():
        return load_recipe(name)
    if not path.is_file() and not (POPULATIONS / f"{name}.toml").is_file():
        names = ", ".join(each.stem for folder in (RECIPES, POPULATIONS) for each in sorted(folder.glob("*.toml")))
        raise InputError(f"{name}: no such file, and not a built-in recipe or population ({names})")
    return phantoms.load_population(name)


def _drawn(source: Any, count: int, seed: int, scope: Microscope) -> list[tuple[Any, str, str]]:
    """Each phantom, its label and its group."""
    if isinstance(source, CellSet):
        return [_imaged_again(*sample[:3], scope.pixel_um) for sample in _each_class_in_turn(source, count, seed)]
    if isinstance(source, Recipe):
        classes, times = len(source.classes), source.time_points
        # Past the end of any dataset, so that no classifier has been trained on them.
        first = MAX_COUNT + -MAX_COUNT % classes
        rows = (source.row(cell, cell // classes % times) for cell in range(first, first + count))
        draws, same = [source.draw(seed, row) for row in rows], scope.pixel_um == source.scopes[0].pixel_um
        return [
            (draw.phantom if same else draw.phantom.replace(shape=None), draw.label, str(draw.group)) for draw in draws
        ]
    if isinstance(source, phantoms.Population):
        members = [source.sample(jax.random.fold_in(jax.random.key(seed), index)) for index in range(count)]
    else:
        given = source if isinstance(source, list | tuple) else [source]
        if not given or not all(isinstance(each, phantoms.Phantom) for each in given):
            raise InputError("`cells` is a recipe, a population, a phantom, a list of them, or a CellSet")
        members = [given[index % len(given)] for index in range(count)]
    return [(member, member.label, str(index)) for index, member in enumerate(members)]


def _each_class_in_turn(cells: CellSet, count: int, seed: int) -> CellSet:
    whole = cells[[not cell.border and cell.dry_mass_pg > 0 for cell in cells.cells]]
    if not len(whole):
        raise InputError("the border cuts every cell, so none can be imaged again")
    whole, turns = whole[np.random.default_rng(seed).permutation(len(whole))], np.zeros(len(whole))
    for label in np.unique(whole.labels):
        turns[whole.labels == label] = np.arange((whole.labels == label).sum())
    return whole[np.lexsort([whole.labels, turns])[:count]]


def _imaged_again(cell: Any, label: str, group: str, pixel_um: float) -> tuple[Any, str, str]:
    specimen = as_specimen(cell, None)
    side = 2 * math.ceil(len(specimen.smooth_um) * cell.pixel_um / pixel_um / 2)
    return specimen.replace(shape=(side, side)), label, group
