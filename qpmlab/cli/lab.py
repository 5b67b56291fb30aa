"""The commands that ask where a method breaks, and what to change."""

from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

import qpmlab
from qpmlab.cli.options import (
    Fidelity,
    Folder,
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

CELLS = "A recipe, a population or a phantom, by name or file; or a dataset of measured cells."

Cells = Annotated[str, Argument(help=CELLS)]
OtherScope = Annotated[str | None, Option(help="A microscope's file or a preset; a recipe has its own.")]
Repeats = Annotated[int | None, Option(help="How many cells.")]
Vary = Annotated[list[str] | None, Option(help="name=1,2,3 or name=first:last:count, with :log if so; repeat it.")]
Solvers = Annotated[list[str] | None, Option(help="file.py:function, or a file from train-solver; repeat it.")]


@app.command()
@sharing(of_maps, of_images)
def sweep(
    study: Annotated[str, Argument(help=f"A study's TOML file, or its cells. {CELLS}")],
    output: Folder,
    vary: Vary = None,
    scope: OtherScope = None,
    repeats: Repeats = None,
    samples: Annotated[int | None, Option(help="So many random points, in place of a grid.")] = None,
    classifier: Annotated[Path | None, Option(help="A file from train.")] = None,
    solver: Annotated[list[str] | None, Option(help="A method, file.py:function, or a trained one; repeat it.")] = None,
    metric: Annotated[list[str] | None, Option(help="resolution_um, or file.py:function; repeat it.")] = None,
    fidelity: Fidelity = None,
    seed: Annotated[int | None, Option(help="The same seed gives the same result.")] = None,
    scheduler: Scheduler = None,
    overwrite: Overwrite = False,
    **shared: Any,
) -> None:
    """Vary any parameters, and measure what becomes of the result. The same command resumes it."""
    run(qpmlab.jobs.sweep_files, locals())


@app.command()
@sharing(of_maps, of_images)
def stress(
    model: Annotated[Path, Argument(help="A file from train.")],
    cells: Cells,
    output: Folder,
    scope: OtherScope = None,
    vary: Vary = None,
    repeats: Repeats = None,
    searched: Annotated[int | None, Option(help="For how many cells to seek a flip; 6 by default.")] = None,
    method: Annotated[str | None, Option(help="The reconstruction; by default the recipe's, or the best.")] = None,
    fidelity: Fidelity = None,
    seed: Seed = 0,
    overwrite: Overwrite = False,
    **shared: Any,
) -> None:
    """Find the defocus, aberration and noise within which a classifier can be trusted."""
    run(qpmlab.jobs.stress_files, locals())


@app.command()
@sharing(of_maps, of_images)
def league(
    cells: Cells,
    output: Folder,
    scope: OtherScope = None,
    solver: Solvers = None,
    built_in: Annotated[list[str] | None, Option(help="Only this built-in method; repeat it.")] = None,
    repeats: Repeats = None,
    seed: Seed = 0,
    overwrite: Overwrite = False,
    **shared: Any,
) -> None:
    """Rank your solvers and the built-in ones by error, mass bias, resolution and time."""
    run(qpmlab.jobs.league_files, locals())


@app.command()
def design(
    specimen: Annotated[Path, Argument(help="A phantom's TOML file; for a bound, a sphere's.")],
    scope: Scope,
    output: Annotated[Path, Option("--output", "-o", help="The microscope's TOML file to write.")],
    vary: Annotated[list[str], Option(help="name=least:most, such as defocus_um=-20:20; repeat it.")],
    objective: Annotated[
        str, Option(help="The bound on dry_mass_pg, radius_um or index; or a solver.")
    ] = "dry_mass_pg",
    steps: Annotated[int | None, Option(help="The most steps of the search; 30 by default.")] = None,
    fidelity: Fidelity = None,
    seed: Seed = 0,
    overwrite: Overwrite = False,
) -> None:
    """Choose defocus planes, coherence or steps by gradient, at the same dose."""
    run(qpmlab.jobs.design_file, locals())


@app.command()
def reproduce(
    paper: Annotated[str, Argument(help="wbc-cancer or mitosis.")],
    output: Folder,
    quick: Annotated[bool, Option("--quick", help="Few, thin cells: a check that it runs.")] = False,
    seed: Seed = 0,
    overwrite: Overwrite = False,
) -> None:
    """Run a paper from phantoms to classifier, and write metrics.json and report.html."""
    run(qpmlab.reproduce, locals())
