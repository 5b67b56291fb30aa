"""The commands that make, reconstruct and measure images."""

from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

import qpmlab
from qpmlab.cli.options import (
    Fidelity,
    Folder,
    Output,
    Overwrite,
    Scheduler,
    Scope,
    Seed,
    of_images,
    of_maps,
    run,
    sharing,
)

app = typer.Typer()

FRAMES = "A stack in any format, images in order, or a folder of numbered ones."
Maps = Annotated[Path, Argument(metavar="MAP", help="An OPL or phase map, a stack of them, or a folder.")]
Background = Annotated[str | None, Option(help="paraboloid, two-pass, plane, constant or none.")]
Unwrapping = Annotated[str, Option(help="guided, goldstein or least-squares.")]


@app.command()
def demo(
    output: Annotated[Path, Option("--output", "-o", help="The folder for the figure.")] = Path("qpmsim-demo"),
    overwrite: Overwrite = False,
) -> None:
    """Take a sphere and a measured cell through both microscopes and back."""
    run(qpmlab.jobs.run_demo, locals())


@app.command()
@sharing(of_maps, of_images)
def simulate(
    specimen: Annotated[Path, Argument(help="An OPL or phase map, or a phantom's TOML file.")],
    scope: Scope,
    output: Output,
    ideal: Annotated[bool, Option("--ideal", help="Leave out the flaws and the camera.")] = False,
    seed: Seed = 0,
    fidelity: Fidelity = None,
    frame: Annotated[int | None, Option(help="Which map of a series, counted from 0.")] = None,
    overwrite: Overwrite = False,
    **shared: Any,
) -> None:
    """Render a specimen to frames."""
    run(qpmlab.jobs.simulate_file, locals())


@app.command()
@sharing(of_images)
def reconstruct(
    frames: Annotated[list[Path], Argument(help=FRAMES)],
    scope: Scope,
    output: Output,
    method: Annotated[
        str | None,
        Option(
            help="refocus (default), fit-steps, n-step or hariharan; fit (default), transfer, tie-dct or tie; "
            "or a file from train-solver."
        ),
    ] = None,
    background: Background = None,
    empty: Annotated[Path | None, Option(help="A recording with no specimen.")] = None,
    planes: Annotated[tuple[int, int] | None, Option(help="Use only these two planes, counted from 0.")] = None,
    unwrapping: Unwrapping = "guided",
    sign: Annotated[str, Option(help="The specimen's OPL: positive, negative, or any for a surface.")] = "positive",
    time_lapse: Annotated[bool, Option("--time-lapse", help="The frames are one recording after another.")] = False,
    overwrite: Overwrite = False,
    **shared: Any,
) -> None:
    """Recover OPL in micrometres from frames."""
    run(qpmlab.jobs.reconstruct_files, locals())


@app.command()
@sharing(of_maps, of_images)
def unwrap(
    maps: Maps,
    output: Output,
    unwrapping: Unwrapping = "guided",
    background: Background = None,
    overwrite: Overwrite = False,
    **shared: Any,
) -> None:
    """Unwrap and level a phase map from elsewhere, and write it as OPL in micrometres."""
    run(qpmlab.jobs.unwrap_file, locals())


@app.command()
@sharing(of_images)
def calibrate(
    scope: Scope,
    output: Annotated[Path, Option("--output", "-o", help="The microscope's TOML file to write.")],
    frames: Annotated[list[Path] | None, Argument(help=f"Of a bead, or of --specimen. {FRAMES}")] = None,
    specimen: Annotated[Path | None, Option(help="The TOML file of a known bead or microlens array.")] = None,
    empty: Annotated[Path | None, Option(help="Recordings with no specimen, for the camera and the noise.")] = None,
    dark: Annotated[Path | None, Option(help="Frames without light, for the offset and the read noise.")] = None,
    overwrite: Overwrite = False,
    **shared: Any,
) -> None:
    """Fit a microscope's settings to its own frames."""
    run(qpmlab.jobs.calibrate_files, locals())


@app.command()
@sharing(of_maps, of_images)
def cells(
    maps: Maps,
    output: Annotated[Path, Option("--output", "-o", help="The CSV file to write; the picture goes beside it.")],
    masks: Annotated[Path | None, Option(help="Also write the image of cell numbers, as TIFF.")] = None,
    method: Annotated[str, Option(help="watershed, which splits touching cells; patches; or triangle.")] = "watershed",
    least_area_um2: Annotated[float | None, Option(help="Smaller objects are left out; 12 by default.")] = None,
    overwrite: Overwrite = False,
    **shared: Any,
) -> None:
    """Find and measure the cells in a map, and follow them through a time-lapse."""
    run(qpmlab.jobs.tabulate_cells, locals())


@app.command()
def generate(
    recipe: Annotated[str, Argument(help="A recipe's TOML file, or wbc-cancer, wbc-cancer-matched or mitosis.")],
    count: Annotated[int, Option(help="How many cells.")],
    output: Folder,
    seed: Seed = 0,
    format: Annotated[str, Option(help="zarr, or tiff for images with a manifest.")] = "zarr",
    fidelity: Fidelity = None,
    scheduler: Scheduler = None,
    overwrite: Overwrite = False,
) -> None:
    """Make a synthetic dataset. After an interruption, the same command goes on where it stopped."""
    run(qpmlab.generate, locals())


@app.command()
@sharing(of_maps, of_images)
def fit(
    manifest: Annotated[Path, Argument(help="A CSV file with the columns path and, if known, mask and label.")],
    output: Annotated[Path, Option("--output", "-o", help="The population's TOML file.")],
    label: Annotated[str | None, Option(help="The rows to fit, where there are several labels.")] = None,
    overwrite: Overwrite = False,
    **shared: Any,
) -> None:
    """Fit a population of phantoms to measured cells, for use in recipes and scenes."""
    run(qpmlab.jobs.fit_manifest, locals())
