"""Recipes: which cells a dataset holds, and how each is imaged and reconstructed."""

from collections.abc import Mapping
from importlib import resources
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np

from phantoms import Phantom, Population
from phantoms.distributions import Varied, draw_shares, is_distribution
from phantoms.population import population_from_table
from qpmsim import Microscope, Plan
from qpmsim.batching import group_alike
from qpmsim.checks import Number, Text, refuse_unknown
from qpmsim.errors import InputError, within
from qpmsim.files.toml import PRESETS, locate, microscope_from_table, read_table
from qpmsim.microscopes import FIDELITY
from recon.pipeline import OPTIONS

BUILT_IN = Path(str(resources.files("qpmlab") / "recipes"))
MAX_COUNT = 10**8
"""The most rows of a dataset."""


class Strain(NamedTuple):
    """One `[[cells]]` table."""

    population: Population
    """Its members have no label, so that they share compiled code as they are."""
    label: str
    name: str
    share: float
    """Its weight among the strains with the same label."""


class Draw(NamedTuple):
    """One row of a dataset, before it is imaged."""

    phantom: Phantom
    scope: Microscope
    key: jax.Array
    label: str
    population: str
    group: int
    optics: dict[str, Any]
    """The microscope's settings that vary, by their paths."""


class Recipe:
    """Made from the keys of a recipe file; the files that it names are relative to `folder`."""

    def __init__(self, table: Mapping[str, Any], folder: Path = Path()) -> None:
        refuse_unknown(table, ["fidelity", "time_points", "microscope", "reconstruction", "cells"])
        self.fidelity = FIDELITY("fidelity", table.get("fidelity", "thick"))
        self.time_points = int(Number(1, 10_000, whole=True)("time_points", table.get("time_points", 1)))
        with within("in [microscope]"):
            self._microscope = _microscope_table(_table(table, "microscope"), folder)
            self._optics = Varied(self._microscope | {"fidelity": self.fidelity})
            self.scopes = [_tightly_planned(extreme) for extreme in self._optics.extremes()]
            if len(group_alike([scope.replace(plan=_WIDEST) for scope in self.scopes])) > 1:
                raise InputError("`pixel_um` and `tolerance` fix array sizes, so they cannot vary")
        with within("in [reconstruction]"):
            self.reconstruction = dict(_table(table, "reconstruction", {}))
            refuse_unknown(self.reconstruction, OPTIONS)
            for name, value in self.reconstruction.items():
                parse = Number(0, shape=(-1,), whole=True) if name == "planes" else Text()
                parse(name, value)
        self.classes: dict[str, list[Strain]] = {}
        if not isinstance(table.get("cells"), list) or not table["cells"]:
            raise InputError("a recipe needs one or more [[cells]] tables, in double brackets")
        for number, cells in enumerate(table["cells"], 1):
            with within(f"in [[cells]] number {number}"):
                strain = self._strain(_table({"cells": cells}, "cells"), folder)
            self.classes.setdefault(strain.label, []).append(strain)

    def _strain(self, cells: Mapping[str, Any], folder: Path) -> Strain:
        settings = dict(cells)
        share = float(Number(1e-9)("share", settings.pop("share", 1)))
        name = Text()("name", settings.pop("name", ""))
        population = population_from_table(settings, folder)
        name = name or population.name or population.kind.kind
        if self.time_points > 1 and not is_distribution(population.table.get("time_min")):
            raise InputError("with several `time_points`, `time_min` must be a distribution")
        label = population.table.get("label") or name
        return Strain(population.replace(label="", shape=list(self.scopes[0].field_shape)), label, name, share)

    @property
    def strains(self) -> list[Strain]:
        return [strain for strains in self.classes.values() for strain in strains]

    @property
    def table(self) -> dict[str, Any]:
        """The whole recipe, with the presets and populations that it names written out."""
        cells = [
            {"name": strain.name, "share": strain.share, **strain.population.table, "label": strain.label}
            for strain in self.strains
        ]
        settings = {"microscope": self._microscope, "reconstruction": self.reconstruction, "cells": cells}
        table = {"fidelity": self.fidelity, "time_points": self.time_points, **settings}
        return jax.tree.map(lambda leaf: np.asarray(leaf).tolist(), table)

    @property
    def varying(self) -> set[str]:
        """The microscope's top-level settings that are not the same for every cell."""
        return {name.split(".")[0] for name in self._optics.distributions}

    def at_fidelity(self, fidelity: str) -> "Recipe":
        return Recipe(self.table | {"fidelity": fidelity})

    def row(self, group: int, time_point: int) -> int:
        """The index at which `draw` gives a cell at one of its time points."""
        cell, class_index = divmod(group, len(self.classes))
        return (cell * self.time_points + time_point) * len(self.classes) + class_index

    def draw(self, seed: int, index: int) -> Draw:
        """Row `index` of a seed. The labels take turns, and a cell's time points follow each other."""
        turn, class_index = divmod(index, len(self.classes))
        cell, time_point = divmod(turn, self.time_points)
        group = cell * len(self.classes) + class_index
        cell_key, optics_key, noise_key = _keys(np.uint32(seed), np.uint32(group), np.uint32(time_point))
        shares = draw_shares(optics_key, ["strain", "clock", *self._optics.distributions])

        strains = list(self.classes.values())[class_index]
        ends = np.cumsum([strain.share for strain in strains])
        strain = strains[np.searchsorted(ends, shares["strain"] * ends[-1])]
        moment = {"time_min": (time_point + shares["clock"]) / self.time_points} if self.time_points > 1 else {}
        scope = _tightly_planned(self._optics.at(shares)) if self.varying else self.scopes[0]
        phantom = strain.population.sample(cell_key, **moment)
        return Draw(phantom, scope, noise_key, strain.label, strain.name, group, self._optics.values_at(shares))


