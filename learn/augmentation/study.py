"""Whether augmentation helps: models trained on a few measured cells, and tested on those of other groups."""

import dataclasses
import tempfile
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.base import clone

from learn.augmentation.augmenter import Augmenter
from learn.classifiers.discriminant import Morphology
from learn.datasets import AUGMENTED, CellSet, Sample
from learn.evaluation.folds import grouped_folds
from learn.evaluation.metrics import interval, resampled
from learn.evaluation.validation import fitted, testable
from learn.networks.pretraining import pretrain
from learn.networks.views import turned
from qpmsim import InputError
from qpmsim.checks import Number
from qpmsim.progress import progress

SIZES = (5, 10, 20, 40)
REFERENCE = "flips and turns"
STEPS = 500
"""For every network that starts afresh, so that no arm wins by training for longer."""
MOST_TESTED = 100
"""Cells of a class in each draw."""

Arm = Callable[[CellSet], Any]


def augmentation_study(
    cells: CellSet,
    model: Any,
    *,
    sizes: Sequence[int] = SIZES,
    draws: int = 10,
    augmenter: Augmenter | None = None,
    seed: int = 0,
    verbose: bool = False,
) -> dict[str, Any]:
    """Each arm's balanced accuracy at each number of cells a class, and by how much it cuts the error of `REFERENCE`.

    An AlexNet's `pretrained` is used by the pretraining arms alone; without it, a network is pretrained first.
    """
    cells, draws = testable(cells), int(Number(2, 1000, whole=True)("draws", draws))
    sizes = sorted(set(Number(2, whole=True, shape=(-1,))("sizes", sizes).tolist()))
    splits = [_split(cells, seed, draw) for draw in range(draws)]
    most = min(len(members) for training, _ in splits for members in training)
    if sizes[0] > most:
        raise InputError(f"a class has only {most} cells to train on in some draws, fewer than {sizes[0]}")
    notes = [f"{size} cells a class were left out: some draws have only {most}." for size in sizes if size > most]
    sizes = [size for size in sizes if size <= most]

    with tempfile.TemporaryDirectory() as folder:
        arms = dict(_arms(model, augmenter or Augmenter(copies=8, seed=seed), Path(folder), seed, verbose))
        hits = np.zeros((len(sizes), len(arms), draws, len(cells)), bool)
        with progress(len(sizes) * draws * len(arms), 0, "fits", verbose) as reach:
            for done, (size, draw, arm) in enumerate(np.ndindex(len(sizes), draws, len(arms)), 1):
                training, test = splits[draw]
                trained = list(arms.values())[arm](cells[np.concatenate([each[: sizes[size]] for each in training])])
                hits[size, arm, draw, test] = trained.predict(cells[test].cells) == cells.labels[test]
                reach(done)

    accuracies = _balanced_accuracies(hits, [test for _, test in splits], cells, seed)
    errors = np.maximum(1 - accuracies, 1e-9)
    cuts = 1 - errors / errors[..., [list(arms).index(REFERENCE)]]
    rows = [
        {"cells_a_class": sizes[size], "arm": list(arms)[arm]}
        | {name: float(each[0, size, arm]) for name, each in (("balanced_accuracy", accuracies), ("error_cut", cuts))}
        | {
            "intervals": {
                "balanced_accuracy": interval(accuracies[1:, size, arm]).tolist(),
                "error_cut": interval(cuts[1:, size, arm]).tolist(),
            }
        }
        for size, arm in np.ndindex(len(sizes), len(arms))
    ]
    return {"results": rows, "draws": draws, "tested_on": cells.description, "notes": notes}


def _split(cells: CellSet, seed: int, draw: int) -> tuple[list[np.ndarray], np.ndarray]:
    """Each class's training cells in a random order, and the test cells, from a third of the groups."""
    rng, classes = np.random.default_rng([seed, draw]), np.unique(cells.labels)
    folds = grouped_folds(cells.labels, cells.groups, 3, seed * 1000 + draw // 3)
    training, test = (
        [rng.permutation(side[cells.labels[side] == label]) for label in classes] for side in folds[draw % len(folds)]
    )
    return training, np.concatenate([each[:MOST_TESTED] for each in test])


def _arms(model: Any, augmenter: Augmenter, folder: Path, seed: int, verbose: bool) -> Iterator[tuple[str, Arm]]:
    settings, alexnet = model.get_params(), getattr(model, "name", "") == "alexnet"

    def arm(expand: Callable[[CellSet], CellSet], **changes: Any) -> Arm:
        def train(cells: CellSet) -> Any:
            cells, fresh = expand(cells), {"pretrained": None} if alexnet else {}
            if alexnet and "pretrained" not in changes and settings["epochs"] is None:
                fresh["epochs"] = STEPS * settings["batch"] / len(cells)
            return fitted(clone(model).set_params(**fresh | changes), cells)  # pyright: ignore[reportAttributeAccessIssue]

        return train

    def as_they_are(cells: CellSet) -> CellSet:
        return cells

    turns_itself = "turns" in settings
    yield "real only", arm(as_they_are, **{"turns": False} if turns_itself else {})
    yield REFERENCE, arm(as_they_are if turns_itself else _with_turns)
    yield "physical augmentation", arm(augmenter.expand)
    yield "fitted population", arm(dataclasses.replace(augmenter, copies=0, fitted=augmenter.fitted or 40).expand)
    if alexnet:
        if (pretrained := settings["pretrained"]) is None:
            pretrain(width=settings["width"], seed=seed, verbose=verbose).save(pretrained := folder / "pretrained")
        yield "synthetic pretraining", arm(as_they_are, pretrained=pretrained)
        yield "pretraining and physical", arm(augmenter.expand, pretrained=pretrained)
    if not isinstance(model, Morphology):
        yield "morphology, real only", lambda cells: fitted(Morphology(), cells)


def _with_turns(cells: CellSet) -> CellSet:
    def turn(sample: Sample, way: int) -> Sample:
        images = {name: getattr(sample.cell, name) for name in ("opl_um", "mask", "intensity")}
        changes = {name: turned(image, way) for name, image in images.items() if image is not None}
        return sample._replace(cell=dataclasses.replace(sample.cell, **changes, derived=True), origin=AUGMENTED)

    return cells + CellSet.of(turn(sample, way) for sample in cells for way in range(1, 8))


def _balanced_accuracies(hits: np.ndarray, tests: list[np.ndarray], cells: CellSet, seed: int) -> np.ndarray:
    """`(1 + resample, size, arm)`. The draws share their groups, so resampling only them would claim too much."""
    truth, rng = np.unique(cells.labels, return_inverse=True)[1], np.random.default_rng(seed)
    members = np.eye(truth.max() + 1)[truth]
    shares = np.zeros(hits.shape[-2:])
    for draw, test in enumerate(tests):
        shares[draw, test] = 1 / np.bincount(truth[test])[truth[test]]

    def balanced(by_draw: np.ndarray, by_cell: np.ndarray) -> np.ndarray:
        weights = (by_draw[:, None] * by_cell + 1e-9) * shares  # A resample can miss every test cell of a class.
        return (np.einsum("sadc,dc->sac", hits, weights) @ members / (weights.sum(axis=0) @ members)).mean(axis=-1)

    even = np.full(len(tests), 1 / len(tests))
    again = [balanced(rng.multinomial(len(tests), even), weights) for weights in resampled(truth, cells.groups, seed)]
    return np.array([balanced(even, np.ones(len(cells))), *again])
