"""Evaluations and studies, from files to a folder with their figures and a report."""

from pathlib import Path
from typing import Any

import learn
from qpmlab.jobs.lessons import Paths, lesson
from qpmlab.jobs.options import given
from qpmlab.jobs.prediction import prediction_rows
from qpmlab.reports.files import METRICS, REPORT, result_files, write_metrics
from qpmsim.files.manifest import write_rows

PREDICTIONS = "predictions.csv"


def evaluate_files(
    datasets: Paths,
    output: str | Path,
    model: str = "morphology",
    *,
    seed: int = 0,
    overwrite: bool = False,
    **options: Any,
) -> str:
    """`options` are those of `train_files`, and `folds`, `positive` and `learning_curve`."""
    from qpmlab.reports.evaluation import evaluation_report

    settings = {name: value for name, value in options.items() if value is not None} | {"seed": seed}
    method = given(options, ("folds", "positive", "learning_curve"))
    inputs, classifier, augmenter = lesson(datasets, model, seed, options)
    with result_files(Path(output), (METRICS, REPORT, PREDICTIONS), overwrite, inputs.files) as paths:
        found = learn.evaluate(classifier, inputs.cells(), augmenter=augmenter, seed=seed, verbose=True, **method)
        metrics: dict[str, Any] = {"model": model} | found.metrics | {"settings": settings}
        write_metrics(paths[METRICS], metrics)
        paths[REPORT].write_text(evaluation_report(found, model), encoding="utf-8")
        rows = prediction_rows(found.tested, found.model, found.scores)
        write_rows(paths[PREDICTIONS], (row | {"fold": int(fold)} for row, fold in zip(rows, found.folds, strict=True)))

    def figures(of: dict[str, Any]) -> str:
        low, high = of["intervals"]["balanced_accuracy"]
        return f"balanced accuracy {of['balanced_accuracy']:.3f} ({low:.3f} to {high:.3f}), AUC {of['auc']:.3f}"

    tested = f"{metrics['tested_on']} in {metrics['groups']:,} groups, {metrics['folds']} folds{inputs.remarks}"
    lines = [f"{model}: {figures(metrics)}", f"size and mass alone: {figures(metrics['baseline'])}"]
    return "\n".join([f"{Path(output) / REPORT}: {tested}", *lines, *metrics["notes"]])


def study_files(
    datasets: Paths,
    output: str | Path,
    model: str = "alexnet",
    *,
    seed: int = 0,
    overwrite: bool = False,
    **options: Any,
) -> str:
    """`options` are those of `train_files`, and `sizes` and `draws`."""
    from qpmlab.reports.study import study_report

    method = given(options, ("sizes", "draws"))
    inputs, classifier, augmenter = lesson(datasets, model, seed, options)
    with result_files(Path(output), (METRICS, REPORT), overwrite, inputs.files) as paths:
        study = learn.augmentation_study(
            inputs.cells(), classifier, augmenter=augmenter, seed=seed, verbose=True, **method
        )
        write_metrics(paths[METRICS], {"model": model, "seed": seed} | study)
        paths[REPORT].write_text(study_report(study, model), encoding="utf-8")
    lines = [
        f"{row['cells_a_class']:4} a class, {row['arm']}: {row['balanced_accuracy']:.3f}" for row in study["results"]
    ]
    return "\n".join(
        [f"{Path(output) / REPORT}: balanced accuracy on {study['tested_on']}{inputs.remarks}", *lines, *study["notes"]]
    )
