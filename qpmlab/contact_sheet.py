"""A picture of a dataset's first cells."""

import math

import numpy as np
from matplotlib.figure import Figure

from qpmlab.samples import Batch

SHEET = "contact-sheet.png"
_CELLS, _COLUMNS = 16, 4


def draw_contact_sheet(batch: Batch, pixel_um: float) -> Figure:
    """For each cell: the first frame, the reconstruction and the truth. The maps share one scale."""
    cells = [{name: values[index] for name, values in batch.items()} for index in range(len(batch["label"][:_CELLS]))]
    rows, columns = math.ceil(len(cells) / _COLUMNS), min(len(cells), _COLUMNS)
    height, width = cells[0]["opl_um"].shape
    figure = Figure(figsize=(4.8 * max(columns, 2), rows * (0.3 + min(1.6 * height / width, 4)) + 0.5))
    figure.subplots_adjust(0.01, 0.01, 0.99, 1 - 0.7 / figure.get_figheight(), 0.04, 0.2)
    top_um = max(float(cell["true_opl_um"].max()) for cell in cells) or 1.0
    for place, cell in enumerate(cells, 1):
        frame = cell["frames"][0, :, :width].astype(float)
        frame = (frame - frame.min()) / (np.ptp(frame) or 1)
        axes = figure.add_subplot(rows, columns, place)
        axes.imshow(
            np.hstack([frame, cell["opl_um"] / top_um, cell["true_opl_um"] / top_um]), "gray", vmin=-0.05, vmax=1
        )
        words = dict.fromkeys(word for word in (cell["label"], cell["population"], cell["stage"]) if word)
        axes.set_title(f"{', '.join(words)}, {cell['dry_mass_pg']:.0f} pg", size=10, parse_math=False)
        axes.set_axis_off()
    width_um = width * pixel_um
    figure.suptitle(
        f"Synthetic. Frame, reconstruction, truth: each {width_um:.0f} µm wide; white is {top_um:.2f} µm of OPL"
    )
    return figure
