"""Reconstructing from file to file, a recording at a time."""

import contextlib
import itertools
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

import learn
import qpmsim
import recon
from qpmlab.jobs.outputs import check_output_type, describe
from qpmlab.sweeps.solvers import is_built_in
from qpmsim.batching import mapped_ahead
from qpmsim.errors import within
from qpmsim.files.frames import agreed_pixel_um, frame_files, open_frames, read_frames, recordings
from qpmsim.files.images import TIFF_SUFFIXES, write_image
from qpmsim.files.output import spool_beside
from qpmsim.progress import progress

_MAPS = ("local_focus_um", "height_um")


def reconstruct_files(
    frames: Sequence[str | Path],
    scope: str | Path,
    output: str | Path,
    *,
    empty: str | Path | None = None,
    time_lapse: bool = False,
    pixel_um: float | None = None,
    overwrite: bool = False,
    **solving: Any,
) -> str:
    """`solving` holds the other options of `recon.reconstruct`."""
    paths, output = frame_files(frames), Path(output)
    empty_paths = frame_files([empty]) if empty else []
    check_output_type(output, TIFF_SUFFIXES, overwrite, [*paths, *empty_paths, scope, solving.get("method") or ""])
    trained = not is_built_in(solving.get("method"))
    options: dict[str, Any] = solving | {"method": learn.load_solver(solving["method"])} if trained else solving
    microscope = qpmsim.load_microscope(scope)
    empty_frames = read_frames(empty_paths).values if empty else None
    with open_frames(paths) as stack, spool_beside(output) as maps:
        microscope = microscope.replace(pixel_um=agreed_pixel_um(stack, microscope.pixel_um, pixel_um))
        timed = time_lapse or len(stack.shape) == 4
        numbers = recordings(stack, microscope.exposures) if timed else stack.numbers[None]

        def solved(item: tuple[int, np.ndarray]) -> recon.Reconstruction:
            with within(f"time point {item[0]}") if timed else contextlib.nullcontext():
                return recon.reconstruct(item[1], microscope, empty=empty_frames, **options)

        items, found = enumerate(map(stack.read, numbers)), []
        first = solved(next(items))  # Alone, so that it is compiled once.
        with progress(len(numbers), 0, "time points", shown=timed) as reach:
            for result in itertools.chain([first], mapped_ahead(solved, items)):
                maps.append(np.asarray(result.opl_um, np.float32))
                found.append(
                    {name: np.asarray(each).tolist() for name, each in result.diagnostics.items() if name not in _MAPS}
                )
                reach(len(found))
        write_image(
            output,
            maps,
            "TYX" if timed else "YX",
            pixel_um=microscope.pixel_um,
            unit="um",
            overwrite=overwrite,
            microscope=describe(microscope),
            files=[path.name for path in paths],
            empty=[path.name for path in empty_paths],
            **{"background": None} | solving | {"method": first.method},
            **({"trained_by": Path(solving["method"]).name} if trained else {}),
            **({"origin": "synthetic"} if "specimen" in stack.record else {}),
            frames_used=first.frames_used,
            diagnostics=found if timed else found[0],
        )
    reordered = "; the files were taken in the order of their numbers" if paths != list(map(Path, frames)) else ""
    summary = (
        f"{output}: single-pass OPL in µm, {len(found)} x {first.opl_um.shape[1]}x{len(first.opl_um)} pixels, "
        f"by {first.method} from frames {', '.join(map(str, first.frames_used))}{reordered}"
    )
    return "\n".join([summary, *_findings(found[0], microscope, solving.get("sign", "positive"))])


def _findings(found: dict[str, Any], scope: qpmsim.Microscope, sign: str) -> list[str]:
    """What the solver found to differ from the microscope file, at the first time point."""
    lines = []
    if "steps_deg" in found and isinstance(scope, qpmsim.PhaseShifting):
        if scope.steps_deg is None or not np.allclose(found["steps_deg"], scope.steps_deg, atol=0.01):
            lines.append(f"Fitted steps (degrees): {', '.join(f'{step + 0:.1f}' for step in found['steps_deg'])}")
        if scope.steps_deg is None:
            how = "the steps increase" if sign == "any" else f"the specimen is {sign}"
            doubt = "; nothing in the map confirms that" if sign == "any" or abs(found["polarity"]) < 1 else ""
            lines.append(f"The steps were not given, so the sign was set so that {how}{doubt}.")
    if "focus_um" in found:
        lines.append(f"Focus offset, found and applied: {found['focus_um']:+.2f} µm")
    if np.abs(found.get("shifts_um", 0)).max() > 0.15 * scope.pixel_um:
        lines.append(f"The planes were moved into register, by up to {np.abs(found['shifts_um']).max():.2f} µm")
    return lines
