"""One cell through the chain at many points, with each stage computed only as often as its settings change."""

import contextlib
import dataclasses
import functools
import operator
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import jax
import numpy as np

from learn.cells import CellImage, cut_cells
from learn.evaluation.metrics import margins
from learn.evaluation.validation import scores_of
from phantoms import Phantom
from qpmlab.planning import enlarged_to, plan_needed
from qpmlab.sweeps import stages
from qpmlab.sweeps.axes import Changes, Point, changes_of
from qpmlab.sweeps.metrics import Metric
from qpmlab.sweeps.settings import Setting, changed, is_static
from qpmlab.sweeps.solvers import solver
from qpmlab.sweeps.specimens import Setup, Specimen
from qpmsim import InputError, Microscope, Plan
from qpmsim.batching import stacked
from qpmsim.camera import counted, noise_draws
from qpmsim.files.toml import microscope_table
from recon.pipeline import is_built_in
from recon.recording import MOST_SATURATED

Row = dict[str, Any]

_SURVEYED = 64


class Bench:
    """`survey` holds extreme points, for which the optics are planned. The settings in `varied` are traced.

    The optics take `lanes` points at once under `vmap`, which leaves what they share, such as the passage through
    the cell, to be computed once.
    """

    def __init__(
        self,
        setup: Setup,
        survey: Sequence[Point],
        varied: Sequence[Setting],
        lanes: int,
        metrics: Mapping[str, Metric],
        classifier: Any = None,
    ) -> None:
        self.setup, self._lanes, self._metrics, self._classifier = setup, lanes, metrics, classifier
        self._traced = {setting.path for setting in varied if not is_static(setting.path)}
        self._scope = functools.lru_cache(4096)(lambda changes: changed(setup.scope, dict(changes)))
        self._compiled = functools.partial(stages.Compiled, setup.scope, repr(microscope_table(setup.scope)))
        self._solver = functools.cache(lambda options: solver(**dict(options)))
        self.plan = setup.scope.plan
        for changes in dict.fromkeys(changes_of(point, "true", "optics") for point in survey):
            with contextlib.suppress(InputError):  # Such a point fails on its own.
                self.plan |= self._scope(changes).plan
        for changes in dict.fromkeys(changes_of(point, "phantom") for point in survey):
            for specimen in setup.specimens[:_SURVEYED]:
                with contextlib.suppress(InputError):
                    self.plan |= self._need(setup.scope, changed(specimen.phantom, dict(changes)))

    def run(self, specimen: Specimen, points: Sequence[Point]) -> list[Row]:
        """A row for each point: its metrics, or its `error`."""
        rows, cells = self._measured(specimen, points, cut=self._classifier is not None)
        if cells:
            with _recorded(*(rows[index] for index in cells)):
                for index, verdict in zip(cells, self.verdicts(list(cells.values()), specimen.label), strict=True):
                    rows[index] |= verdict
        return rows

    def cells(self, specimen: Specimen, points: Sequence[Point]) -> list[CellImage]:
        """The cell as it is found at each point."""
        rows, cells = self._measured(specimen, points, cut=True)
        if errors := [row["error"] for row in rows if "error" in row]:
            raise InputError(errors[0])
        return [cells[index] for index in range(len(points))]

    def _measured(
        self, specimen: Specimen, points: Sequence[Point], cut: bool
    ) -> tuple[list[Row], dict[int, CellImage]]:
        rows: list[Row] = [{} for _ in points]
        cells, alike = {}, {}
        for index, point in enumerate(points):
            with _recorded(rows[index]):
                self._scope(changes_of(point, "true"))
                optics = changes_of(point, "true", "optics")
                shared = changes_of(point, "phantom"), self._split(optics)[0], _shapes(optics)
                alike.setdefault(shared, {}).setdefault(optics, []).append(index)
        for (changes, *_), by_optics in alike.items():
            for start in range(0, len(by_optics), self._lanes):
                some = dict(list(by_optics.items())[start : start + self._lanes])
                with _recorded(*(rows[index] for indices in some.values() for index in indices)):
                    phantom = changed(specimen.phantom, dict(changes))
                    for index, opl_um, truth, pixel_um in self._maps(phantom, specimen.key, some, points, rows):
                        with _recorded(rows[index]):
                            rows[index] |= {
                                name: float(of(opl_um, truth.opl_um, pixel_um)) for name, of in self._metrics.items()
                            }
                            cells |= {index: outlined(opl_um, truth.masks["cell"], pixel_um)} if cut else {}
        return rows, cells

    def _maps(
        self,
        phantom: Phantom,
        key: np.ndarray,
        by_optics: dict[Changes, list[int]],
        points: Sequence[Point],
        rows: list[Row],
    ) -> Iterator[tuple[int, np.ndarray, Any, float]]:
        """For each point that does not fail: its index, its map, the truth and the pixel size."""
        scopes, parts = [self._scope(optics) for optics in by_optics], [self._split(optics) for optics in by_optics]
        need = functools.reduce(operator.or_, (each.plan for each in scopes), self._need(scopes[0], phantom))
        plan, pixel_um = enlarged_to(self.plan, need), scopes[0].pixel_um
        lights, camera_key = jax.device_get(
            stages.on_sensor(
                phantom,
                stacked([each for _, each in parts], self._lanes),
                key,
                self._compiled(parts[0][0], plan),
                self._lanes,
            )
        )
        truth = jax.device_get(phantom.truth(pixel_um))
        normals = noise_draws(jax.random.wrap_key_data(camera_key), lights.shape[1:])
        for light, indices in zip(lights, by_optics.values(), strict=False):
            frames_at = functools.cache(functools.partial(self._exposed, light, normals))
            for index in indices:
                with _recorded(rows[index]):
                    opl_um = self._solved(frames_at(changes_of(points[index], "true")), points[index])
                    if opl_um.shape != truth.opl_um.shape:
                        raise InputError(f"the solver returned {opl_um.shape}, not a map of {truth.opl_um.shape}")
                    if not np.isfinite(opl_um).any():
                        raise InputError("the solver found no signal")
                    yield index, opl_um, truth, pixel_um

    def verdicts(self, cells: list[Any], label: str) -> list[Row]:
        """`lead` is how far the true class is ahead of the best other, and `decision` the second's of two."""
        classes, scores = self._classifier.classes_.tolist(), scores_of(self._classifier, cells)
        columns: dict[str, Any] = {"predicted": [classes[at] for at in scores.argmax(axis=1)]}
        if len(classes) == 2:
            columns["decision"] = margins(scores, 1).tolist()
        if label in classes:
            columns["lead"] = margins(scores, classes.index(label)).tolist()
            columns["correct"] = [float(each == label) for each in columns["predicted"]]
        return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]

    def _need(self, scope: Microscope, phantom: Phantom) -> Plan:
        """The optics' bounds are the whole sweep's, since what a specimen needs depends on them."""
        optical = {name: getattr(self.plan, name) for name in ("cutoff_per_um", "waves_per_um", "coherence")}
        return plan_needed(scope.replace(plan=dataclasses.replace(Plan.tight(), **optical)), phantom)

    def _split(self, changes: Changes) -> tuple[Changes, dict[str, np.ndarray]]:
        """Those that are compiled in, and those that are traced."""
        traced = {path: np.asarray(value, np.float32) for path, value in changes if path in self._traced}
        return tuple(pair for pair in changes if pair[0] not in traced), traced

    def _exposed(self, light: np.ndarray, normals: jax.Array, changes: Changes) -> np.ndarray:
        if (camera := self._scope(changes).camera) is None:
            return light
        counts = np.asarray(counted(camera, light, normals))
        if max(map(np.count_nonzero, counts >= np.float32(camera.saturation_counts))) > MOST_SATURATED * counts[0].size:
            raise InputError("the frames are saturated; lower `photons`, or raise `gain_e_per_count`")
        return counts

    def _solved(self, frames: np.ndarray, point: Point) -> np.ndarray:
        options, assumed = self.setup.reconstruction | dict(changes_of(point, "solver")), changes_of(point, "assumed")
        frozen = tuple((name, tuple(value) if isinstance(value, list) else value) for name, value in options.items())
        if not is_built_in(options.get("method")):
            return np.asarray(self._solver(frozen)(np.array(frames), self._scope(assumed)))
        fixed, traced = self._split(assumed)
        scope = self._compiled(fixed, self.plan | self._scope(assumed).plan)
        return np.asarray(stages.solved(frames, traced, scope, frozen))


def outlined(opl_um: np.ndarray, true_mask: np.ndarray, pixel_um: float) -> CellImage:
    """The cell as segmentation finds it."""
    return cut_cells(opl_um, pixel_um, true_mask, outlined=True)[0]


def _shapes(changes: Changes) -> tuple:
    return tuple(np.shape(value) for _, value in changes)


@contextlib.contextmanager
def _recorded(*rows: Row) -> Iterator[None]:
    """A user's function can raise anything, and must not cost the other points."""
    try:
        yield
    except Exception as error:
        said = str(error) if isinstance(error, InputError) else f"{type(error).__name__}: {error}"
        for row in rows:
            row["error"] = said.splitlines()[0][:300]
