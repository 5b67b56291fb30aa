"""From a recipe's draws to frames, reconstructions and truth."""

import functools
import itertools
import json
import operator
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import jax
import numpy as np

import qpmsim
import recon
from phantoms import Phantom
from qpmlab.planning import Planner, plan_needed
from qpmlab.recipe import Draw, Recipe, load_recipe
from qpmsim.batching import group_alike, stacked
from qpmsim.checks import SEED, Number
from qpmsim.errors import within
from qpmsim.threads import mapped_ahead

Batch = dict[str, np.ndarray]
Recorder = Callable[..., np.ndarray]

_PROBES = 4


class Sampler:
    """Makes any rows of a recipe. Row i of a seed is the same whatever else is asked for."""

    def __init__(self, recipe: Recipe) -> None:
        self.recipe, self.scope, self._planner = recipe, recipe.scopes[0], Planner(recipe)
        self._recorders: dict[tuple[qpmsim.Plan, str], Recorder] = {}
        self._truth, self._solve = qpmsim.batched(self._truth_of), qpmsim.batched(self._solution_of)

        phantoms = [phantom for strain in recipe.strains for phantom in strain.population.extremes]
        self.parts = list(dict.fromkeys(["cell", *(part for each in phantoms for part in self._parts(each))]))
        self._parameters = list(dict.fromkeys(name for each in phantoms for name in _numbers(each.to_table())))
        blank = jax.ShapeDtypeStruct((self.scope.frame_count, *self.scope.field_shape), np.float32)
        with within("in [reconstruction]"):  # Its mistakes show before any work is done.
            jax.eval_shape(self._solution_of, blank, self._changes(self.scope))

    def batch(self, seed: int, indices: Iterable[int]) -> Batch:
        draws = [self.recipe.draw(seed, index) for index in indices]
        with ThreadPoolExecutor(1) as aside:  # First calls compile, which overlaps on threads.
            truth = aside.submit(_by_group, [(self._truth, draw.phantom) for draw in draws])
            return self._measured(draws, map(self._recorder, draws)) | truth.result() | self._described(draws)

    def stream(self, seed: int, batches: Iterable[Iterable[int]]) -> Iterator[Batch]:
        return mapped_ahead(functools.partial(self.batch, seed), batches)

    def fidelity_error(self, seed: int, cells: int = _PROBES) -> dict[str, float]:
        """How far some rows are from the thick model's, with the same noise.

        `frames` is the rms difference over the rms contrast, and `opl_nm` that of the reconstructions.
        """
        rows = [self.recipe.row(cell, cell * self.recipe.time_points // cells) for cell in range(cells)]
        draws = [self.recipe.draw(seed, row) for row in rows]
        needs = (plan_needed(draw.scope.replace(fidelity="thick"), draw.phantom) for draw in draws)
        full = self._measured(draws, [self._recorder_for(functools.reduce(operator.or_, needs), "thick")] * cells)
        ours = self._measured(draws, map(self._recorder, draws))
        contrast = full["frames"] - np.median(full["frames"], axis=(-2, -1), keepdims=True)
        return {
            "cells": cells,
            "frames": float(np.linalg.norm(np.float32(ours["frames"]) - full["frames"]) / np.linalg.norm(contrast)),
            "opl_nm": float(1e3 * np.sqrt(np.nanmean((ours["opl_um"] - full["opl_um"]) ** 2))),
        }

    def _measured(self, draws: list[Draw], recorders: Iterable[Recorder]) -> Batch:
        changes = [self._changes(draw.scope) for draw in draws]
        inputs = [draw.phantom for draw in draws], changes, [np.asarray(draw.key) for draw in draws]
        frames = _by_group(list(zip(recorders, *inputs, strict=True)))
        return {"frames": frames} | self._solve(frames, stacked(changes))

    def _changes(self, scope: qpmsim.Microscope) -> dict[str, Any]:
        """Only what varies is traced, so that all else is built once."""
        return {name: getattr(scope, name) for name in self.recipe.varying}

    def _recorder(self, draw: Draw) -> Recorder:
        return self._recorder_for(self._planner.plan(draw), self.recipe.fidelity)

    def _recorder_for(self, plan: qpmsim.Plan, fidelity: str) -> Recorder:
        def record(phantom: Phantom, changes: dict[str, Any], key: jax.Array) -> jax.Array:
            scope = self.scope.replace(**changes, plan=plan, fidelity=fidelity, guarded=False)
            frames = scope.record(phantom, jax.random.wrap_key_data(key))
            return frames.astype(np.uint16) if scope.camera and scope.camera.bit_depth else frames

        # `setdefault` leaves threads that race with the same one.
        return self._recorders.get((plan, fidelity)) or self._recorders.setdefault(
            (plan, fidelity), qpmsim.batched(record)
        )

    def _solution_of(self, frames: jax.Array, changes: dict[str, Any]) -> dict[str, jax.Array]:
        scope = self.scope.replace(**changes)
        opl_um = recon.reconstruct(frames, scope, **self.recipe.reconstruction).opl_um
        return {"opl_um": opl_um, "intensity": recon.in_focus_intensity(frames, scope)}

    def _truth_of(self, phantom: Phantom) -> dict[str, jax.Array]:
        truth = phantom.truth(self.scope.pixel_um)
        masks = [truth.masks.get(part, np.zeros(self.scope.field_shape, bool)) for part in self.parts]
        amounts = {"dry_mass_pg": truth.dry_mass_pg, "volume_um3": truth.volume_um3}
        return {"true_opl_um": truth.opl_um, "masks": jax.numpy.stack(masks)} | amounts

    def _described(self, draws: list[Draw]) -> Batch:
        texts = {
            "label": [draw.label for draw in draws],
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
        return jax.eval_shape(lambda each: each.truth(self.scope.pixel_um).masks, phantom)


def sampler_of(recipe: Recipe) -> Sampler:
    """The last few are kept, and with them their compiled code."""
    return _sampler_of(json.dumps(recipe.table))


@functools.lru_cache(maxsize=4)
def _sampler_of(table: str) -> Sampler:
    return Sampler(Recipe(json.loads(table)))


def _numbers(table: dict[str, Any]) -> dict[str, float]:
    """The numbers in a nested table, by their paths. The field's shape is not one of a phantom's."""
    leaves = jax.tree.leaves_with_path(jax.tree.map(lambda leaf: np.asarray(leaf).tolist(), table))
    named = ((jax.tree_util.keystr(path, simple=True, separator="."), leaf) for path, leaf in leaves)
    return {name: leaf for name, leaf in named if not isinstance(leaf, str) and not name.startswith("shape.")}


def _by_group(calls: Sequence[tuple[Any, ...]]) -> Any:
    """The rows that `(batched function, *arguments)` calls give, in order. Those that are alike are made together."""
    groups = group_alike([({id(function): None}, arguments) for function, *arguments in calls])

    def of_group(chosen: list[int]) -> Any:
        return calls[chosen[0]][0](*stacked([calls[index][1:] for index in chosen]))

    order = np.argsort(np.concatenate(groups))
    with ThreadPoolExecutor(4) as pool:
        return jax.tree.map(lambda *pieces: np.concatenate(pieces)[order], *pool.map(of_group, groups))


def batches(recipe: str | Path | Recipe, size: int, *, seed: int = 0, fidelity: str | None = None) -> Iterator[Batch]:
    """The rows that `generate` would write, without end: a dict of NumPy arrays for each `size` of them."""
    SEED("seed", seed)
    Number(1, 65_536, whole=True)("size", size)
    ranges = (range(start, start + size) for start in itertools.count(0, size))
    return sampler_of(load_recipe(recipe, fidelity)).stream(seed, ranges)
