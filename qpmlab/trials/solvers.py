"""A league table of solvers."""

import functools
import operator
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import jax
import numpy as np

from qpmlab.planning import plan_needed
from qpmlab.sweeps.axes import name_of
from qpmlab.sweeps.metrics import METRICS
from qpmlab.sweeps.results import mean_and_interval
from qpmlab.sweeps.solvers import solver
from qpmlab.sweeps.specimens import set_up
from qpmsim import InputError, Microscope
from qpmsim.progress import progress
from qpmsim.threads import mapped_ahead
from recon.pipeline import METHODS, check_options


def league(
    cells: Any,
    scope: Microscope | str | Path | None = None,
    solvers: Sequence[Any] | Mapping[str, Any] = (),
    *,
    built_in: Sequence[str] | None = None,
    repeats: int = 10,
    seed: int = 0,
    verbose: bool = False,
    **reading: Any,
) -> dict[str, Any]:
    """Your `solvers` and the `built_in` ones, by default all, on the same noisy frames of the thick model; best first.

    A solver is a function of frames and a microscope that returns OPL, a trained reconstruction, or its file.
    """
    setup = set_up(cells, scope, repeats, seed, "thick", **reading)
    microscope, specimens = setup.scope, setup.specimens
    # Hariharan's formula is for five frames.
    usual = [name for name in METHODS[microscope.kind] if name != "hariharan" or microscope.frame_count == 5]
    for name in built_in or ():
        check_options(microscope, name)
    own = dict(solvers) if isinstance(solvers, Mapping) else {name_of(each): each for each in solvers}
    if len(own) < len(solvers) or set(own) & set(usual):
        raise InputError("each solver needs a name of its own; pass a dict of names and solvers")
    entrants = {
        name: solver(method)
        for name, method in ({name: name for name in (usual if built_in is None else built_in)} | own).items()
    }

    planned = microscope.replace(
        plan=functools.reduce(operator.or_, (plan_needed(microscope, each.phantom) for each in specimens))
    )
    recordings = list(
        mapped_ahead(
            lambda each: np.asarray(planned.record(each.phantom, jax.random.wrap_key_data(each.key))), specimens
        )
    )
    scores, errors, warm = {name: [] for name in entrants}, {name: [] for name in entrants}, set()
    with progress(len(specimens), 0, "cells solved", verbose) as reach:
        for done, (specimen, frames) in enumerate(zip(specimens, recordings, strict=True), 1):
            true_um = np.asarray(specimen.phantom.truth(microscope.pixel_um).opl_um)
            for name, solve in entrants.items():
                try:
                    if (name, frames.shape) not in warm:
                        np.asarray(solve(frames.copy(), microscope))
                        warm.add((name, frames.shape))
                    start, opl_um = time.perf_counter(), np.asarray(solve(frames.copy(), microscope))
                    taken_ms = 1000 * (time.perf_counter() - start)
                    if opl_um.shape != true_um.shape:
                        raise InputError(f"it returned {opl_um.shape}, not a map of {true_um.shape}")
                    scores[name].append(
                        [*(metric(opl_um, true_um, microscope.pixel_um) for metric in METRICS.values()), taken_ms]
                    )
                except Exception as error:  # One entrant's fault must not cost the others their places.
                    errors[name].append(f"{type(error).__name__}: {error}")
            reach(done)

    rows = [_row(name, np.reshape(scores[name], (-1, len(METRICS) + 1)), errors[name]) for name in entrants]
    rows.sort(key=lambda row: (row["failed"], np.nan_to_num(row["rmse_nm"], nan=np.inf)))
    return {"tested_on": f"{len(specimens):,} {setup.origin}", "results": rows}


def _row(name: str, scores: np.ndarray, errors: list[str]) -> dict[str, Any]:
    means, *bounds = mean_and_interval(scores.T)
    row = {"solver": name} | dict(zip(METRICS, means.tolist(), strict=False))
    row |= {"milliseconds": float(np.median(scores[:, -1])) if len(scores) else np.nan}
    return row | {
        "intervals": dict(zip(METRICS, np.transpose(bounds).tolist(), strict=False)),
        "failed": len(errors),
        "error": next(iter(errors), ""),
    }
