"""Writing a recipe's cells to a dataset."""

import contextlib
import functools
import math
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from qpmlab.cluster import on_cluster
from qpmlab.contact_sheet import SHEET, draw_contact_sheet
from qpmlab.recipe import MAX_COUNT, Recipe, load_recipe
from qpmlab.resumable import check_folder, resumable_folder
from qpmlab.samples import Batch, Sampler, sampler_of
from qpmsim import Dataset, InputError
from qpmsim.batching import least_batch
from qpmsim.checks import SEED, Number, Text
from qpmsim.files.datasets import CHUNK, FORMAT_VERSION, IMAGES, MANIFEST, RECORD, WRITERS
from qpmsim.files.records import VERSION, write_record
from qpmsim.progress import progress

MAX_FIELD_PIXELS = 1024**2


def generate(
    recipe: str | Path | Recipe,
    output: str | Path,
    count: int,
    *,
    seed: int = 0,
    format: str = "zarr",
    fidelity: str | None = None,
    scheduler: str | None = None,
    overwrite: bool = False,
) -> str:
    """Write `count` cells, or finish an interrupted run with the same arguments. Returns a line that says so.

    With the address of a Dask `scheduler`, its workers make the cells and this process writes them.
    """
    output, count, seed = Path(output), int(Number(1, MAX_COUNT, whole=True)("count", count)), int(SEED("seed", seed))
    Text(tuple(WRITERS))("format", format)
    recipe = load_recipe(recipe, fidelity)
    scope = recipe.scopes[0]
    if math.prod(scope.field_shape) > MAX_FIELD_PIXELS:
        raise InputError(
            f"`field_shape` = {list(scope.field_shape)} is past the limit of {MAX_FIELD_PIXELS:,} pixels for one cell"
        )
    _check_output(output, overwrite)
    sampler = sampler_of(recipe)
    record: dict[str, Any] = {
        "format": format,
        "count": count,
        "seed": seed,
        "fidelity": recipe.fidelity,
        "pixel_um": scope.pixel_um,
        "field_shape": scope.field_shape,
        "frame_unit": "relative intensity" if scope.camera is None else "counts",
        "parts": sampler.parts,
        "recipe": recipe.table,
    }
    block = math.lcm(CHUNK, 2 * least_batch())

    with resumable_folder(output, record | {"qpmsim": VERSION}, overwrite) as work, ThreadPoolExecutor(1) as aside:
        error = aside.submit(_fidelity_error, sampler, seed)
        writer, done = WRITERS[format](work.data, record), work.resume_at(CHUNK)
        starts = range(done, count, block)
        with progress(count, done, "cells") as reach:
            rows = (range(start, min(start + block, count)) for start in starts)
            blocks = (
                on_cluster(scheduler, functools.partial(_maker, recipe.table, seed), rows)
                if scheduler
                else sampler.stream(seed, rows)
            )
            for start, batch in zip(starts, blocks, strict=True):
                if start == 0:
                    draw_contact_sheet(batch, scope.pixel_um).savefig(work.data / SHEET, dpi=80)
                writer.write(start, {name: batch.pop(name) for name in IMAGES})
                work.note(batch)
                reach(min(start + block, count))
        record |= {"columns": list(next(work.rows())), "fidelity_error": error.result()}
        writer.finish(work.rows, record)
        write_record(work.data / RECORD, record, FORMAT_VERSION)
        _check_output(output, overwrite)

    said = f"{output}: {count:,} synthetic cells at the {recipe.fidelity} fidelity"
    if measured := record["fidelity_error"]:
        said += f", {measured['frames']:.1%} from the thick model in the frames and {measured['opl_nm']:.1f} nm in OPL"
    return said + (f"; resumed after {done:,}" if done else "")


def _maker(recipe: dict[str, Any], seed: int) -> Callable[[range], Batch]:
    return functools.partial(sampler_of(Recipe(recipe)).batch, seed)


def _check_output(output: Path, overwrite: bool) -> None:
    ours = [MANIFEST, SHEET, "zarr.json", "mask", "part", "y", "x", *IMAGES]
    columns = Dataset(output).record["columns"] if (output / RECORD).is_file() else []
    check_folder(output, overwrite, RECORD, [*ours, *columns])


def _fidelity_error(sampler: Sampler, seed: int) -> dict[str, float] | None:
    """None for the thick model itself, and for cells that are past its limits."""
    with contextlib.suppress(InputError):
        return None if sampler.recipe.fidelity == "thick" else sampler.fidelity_error(seed)
