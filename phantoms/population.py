"""Populations: a kind of phantom with distributions over its settings."""

import dataclasses
from collections.abc import Mapping
from importlib import resources
from pathlib import Path
from typing import Any, Self

import jax
import numpy as np

from phantoms.cell import Cell
from phantoms.distributions import Varied, draw_shares
from phantoms.mitosis import TimeLapse
from phantoms.phantom import SEEDS, Phantom
from phantoms.reliefs import HemiEllipsoid, MicrolensArray, PhaseTarget, TopHat
from phantoms.sphere import Sphere
from qpmsim.checks import Number, Text, Value, refuse_unknown
from qpmsim.errors import InputError, within
from qpmsim.files.toml import locate, read_table, split_kind, write_table

KINDS = {kind.kind: kind for kind in (Sphere, Cell, TimeLapse, TopHat, HemiEllipsoid, MicrolensArray, PhaseTarget)}
BUILT_IN = Path(str(resources.files("phantoms") / "populations"))
_MAX_ANCESTORS = 16


class Population:
    """Made from the keys of a population file. The whole range of every distribution is checked at once."""

    def __init__(self, table: Mapping[str, Any], name: str = "") -> None:
        self.table, self.name = dict(table), name
        self.kind, settings = split_kind(table, KINDS)
        correlation = settings.pop("correlation", None)
        self._varied = Varied(settings)
        correlated, self._mixing = [], None
        if correlation is not None:
            with within("in [correlation]"):
                correlated, self._mixing = _parse_correlation(correlation, self._varied)
        self._names = list(dict.fromkeys([*correlated, *self._varied.distributions, "seed"]))
        self._seeded = "seed" not in settings and any(field.name == "seed" for field in dataclasses.fields(self.kind))
        self.extremes = [self.kind.from_table(settings) for settings in self._varied.extremes()]

    def __repr__(self) -> str:
        return f"Population({self.table!r}, name={self.name!r})"

    def sample(self, key: jax.Array, **shares: Value) -> Phantom:
        """One member; this works under `jit` and `vmap`. A keyword fixes that setting's quantile, from 0 to 1."""
        refuse_unknown(shares, self._varied.distributions, "varying setting")
        shares = draw_shares(key, self._names, self._mixing) | shares
        seed = {"seed": shares["seed"] * SEEDS // 1} if self._seeded else {}
        return self.kind(**self._varied.at(shares), **seed)

    def replace(self, **changes: Any) -> Self:
        """With some settings changed, to values or distributions. One that is fixed leaves the correlation."""
        table = self.table | changes
        if "correlation" in self.table and "correlation" not in changes:
            names, matrix = table["correlation"]["of"], np.array(table.pop("correlation")["matrix"])
            kept = [index for index, name in enumerate(names) if name in Varied(table).distributions]
            if kept:
                table["correlation"] = {"of": [names[i] for i in kept], "matrix": matrix[np.ix_(kept, kept)].tolist()}
        return type(self)(table, self.name)

    def save(self, path: str | Path, *, overwrite: bool = False) -> None:
        write_table(path, jax.tree.map(lambda leaf: np.asarray(leaf).tolist(), self.table), overwrite)


def _parse_correlation(table: Any, varied: Varied) -> tuple[list[str], np.ndarray]:
    if not isinstance(table, Mapping) or set(table) != {"of", "matrix"} or not isinstance(table["of"], list):
        raise InputError("give `of`, a list of settings, and their `matrix`")
    names = [Text(tuple(varied.distributions) or ("",))("of", name) for name in table["of"]]
    matrix = Number(-1, 1, shape=(len(set(names)), len(names)))("matrix", table["matrix"]).astype(float)
    if not (np.allclose(matrix, matrix.T) and np.allclose(np.diag(matrix), 1) and np.linalg.eigvalsh(matrix)[0] > 0):
        raise InputError("`matrix` must be symmetric and positive definite, with ones on its diagonal")
    return names, np.linalg.cholesky(matrix)


def population_from_table(table: Mapping[str, Any], folder: Path, ancestors: int = 0) -> Population:
    """A table may name a `population` to start from: a built-in one, or a file relative to `folder`."""
    changes = dict(table)
    if "population" not in changes:
        return Population(changes)
    if ancestors > _MAX_ANCESTORS:
        raise InputError("`population` leads back to itself")
    return load_population(Text()("population", changes.pop("population")), folder, ancestors + 1).replace(**changes)


def load_population(source: str | Path, folder: Path = Path(), _ancestors: int = 0) -> Population:
    """Read a population from a TOML file, relative to `folder`, or by a built-in one's name."""
    path = locate(source, BUILT_IN, "built-in population", folder)
    table = read_table(path)
    with within(path):
        population = population_from_table(table, path.parent, _ancestors)
    population.name = path.stem
    return population
