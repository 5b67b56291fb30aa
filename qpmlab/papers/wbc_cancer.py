"""Ozaki et al., PLoS ONE 2019: white blood cells against cancer lines, by HOG and a linear SVM."""

import functools
import itertools
import operator
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import jax
import numpy as np

import learn
import phantoms
import qpmsim
import recon
from learn.datasets import SYNTHETIC, CellSet, Sample
from learn.features.normalised import STATISTICS, normalised_opl, statistics
from qpmlab.planning import plan_needed
from qpmlab.recipe import Recipe, load_recipe
from qpmlab.sweeps.bench import Bench
from qpmlab.sweeps.settings import Setting
from qpmlab.sweeps.specimens import Specimen, set_up
from qpmsim.progress import progress
from qpmsim.threads import mapped_ahead
from qpmsim.units import MEDIUM_INDEX

CLASSIFIERS = {
    "Stats of OPL/PL": ("stats-svm", {}),
    "Stats of OPL/D": ("stats-svm", {"normalisation": "diameter"}),
    "HOG of OPL/PL": ("hog-svm", {}),
    "HOG of OPL/D": ("hog-svm", {"normalisation": "diameter"}),
    "Diameter": ("diameter", {}),
}
HOG = "HOG of OPL/PL"
PAPER = {
    "statistics": {
        "path-length": {
            "wbc": [0.0185, 0.00877, 0.0378, 1.039, 0.0124],
            "cancer": [0.0208, 0.00659, 0.0397, -2.073, 4.95],
        },
        "diameter": {
            "wbc": [0.0146, 0.00751, 0.0267, 0.334, 1.235],
            "cancer": [0.0154, 0.00609, 0.0265, 0.317, -0.9312],
        },
    },
    "classifiers": {
        name: dict(zip(("sensitivity", "specificity", "accuracy", "auc"), figures, strict=True))
        for name, figures in zip(
            CLASSIFIERS,
            [
                (0.952, 0.932, 0.942, 0.984),
                (0.876, 0.868, 0.872, 0.951),
                (0.984, 0.952, 0.968, 0.996),
                (0.952, 0.948, 0.95, 0.988),
                (1.0, 0.992, 0.996, 0.999),
            ],
            strict=True,
        )
    },
    "bumps": {"first": 4.7, "last": -2.6, "crossing": 0.035},
}
"""Measured: its Tables 1 to 3, and its Fig. 12."""

BUMP_HEIGHTS = [0, 0.0175, 0.035, 0.053, 0.071, 0.09, 0.11, 0.14]
ANGLES_DEG = [0, 15, 30, 45, 60, 75, 90]
FOCI_UM = [-8, -6, -4, -2, 0, 2, 4, 6, 8]
SOLVERS = ("n-step", "refocus")
LEAST_DIAMETER_UM = 5.0
"""Debris is smaller."""
_FOCUS, _METHOD = Setting("true", "focus_um"), Setting("solver", "method")


class Scale(NamedTuple):
    cells: int
    """Of each class, in the fields and again at matched sizes."""
    disturbed: int
    """Cells that are imaged again at other settings."""
    field_shape: tuple[int, int]
    fidelity: str


FULL, QUICK = Scale(250, 60, (964, 1292), "fast"), Scale(10, 4, (128, 128), "thin")


def run(quick: bool, seed: int) -> tuple[dict[str, Any], dict[str, Any]]:
    """The figures, and what else the report draws."""
    scale, recipe = QUICK if quick else FULL, load_recipe("wbc-cancer")
    # Each has much to compile, which overlaps on threads.
    with progress(4, 0, "parts of the paper") as reach, ThreadPoolExecutor(1) as aside:
        alone = aside.submit(_single_cells, recipe, scale, seed)
        by_solver, fields = _from_fields(recipe, scale, seed)
        reach(1)
        cells, evaluations = by_solver["n-step"], _evaluations(by_solver["n-step"], seed)
        reach(2)
        matched, disturbed = alone.result()
        reach(3)
        matched_evaluations = _evaluations(matched, seed)
        models = {
            name: learn.classifier("hog-svm").fit(each.cells, each.labels)
            for name, each in (by_solver | {"matched": matched}).items()
        }
        reach(4)

    metrics = {
        name: evaluations[HOG].metrics[name]
        for name in ("auc", "accuracy", "sensitivity", "specificity", "learning_curve")
    }
    metrics |= {
        "cells": len(cells),
        "fields": len(set(cells.sources)),
        "statistics": {by: _statistics(cells, by) for by in ("path-length", "diameter")},
        "classifiers": _figures(evaluations),
        "matched_sizes": _figures(matched_evaluations),
        "bumps": _bumps(disturbed, models),
        "rotation": _rotation(disturbed["rotation"], models["n-step"]),
        "defocus": {name: _defocus(disturbed[name], disturbed["labels"], models[name]) for name in SOLVERS},
        "paper": PAPER,
    }
    return metrics, {
        "fields": fields,
        "cells": cells,
        "evaluations": evaluations,
        "models": models,
        "spheres": disturbed["sphere"],
    }


