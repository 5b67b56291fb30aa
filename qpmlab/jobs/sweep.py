"""A sweep, from a study's file and flags to a folder."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import qpmlab
from qpmlab.jobs.flags import axis, own_function
from qpmlab.jobs.options import given
from qpmlab.reports.files import REPORT
from qpmsim import InputError
from qpmsim.checks import Text, refuse_unknown
from qpmsim.errors import within
from qpmsim.files.maps import READING
from qpmsim.files.toml import read_table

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
    axes = settings.pop("axes", {}) | dict(map(axis, vary or []))
    if solver:
        methods = [own_function(each) for each in solver]
        axes["method"] = methods if len(methods) > 1 else methods[0]
    metrics = [*settings.pop("metrics", USUAL), *map(own_function, metric or [])]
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
