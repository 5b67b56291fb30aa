"""A table of each cell's class, for a dataset of any length."""

import collections
import itertools
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import scipy

import learn
from learn.classifiers.base import decisions
from learn.datasets import Sample, samples_in
from qpmlab.jobs.lessons import Inputs, Paths
from qpmsim.files.manifest import write_rows
from qpmsim.files.output import check_output, whole_file

_AT_ONCE = 320


def predict_files(
    model: str | Path, datasets: Paths, output: str | Path, *, overwrite: bool = False, **reading: Any
) -> str:
    """`reading` holds the options of `qpmsim.load_map`."""
    classifier = learn.load_model(model)
    inputs = Inputs(datasets, reading, labelled=False, intensity=getattr(classifier, "input", "") == "intensity")
    check_output(Path(output), overwrite, [*inputs.files, model], (".csv",))
    samples = samples_in(inputs.sources, inputs.slow)
    counts = collections.Counter()

    def rows() -> Iterator[dict[str, Any]]:
        while some := list(itertools.islice(samples, _AT_ONCE)):
            scores = classifier.scores([sample.cell for sample in some])
            counts.update(classifier.classes_[scores.argmax(axis=1)].tolist())
            yield from prediction_rows(some, classifier, scores)

    with whole_file(Path(output), overwrite) as partial:
        write_rows(partial, rows())
    found = ", ".join(f"{counts[label]:,} {label}" for label in classifier.classes_.tolist())
    return f"{output}: {counts.total():,} cells: {found}{inputs.remarks}"


def prediction_rows(samples: Iterable[Sample], classifier: Any, scores: np.ndarray) -> Iterator[dict[str, Any]]:
    classes = classifier.classes_.tolist()
    columns = {"decision": decisions(scores)} if len(classes) == 2 else _by_class("decision", classes, scores)
    if hasattr(classifier, "predict_proba"):
        columns |= _by_class("probability", classes, scipy.special.softmax(scores, axis=1))
    for index, (cell, label, group, _, source) in enumerate(samples):
        y_um, x_um = cell.centre_um.round(2).tolist()
        yield (
            {"path": source, "cell": cell.number, "label": classes[scores[index].argmax()]}
            | {name: float(f"{values[index]:.6g}") for name, values in columns.items()}
            | {"given_label": label, "group": group, "y_um": y_um, "x_um": x_um, "border": int(cell.border)}
        )


def _by_class(name: str, classes: list[str], values: np.ndarray) -> dict[str, np.ndarray]:
    return {f"{name}_{label}": column for label, column in zip(classes, values.T, strict=True)}