def _from_fields(recipe: Recipe, scale: Scale, seed: int) -> tuple[dict[str, CellSet], dict[str, Any]]:
    """As in the paper, each field holds one class, under a curved wavefront. Also each class's first field."""
    scope = qpmsim.load_microscope("ozaki2019").replace(field_shape=scale.field_shape, fidelity=scale.fidelity)
    found, shown = {name: [] for name in SOLVERS}, {}
    for number, label in enumerate(recipe.classes):
        kept, planned = {name: [] for name in SOLVERS}, scope.replace(plan=qpmsim.Plan.tight())
        for index, scene in enumerate(_scenes(recipe, number, scope, seed)):
            planned = planned.planned_for(scene)
            frames = planned.record(scene, jax.random.fold_in(jax.random.key(seed), 2 * index + number))
            for name, samples in kept.items():
                options: dict[str, Any] = recipe.reconstruction | {"method": name}
                opl_um = np.asarray(recon.reconstruct(frames, scope, **options).opl_um)
                shown.setdefault(label, (np.asarray(frames[0]), opl_um))
                whole = (cell for cell in learn.cut_cells(opl_um, scope.pixel_um) if _is_one_whole(cell))
                samples += [
                    Sample(cell, label, f"{label} {index} {cell.number}", SYNTHETIC, f"{label} {index}")
                    for cell in whole
                ]
            if min(map(len, kept.values())) >= scale.cells:
                break
        for name, samples in kept.items():
            found[name] += samples[: scale.cells]
    return {name: CellSet.of(samples) for name, samples in found.items()}, shown


def _scenes(recipe: Recipe, number: int, scope: qpmsim.Microscope, seed: int) -> Iterator[phantoms.Scene]:
    rows = itertools.count(number, len(recipe.classes))
    field_um = np.array(scope.field_shape) * scope.pixel_um
    for index in itertools.count():
        culture = phantoms.Culture(
            [lambda _: recipe.draw(seed, next(rows)).phantom.replace(shape=None)],
            field_um,
            coverage=(0.075, 0.22)[number],
            touching=0,
            debris_per_cell=0,
            seed=(seed + 2 * index + number) % 2**24,
        )
        yield culture.scene()


def _is_one_whole(cell: learn.CellImage) -> bool:
    """By its outline alone: a pair that segmentation left joined is long."""
    short, long = np.linalg.eigvalsh(np.cov(np.nonzero(cell.mask)))
    return not cell.border and cell.diameter_um > LEAST_DIAMETER_UM and long < 1.35**2 * short


def _single_cells(recipe: Recipe, scale: Scale, seed: int) -> tuple[CellSet, dict[str, Any]]:
    """Cells in fields of their own: of matched sizes, and others at changed settings. None is in the whole fields."""
    setup = set_up(recipe, None, scale.disturbed, (seed + 1) % 2**32, scale.fidelity)
    matched = set_up("wbc-cancer-matched", None, 2 * scale.cells, (seed + 2) % 2**32, scale.fidelity).specimens
    spheres = [
        [Specimen(_bumpy_sphere(height, setup.scope), "", each.key, "") for height in BUMP_HEIGHTS]
        for each in setup.specimens[:4]
    ]
    in_focus = {_FOCUS: 0.0, _METHOD: "n-step"}
    bench = Bench(setup, [in_focus | {_FOCUS: float(max(FOCI_UM))}], [_FOCUS], 1, {})
    bench.plan = functools.reduce(
        operator.or_, (plan_needed(setup.scope, each.phantom) for each in (*matched, *spheres[0])), bench.plan
    )

    def imaged(
        specimens: list[Specimen], setting: Setting, values: list, method: str = "n-step"
    ) -> list[list[learn.CellImage]]:
        points = [in_focus | {_METHOD: method, setting: float(value)} for value in values]
        return list(mapped_ahead(lambda specimen: bench.cells(specimen, points), specimens))

    alike = imaged(matched, _FOCUS, [0])
    bump_height, few = Setting("phantom", "bump_height"), setup.specimens[:12]
    disturbed = {name: imaged(setup.specimens, _FOCUS, FOCI_UM, name) for name in SOLVERS} | {
        "labels": np.array([each.label for each in setup.specimens]),
        "sphere": [[cell for [cell] in imaged(row, _FOCUS, [0])] for row in spheres],
        "cells": imaged([each for each in matched[:24] if each.label == "wbc"], bump_height, BUMP_HEIGHTS),
        "rotation": imaged(few, Setting("phantom", "rotation_deg"), ANGLES_DEG),
    }
    return CellSet.of(
        Sample(cell, each.label, each.group, SYNTHETIC, "") for [cell], each in zip(alike, matched, strict=True)
    ), disturbed


