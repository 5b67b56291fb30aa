"""From a wrapped phase map to an OPL map."""

from pathlib import Path
from typing import Any

import numpy as np

from qpmlab.jobs.options import given, radians_note
from qpmsim.checks import refuse_unknown
from qpmsim.errors import InputError, within
from qpmsim.files.folders import TIFF_SUFFIXES
from qpmsim.files.frames import in_time_and_place
from qpmsim.files.maps import open_maps
from qpmsim.files.output import check_output
from qpmsim.files.tiff_output import spool_beside, write_image
from qpmsim.progress import progress
from qpmsim.threads import mapped_ahead
from recon.background import MODELS
from recon.maps import refuse_blank, refuse_unlike_cells, unwrapped


def unwrap_file(
    maps: str | Path,
    output: str | Path,
    *,
    unwrapping: str = "guided",
    background: str | None = None,
    overwrite: bool = False,
    **reading: Any,
) -> str:
    """`reading` holds the options of `qpmsim.load_map`."""
    output = Path(output)
    refuse_unknown([background] if background else [], [*MODELS, "none"], "background")
    with open_maps(maps, unwrap=lambda wrapped, *_: wrapped, **reading) as stack:
        check_output(output, overwrite, stack.files, TIFF_SUFFIXES)
        refuse_blank(stack)
        assert stack.pixel_um is not None
        (numbers, stacked), turn_um, pixel_um = in_time_and_place(stack), stack.record["turn_um"], stack.pixel_um
        if turn_um is None:
            raise InputError(f"{maps}: unwrapping needs the wavelength it was measured at; pass --wavelength-um")

        def mended(wrapped_um: np.ndarray) -> np.ndarray:
            return unwrapped(wrapped_um, turn_um, pixel_um, unwrapping, background)

        with spool_beside(output) as spool, progress(numbers.size, 0, "maps", shown=bool(stacked)) as reach:
            for done, opl_um in enumerate(mapped_ahead(mended, map(stack.plane, numbers.ravel().tolist())), 1):
                if done == 1:
                    with within(maps):
                        refuse_unlike_cells(opl_um, pixel_um, reading.get("invert"))
                spool.append(opl_um)
                reach(done)
            record = {"file": Path(maps).name, "read_as": given(dict(reading))}
            record |= {"unwrapping": unwrapping, "background": background}
            write_image(output, spool, stacked, pixel_um=pixel_um, unit="um", overwrite=overwrite, **record)
    size = f"{numbers.size} x {stack.shape[-1]}x{stack.shape[-2]} pixels"
    return f"{output}: single-pass OPL in µm, {size}{radians_note(reading)}"
