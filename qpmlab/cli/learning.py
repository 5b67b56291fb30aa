"""The commands that train, apply and judge models. Each hands its options to a job by their names."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

import qpmlab
from qpmlab.cli.options import Folder, Overwrite, Passes, PixelUm, Scope, Seed, Unit, WavelengthUm

app = typer.Typer()

DATASET = "A generated dataset, a CSV manifest, or a folder for each class."
MODELS = "morphology, size-mass, hog-svm, stats-svm, diameter, mass-forest, alexnet or resnet18."

Datasets = Annotated[list[Path], Argument(metavar="DATASET...", help=f"{DATASET} Several are mixed.")]
ModelFile = Annotated[Path, Option("--output", "-o", help="The model file to write.")]
Model = Annotated[str, Option(help=MODELS)]
Normalisation = Annotated[str | None, Option(help="SVMs: OPL over path-length (default) or diameter.")]
Input = Annotated[str | None, Option(help="Networks: phase (default) or intensity.")]
Pretrained = Annotated[str | None, Option(help="Networks: a file of weights to start from.")]
Paper = Annotated[bool, Option("--paper", help="AlexNet: 227 px, full width, batch 5, rate 0.0005, 50 epochs.")]
Epochs = Annotated[float | None, Option(help="Networks: passes over the cells.")]
Side = Annotated[int | None, Option(help="Networks: the input's side, in pixels.")]
Width = Annotated[float | None, Option(help="AlexNet: its share of the full number of channels.")]
Batch = Annotated[int | None, Option(help="Networks: cells in a step.")]
Rate = Annotated[float | None, Option(help="Networks: the peak learning rate.")]
Validation = Annotated[float | None, Option(help="Networks: the share of groups held out for the curves.")]
Steps = Annotated[int | None, Option(help="How long to train.")]

Augment = Annotated[bool, Option("--augment", help="Augment the training cells; the next options imply it.")]
Copies = Annotated[int | None, Option(help="Deformed and re-imaged copies of each cell; 4 by default.")]
Fitted = Annotated[int | None, Option(help="New cells for each class, from a population fitted to it.")]
DefocusUm = Annotated[float | None, Option(help="The most defocus in a copy; 6 by default.")]
NoiseUm = Annotated[float | None, Option(help="The most noise in a copy; 0.006 by default.")]
Through = Annotated[str | None, Option(help="Image the copies through this microscope, and reconstruct them.")]


@app.command()
def augment(
    datasets: Datasets,
    output: Folder,
    copies: Copies = None,
    fitted: Fitted = None,
    deformation: Annotated[float | None, Option(help="From 0 for none to 2; 1 by default.")] = None,
    defocus_um: DefocusUm = None,
    noise_um: NoiseUm = None,
    scope: Through = None,
    method: Annotated[str | None, Option(help="The reconstruction, with --scope.")] = None,
    measured_with: Annotated[str | None, Option(help="The maps' own microscope, whose blur is undone first.")] = None,
    seed: Seed = 0,
    unit: Unit = None,
    wavelength_um: WavelengthUm = None,
    passes: Passes = 1,
    pixel_um: PixelUm = None,
    overwrite: Overwrite = False,
) -> None:
    """Write a dataset's cells with deformed, re-imaged copies of them."""
    print(qpmlab.jobs.augment_files(**locals()))


@app.command()
def train(
    datasets: Datasets,
    output: ModelFile,
    model: Model = "morphology",
    normalisation: Normalisation = None,
    input: Input = None,
    pretrained: Pretrained = None,
    paper: Paper = False,
    epochs: Epochs = None,
    side: Side = None,
    width: Width = None,
    batch: Batch = None,
    rate: Rate = None,
    validation: Validation = None,
    augment: Augment = False,
    copies: Copies = None,
    fitted: Fitted = None,
    defocus_um: DefocusUm = None,
    noise_um: NoiseUm = None,
    scope: Through = None,
    seed: Seed = 0,
    unit: Unit = None,
    wavelength_um: WavelengthUm = None,
    passes: Passes = 1,
    pixel_um: PixelUm = None,
    overwrite: Overwrite = False,
) -> None:
    """Train a classifier. After an interruption, the same command resumes a network's training."""
    print(qpmlab.jobs.train_files(**locals()))


@app.command()
def predict(
    model: Annotated[Path, Argument(help="A file from train.")],
    datasets: Annotated[list[Path], Argument(metavar="DATASET...", help=f"{DATASET} Or images, or a folder of them.")],
    output: Annotated[Path, Option("--output", "-o", help="The CSV file to write.")],
    unit: Unit = None,
    wavelength_um: WavelengthUm = None,
    passes: Passes = 1,
    pixel_um: PixelUm = None,
    overwrite: Overwrite = False,
) -> None:
    """Classify each cell."""
    print(qpmlab.jobs.predict_files(**locals()))


@app.command()
def evaluate(
    datasets: Datasets,
    output: Folder,
    model: Model = "morphology",
    folds: Annotated[int, Option(help="How many; each keeps its groups whole.")] = 5,
    positive: Annotated[
        str | None, Option(help="Of two classes, the one to detect; by default the last by name.")
    ] = None,
    learning_curve: Annotated[bool, Option(help="Also train on an eighth, a quarter and a half.")] = True,
    normalisation: Normalisation = None,
    input: Input = None,
    pretrained: Pretrained = None,
    paper: Paper = False,
    epochs: Epochs = None,
    side: Side = None,
    width: Width = None,
    batch: Batch = None,
    rate: Rate = None,
    validation: Validation = None,
    augment: Augment = False,
    copies: Copies = None,
    fitted: Fitted = None,
    defocus_um: DefocusUm = None,
    noise_um: NoiseUm = None,
    scope: Through = None,
    seed: Seed = 0,
    unit: Unit = None,
    wavelength_um: WavelengthUm = None,
    passes: Passes = 1,
    pixel_um: PixelUm = None,
    overwrite: Overwrite = False,
) -> None:
    """Cross-validate a classifier by group, and write metrics.json, predictions.csv and report.html."""
    print(qpmlab.jobs.evaluate_files(**locals()))


@app.command()
def augmentation_study(
    datasets: Datasets,
    output: Folder,
    model: Model = "alexnet",
    sizes: Annotated[list[int] | None, Option("--size", help="Cells a class; repeat it. 5, 10, 20 and 40.")] = None,
    draws: Annotated[int, Option(help="How often each size is drawn.")] = 10,
    pretrained: Pretrained = None,
    seed: Seed = 0,
    unit: Unit = None,
    wavelength_um: WavelengthUm = None,
    passes: Passes = 1,
    pixel_um: PixelUm = None,
    overwrite: Overwrite = False,
) -> None:
    """Compare ways to make the most of a few cells, and write metrics.json and report.html."""
    print(qpmlab.jobs.study_files(**locals()))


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
    print(qpmlab.jobs.pretrain_file(**locals()))


@app.command()
def train_solver(
    scope: Scope,
    output: ModelFile,
    datasets: Annotated[list[Path] | None, Argument(metavar="[DATASET]...", help="Cells like yours.")] = None,
    steps: Steps = None,
    seed: Seed = 0,
    unit: Unit = None,
    wavelength_um: WavelengthUm = None,
    passes: Passes = 1,
    pixel_um: PixelUm = None,
    overwrite: Overwrite = False,
) -> None:
    """Train a fast reconstruction for a through-focus microscope, for reconstruct --method."""
    print(qpmlab.jobs.train_solver_file(**locals()))
