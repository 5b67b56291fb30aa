"""The commands that train, apply and judge models. Each hands its options to a job by their names."""

from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

import qpmlab
from qpmlab.cli.options import (
    Folder,
    Overwrite,
    Scope,
    Seed,
    of_images,
    of_maps,
    run,
    sharing,
)

app = typer.Typer()

DATASET = "A generated dataset, a CSV manifest, or a folder for each class."
MODELS = "morphology, size-mass, hog-svm, stats-svm, diameter, mass-forest, alexnet or resnet18."

Datasets = Annotated[list[Path], Argument(metavar="DATASET...", help=f"{DATASET} Several are mixed.")]
ModelFile = Annotated[Path, Option("--output", "-o", help="The model file to write.")]
Model = Annotated[str, Option(help=MODELS)]
Pretrained = Annotated[str | None, Option(help="Networks: a file of weights to start from.")]
Side = Annotated[int | None, Option(help="Networks: the input's side, in pixels.")]
Width = Annotated[float | None, Option(help="AlexNet: its share of the full number of channels.")]
Steps = Annotated[int | None, Option(help="How long to train.")]


def of_models(
    normalisation: Annotated[str | None, Option(help="SVMs: OPL over path-length (default) or diameter.")] = None,
    input: Annotated[str | None, Option(help="Networks: phase (default) or intensity.")] = None,
    pretrained: Pretrained = None,
    paper: Annotated[
        bool, Option("--paper", help="AlexNet: 227 px, full width, batch 5, rate 0.0005, 50 epochs.")
    ] = False,
    epochs: Annotated[float | None, Option(help="Networks: passes over the cells.")] = None,
    side: Side = None,
    width: Width = None,
    batch: Annotated[int | None, Option(help="Networks: cells in a step.")] = None,
    rate: Annotated[float | None, Option(help="Networks: the peak learning rate.")] = None,
    validation: Annotated[float | None, Option(help="Networks: the share of groups held out for the curves.")] = None,
    augment: Annotated[
        bool, Option("--augment", help="Augment the training cells; the next options imply it.")
    ] = False,
) -> None:
    """For a classifier that is trained."""


def of_copies(
    copies: Annotated[int | None, Option(help="Deformed and re-imaged copies of each cell; 4 by default.")] = None,
    fitted: Annotated[int | None, Option(help="New cells for each class, from a population fitted to it.")] = None,
    defocus_um: Annotated[float | None, Option(help="The most defocus in a copy; 6 by default.")] = None,
    noise_um: Annotated[float | None, Option(help="The most noise in a copy; 0.006 by default.")] = None,
    scope: Annotated[str | None, Option(help="Image the copies through this microscope, and reconstruct them.")] = None,
) -> None:
    """For augmentation."""


@app.command()
@sharing(of_copies, of_maps, of_images)
def augment(
    datasets: Datasets,
    output: Folder,
    deformation: Annotated[float | None, Option(help="From 0 for none to 2; 1 by default.")] = None,
    method: Annotated[str | None, Option(help="The reconstruction, with --scope.")] = None,
    measured_with: Annotated[str | None, Option(help="The maps' own microscope, whose blur is undone first.")] = None,
    seed: Seed = 0,
    overwrite: Overwrite = False,
    **shared: Any,
) -> None:
    """Write a dataset's cells with deformed, re-imaged copies of them."""
    run(qpmlab.jobs.augment_files, locals())


@app.command()
@sharing(of_models, of_copies, of_maps, of_images)
def train(
    datasets: Datasets,
    output: ModelFile,
    model: Model = "morphology",
    seed: Seed = 0,
    overwrite: Overwrite = False,
    **shared: Any,
) -> None:
    """Train a classifier. After an interruption, the same command resumes a network's training."""
    run(qpmlab.jobs.train_files, locals())


@app.command()
@sharing(of_maps, of_images)
def predict(
    model: Annotated[Path, Argument(help="A file from train.")],
    datasets: Annotated[list[Path], Argument(metavar="DATASET...", help=f"{DATASET} Or images, or a folder of them.")],
    output: Annotated[Path, Option("--output", "-o", help="The CSV file to write.")],
    overwrite: Overwrite = False,
    **shared: Any,
) -> None:
    """Classify each cell."""
    run(qpmlab.jobs.predict_files, locals())


@app.command()
@sharing(of_models, of_copies, of_maps, of_images)
def evaluate(
    datasets: Datasets,
    output: Folder,
    model: Model = "morphology",
    folds: Annotated[int, Option(help="How many; each keeps its groups whole.")] = 5,
    positive: Annotated[
        str | None, Option(help="Of two classes, the one to detect; by default the last by name.")
    ] = None,
    learning_curve: Annotated[bool, Option(help="Also train on an eighth, a quarter and a half.")] = True,
    seed: Seed = 0,
    overwrite: Overwrite = False,
    **shared: Any,
) -> None:
    """Cross-validate a classifier by group, and write metrics.json, predictions.csv and report.html."""
    run(qpmlab.jobs.evaluate_files, locals())


@app.command()
@sharing(of_maps, of_images)
def augmentation_study(
    datasets: Datasets,
    output: Folder,
    model: Model = "alexnet",
    sizes: Annotated[list[int] | None, Option("--size", help="Cells a class; repeat it. 5, 10, 20 and 40.")] = None,
    draws: Annotated[int, Option(help="How often each size is drawn.")] = 10,
    pretrained: Pretrained = None,
    seed: Seed = 0,
    overwrite: Overwrite = False,
    **shared: Any,
) -> None:
    """Compare ways to make the most of a few cells, and write metrics.json and report.html."""
    run(qpmlab.jobs.study_files, locals())


@app.command()
def pretrain(
    output: ModelFile,
    field_um: Annotated[float | None, Option(help="The width of the network's view of a cell; 64 by default.")] = None,
    side: Side = None,
    width: Width = None,
    steps: Steps = None,
    seed: Seed = 0,
    overwrite: Overwrite = False,
) -> None:
    """Pretrain an AlexNet on synthetic cells, for --pretrained."""
    run(qpmlab.jobs.pretrain_file, locals())


@app.command()
@sharing(of_maps, of_images)
def train_solver(
    scope: Scope,
    output: ModelFile,
    datasets: Annotated[list[Path] | None, Argument(metavar="[DATASET]...", help="Cells like yours.")] = None,
    steps: Steps = None,
    seed: Seed = 0,
    overwrite: Overwrite = False,
    **shared: Any,
) -> None:
    """Train a fast reconstruction for a through-focus microscope, for reconstruct --method."""
    run(qpmlab.jobs.train_solver_file, locals())
