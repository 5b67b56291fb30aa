"""The report of a cross-validation."""

from collections.abc import Iterator

import numpy as np

from learn.classifiers.discriminant import Morphology
from learn.classifiers.svm import HogSvm, StatsSvm, window_of
from learn.evaluation.metrics import METRICS, margins
from learn.evaluation.validation import Evaluation
from learn.features.hog import hog
from learn.features.morphology import named_measures
from learn.features.normalised import STATISTICS
from qpmlab.reports import plots
from qpmlab.reports.glyphs import glyphs
from qpmlab.reports.page import Picture, Section, drawing, page, picture, with_interval

MOST_EMBEDDED, MOST_CLASSES_DRAWN = 600, 6
_NAMES = {"f1": "F1", "auc": "AUC"}


def evaluation_report(found: Evaluation, name: str) -> str:
    metrics = found.metrics
    lead = (
        f"Tested on {metrics['tested_on']} in {metrics['groups']:,} groups, by {metrics['folds']} folds that keep each "
        "group whole. Every cell is scored by a model that saw nothing of its group."
    )
    about = (
        "From sensitivity on, each figure is the mean over the classes, each against the rest."
        if found.positive is None
        else f"The positive class is {metrics['positive']}."
    )
    columns = {name: metrics, "Size and mass": metrics["baseline"], "Difference": metrics["over_baseline"]}
    columns |= {"Noise around the cell": metrics["noise_control"]}
    table = [["", *columns]] + [
        [_NAMES.get(metric, metric.replace("_", " ").capitalize())]
        + [with_interval(column[metric], column["intervals"][metric]) for column in columns.values()]
        for metric in METRICS
    ]
    with drawing():
        sections = [
            Section("Figures", f"{about} In brackets are 95 % intervals, from resampling whole groups.", table),
            Section("Errors", pictures=list(_errors(found))),
            Section("Learning", pictures=list(_learning(found, name))),
            Section("What the model sees", "These are of the first fold's model.", pictures=list(_insides(found))),
        ]
    return page(f"Evaluation of {name}", lead, metrics["notes"], sections)


def _errors(found: Evaluation) -> Iterator[Picture]:
    numbers = range(len(found.classes)) if found.positive is None else [found.positive]
    ours = {str(found.classes[at]): (found.truth == at, margins(found.scores, at)) for at in numbers}
    baselines = [(found.truth == at, margins(found.baseline_scores, at)) for at in numbers]
    for det, kind in ((False, "ROC"), (True, "DET")):
        yield picture(plots.trade_off(ours, baselines, det), f"{kind} curves; dotted, those of size and mass alone.")
    if found.positive is None:
        values = np.stack([margin for _, margin in ours.values()])[found.truth, np.arange(len(found.truth))]
        name, caption = (
            "lead of the true class",
            "Decision values. Cells left of the line were taken for another class.",
        )
    else:
        values, name = margins(found.scores, found.positive), "decision value"
        caption = f"Decision values. Cells right of the line were taken for {found.classes[found.positive]}."
    yield picture(plots.histograms(values, found.tested.labels, name, line=0), caption)
    yield picture(
        plots.confusion_matrix(np.array(found.metrics["confusion"]), found.classes.tolist()),
        "The confusion matrix, in cells.",
    )


def _learning(found: Evaluation, name: str) -> Iterator[Picture]:
    curve = found.learning_curve
    series = {name: curve["balanced_accuracy"], "size and mass": curve["baseline"]}
    figure = plots.lines(curve["training_cells"], series, xlabel="training cells", ylabel="balanced accuracy")
    yield picture(figure, "The learning curve: each fold trained on part of its cells, a group at a time.")
    curves = getattr(found.model, "curves_", {})
    for kind in ("loss", "accuracy"):
        if series := {key.replace("_", " "): values for key, values in curves.items() if key.endswith(kind)}:
            yield picture(
                plots.lines(curves["epoch"], series, xlabel="epoch", ylabel=kind),
                f"The first fold's {kind} in training.",
            )


def _insides(found: Evaluation) -> Iterator[Picture]:
    model, classes = found.model, found.classes.tolist()
    # A network has shaped its features to its own training cells, so those would flatter it.
    learned = hasattr(model, "curves_")
    shown = found.tested[found.folds == 0] if learned else found.tested
    shown = shown[np.random.default_rng(0).permutation(len(shown))[:MOST_EMBEDDED]]
    if len(shown) > 3:
        features = (model.features(shown.cells) - getattr(model, "mean_", 0)) / getattr(model, "scale_", 1)
        kind = "t-SNE of the features" if features.shape[1] > 2 else "The features themselves, too few for t-SNE,"
        yield picture(
            plots.embedding(features, shown.labels), f"{kind} of {shown.description}{' that it never saw' * learned}."
        )

    favoured = classes[1:] if len(classes) == 2 else classes
    if isinstance(model, StatsSvm):
        yield picture(plots.weight_bars(model.coef_, STATISTICS, favoured), "The weight vector.")
    if isinstance(model, Morphology):
        names, weights = list(named_measures(shown.cells[0], model.pixel_um_)), model.coef_ - model.coef_.mean(axis=0)
        caption = "The largest weights, for a standard deviation of each measure."
        yield picture(plots.weight_bars(weights[-len(favoured) :], names, favoured), caption)

    normalisation = getattr(model, "normalisation", "path-length")
    drawn, titles, windows = classes[:MOST_CLASSES_DRAWN], [], []
    for number, label in enumerate(drawn):
        members = np.flatnonzero(found.truth == number)
        members = members[np.argsort(-margins(found.scores, number)[members])]
        for at in members[np.linspace(0, len(members) // 2, max(6 // len(drawn), 1)).astype(int)]:
            titles.append(label)
            windows.append(window_of(found.tested.cells[at], model.pixel_um_, normalisation))
    caption = "HOG of each class, from its clearest cell to its median one. A line is a direction of the gradient."
    yield picture(glyphs(titles, hog(np.array(windows)), np.array(windows)), caption)
    if isinstance(model, HogSvm):
        weights = np.concatenate([-model.coef_, model.coef_]) if len(classes) == 2 else model.coef_
        yield picture(
            glyphs(drawn, weights[: len(drawn)].clip(0)), "The weight vector: the gradients that speak for each class."
        )
