"""Options that several commands take."""

import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

from typer import Option

Scope = Annotated[str, Option(help="A microscope's TOML file, or a preset: ozaki2019, li2021.")]
Output = Annotated[Path, Option("--output", "-o", help="The TIFF file to write.")]
Folder = Annotated[Path, Option("--output", "-o", help="The folder to write.")]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace an existing output.")]
Seed = Annotated[int, Option(min=0, max=2**32 - 1, help="The same seed gives the same result.")]
Fidelity = Annotated[str | None, Option(help="The model for thick specimens: thick, fast or thin.")]
Scheduler = Annotated[str | None, Option(help="A Dask scheduler's address, such as tcp://host:8786.")]


def of_images(
    pixel_um: Annotated[float | None, Option(help="The input's pixel size at the specimen.")] = None,
    array: Annotated[str | None, Option(help="Which array of a file that holds several; a,b,c stacks them.")] = None,
    axis_order: Annotated[
        str | None, Option(help="The array's axes, such as yxf or tfyx: f frame, t time, p position, c channel.")
    ] = None,
    channel: Annotated[int | None, Option(help="Which channel or colour, counted from 0.")] = None,
) -> None:
    """For any image file."""


def of_maps(
    unit: Annotated[str | None, Option(help="The map's unit: rad, um, nm or pg/um2.")] = None,
    wavelength_um: Annotated[float | None, Option(help="The wavelength of a map in radians.")] = None,
    passes: Annotated[int | None, Option(min=1, max=2, help="2 if those radians were measured in reflection.")] = None,
    invert: Annotated[bool | None, Option(help="Whether the map shows cells as pits, and is to be negated.")] = None,
) -> None:
    """For a map from elsewhere."""


def sharing(*groups: Callable[..., None]) -> Callable[[Any], Any]:
    """Give a command the parameters of these functions as options. It receives them as `**shared`."""

    def extended(command: Any) -> Any:
        every = [each for source in (command, *groups) for each in inspect.signature(source).parameters.values()]
        named = [each for each in every if each.kind != each.VAR_KEYWORD]
        command.__signature__ = inspect.Signature(sorted(named, key=lambda each: each.name == "overwrite"))
        return command

    return extended


def run(job: Callable[..., str], options: dict[str, Any]) -> None:
    """Hand a command's options to its job by their names, and print what that did."""
    shared = options.pop("shared", {})
    print(job(**options, **shared))