def _bumpy_sphere(bump_height: float, scope: qpmsim.Microscope) -> phantoms.Sphere:
    """A floating cell whose OPL/PL is the paper's phantom: a flat top, with 7 x 7 bumps of this share of it."""
    diameter_um, contrast, pitch_um = 12.0, 0.027, 1.2
    y_um, x_um = (np.indices((7, 7)).reshape(2, -1) - 3) * pitch_um
    chords_um = np.sqrt(diameter_um**2 - 4 * (y_um**2 + x_um**2))
    rows = np.broadcast_arrays(0, y_um, x_um, pitch_um, bump_height * contrast * chords_um / pitch_um)
    return phantoms.Sphere(diameter_um, MEDIUM_INDEX + contrast, inclusions=np.transpose(rows), shape=scope.field_shape)


def _evaluations(cells: CellSet, seed: int) -> dict[str, learn.Evaluation]:
    return {
        title: learn.evaluate(
            learn.classifier(name, **settings), cells, positive="wbc", learning_curve=title == HOG, seed=seed
        )
        for title, (name, settings) in CLASSIFIERS.items()
    }


def _figures(evaluations: dict[str, learn.Evaluation]) -> dict[str, Any]:
    kept = "sensitivity", "specificity", "accuracy", "auc", "intervals"
    return {title: {name: each.metrics[name] for name in kept} for title, each in evaluations.items()}


def _statistics(cells: CellSet, by: str) -> dict[str, dict[str, float]]:
    rows = np.array(
        [statistics(normalised_opl(each.opl_um, each.mask, each.pixel_um, by), each.mask) for each in cells.cells]
    )
    return {
        label: dict(zip(STATISTICS, rows[cells.labels == label].mean(axis=0).tolist(), strict=True))
        for label in ("wbc", "cancer")
    }


def _decisions(model: Any, cells: list[list[learn.CellImage]]) -> np.ndarray:
    """`(cell, setting)`; positive for a white blood cell."""
    return np.array([model.decision_function(row) for row in cells])


def _bumps(disturbed: dict[str, Any], models: dict[str, Any]) -> dict[str, Any]:
    curves = {}
    shown, training = (
        {"the sphere": "sphere", "white blood cells": "cells"},
        {"natural": "n-step", "matched": "matched"},
    )
    for (what, phantom), (sizes, trained) in itertools.product(shown.items(), training.items()):
        values = _decisions(models[trained], disturbed[phantom]).mean(axis=0)
        after = int(np.argmax(values * values[0] < 0))
        share = values[after - 1] / (values[after - 1] - values[after])
        crossing = float(np.interp(share, [0, 1], BUMP_HEIGHTS[after - 1 : after + 1])) if after else None
        curves[f"{what}, trained on {sizes} sizes"] = {"decisions": values.tolist(), "crossing": crossing}
    return {"heights": BUMP_HEIGHTS, "curves": curves}


def _rotation(cells: list[list[learn.CellImage]], model: Any) -> dict[str, Any]:
    values = _decisions(model, cells)
    changed = np.ptp(np.sign(values), axis=1) > 0
    return {
        "angles_deg": ANGLES_DEG,
        "decisions": values.tolist(),
        "scatter": float(values.std(axis=1, ddof=1).mean()),
        "changed_class": int(changed.sum()),
    }


def _defocus(cells: list[list[learn.CellImage]], labels: np.ndarray, model: Any) -> dict[str, Any]:
    values = _decisions(model, cells)
    wbc, cancer = values[labels == "wbc"], values[labels == "cancer"]
    figures = {"sensitivity": (wbc > 0), "specificity": (cancer < 0), "cancer_decision": cancer, "wbc_decision": wbc}
    return {"focus_um": FOCI_UM, "cells": len(values)} | {
        name: each.mean(axis=0).tolist() for name, each in figures.items()
    }
