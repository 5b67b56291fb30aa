"""Cross-validation by group, beside a baseline."""

import dataclasses
import functools
import math
from typing import TYPE_CHECKING, Any

import numpy as np
from sklearn.base import clone
from sklearn.utils.validation import has_fit_parameter

from learn.cells import Cells
from learn.classifiers.base import as_scores, refuse_one_class
from learn.classifiers.discriminant import BackgroundNoise, SizeAndMass
from learn.datasets import AUGMENTED, FITTED, MEASURED, SYNTHETIC, CellSet
from learn.evaluation.folds import grouped_folds, tallies
from learn.evaluation.metrics import METRICS, confusion, interval, resampled, scorer
from qpmsim import InputError
from qpmsim.checks import refuse_unknown
from qpmsim.progress import progress

if TYPE_CHECKING:
    from learn.augmentation.augmenter import Augmenter

SHARES = (1 / 8, 1 / 4, 1 / 2)
"""Of each fold's training cells, for the learning curve."""
FEW_GROUPS = 5
_CONFOUNDED = (
    "The noise around the cells alone reaches a balanced accuracy of {:.2f}, so class goes with experiment. "
    "That noise is within the cells too, and may flatter the classifier; --augment trains it to ignore noise."
)


@dataclasses.dataclass(frozen=True)
class Evaluation:
    """Each tested cell's scores, from the fold that left its group out."""

    tested: CellSet
    classes: np.ndarray
    positive: int | None
    """With two classes, the one that sensitivity and precision are about."""
    folds: np.ndarray
    scores: np.ndarray
    baseline_scores: np.ndarray
    """From size and mass."""
    control_scores: np.ndarray
    """From the noise around each cell."""
    learning_curve: dict[str, list[float]]
    model: Any
    """The first fold's."""
    notes: list[str]

    @property
    def truth(self) -> np.ndarray:
        return np.searchsorted(self.classes, self.tested.labels)

    @property
    def predicted(self) -> np.ndarray:
        return self.classes[self.scores.argmax(axis=1)]

    @functools.cached_property
    def metrics(self) -> dict[str, Any]:
        """What `metrics.json` holds."""
        truth = self.truth
        scorers = [
            scorer(truth, scores, self.positive) for scores in (self.scores, self.baseline_scores, self.control_scores)
        ]
        ours, baseline, control = (figures(np.ones(len(truth))) for figures in scorers)
        draws = np.array(
            [[figures(weights) for figures in scorers] for weights in resampled(truth, self.tested.groups)]
        )

        def named(figures: np.ndarray, draws: np.ndarray) -> dict[str, Any]:
            intervals = dict(zip(METRICS, interval(draws).tolist(), strict=True))
            return dict(zip(METRICS, figures.tolist(), strict=True)) | {"intervals": intervals}

        noise, notes = named(control, draws[:, 2]), self.notes
        if (
            MEASURED in self.tested.origins
            and noise["intervals"]["balanced_accuracy"][0] > 1 / len(self.classes) + 0.05
        ):
            notes = [*notes, _CONFOUNDED.format(noise["balanced_accuracy"])]
        return named(ours, draws[:, 0]) | {
            "noise_control": noise,
            "baseline": named(baseline, draws[:, 1]),
            "over_baseline": named(ours - baseline, draws[:, 0] - draws[:, 1]),
            "classes": self.classes.tolist(),
            "positive": None if self.positive is None else self.classes[self.positive].item(),
            "confusion": confusion(truth, self.scores.argmax(axis=1), len(self.classes)).tolist(),
            "tested_on": self.tested.description,
            "cells": len(truth),
            "groups": len(np.unique(self.tested.groups)),
            "folds": int(self.folds.max() + 1),
            "learning_curve": self.learning_curve,
            "notes": notes,
        }


