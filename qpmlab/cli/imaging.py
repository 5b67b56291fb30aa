"""The commands that make, reconstruct and measure images."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from qpmlab.cli.options import (
    Fidelity,
    Folder,
    Output,
    Overwrite,
    Passes,
    PixelUm,
    Scheduler,
    Scope,
    Seed,
    Unit,
    WavelengthUm,
)

app = typer.Typer()

FRAMES = "A TIFF stack, images in order, or a folder of numbered ones."


@app.command()
def demo(
    output: Annotated[Path, Option("--output", "-o", help="The folder for the figure.")] = Path("qpmsim-demo"),
    overwrite: Overwrite = False,
) -> None:
    """Take a sphere and a measured cell through both microscopes and back."""
    from qpmlab.demo import run_demo

    print(run_demo(output, overwrite=overwrite))


@app.command()
def simulate(
    specimen: Annotated[Path, Argument(help="An OPL or phase map, or a phantom's TOML file.")],
    scope: Scope,
    output: Output,
    ideal: Annotated[bool, Option("--ideal", help="Leave out the flaws and the camera.")] = False,
    seed: Seed = 0,
    fidelity: Fidelity = None,
    frame: Annotated[int | None, Option(help="Which map of a series, counted from 0.")] = None,
    unit: Unit = None,
    wavelength_um: WavelengthUm = None,
    passes: Passes = 1,
    pixel_um: PixelUm = None,
    overwrite: Overwrite = False,
) -> None:
    """Render a specimen to frames."""
    from qpmlab.jobs import simulate_file

    reading = {"unit": unit, "wavelength_um": wavelength_um, "passes": passes, "pixel_um": pixel_um, "frame": frame}
    print(
        simulate_file(
            specimen, scope, output, ideal=ideal, seed=seed, fidelity=fidelity, overwrite=overwrite, **reading
        )
    )


@app.command()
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
    background: Annotated[str | None, Option(help="paraboloid, two-pass, plane, constant or none.")] = None,
    empty: Annotated[Path | None, Option(help="A recording with no specimen.")] = None,
    planes: Annotated[tuple[int, int] | None, Option(help="Use only these two planes, counted from 0.")] = None,
    unwrapping: Annotated[str, Option(help="guided, goldstein or least-squares.")] = "guided",
    sign: Annotated[str, Option(help="The specimen's OPL: positive, negative, or any for a surface.")] = "positive",
    time_lapse: Annotated[bool, Option("--time-lapse", help="The frames are one recording after another.")] = False,
    pixel_um: PixelUm = None,
    overwrite: Overwrite = False,
) -> None:
    """Recover OPL in micrometres from frames."""
    from qpmlab.jobs import reconstruct_files

    solving = {"method": method, "background": background, "planes": planes, "unwrapping": unwrapping, "sign": sign}
    reading = {"empty": empty, "time_lapse": time_lapse, "pixel_um": pixel_um}
    print(reconstruct_files(frames, scope, output, overwrite=overwrite, **reading, **solving))


@app.command()
def calibrate(
    scope: Scope,
    output: Annotated[Path, Option("--output", "-o", help="The microscope's TOML file to write.")],
    frames: Annotated[list[Path] | None, Argument(help=f"Of a bead, or of --specimen. {FRAMES}")] = None,
    specimen: Annotated[Path | None, Option(help="The TOML file of a known bead or microlens array.")] = None,
    empty: Annotated[Path | None, Option(help="Recordings with no specimen, for the camera and the noise.")] = None,
    dark: Annotated[Path | None, Option(help="Frames without light, for the offset and the read noise.")] = None,
    pixel_um: PixelUm = None,
    overwrite: Overwrite = False,
) -> None:
    """Fit a microscope's settings to its own frames."""
    from qpmlab.jobs import calibrate_files

    others = {"specimen": specimen, "empty": empty, "dark": dark}
    print(calibrate_files(frames or [], scope, output, pixel_um=pixel_um, overwrite=overwrite, **others))


@app.command()
def cells(
    maps: Annotated[Path, Argument(metavar="MAP", help="An OPL or phase map, or a time-lapse of them.")],
    output: Annotated[Path, Option("--output", "-o", help="The CSV file to write; the picture goes beside it.")],
    masks: Annotated[Path | None, Option(help="Also write the image of cell numbers, as TIFF.")] = None,
    method: Annotated[str, Option(help="watershed, which splits touching cells; patches; or triangle.")] = "watershed",
    least_area_um2: Annotated[float | None, Option(help="Smaller objects are left out; 12 by default.")] = None,
    unit: Unit = None,
    wavelength_um: WavelengthUm = None,
    passes: Passes = 1,
    pixel_um: PixelUm = None,
    overwrite: Overwrite = False,
) -> None:
    """Find and measure the cells in a map, and follow them through a time-lapse."""
    from qpmlab.jobs import tabulate_cells

    finding = {"masks": masks, "method": method, "least_area_um2": least_area_um2}
    reading = {"unit": unit, "wavelength_um": wavelength_um, "passes": passes, "pixel_um": pixel_um}
    print(tabulate_cells(maps, output, overwrite=overwrite, **finding, **reading))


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
    from qpmlab.generation import generate

    print(
        generate(
            recipe, output, count, seed=seed, format=format, fidelity=fidelity, scheduler=scheduler, overwrite=overwrite
        )
    )


@app.command()
def fit(
    manifest: Annotated[Path, Argument(help="A CSV file with the columns path and, if known, mask and label.")],
    output: Annotated[Path, Option("--output", "-o", help="The population's TOML file.")],
    label: Annotated[str | None, Option(help="The rows to fit, where there are several labels.")] = None,
    unit: Unit = None,
    wavelength_um: WavelengthUm = None,
    passes: Passes = 1,
    pixel_um: PixelUm = None,
    overwrite: Overwrite = False,
) -> None:
    """Fit a population of phantoms to measured cells, for use in recipes and scenes."""
    from qpmlab.jobs import fit_manifest

    reading = {"unit": unit, "wavelength_um": wavelength_um, "passes": passes, "pixel_um": pixel_um}
    print(fit_manifest(manifest, output, label=label, overwrite=overwrite, **reading))
