"""From a map or a time-lapse on disk to a table of cells, their masks and a picture."""

import collections
import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

import recon
from qpmlab.jobs.outputs import check_output_type, radians_note
from qpmsim import InputError
from qpmsim.batching import mapped_ahead
from qpmsim.files.images import TIFF_SUFFIXES, write_image
from qpmsim.files.manifest import write_manifest
from qpmsim.files.maps import open_maps
from qpmsim.files.output import spool_beside, whole_file
from qpmsim.progress import progress
from recon.cells.overlay import overlay


def tabulate_cells(
    maps: str | Path,
    output: str | Path,
    *,
    masks: str | Path | None = None,
    method: str = "watershed",
    least_area_um2: float | None = None,
    overwrite: bool = False,
    **reading: Any,
) -> str:
    """The picture goes beside the table, as a PNG file. `reading` holds the options of `qpmsim.load_map`."""
    output, picture = Path(output), Path(output).with_suffix(".overlay.png")
    outputs = {output: (".csv",), picture: (".png",)} | ({Path(masks): TIFF_SUFFIXES} if masks else {})
    for path, suffixes in outputs.items():
        check_output_type(path, suffixes, overwrite, [maps])

    with open_maps(maps, **reading) as stack, contextlib.ExitStack() as files:
        if len(stack.shape) > 3:
            raise InputError(
                f"{maps}: has axes {stack.axes} of lengths {stack.shape}; maps can be stacked only in time"
            )
        assert stack.pixel_um is not None
        pixel_um, timed, count = stack.pixel_um, len(stack.shape) == 3, stack.numbers.size
        partial = {path: files.enter_context(whole_file(path, overwrite)) for path in outputs}
        numbered, tracker = files.enter_context(spool_beside(output)), recon.Tracker()
        reach = files.enter_context(progress(count, 0, "time points", shown=timed))
        trails, tally = collections.defaultdict(list), collections.Counter()

        def rows() -> Iterator[dict[str, Any]]:
            planes = map(stack.plane, range(count))
            for time, found in enumerate(
                mapped_ahead(lambda each: recon.find_cells(each, pixel_um, method, least_area_um2), planes)
            ):
                cells = tracker.link(found.table) if timed else found.table
                if masks:
                    numbered.append(found.labels.astype(np.uint16 if found.labels.max() < 2**16 else np.float32))
                tally.update(cells=len(cells["cell"]), border=int(cells["border"].sum()), levelled=int(found.levelled))
                for values in zip(*cells.values(), strict=True):
                    row = {name: _plain(value) for name, value in zip(cells, values, strict=True)}
                    if timed:
                        trails[row["track"]].append((row["y_um"], row["x_um"]))
                    yield {"time": time} | row if timed else row
                if time == count - 1:
                    overlay(found.opl_um, found.labels, cells, pixel_um, trails.values()).save(partial[picture])
                reach(time + 1)

        measured = list(recon.measure_cells(np.zeros((1, 1)), np.zeros((1, 1), int), pixel_um))
        write_manifest(partial[output], ["time", *measured, "track", "parent"] if timed else measured, rows())
        if masks:
            settings = {"pixel_um": pixel_um, "unit": "cell number", "method": method, "file": Path(maps).name}
            write_image(partial[Path(masks)], numbered, "TYX" if timed else "YX", **settings)

    counted = (
        f"{len(trails):,} tracks over {count:,} time points"
        if timed
        else f"{tally['cells']:,} cells, {tally['border']:,} of them at the border"
    )
    levelled = "; the background was not at zero, so a paraboloid was subtracted" if tally["levelled"] else ""
    return f"{output}: {counted}{levelled}{radians_note(reading)}\nPicture: {picture}"


def _plain(value: np.generic) -> float | int:
    return float(f"{value:.6g}") if isinstance(value, np.floating) else int(value)
