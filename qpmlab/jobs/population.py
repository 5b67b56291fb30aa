"""A population's file, fitted to a manifest of measured cells."""

from pathlib import Path
from typing import Any

import phantoms
import recon
from qpmlab.jobs.options import radians_note
from qpmsim.files.output import check_output
from recon.maps import open_cell_maps


def fit_manifest(manifest: str | Path, output: str | Path, *, overwrite: bool = False, **options: Any) -> str:
    """`options` are those of `phantoms.fit_population`. A map without a mask is segmented."""
    output = Path(output)
    check_output(output, overwrite, [manifest], (".toml",))
    population = phantoms.fit_population(manifest, segment=recon.segment, opening=open_cell_maps, **options)
    population.save(output, overwrite=overwrite)
    diameters_um = population.table["diameter_um"]["quantiles"]
    sizes = f"from {diameters_um[0]:.1f} to {diameters_um[-1]:.1f} µm across"
    return f"{output}: a population of cells {sizes}{radians_note(options)}"
