"""A microscope's file in, and a better one out."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import phantoms
import qpmlab
import qpmsim
from qpmlab.jobs.flags import axis, own_function
from qpmlab.jobs.options import given
from qpmsim.files.output import check_output
from qpmsim.files.toml import microscope_table, write_table


def design_file(
    specimen: str | Path,
    scope: str | Path,
    output: str | Path,
    vary: Sequence[str],
    *,
    objective: str = "dry_mass_pg",
    fidelity: str | None = None,
    overwrite: bool = False,
    **options: Any,
) -> str:
    """`options` are those of `qpmlab.optimise`."""
    from qpmlab.design import Bound
    from qpmlab.sweeps.specimens import set_up

    check_output(Path(output), overwrite, [specimen, scope], (".toml",))
    original, bounds = qpmsim.load_microscope(scope), {}
    for name, ends in map(axis, vary):
        bounds[name] = ends["linspace"] if isinstance(ends, dict) and "linspace" in ends else ends
    setup = set_up(phantoms.load_phantom(specimen), original, 1, 0, fidelity)
    design = qpmlab.optimise(
        setup.scope, setup.specimens[0].phantom, bounds, own_function(objective), verbose=True, **given(options)
    )
    table = microscope_table(design.scope.replace(fidelity=original.fidelity))
    write_table(output, table, overwrite)
    settings = [f"  {name} = {value}" for name, value in table.items() if value != microscope_table(original).get(name)]
    figure = f"the bound on {objective}" if objective in Bound._fields else f"the rms error of {objective} in µm"
    return "\n".join(
        [f"{output}: {figure} goes from {design.before:.3g} to {design.after:.3g}, on a synthetic specimen", *settings]
    )
