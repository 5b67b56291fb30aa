"""Sweeps, stress tests and designs, from files and flags to a folder."""

import importlib
import runpy
import tomllib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import phantoms
import qpmlab
import qpmsim
from qpmlab.jobs.options import given
from qpmlab.reports.files import METRICS, REPORT, result_files, write_metrics
from qpmsim import InputError
from qpmsim.checks import Text, refuse_unknown
from qpmsim.errors import within
from qpmsim.files.maps import READING
from qpmsim.files.output import check_output
from qpmsim.files.toml import microscope_table, read_table, write_table

_STUDY_FILES = ("cells", "scope", "classifier")
_STUDY_KEYS = (*_STUDY_FILES, "axes", "repeats", "samples", "metrics", "fidelity", "seed", *READING)


def sweep_files(
    study: str | Path,
    output: str | Path,
    *,
    vary: Sequence[str] | None = None,
    solver: Sequence[str] | None = None,
    metric: Sequence[str] | None = None,
    **options: Any,
) -> str:
    """`study` is a study's file, or what its `cells` would be. `options` are those of `qpmlab.sweep`, and win."""
    from qpmlab.sweeps.metrics import USUAL

    settings = _study(study) | given(options)
    axes = settings.pop("axes", {}) | dict(map(_axis, vary or []))
    if solver:
        methods = [_own(each) for each in solver]
        axes["method"] = methods if len(methods) > 1 else methods[0]
    metrics = [*settings.pop("metrics", USUAL), *map(_own, metric or [])]
    found = qpmlab.sweep(axes=axes, metrics=metrics, output=output, verbose=True, **settings)
    errors = [each for each in found["error"].values.ravel() if each]
    failed = f"\n{len(errors):,} rows failed, the first with: {errors[0]}" if errors else ""
    if len(errors) == found["error"].size:
        raise InputError(f"{output}: every point failed, the first with: {errors[0]}")
    sizes = " x ".join(f"{size:,} {name}" for name, size in found["error"].sizes.items() if name != "cell")
    return f"{Path(output) / REPORT}: {sizes} x {found.sizes['cell']:,} {found.attrs['origin']}{failed}"


def _study(study: str | Path) -> dict[str, Any]:
    path = Path(study)
    table = read_table(path) if path.is_file() and path.suffix.lower() == ".toml" else {}
    if "kind" in table or isinstance(table.get("cells"), list) or not table:
        return {"cells": study}
    with within(path):
        refuse_unknown(table, _STUDY_KEYS)
        if (
            "cells" not in table
            or not isinstance(table.get("axes", {}), dict)
            or not isinstance(table.get("metrics", []), list)
        ):
            raise InputError("a study needs `cells`, and takes a table of [axes] and a list of `metrics`")
        names = {name: Text()(name, table[name]) for name in _STUDY_FILES if name in table}
    return table | {key: path.parent / name for key, name in names.items() if (path.parent / name).exists()}


def _axis(text: str) -> tuple[str, Any]:
    """From `name=1,2,3`, `name=first:last:count`, `name=first:last:count:log`, or `name=` and a TOML value."""
    name, equals, values = (part.strip() for part in text.partition("="))
    if not equals or not values:
        raise InputError(f"--vary {text}: write name=1,2,3 or name=first:last:count")
    if len(parts := values.split(":")) > 1:
        spacing = "geomspace" if parts[-1] == "log" else "linspace"
        return name, {spacing: [_value(part) for part in parts[: -1 if parts[-1] == "log" else None]]}
    return name, _value(values) if values[0] in "[{" or "," not in values else [
        _value(part) for part in values.split(",")
    ]


def _value(text: str) -> Any:
    try:
        return tomllib.loads(f"value = {text}")["value"]
    except tomllib.TOMLDecodeError:
        return float(text) if text.strip().lstrip("+-").replace(".", "", 1).isdecimal() else text.strip()


def _own(name: str) -> Any:
    """`file.py:function` or `module:function` is imported, which only the command line may ask for."""
    place, _, function = name.rpartition(":")
    if not place or Path(name).exists():
        return name
    if place.endswith(".py") and not Path(place).is_file():
        raise InputError(f"{place}: no such file")
    try:
        names = runpy.run_path(place) if place.endswith(".py") else vars(importlib.import_module(place))
    except ImportError as error:
        raise InputError(f"{name}: {error}") from None
    refuse_unknown([function], [key for key, value in names.items() if callable(value)], f"function of {place}")
    return names[function]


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
        found = qpmlab.stress(model, cells, nuisances=dict(map(_axis, vary or [])), verbose=True, **given(options))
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
        found = qpmlab.league(cells, solvers=[_own(each) for each in solver or []], verbose=True, **given(options))
        write_metrics(paths[METRICS], found)
        paths[REPORT].write_text(league_report(found), encoding="utf-8")
    table = [[cell.split(" (")[0] if index else cell for cell in row] for index, row in enumerate(league_table(found))]
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    lines = ("  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip() for row in table)
    return "\n".join([f"{Path(output) / REPORT}: on {found['tested_on']}", *lines])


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
    for name, ends in map(_axis, vary):
        bounds[name] = ends["linspace"] if isinstance(ends, dict) and "linspace" in ends else ends
    setup = set_up(phantoms.load_phantom(specimen), original, 1, 0, fidelity)
    design = qpmlab.optimise(
        setup.scope, setup.specimens[0].phantom, bounds, _own(objective), verbose=True, **given(options)
    )
    table = microscope_table(design.scope.replace(fidelity=original.fidelity))
    write_table(output, table, overwrite)
    settings = [f"  {name} = {value}" for name, value in table.items() if value != microscope_table(original).get(name)]
    figure = f"the bound on {objective}" if objective in Bound._fields else f"the rms error of {objective} in µm"
    return "\n".join(
        [f"{output}: {figure} goes from {design.before:.3g} to {design.after:.3g}, on a synthetic specimen", *settings]
    )
