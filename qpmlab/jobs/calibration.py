"""Calibrating from file to file."""

import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np

import phantoms
import qpmsim
import recon
from qpmlab.jobs.outputs import check_output_type
from qpmsim.files.frames import agreed_pixel_um, frame_files, open_frames, read_frames, recordings

MOST_RECORDINGS = 200
MOST_VALUES = 2**28
"""Of a longer time-lapse, this much is read, spread over it."""


def calibrate_files(
    frames: Sequence[str | Path],
    scope: str | Path,
    output: str | Path,
    *,
    specimen: str | Path | None = None,
    empty: str | Path | None = None,
    dark: str | Path | None = None,
    pixel_um: float | None = None,
    overwrite: bool = False,
) -> str:
    output, paths = Path(output), frame_files(frames) if frames else []
    others = [path for source in (empty, dark) if source for path in frame_files([source])]
    check_output_type(output, (".toml",), overwrite, [*paths, *others, scope, specimen or scope])
    if not (paths or empty):
        raise qpmsim.InputError("give frames of a bead or of a known --specimen, or --empty ones, or both")
    microscope = qpmsim.load_microscope(scope)
    with open_frames(paths or others[:1]) as stack:
        microscope = microscope.replace(pixel_um=agreed_pixel_um(stack, microscope.pixel_um, pixel_um))
    bead = _recordings(paths, microscope.exposures) if paths else None
    nothing = _recordings([empty], microscope.exposures or (0 if bead is None else bead.shape[1])) if empty else None
    result = recon.calibrate(
        bead,
        microscope,
        specimen=phantoms.load_phantom(specimen) if specimen else None,
        empty=nothing,
        dark=read_frames([dark]).values if dark else None,
    )
    result.save(output, overwrite)
    return "\n".join([f"{output}: a {microscope.kind} microscope", *_report(result)])


def _recordings(sources: Sequence[str | Path], frames_each: int) -> np.ndarray:
    with open_frames(sources) as stack:
        numbers = recordings(stack, frames_each) if frames_each or len(stack.shape) == 4 else stack.numbers[None]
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
