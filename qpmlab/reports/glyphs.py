"""Pictures of HOG descriptors."""

from collections.abc import Sequence

import numpy as np
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure

from learn.features.hog import BINS, CELL, SIDE, per_cell
from qpmlab.reports.page import new_figure


def glyphs(titles: Sequence[str], descriptors: np.ndarray, images: np.ndarray | None = None) -> Figure:
    """In each of the 7 x 7 compartments, a line along each direction of the gradient, as long as it is strong."""
    columns = min(len(titles), 6)
    rows = -(-len(titles) // columns)
    figure, strengths = new_figure(1.75 * columns, 1.95 * rows), np.array([per_cell(each) for each in descriptors])
    angles = (np.arange(BINS) + 0.5) * np.pi / BINS
    reach = (strengths / (strengths.max() + 1e-12) * CELL / 2)[..., None] * np.stack(
        [np.cos(angles), np.sin(angles)], -1
    )
    middles = (np.stack(np.meshgrid(*[np.arange(SIDE // CELL)] * 2), axis=-1) * CELL + CELL // 2)[:, :, None]
    for index, title in enumerate(titles):
        axes = figure.add_subplot(rows, columns, index + 1)
        axes.imshow(
            np.zeros((SIDE, SIDE)) if images is None else images[index],
            cmap="bone",
            vmin=0,
            vmax=1 if images is None else 1.5 * images.max(),
        )
        ends = np.stack([middles - reach[index], middles + reach[index]], axis=-2).reshape(-1, 2, 2)
        axes.add_collection(LineCollection(list(ends), colors="yellow", linewidths=0.7))
        axes.set_title(title[:24], fontsize=9)
        axes.set_axis_off()
    return figure
