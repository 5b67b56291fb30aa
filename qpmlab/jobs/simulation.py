"""Simulating from file to file."""

from pathlib import Path
from typing import Any

import jax
import numpy as np

import phantoms
import qpmsim
from qpmlab.jobs.options import given, radians_note
from qpmsim.files.folders import TIFF_SUFFIXES, image_files
from qpmsim.files.output import check_output
from qpmsim.files.tiff_output import write_image
from qpmsim.files.toml import microscope_table, read_table
from recon.maps import unwrapped


def simulate_file(
    specimen: str | Path,
    scope: str | Path,
    output: str | Path,
    *,
    ideal: bool = False,
    seed: int = 0,
    fidelity: str | None = None,
    overwrite: bool = False,
    **reading: Any,
) -> str:
    """`reading` holds the options of `qpmsim.load_map`."""
    specimen, output = Path(specimen), Path(output)
    check_output(output, overwrite, [*image_files([specimen]), scope], TIFF_SUFFIXES)
    microscope = qpmsim.load_microscope(scope)
    microscope = microscope.replace(fidelity=fidelity or microscope.fidelity)
    origin: dict[str, Any] = {"file": specimen.name}
    note = ""
    if specimen.suffix.lower() == ".toml":
        loaded = phantoms.load_phantom(specimen)
        origin |= read_table(specimen) | loaded.to_table()
    else:
        loaded = qpmsim.load_map(specimen, default_pixel_um=microscope.pixel_um, unwrap=unwrapped, **reading)
        origin |= given(dict(reading)) | {"pixel_um": loaded.pixel_um}
        note = radians_note(reading)

    camera = None if ideal else microscope.camera
    frames = np.asarray(microscope.image(loaded) if ideal else microscope.record(loaded, jax.random.key(seed)))
    if camera is not None and camera.bit_depth is not None:
        frames = frames.astype(np.uint16)
    unit = "relative intensity" if camera is None else "counts"
    settings = {"microscope": microscope_table(microscope), "specimen": origin, "ideal": ideal, "seed": seed}
    write_image(output, frames, pixel_um=microscope.pixel_um, unit=unit, overwrite=overwrite, **settings)
    if camera is None and not ideal:
        note += "; the microscope has no [camera], so there is no shot noise"
    return f"{output}: {len(frames)} x {frames.shape[2]}x{frames.shape[1]} pixels, in {unit}{note}"
