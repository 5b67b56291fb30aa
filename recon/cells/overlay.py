"""A picture of a map with its cells outlined and numbered."""

from collections.abc import Iterable, Sequence

import numpy as np
import PIL.Image
import PIL.ImageDraw

from recon.cells.measurement import Table

WHOLE, AT_BORDER = (60, 255, 120), (255, 130, 40)
SIDE_PX = 800, 2400
"""Pictures are enlarged or thinned to about this range."""


def overlay(
    opl_um: np.ndarray,
    labels: np.ndarray,
    cells: Table,
    pixel_um: float,
    trails_um: Iterable[Sequence[tuple[float, float]]] = (),
) -> PIL.Image.Image:
    """Whole cells are green and those at the border orange. The numbers are tracks, if the table has them."""
    every, times = -(-max(labels.shape) // SIDE_PX[1]), max(1, SIDE_PX[0] // max(labels.shape))
    opl_um, labels = (
        np.asarray(image)[::every, ::every].repeat(times, 0).repeat(times, 1) for image in (opl_um, labels)
    )
    opl_um = np.nan_to_num(opl_um, posinf=0, neginf=0)
    top_um = max(np.percentile(opl_um[labels > 0], 99), 1e-6) if labels.any() else 0.1
    grey = np.uint8(255 * np.clip(opl_um / top_um, 0, 1) ** 0.7)
    picture, padded = np.stack([grey] * 3, axis=-1), np.pad(labels, 1)
    outline = (labels > 0) & ((padded[:-2, 1:-1] != padded[2:, 1:-1]) | (padded[1:-1, :-2] != padded[1:-1, 2:]))
    picture[outline] = np.where(np.isin(labels[outline], cells["cell"][cells["border"]])[:, None], AT_BORDER, WHOLE)

    image = PIL.Image.fromarray(picture)
    pen, scale = PIL.ImageDraw.Draw(image), times / every / pixel_um
    for trail_um in trails_um:
        pen.line([(x_um * scale, y_um * scale) for y_um, x_um in trail_um], "cyan")
    for number, y_um, x_um in zip(cells.get("track", cells["cell"]), cells["y_um"], cells["x_um"], strict=True):
        pen.text((x_um * scale, y_um * scale), str(number), "yellow", anchor="mm", stroke_width=1, stroke_fill="black")
    return image
