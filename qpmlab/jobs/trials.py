"""Stress tests and leagues, from files and flags to a folder."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import qpmlab
from qpmlab.jobs.flags import axis, own_function
from qpmlab.jobs.options import given
from qpmlab.reports.files import METRICS, REPORT, result_files, write_metrics


def stress_files(
    model: str | Path,
    cells: str | Path,
    output: str | Path,
    *,
    vary: Sequence[str] | None = None,
    overwrite: bool = False,
    **options: Any,
) -> str:
    """`options` are those of `qpmlab.stress`."""
    from qpmlab.reports.trials import stress_report

    with result_files(Path(output), (METRICS, REPORT), overwrite) as paths:
        found = qpmlab.stress(model, cells, nuisances=dict(map(axis, vary or [])), verbose=True, **given(options))
        write_metrics(paths[METRICS], found)
        paths[REPORT].write_text(stress_report(found), encoding="utf-8")
    lines = [
        f"  {name}: {each['trusted'][0]:.4g} to {each['trusted'][1]:.4g}" for name, each in found["nuisances"].items()
    ]
    flipped = sum(flip.get("confirmed", False) for flip in found["flips"])
    first = (
        f"{Path(output) / REPORT}: balanced accuracy {found['balanced_accuracy']:.3f} on {found['tested_on']}; "
        "trusted for"
    )
    return "\n".join(
        [first, *lines, f"A plausible change flips {flipped} of the {len(found['flips'])} cells searched."]
    )


def league_files(
    cells: str | Path,
    output: str | Path,
    *,
    solver: Sequence[str] | None = None,
    overwrite: bool = False,
    **options: Any,
) -> str:
    """`options` are those of `qpmlab.league`."""
    from qpmlab.reports.trials import league_report, league_table

    with result_files(Path(output), (METRICS, REPORT), overwrite) as paths:
        found = qpmlab.league(
            cells, solvers=[own_function(each) for each in solver or []], verbose=True, **given(options)
        )
        write_metrics(paths[METRICS], found)
        paths[REPORT].write_text(league_report(found), encoding="utf-8")
    table = [[cell.split(" (")[0] if index else cell for cell in row] for index, row in enumerate(league_table(found))]
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    lines = ("  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip() for row in table)
    return "\n".join([f"{Path(output) / REPORT}: on {found['tested_on']}", *lines])
