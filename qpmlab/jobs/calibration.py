"""Calibrating from file to file."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

import phantoms
import qpmsim
import recon
from qpmsim.files.folders import image_files
from qpmsim.files.frames import agreed_pixel_um, open_frames, recordings
from qpmsim.files.images import Selection, Sources, Stack, open_images
from qpmsim.files.output import check_output
from recon.calibration.noise import MOST_DARK_FRAMES

MOST_RECORDINGS = 200
MOST_VALUES = 2**28
"""Of a longer time-lapse, this much is read, spread over it."""


def calibrate_files(
    frames: Sequence[str | Path] | None,
    scope: str | Path,
    output: str | Path,
    *,
    specimen: str | Path | None = None,
    empty: str | Path | None = None,
    dark: str | Path | None = None,
    pixel_um: float | None = None,
    overwrite: bool = False,
    **selecting: Any,
) -> str:
    """`selecting` holds `array`, `axis_order` and `channel`."""
    frames, output, selection = frames or [], Path(output), Selection(**selecting)
    files = [
        path for sources in (frames, empty and [empty], dark and [dark]) if sources for path in image_files(sources)
    ]
    check_output(output, overwrite, [*files, scope, specimen or scope], (".toml",))
    if not (frames or empty):
        raise qpmsim.InputError("give frames of a bead or of a known --specimen, or --empty ones, or both")
    microscope = qpmsim.load_microscope(scope)

    def read(sources: Sources, selection: Selection, frames_each: int) -> tuple[np.ndarray, float]:
        with open_frames(sources, selection, frames_each) as stack:
            return _spread_over(stack, frames_each), agreed_pixel_um(stack, microscope.pixel_um, pixel_um)

    bead = nothing = unlit = size_um = None
    if frames:
        bead, size_um = read(frames, selection, microscope.exposures)
    if empty:
        beside = selection if bead is None else selection.beside("empty", empty, frames)
        nothing, size_um = read(empty, beside, microscope.exposures or (0 if bead is None else bead.shape[1]))
    if dark:
        with open_images(dark, selection.beside("dark", dark, [*frames, empty or ""])) as stack:
            unlit = stack.read(stack.numbers.ravel()[:MOST_DARK_FRAMES])
    known = phantoms.load_phantom(specimen) if specimen else None
    result = recon.calibrate(bead, microscope.replace(pixel_um=size_um), specimen=known, empty=nothing, dark=unlit)
    result.save(output, overwrite)
    return "\n".join([f"{output}: a {microscope.kind} microscope", *_report(result)])


def _spread_over(stack: Stack, frames_each: int) -> np.ndarray:
    numbers = recordings(stack, frames_each, time_lapse=bool(frames_each))
    numbers = numbers.reshape(-1, numbers.shape[-1])
    most = max(2, min(MOST_RECORDINGS, MOST_VALUES // (numbers.shape[1] * math.prod(stack.shape[-2:]))))
    return stack.read(numbers[:: -(-len(numbers) // most)])


def _report(result: recon.Calibration) -> list[str]:
    lines = [
        f"  {name:30}{each.value:12.5g} ± {each.error:.2g}"
        for name, each in result.estimates.items()
        if name not in result.undetermined
    ]
    if result.undetermined:
        lines.append(f"The data cannot fix {', '.join(result.undetermined)}; left as they were.")
    if isinstance(result.target, phantoms.Sphere):
        lines.append(f"The bead is {result.target.diameter_um:.2f} µm across, of index {result.target.index:.4f}.")
    if result.misfit is not None:
        lines.append(f"Beyond the noise, {result.misfit:.1%} of the object's contrast is unexplained.")
    if result.noise is not None:
        mrad_per_um = 1e3 * qpmsim.phase_per_um(result.microscope.wavelength_um, 1)
        kinds = "Spatial phase noise", "Temporal phase noise of a pixel", "Temporal phase noise of 10x10 pixels"
        for kind, noise_um in zip(kinds, result.noise, strict=True):
            found = (
                "needs several recordings"
                if noise_um is None
                else f"{1e3 * noise_um:.2f} nm, {mrad_per_um * noise_um:.1f} mrad single-pass"
            )
            lines.append(f"{kind}: {found}")
    return lines
