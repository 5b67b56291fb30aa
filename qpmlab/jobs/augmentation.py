"""Writing an augmented dataset: an image and a mask for each cell, and a manifest."""

import itertools
from pathlib import Path
from typing import Any

import numpy as np

from learn.datasets import AUGMENTED, FITTED, Sample
from learn.storage import fingerprint
from qpmlab.jobs.lessons import Inputs, Paths, augmenter_from
from qpmlab.resumable import check_folder, resumable_folder
from qpmsim import InputError
from qpmsim.files.datasets import MANIFEST
from qpmsim.files.manifest import write_rows
from qpmsim.files.records import stamped, write_record
from qpmsim.files.tiff_output import write_image

FORMAT_VERSION = 1
RECORD = "augmentation.json"
_FOLDERS = {"path": "opl_um", "mask": "mask", "intensity": "intensity"}


def augment_files(
    datasets: Paths, output: str | Path, *, seed: int = 0, overwrite: bool = False, **options: Any
) -> str:
    """`options` are the settings of `learn.Augmenter`, with microscopes by name, and those for reading maps."""
    output, settings = Path(output), {name: value for name, value in options.items() if value is not None}
    inputs, augmenter = Inputs(datasets, options, labelled=False), augmenter_from(options | {"augment": True}, seed)
    assert augmenter is not None
    if any(file.resolve().is_relative_to(output.resolve()) for file in inputs.files):
        raise InputError(f"{output}: holds the input; choose another output")
    check_folder(output, overwrite, RECORD, [MANIFEST, *_FOLDERS.values()])
    cells = inputs.cells()
    record = stamped({"seed": seed, **settings}, FORMAT_VERSION)
    identity = fingerprint([cell.opl_um for cell in cells.cells], cells.labels, cells.groups)

    with resumable_folder(output, record | {"cells": identity}, overwrite) as work:
        done, samples = work.resume_at(1), itertools.chain(cells, augmenter.additions(cells, verbose=True))
        for index, sample in itertools.islice(enumerate(samples), done, None):
            work.note({name: np.array([value]) for name, value in _written(work.data, index, sample).items()})
        write_rows(work.data / MANIFEST, work.rows())
        write_record(work.data / RECORD, record, FORMAT_VERSION)
        origins = [row["origin"] for row in work.rows()][len(cells) :]
        check_folder(output, overwrite, RECORD, [MANIFEST, *_FOLDERS.values()])
    made = f"{origins.count(AUGMENTED):,} copies" + (
        f" and {origins.count(FITTED):,} fitted cells" if FITTED in origins else ""
    )
    return f"{output / MANIFEST}: {cells.description}, with {made}{inputs.remarks}"


def _written(folder: Path, index: int, sample: Sample) -> dict[str, str]:
    """The cell's row of the manifest."""
    cell, row = sample.cell, dict.fromkeys(_FOLDERS, "")
    images = (cell.opl_um, "um"), (cell.mask.astype(np.uint16), "cell number"), (cell.intensity, "relative intensity")
    about: dict[str, Any] = {"origin": sample.origin, "levelled": True, "border": bool(cell.border)}
    for (column, name), (values, unit) in zip(_FOLDERS.items(), images, strict=True):
        if values is not None:
            row[column] = f"{name}/{index:06}.tif"
            write_image(folder / row[column], values, pixel_um=cell.pixel_um, unit=unit, overwrite=True, **about)
    return row | {
        "label": sample.label,
        "group": sample.group,
        "origin": sample.origin,
        "source": Path(sample.source).name,
    }
