"""Stratified folds that keep each group whole."""

from typing import Any

import numpy as np

from qpmsim import InputError
from qpmsim.checks import Number

Folds = list[tuple[np.ndarray, np.ndarray]]


def tallies(labels: Any, groups: Any) -> tuple[np.ndarray, np.ndarray]:
    """How many cells of each class each group has, and each cell's row of that table."""
    classes, rows = (np.unique(each, return_inverse=True)[1] for each in (labels, groups))
    table = np.zeros((rows.max() + 1, classes.max() + 1), int)
    np.add.at(table, (rows, classes), 1)
    return table, rows


def grouped_folds(labels: Any, groups: Any, count: int = 5, seed: int = 0) -> Folds:
    """Pairs of training and test indices: scikit-learn's `cv`. With fewer groups than `count`, one fold for each.

    Each group, in a random order that takes rare classes first, goes to the fold that has least of its classes.
    """
    table, rows = tallies(labels, groups)
    held = table > 0
    if (holders := held.sum(axis=0)).min() < 2:
        label = np.unique(labels)[holders.argmin()]
        group = np.asarray(groups)[np.asarray(labels) == label][0]
        raise InputError(
            f"all the cells of `{label}` are in one group, `{group}`, so none is left to test on; "
            "each class needs cells from two or more images or groups"
        )
    count = min(int(Number(2, whole=True)("folds", count)), len(table))
    order = np.random.default_rng(seed).permutation(len(table))
    order = order[np.argsort(np.where(held, holders, np.inf).min(axis=1)[order], kind="stable")]
    taken, places = np.zeros((count, table.shape[1])), np.zeros(len(table), int)
    for group in order:
        places[group] = np.lexsort([taken.sum(axis=1), taken @ (held[group] / holders), taken.any(axis=1)])[0]
        taken[places[group]] += held[group]
    if ((taken > 0).sum(axis=0) < 2).any():
        raise InputError(
            "these groups cannot be split so that every fold is trained on every class; ask for more folds"
        )
    return [(np.flatnonzero(places[rows] != fold), np.flatnonzero(places[rows] == fold)) for fold in range(count)]


def inner_folds(labels: Any, groups: Any, count: int = 3) -> Folds:
    """For choosing a setting; none where the groups are too few."""
    try:
        return grouped_folds(labels, groups, count)
    except InputError:
        return []
