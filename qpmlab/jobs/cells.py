"""From a map or a time-lapse on disk to a table of cells, their masks and a picture."""

import collections
import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

import recon
from qpmlab.jobs.options import radians_note
from qpmsim.files.folders import TIFF_SUFFIXES
from qpmsim.files.frames import in_time_and_place
from qpmsim.files.manifest import write_rows
from qpmsim.files.output import check_output, whole_files
from qpmsim.files.tiff_output import spool_beside, write_image
from qpmsim.progress import progress
from qpmsim.threads import mapped_ahead
from recon.cells.measurement import MEASURES
from recon.cells.overlay import overlay
from recon.maps import open_cell_maps

_COLUMNS = {"T": "time", "P": "position"}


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
    with open_cell_maps(maps, **reading) as stack, contextlib.ExitStack() as files:
        for path, suffixes in outputs.items():
            check_output(path, overwrite, stack.files, suffixes)
        assert stack.pixel_um is not None
        pixel_um, (numbers, stacked) = stack.pixel_um, in_time_and_place(stack)
        table_file, picture_file, *masks_file = files.enter_context(whole_files(list(outputs), overwrite))
        numbered, tally = files.enter_context(spool_beside(output)), collections.Counter()
        reach = files.enter_context(progress(numbers.size, 0, "maps", shown=bool(stacked)))
        trackers, trails = [recon.Tracker() for _ in numbers.T], collections.defaultdict(list)

        def rows() -> Iterator[dict[str, Any]]:
            planes = map(stack.plane, numbers.ravel().tolist())
            surveys = mapped_ahead(lambda plane: recon.find_cells(plane, pixel_um, method, least_area_um2), planes)
            for done, ((time, position), found) in enumerate(zip(np.ndindex(numbers.shape), surveys, strict=True), 1):
                cells = trackers[position].link(found.table) if "T" in stacked else found.table
                place = {_COLUMNS[axis]: at for axis, at in zip("TP", (time, position), strict=True) if axis in stacked}
                if masks:
                    numbered.append(found.labels.astype(np.uint16 if found.labels.max() < 2**16 else np.float32))
                tally.update(cells=len(cells["cell"]), border=int(cells["border"].sum()), levelled=int(found.levelled))
                for values in zip(*cells.values(), strict=True):
                    row = {name: _plain(value) for name, value in zip(cells, values, strict=True)}
                    if "T" in stacked:
                        trails[position, row["track"]].append((row["y_um"], row["x_um"]))
                    yield place | row
                if done == numbers.size:
                    paths = [trail for (at, _), trail in trails.items() if at == position]
                    overlay(found.opl_um, found.labels, cells, pixel_um, paths).save(picture_file, compress_level=1)
                reach(done)

        columns = [*(_COLUMNS[axis] for axis in stacked), *MEASURES, *["track", "parent"] * ("T" in stacked)]
        write_rows(table_file, rows(), columns)
        if masks:
            settings = {"pixel_um": pixel_um, "unit": "cell number", "method": method, "file": Path(maps).name}
            write_image(masks_file[0], numbered, stacked, **settings)
    said = (
        f"{len(trails):,} tracks over {stacked['T']:,} time points"
        if "T" in stacked
        else f"{tally['cells']:,} cells, {tally['border']:,} of them at the border"
    )
    said += f", at {stacked['P']:,} positions" if "P" in stacked else ""
    said += "; the phase was wrapped, so it was unwrapped and levelled" if stack.record.get("wrapped") else ""
    said += "; the background was not at zero, so a paraboloid was subtracted" if tally["levelled"] else ""
    return f"{output}: {said}{radians_note(reading)}\nPicture: {picture}"


def _plain(value: np.generic) -> float | int:
    return float(f"{value:.6g}") if isinstance(value, np.floating) else int(value)
