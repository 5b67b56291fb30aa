"""From a recipe's draws to frames, reconstructions and truth."""

import collections
import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import jax
import numpy as np

import qpmsim
import recon
from phantoms import Phantom
from qpmlab.recipe import Draw, Recipe, load_recipe
from qpmsim.batching import group_alike, stacked
from qpmsim.errors import within
from qpmsim.settings import Number

Batch = dict[str, np.ndarray]

SEED = Number(0, 2**32 - 1, whole=True)
_PLANNING_DRAWS = 48
_PROBES = 4


class Sampler:
    """Row i of a seed is the same whatever else is asked for, because its plan depends on nothing else."""

    def __init__(self, recipe: Recipe) -> None:
        self.recipe, self.scope = recipe, recipe.scopes[0].replace(plan=qpmsim.Plan.tight())
        self._recorders: dict[qpmsim.Plan, Callable[..., np.ndarray]] = {}
        self._truth, self._solve = qpmsim.batched(self._truth_of), qpmsim.batched(self._solution_of)
        self._stages = ThreadPoolExecutor(8)  # Their first calls compile, which overlaps on threads.

        phantoms = [
            each for strains in recipe.classes.values() for strain in strains for each in strain.population.extremes
        ]
        self.parts = list(dict.fromkeys(["cell", *(part for each in phantoms for part in self._parts(each))]))
        self._parameters = list(dict.fromkeys(name for each in phantoms for name in _numbers(each.to_table())))
        with within("in [reconstruction]"):
            jax.eval_shape(self._solution_of, self._blank_frames(), self._changes(self.scope))

        # Each class gets the plan for its usual cells. A rare larger one compiles another.
        self.plans = dict.fromkeys(recipe.classes, self.scope.plan)
        for index in range(_PLANNING_DRAWS * len(recipe.classes)):
            draw = recipe.draw(0, index)
            self.plans[draw.phantom.label] = self._plan(draw)

    def batch(self, seed: int, indices: Iterable[int]) -> Batch:
        draws = [self.recipe.draw(seed, index) for index in indices]
        phantoms = [draw.phantom.compilable for draw in draws]
        truth = self._stages.submit(
            _by_group, phantoms, lambda chosen: self._truth(stacked([phantoms[i] for i in chosen]))
        )
        return self._measured(draws) | truth.result() | self._described(draws)

    def stream(self, seed: int, batches: Iterable[Iterable[int]]) -> Iterator[Batch]:
        """Two batches are made ahead, so that drawing and writing leave no core idle."""
        with ThreadPoolExecutor(2) as pool:
            ahead = collections.deque()
            for indices in batches:
                ahead.append(pool.submit(self.batch, seed, indices))
                if len(ahead) > 2:
                    yield ahead.popleft().result()
            while ahead:
                yield ahead.popleft().result()

    def fidelity_error(self, seed: int, cells: int = _PROBES) -> dict[str, float]:
        """How far some rows are from the thick model's, with the same noise.

        `frames` is the rms difference over the rms contrast, and `opl_nm` that of the reconstructions.
        """
        classes, times = len(self.recipe.classes), self.recipe.time_points
        # Rows of each class in turn, spread over the time points.
        rows = [(cell // classes * times + cell * times // cells) * classes + cell % classes for cell in range(cells)]
        draws = [self.recipe.draw(seed, row) for row in rows]
        thick = self.scope.replace(fidelity="thick")
        for draw in draws:
            thick = thick.planned_for(draw.phantom, **self._changes(draw.scope))
        full = self._solved(self._record(self._recorder(thick), draws), draws)
        ours = self._measured(draws)
        contrast = full["frames"] - np.median(full["frames"], axis=(-2, -1), keepdims=True)
        return {
            "cells": cells,
            "frames": float(np.linalg.norm(np.float32(ours["frames"]) - full["frames"]) / np.linalg.norm(contrast)),
            "opl_nm": float(1e3 * np.sqrt(np.nanmean((ours["opl_um"] - full["opl_um"]) ** 2))),
        }

    def _measured(self, draws: list[Draw]) -> Batch:
        plans = [self._plan(draw) for draw in draws]
        for plan in set(plans) - set(self._recorders):
            self._recorders.setdefault(plan, self._recorder(self.scope.replace(plan=plan)))

        def record(chosen: list[int]) -> np.ndarray:
            return self._record(self._recorders[plans[chosen[0]]], [draws[index] for index in chosen])

        kinds = [(draw.phantom.compilable, {repr(plan): None}) for draw, plan in zip(draws, plans, strict=True)]
        return self._solved(_by_group(kinds, record, self._stages.map), draws)

    def _plan(self, draw: Draw) -> qpmsim.Plan:
        return draw.scope.replace(plan=self.plans[draw.phantom.label]).planned_for(draw.phantom).plan

    def _changes(self, scope: qpmsim.Microscope) -> dict[str, Any]:
        """Only what varies is traced, so that all else is built once."""
        return {name: getattr(scope, name) for name in self.recipe.varying}

    def _recorder(self, scope: qpmsim.Microscope) -> Callable[..., np.ndarray]:
        def record(phantom: Phantom, changes: dict[str, Any], key: jax.Array) -> jax.Array:
            frames = scope.replace(**changes).record(phantom, jax.random.wrap_key_data(key))
            return frames.astype(np.uint16) if scope.camera and scope.camera.bit_depth else frames

        return qpmsim.batched(record)

    def _record(self, recorder: Callable[..., np.ndarray], draws: list[Draw]) -> np.ndarray:
        inputs = [(draw.phantom.compilable, self._changes(draw.scope), np.asarray(draw.key)) for draw in draws]
        return _by_group(inputs, lambda chosen: recorder(*stacked([inputs[index] for index in chosen])))

    def _solved(self, frames: np.ndarray, draws: list[Draw]) -> Batch:
        return {"frames": frames} | self._solve(frames, stacked([self._changes(draw.scope) for draw in draws]))

    def _solution_of(self, frames: jax.Array, changes: dict[str, Any]) -> dict[str, jax.Array]:
        scope = self.scope.replace(**changes)
        options = {
            name: tuple(value) if name == "planes" else value for name, value in self.recipe.reconstruction.items()
        }
        opl_um = recon.reconstruct(frames, scope, **options).opl_um
        return {"opl_um": opl_um, "intensity": recon.in_focus_intensity(frames, scope)}

    def _truth_of(self, phantom: Phantom) -> dict[str, jax.Array]:
        truth = phantom.truth(self.scope.pixel_um)
        masks = [truth.masks.get(part, np.zeros(self.scope.field_shape, bool)) for part in self.parts]
        amounts = {"dry_mass_pg": truth.dry_mass_pg, "volume_um3": truth.volume_um3}
        return {"true_opl_um": truth.opl_um, "masks": jax.numpy.stack(masks)} | amounts

    def _described(self, draws: list[Draw]) -> Batch:
        texts = {
            "label": [draw.phantom.label for draw in draws],
            "population": [draw.population for draw in draws],
            "stage": [draw.phantom.stage for draw in draws],
            "group": [draw.group for draw in draws],
        }
        rows = [dict.fromkeys(self._parameters, np.nan) | _numbers(draw.phantom.to_table()) for draw in draws]
        rows = [row | _numbers({"microscope": draw.optics}) for row, draw in zip(rows, draws, strict=True)]
        return {name: np.array(values) for name, values in texts.items()} | {
            name: np.array([row[name] for row in rows], float) for name in rows[0]
        }

    def _parts(self, phantom: Phantom) -> Iterable[str]:
        return jax.eval_shape(lambda each: each.truth(self.scope.pixel_um).masks, phantom.compilable)

    def _blank_frames(self) -> jax.ShapeDtypeStruct:
        return jax.ShapeDtypeStruct((self.scope.frame_count, *self.scope.field_shape), np.float32)


def _numbers(table: dict[str, Any]) -> dict[str, float]:
    """The numbers in a nested table, by their paths. The field's shape is not one of a phantom's."""
    leaves = jax.tree.leaves_with_path(jax.tree.map(lambda leaf: np.asarray(leaf).tolist(), table))
    named = ((jax.tree_util.keystr(path, simple=True, separator="."), leaf) for path, leaf in leaves)
    return {name: leaf for name, leaf in named if not isinstance(leaf, str) and not name.startswith("shape.")}


def _by_group(trees: Sequence[Any], compute: Callable[[list[int]], Any], mapping: Callable[..., Any] = map) -> Any:
    """Compute for each group of trees that are alike, and return the rows in their first order."""
    groups = group_alike(trees)
    order = np.argsort(np.concatenate(groups))
    return jax.tree.map(lambda *pieces: np.concatenate(pieces)[order], *mapping(compute, groups))


def batches(recipe: str | Path | Recipe, size: int, *, seed: int = 0, fidelity: str | None = None) -> Iterator[Batch]:
    """The rows that `generate` would write, without end: a dict of NumPy arrays for each `size` of them."""
    SEED("seed", seed)
    Number(1, 65_536, whole=True)("size", size)
    ranges = (range(start, start + size) for start in itertools.count(0, size))
    return Sampler(load_recipe(recipe, fidelity)).stream(seed, ranges)
