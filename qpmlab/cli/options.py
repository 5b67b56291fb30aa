"""Options that several commands take."""

from pathlib import Path
from typing import Annotated

from typer import Option

Scope = Annotated[str, Option(help="A microscope's TOML file, or a preset: ozaki2019, li2021.")]
Output = Annotated[Path, Option("--output", "-o", help="The TIFF file to write.")]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace an existing output.")]
PixelUm = Annotated[float | None, Option(help="The input's pixel size at the specimen.")]
Unit = Annotated[str | None, Option(help="The map's unit: rad, um, nm or pg/um2.")]
WavelengthUm = Annotated[float | None, Option(help="The wavelength of a map in radians.")]
Passes = Annotated[int, Option(min=1, max=2, help="2 if those radians were measured in reflection.")]
Seed = Annotated[int, Option(min=0, max=2**32 - 1, help="The same seed gives the same result.")]
Fidelity = Annotated[str | None, Option(help="The model for thick specimens: thick, fast or thin.")]
Folder = Annotated[Path, Option("--output", "-o", help="The folder to write.")]
Scheduler = Annotated[str | None, Option(help="A Dask scheduler's address, such as tcp://host:8786.")]
