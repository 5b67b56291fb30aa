"""How far a trained classifier can be trusted."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

import learn
from learn.evaluation.metrics import interval, resampled
from qpmlab.sweeps.axes import Point, listed
from qpmlab.sweeps.bench import Bench
from qpmlab.sweeps.settings import Setting, find_setting, known_settings, value_at
from qpmlab.sweeps.specimens import Setup, set_up
from qpmlab.trials.flips import Search, plausible_changes
from qpmsim import Camera, InputError, Microscope
from qpmsim.checks import Number
from qpmsim.progress import progress
from qpmsim.threads import mapped_ahead

TOLERATED_LOSS = 0.05
PHOTONS = 10_000
"""For a microscope without a camera."""


def stress(
    classifier: Any,
    cells: Any,
    scope: Microscope | str | Path | None = None,
    *,
    nuisances: Mapping[str, Any] | None = None,
    repeats: int = 40,
    searched: int = 6,
    method: Any = None,
    fidelity: str | None = None,
    seed: int = 0,
    verbose: bool = False,
    **reading: Any,
) -> dict[str, Any]:
    """Balanced accuracy against each nuisance on its own, and for `searched` cells the least change that flips them.

    Cells whose labels the classifier does not know are judged against what it says of them undisturbed.
    """
    model = learn.load_model(classifier) if isinstance(classifier, str | Path) else classifier
    setup = set_up(cells, scope, repeats, seed, fidelity, **reading)
    setup = setup._replace(
        scope=setup.scope.replace(camera=setup.scope.camera or Camera(photons=PHOTONS)),
        reconstruction=setup.reconstruction | ({} if method is None else {"method": method}),
    )
    known = known_settings(setup.specimens[0].phantom, setup.scope, ())
    ranges = {
        name: sorted(Number(shape=(-1,))(name, listed(name, values)).tolist())
        for name, values in (nuisances or _usual(setup)).items()
    }
    settings = {name: find_setting(name, known) for name in ranges}
    units = plausible_changes(setup)
    # Every point sets all that any does, so that they share their compiled code.
    nominal = {
        each: value_at(setup.scope, each.path) for each in (*units, *settings.values()) if each.owner != "phantom"
    }
    points = [nominal, *(nominal | {settings[name]: value} for name, values in ranges.items() for value in values)]
    corner = nominal | {
        each: nominal[each] + np.copysign(0.6 * unit, nominal[each]) for each, unit in units.items() if each in nominal
    }
    bench = Bench(setup, [*points, corner], list(nominal), 4, {}, model)

    predicted = _predictions(bench, points, verbose)
    labels = np.array([specimen.label for specimen in setup.specimens])
    labelled = bool(np.isin(labels, model.classes_).all())
    right = predicted == (labels if labelled else predicted[:, 0])[:, None]
    accuracy, bounds = _balanced(right, labels if labelled else predicted[:, 0], setup, seed)

    curves, start = {}, 1
    for name, values in ranges.items():
        part, start = slice(start, start + len(values)), start + len(values)
        usual = _usual_value(settings[name], setup)
        trusted = _trusted(values, accuracy[part] >= accuracy[0] - TOLERATED_LOSS - 1e-9, usual)
        curves[name] = {
            "values": values,
            "balanced_accuracy": accuracy[part].tolist(),
            "intervals": bounds[part].tolist(),
        }
        curves[name] |= {
            "failed": (predicted[:, part] == "").sum(axis=0).tolist(),
            "nominal": usual,
            "trusted": trusted,
        }

    chosen, flips = np.flatnonzero(right[:, 0])[: int(Number(0, whole=True)("searched", searched))].tolist(), []
    search = Search(bench, model, nominal, units)
    with progress(len(chosen), 0, "cells searched", verbose) as reach:
        for flip in mapped_ahead(
            lambda at: {"cell": at} | search.least_flip(setup.specimens[at], str(predicted[at, 0])), chosen
        ):
            flips.append(flip)
            reach(len(flips))
    about = {"tested_on": f"{len(labels):,} {setup.origin}", "fidelity": setup.scope.fidelity, "labelled": labelled}
    plausible = {each.path: unit for each, unit in units.items()}
    return about | {
        "balanced_accuracy": float(accuracy[0]),
        "nuisances": curves,
        "plausible": plausible,
        "flips": flips,
    }


def _usual(setup: Setup) -> dict[str, np.ndarray]:
    """The solver is not told of defocus and aberrations."""
    assert setup.scope.camera is not None
    around = {
        f"true.{each.path}": value_at(setup.scope, each.path)
        + np.linspace(-unit, unit, 11 if each.path == "focus_um" else 7)
        for each, unit in plausible_changes(setup).items()
        if each.owner == "true"
    }
    return around | {"camera.photons": setup.scope.camera.photons * np.geomspace(0.001, 1, 7)}


def _usual_value(setting: Setting, setup: Setup) -> float:
    owners = [each.phantom for each in setup.specimens] if setting.owner == "phantom" else [setup.scope]
    return float(np.median([value_at(owner, setting.path) for owner in owners]))


def _predictions(bench: Bench, points: list[Point], verbose: bool) -> np.ndarray:
    """`(cell, point)`; empty where a point failed, which counts as wrong."""
    specimens, predicted = bench.setup.specimens, []
    with progress(len(specimens), 0, "cells stressed", verbose) as reach:
        for rows in mapped_ahead(lambda specimen: bench.run(specimen, points), specimens):
            if "error" in rows[0]:
                raise InputError(f"cell {len(predicted)} fails undisturbed: {rows[0]['error']}")
            predicted.append([str(row.get("predicted", "")) for row in rows])
            reach(len(predicted))
    return np.array(predicted)


def _balanced(right: np.ndarray, labels: np.ndarray, setup: Setup, seed: int) -> tuple[np.ndarray, np.ndarray]:
    truth = np.unique(labels, return_inverse=True)[1]
    members, groups = np.eye(truth.max() + 1)[truth], np.array([specimen.group for specimen in setup.specimens])

    def accuracy(weights: np.ndarray) -> np.ndarray:
        shares = members * (weights[:, None] + 1e-9)
        return (right.T @ shares / shares.sum(axis=0)).mean(axis=1)

    draws = resampled(truth, groups, seed) if len(set(groups)) > 1 else [np.ones(len(truth))]
    return accuracy(np.ones(len(truth))), interval(np.array([accuracy(weights) for weights in draws]))


def _trusted(values: list[float], holds: np.ndarray, nominal: float) -> list[float]:
    """The unbroken run of values about the nominal one at which the accuracy holds."""
    below = max(
        (value for value, good in zip(values, holds, strict=True) if not good and value < nominal), default=-np.inf
    )
    above = min(
        (value for value, good in zip(values, holds, strict=True) if not good and value >= nominal), default=np.inf
    )
    kept = [nominal, *(value for value in values if below < value < above)]
    return [min(kept), max(kept)]
