"""Training from files to a model file."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import learn
import qpmsim
from learn.storage import OtherRunError
from qpmlab.jobs.lessons import Inputs, Paths, lesson
from qpmlab.jobs.options import given
from qpmsim.files.manifest import write_rows
from qpmsim.files.output import check_output, whole_file


def train_files(
    datasets: Paths,
    output: str | Path,
    model: str = "morphology",
    *,
    seed: int = 0,
    overwrite: bool = False,
    **options: Any,
) -> str:
    """`options` are the command's: for reading maps, for augmentation, and the classifier's settings."""
    inputs, classifier, augmenter = lesson(datasets, model, seed, options)
    resumable = "checkpoint" in classifier.get_params()
    curves = Path(f"{output}.curves.csv")
    for path in [output, curves][: 1 + resumable]:
        check_output(Path(path), overwrite, [*inputs.files, getattr(classifier, "pretrained", None) or ""])
    cells = inputs.cells() if augmenter is None else augmenter.expand(inputs.cells(), verbose=True)

    def train(checkpoint: Path) -> Any:
        classifier.set_params(checkpoint=checkpoint, verbose=True).fit(cells.cells, cells.labels, cells.groups)
        return classifier.set_params(checkpoint=None, verbose=False)

    said = (
        f"{output}: {model} for {', '.join(sorted(set(cells.labels)))}, trained on {cells.description}{inputs.remarks}"
    )
    if not resumable:
        classifier.fit(cells.cells, cells.labels, cells.groups).save(output, overwrite=overwrite)
        return said
    _train_and_save(train, output, overwrite)
    with whole_file(curves, overwrite) as partial:
        columns = classifier.curves_
        write_rows(partial, (dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)))
    return f"{said}\nCurves: {curves}"


def pretrain_file(output: str | Path, *, overwrite: bool = False, **options: Any) -> str:
    """`options` are those of `learn.pretrain`."""
    check_output(Path(output), overwrite)
    settings = given(options)
    view = _train_and_save(
        lambda checkpoint: learn.pretrain(**settings, checkpoint=checkpoint, verbose=True), output, overwrite
    ).view
    return f"{output}: an AlexNet pretrained on synthetic cells, which sees {view.field_um:g} µm on {view.side} pixels"


def train_solver_file(
    scope: str | Path, output: str | Path, datasets: Paths | None = None, *, overwrite: bool = False, **options: Any
) -> str:
    """`options` are those of `learn.train_solver`, and for reading maps."""
    inputs, microscope = Inputs(datasets or [], options, labelled=False), qpmsim.load_microscope(scope)
    check_output(Path(output), overwrite, [*inputs.files, scope])
    cells, settings = inputs.cells().cells, given(options)
    solver = _train_and_save(
        lambda checkpoint: learn.train_solver(microscope, cells, **settings, checkpoint=checkpoint, verbose=True),
        output,
        overwrite,
    )
    return (
        f"{output}: a reconstruction for {scope}, trained on {solver.trained_on}{inputs.remarks}; "
        f"its error on the last synthetic fields was {solver.curves['rmse_nm'][-1]:.1f} nm"
    )


def _train_and_save(train: Callable[[Path], Any], output: str | Path, overwrite: bool) -> Any:
    """The checkpoint lies beside the model until that is saved."""
    checkpoint = Path(f"{output}.checkpoint")
    try:
        trained = train(checkpoint)
    except OtherRunError:
        if not overwrite:
            raise
        checkpoint.unlink()
        trained = train(checkpoint)
    trained.save(output, overwrite=overwrite)
    checkpoint.unlink(missing_ok=True)
    return trained
