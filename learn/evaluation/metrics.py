"""Figures of merit, with intervals from resampling whole groups."""

from collections.abc import Callable, Iterator

import numpy as np

from learn.evaluation.folds import tallies
from qpmsim.checks import Value

METRICS = ("accuracy", "balanced_accuracy", "sensitivity", "specificity", "precision", "recall", "f1", "auc")
RESAMPLES = 1000


def confusion(truth: np.ndarray, found: np.ndarray, classes: int, weights: np.ndarray | None = None) -> np.ndarray:
    """A row for each true class, and a column for each predicted one."""
    return np.bincount(truth * classes + found, weights, classes**2).reshape(classes, classes)


def scorer(truth: np.ndarray, scores: np.ndarray, positive: int | None) -> Callable[[np.ndarray], np.ndarray]:
    """A function from the cells' weights to the `METRICS`: the `positive` class's, or else the classes' mean."""
    classes, found = scores.shape[1], scores.argmax(axis=1)
    chosen = list(range(classes)) if positive is None else [positive]
    ranks = [np.unique(margins(scores, number), return_inverse=True)[1] for number in chosen]

    def auc(members: np.ndarray, rank: np.ndarray, weights: np.ndarray) -> float:
        ours, others = np.bincount(rank, weights * members), np.bincount(rank, weights * ~members)
        return _ratio(ours @ (np.cumsum(others) - others / 2), ours.sum() * others.sum())

    def figures(weights: np.ndarray) -> np.ndarray:
        table = confusion(truth, found, classes, weights)
        hits, actual, claimed = np.diag(table), table.sum(axis=1), table.sum(axis=0)
        recall, others = _ratio(hits, actual), table.sum() - actual
        each = [
            recall,
            1 - _ratio(claimed - hits, others),
            _ratio(hits, claimed),
            recall,
            _ratio(2 * hits, actual + claimed),
        ]
        aucs = [auc(truth == number, rank, weights) for number, rank in zip(chosen, ranks, strict=True)]
        return np.array(
            [hits.sum() / table.sum(), recall.mean(), *np.array(each)[:, chosen].mean(axis=1), np.mean(aucs)]
        )

    return figures


def margins(scores: np.ndarray, number: int) -> np.ndarray:
    """How far one class leads the best of the others; positive where it is predicted."""
    return scores[:, number] - np.delete(scores, number, axis=1).max(axis=1)


def _ratio(part: Value, whole: Value) -> Value:
    return part / np.maximum(whole, 1e-12)


def resampled(truth: np.ndarray, groups: np.ndarray, seed: int = 0, count: int = RESAMPLES) -> Iterator[np.ndarray]:
    """Weights for the cells: groups drawn with replacement, from among those that hold the same classes.

    It draws one fewer than there are and scales the weights up, without which few groups give too narrow an interval.
    """
    (table, rows), rng = tallies(truth, groups), np.random.default_rng(seed)
    kinds = np.unique(table > 0, axis=0, return_inverse=True)[1]
    strata = [np.flatnonzero(kinds == kind) for kind in range(kinds.max() + 1)]
    if min(map(len, strata)) < 2:
        strata = [np.arange(len(table))]
    for _ in range(count):
        weights = np.zeros(len(table))
        for members in strata:
            drawn = np.bincount(rng.integers(len(members), size=len(members) - 1), minlength=len(members))
            weights[members] = drawn * len(members) / (len(members) - 1)
        yield weights[rows]


def interval(draws: np.ndarray) -> np.ndarray:
    """The middle 95 % along the first axis, as the last."""
    return np.moveaxis(np.quantile(draws, [0.025, 0.975], axis=0), 0, -1)
