"""Reconstructing from file to file, a recording at a time."""

import contextlib
import itertools
import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

import learn
import qpmsim
import recon
from qpmlab.compiling import hasty
from qpmlab.jobs.options import given
from qpmsim.errors import within
from qpmsim.files.folders import TIFF_SUFFIXES, image_files
from qpmsim.files.frames import agreed_pixel_um, open_frames, recordings
from qpmsim.files.images import Selection
from qpmsim.files.maps import SELECTING
from qpmsim.files.output import check_output
from qpmsim.files.tiff_output import spool_beside, write_image
from qpmsim.files.toml import microscope_table
from qpmsim.progress import progress
from qpmsim.threads import mapped_ahead
from recon.pipeline import is_built_in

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
    **options: Any,
) -> str:
    """`options` are `array`, `axis_order` and `channel`, and the others of `recon.reconstruct`."""
    output, selection = Path(output), Selection(**given(options, SELECTING))
    microscope, method = qpmsim.load_microscope(scope), options.get("method")
    empty_frames, empty_files = None, ()
    if empty:
        with open_frames(empty, selection.beside("empty", empty, frames), microscope.exposures) as stack:
            empty_frames, empty_files = stack.read(), stack.files
    with open_frames(frames, selection, microscope.exposures) as stack, contextlib.ExitStack() as files:
        check_output(output, overwrite, [*stack.files, *empty_files, scope, method or ""], TIFF_SUFFIXES)
        trained = not is_built_in(method)
        solving: dict[str, Any] = options | {"method": learn.load_solver(str(method))} if trained else options
        microscope = microscope.replace(pixel_um=agreed_pixel_um(stack, microscope.pixel_um, pixel_um))
        numbers, maps = recordings(stack, microscope.exposures, time_lapse), files.enter_context(spool_beside(output))
        stacked = {axis: count for axis, count in zip("TP", numbers.shape, strict=False) if count > 1}

        def solved(item: tuple[tuple[int, ...], np.ndarray]) -> recon.Reconstruction:
            with within(f"{stack.files[0]}{_place(item[0], stacked)}"):
                if "qpmsim" not in stack.record and all((frame == frame[0, 0]).all() for frame in item[1]):
                    raise qpmsim.InputError("each frame has one value throughout; check how they were saved")
                return recon.reconstruct(item[1], microscope, empty=empty_frames, **solving)

        items, found = ((place, stack.read(numbers[place])) for place in np.ndindex(numbers.shape[:2])), []
        files.enter_context(hasty(_is_brief(numbers.size * math.prod(stack.shape[-2:]), microscope, method)))
        first = solved(next(items))  # Alone, so that it is compiled once.
        with progress(math.prod(stacked.values()), 0, "recordings", shown=bool(stacked)) as reach:
            for result in itertools.chain([first], mapped_ahead(solved, items)):
                maps.append(np.asarray(result.opl_um, np.float32))
                found.append(
                    {name: np.asarray(each).tolist() for name, each in result.diagnostics.items() if name not in _MAPS}
                )
                reach(len(found))
        record = {"microscope": microscope_table(microscope), "background": None} | options | {"method": first.method}
        record |= {"files": [path.name for path in stack.files], "empty": [path.name for path in empty_files]}
        record |= {"frames_used": first.frames_used, "diagnostics": found if stacked or time_lapse else found[0]}
        record |= {"trained_by": Path(str(method)).name} if trained else {}
        record |= {"origin": "synthetic"} if "specimen" in stack.record else {}
        write_image(output, maps, stacked, pixel_um=microscope.pixel_um, unit="um", overwrite=overwrite, **record)
    reordered = len(stack.files) > 1 and image_files(frames) != list(map(Path, frames))
    summary = (
        f"{output}: single-pass OPL in µm, {len(found)} x {first.opl_um.shape[1]}x{len(first.opl_um)} pixels"
        f"{f' at {numbers.shape[1]} positions' if 'P' in stacked else ''}, by {first.method} from frames "
        f"{', '.join(map(str, first.frames_used))}{'; the files were taken in the order of their numbers' * reordered}"
    )
    return "\n".join([summary, *_findings(found[0], microscope, options.get("sign", "positive"))])


def _is_brief(values: int, scope: qpmsim.Microscope, method: str | None) -> bool:
    """Whether it takes longer to compile than to run."""
    iterative = isinstance(scope, qpmsim.ThroughFocus) and method not in ("tie", "tie-dct", "transfer")
    return values < (2**16 if iterative else 2**24)


def _place(place: tuple[int, ...], stacked: dict[str, int]) -> str:
    names = {"T": "time point", "P": "position"}
    return "".join(f": {name} {at}" for (axis, name), at in zip(names.items(), place, strict=True) if axis in stacked)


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