def evaluate(
    model: Any,
    cells: CellSet,
    *,
    folds: int = 5,
    augmenter: "Augmenter | None" = None,
    positive: str | None = None,
    learning_curve: bool = True,
    seed: int = 0,
    verbose: bool = False,
) -> Evaluation:
    """`model` is any scikit-learn classifier of `CellImage`s. It is fitted, and cells are augmented, in each fold."""
    classes, notes = np.unique(cells.labels), []
    refuse_one_class(classes)
    if positive is not None:
        refuse_unknown([positive], classes.tolist(), "positive class")
        if len(classes) > 2:
            raise InputError(f"a positive class is for two classes, and there are {len(classes)}")
    if FITTED in cells.origins:
        cells = cells[cells.origins != FITTED]
        notes.append(
            "Fitted cells were left out, since the test cells had a part in them; --fitted makes them in each fold."
        )
    tested = testable(cells)
    splits = grouped_folds(tested.labels, tested.groups, folds, seed)
    notes += _notes(cells, tested, classes, len(splits), folds)

    shares = (*SHARES, 1.0) if learning_curve else (1.0,)
    scores, counts = np.zeros((3, len(shares), len(tested), len(classes))), np.zeros(len(shares))
    places, first = np.zeros(len(tested), int), None
    with progress(len(splits) * len(shares), 0, "fits", verbose) as reach:
        for fold, (_, test) in enumerate(splits):
            training, places[test] = cells[~np.isin(cells.groups, tested.groups[test])], fold
            for index, share in enumerate(shares):
                part = _share_of(training, share, np.random.default_rng([seed, fold]))
                counts[index] += np.isin(part.origins, tested.origins).sum() / len(splits)
                trained = fitted(model, part if augmenter is None else augmenter.expand(part, verbose and not fold))
                simple = [fitted(each, testable(part, 1)) for each in (SizeAndMass(), BackgroundNoise())]
                for which, each in enumerate([trained, *simple]):
                    scores[which, index, test] = scores_of(each, tested[test].cells)
                first = trained if fold == 0 else first
                reach(fold * len(shares) + index + 1)

    truth = np.searchsorted(classes, tested.labels)
    balanced = [[float(scorer(truth, each, None)(np.ones(len(truth)))[1]) for each in kind] for kind in scores]
    curve = {"training_cells": counts.round(1).tolist(), "balanced_accuracy": balanced[0], "baseline": balanced[1]}
    number = None if len(classes) > 2 else 1 if positive is None else classes.tolist().index(positive)
    return Evaluation(tested, classes, number, places, scores[0, -1], scores[1, -1], scores[2, -1], curve, first, notes)


def fitted(model: Any, cells: CellSet) -> Any:
    """A fresh copy of the model, fitted."""
    groups = {"groups": cells.groups} if has_fit_parameter(model, "groups") else {}
    return clone(model).fit(cells.cells, cells.labels, **groups)  # pyright: ignore[reportAttributeAccessIssue]


def scores_of(model: Any, cells: Cells) -> np.ndarray:
    return (
        as_scores(model.decision_function(cells)) if hasattr(model, "decision_function") else model.predict_proba(cells)
    )


def testable(cells: CellSet, least_groups: int = 2) -> CellSet:
    """The measured cells alone, if every class has enough of them; failing that, those that are not copies."""
    for origins in ([MEASURED], [MEASURED, SYNTHETIC]):
        chosen = cells[np.isin(cells.origins, origins)]
        if set(chosen.labels) == set(cells.labels) and _holders(chosen).min() >= least_groups:
            return chosen
    return cells


def _holders(cells: CellSet) -> np.ndarray:
    """How many groups hold each class."""
    return (tallies(cells.labels, cells.groups)[0] > 0).sum(axis=0)


def _notes(cells: CellSet, tested: CellSet, classes: np.ndarray, folds: int, asked: int) -> list[str]:
    notes = []
    if len(tested) < len(cells):
        others = cells[~np.isin(cells.origins, tested.origins)].description
        kept = "; a copy stays with its original's group" if AUGMENTED in cells.origins else ""
        notes.append(f"The {others} were only trained on{kept}.")
    if folds < asked:
        notes.append(f"There are only {folds} groups, fewer than the {asked} folds asked for, so each group is a fold.")
    for label, count in zip(classes, _holders(tested), strict=True):
        if count < max(folds, FEW_GROUPS):
            absent = "some folds test none of it, and " if count < folds else ""
            notes.append(f"`{label}` is in only {count} groups, so {absent}the intervals are rough.")
    return notes


def _share_of(cells: CellSet, share: float, rng: np.random.Generator) -> CellSet:
    """Of each class and origin, a group at a time, as a smaller experiment would have had."""
    if share == 1:
        return cells
    rows = tallies(cells.labels, cells.groups)[1]
    order = np.argsort(rng.permutation(rows.max() + 1)[rows] + rng.random(len(cells)))
    kinds = np.char.add(cells.origins, cells.labels)[order]
    strata = (order[kinds == kind] for kind in np.unique(kinds))
    return cells[np.concatenate([each[: max(2, math.ceil(share * len(each)))] for each in strata])]