_WIDEST = Plan(**dict.fromkeys(vars(Plan()), np.inf))


@jax.jit
def _keys(seed: jax.Array, group: jax.Array, time_point: jax.Array) -> tuple[jax.Array, jax.Array, jax.Array]:
    cell_key, optics_key, noise_key = jax.random.split(jax.random.fold_in(jax.random.key(seed), group), 3)
    return cell_key, optics_key, jax.random.key_data(jax.random.fold_in(noise_key, time_point))


def _tightly_planned(table: Mapping[str, Any]) -> Microscope:
    return microscope_from_table(table).replace(plan=Plan.tight())


def _table(parent: Mapping[str, Any], name: str, default: Any = None) -> Mapping[str, Any]:
    if not isinstance(table := parent.get(name, default), Mapping):
        raise InputError("this table is missing" if table is None else f"`{name}` must be a table, not {table!r}")
    return table


def _microscope_table(table: Mapping[str, Any], folder: Path) -> dict[str, Any]:
    changes = dict(table)
    if "fidelity" in changes:
        raise InputError("`fidelity` belongs at the top of the recipe")
    if "preset" not in changes:
        return changes
    preset = read_table(locate(Text()("preset", changes.pop("preset")), PRESETS, "preset", folder))
    preset.pop("fidelity", None)  # The recipe's own counts.
    return _merged(preset, changes)


def _merged(base: Any, changes: Any) -> Any:
    if not (isinstance(base, Mapping) and isinstance(changes, Mapping)) or is_distribution(changes):
        return changes
    return dict(base) | {name: _merged(base.get(name), change) for name, change in changes.items()}


def load_recipe(source: str | Path | Recipe, fidelity: str | None = None) -> Recipe:
    """Read a recipe from a TOML file, or by a built-in one's name. `fidelity` replaces its own."""
    if not isinstance(source, Recipe):
        path = locate(source, BUILT_IN, "built-in recipe")
        table = read_table(path)
        with within(path):
            source = Recipe(table, path.parent)
    return source if fidelity is None else source.at_fidelity(fidelity)
