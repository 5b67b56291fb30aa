"""Maps from elsewhere, made fit to find cells in."""

import collections
import contextlib
import dataclasses
import math
from collections.abc import Iterator
from typing import Any

import numpy as np

import recon
from qpmsim.errors import InputError, within
from qpmsim.files.images import Sources, Stack
from qpmsim.files.maps import open_maps
from recon.blocks import block_mean, typical
from recon.polynomial import less_polynomial

MOST_RANGE_UM = 200.0


def unwrapped(
    opl_um: np.ndarray, turn_um: float, pixel_um: float, unwrapping: str = "guided", background: str | None = None
) -> np.ndarray:
    """Also levelled, since a wrapped map has lost its zero."""
    from recon.background import levelled

    per_um = np.float32(2 * math.pi / turn_um)
    return np.asarray(levelled(np.asarray(recon.unwrap(opl_um * per_um, unwrapping)) / per_um, pixel_um, background))


@contextlib.contextmanager
def open_cell_maps(sources: Sources, **reading: Any) -> Iterator[Stack]:
    """As `open_maps`. Wrapped maps are unwrapped, which the record then says.

    A blank map is refused, and so is an inverted one unless `invert` is given.
    """
    facts = {}

    def unwrap(*wrapped: Any) -> np.ndarray:
        facts["wrapped"] = True
        return unwrapped(*wrapped)

    with open_maps(sources, unwrap=unwrap, **reading) as maps:
        first_um = maps.plane(0)
        if "qpmsim" not in maps.record or maps.record.get("sign", "positive") != "positive":
            with within(maps.files[0]):
                refuse_unlike_cells(first_um, maps.pixel_um or 1.0, reading.get("invert"))
        record = collections.ChainMap(facts, dict(maps.record))
        opened = dataclasses.replace(maps, plane=lambda at: maps.plane(at) if at else first_um, record=record)
        refuse_blank(opened)
        yield opened


def refuse_unlike_cells(opl_um: np.ndarray, pixel_um: float, invert: bool | None) -> None:
    if (range_um := _range_um(opl_um)) > MOST_RANGE_UM:
        raise InputError(f"it spans {range_um:,.0f} µm of OPL, which no cells do; check --unit")
    if invert is None and range_um > 0 and _is_inverted(opl_um, pixel_um):
        raise InputError("its cells are pits, so the phase is inverted; pass --invert, or --no-invert if they are not")


def refuse_blank(maps: Stack) -> None:
    """A blank map among others is an empty field, and so is one that qpmsim reconstructed."""
    if "qpmsim" not in maps.record and not any(_range_um(maps.plane(number)) for number in range(maps.numbers.size)):
        state = "has one value throughout" if np.isfinite(maps.plane(0)).any() else "is NaN throughout"
        raise InputError(f"{maps.files[0]}: {state}, so it shows nothing; check how it was saved")


def _range_um(opl_um: np.ndarray) -> float:
    known = np.isfinite(opl_um)
    return (
        float(opl_um.max(where=known, initial=-np.inf)) - float(opl_um.min(where=known, initial=np.inf))
        if known.any()
        else 0.0
    )


def _is_inverted(opl_um: np.ndarray, pixel_um: float) -> bool:
    """Whether it falls far more than it rises from its flattest parts, and its border is near the top.

    That needs no levelled map, and holds for one cell that fills the image too.
    """
    size = max(1, min(round(1 / pixel_um), min(opl_um.shape) // 16), max(opl_um.shape) // 512)
    coarse_um = block_mean(np.where(np.isfinite(opl_um), opl_um, np.nan), size)
    if min(coarse_um.shape) < 8:
        return False
    slope = np.hypot(*(along - typical(along, 0.5) for along in np.gradient(coarse_um)))
    curved = min(opl_um.shape) * pixel_um > 100  # A paraboloid would follow the cell in a small image.
    level_um = less_polynomial(coarse_um, ~(slope <= typical(slope, 0.3)), 2 if curved else 1)
    low_um, high_um = (typical(level_um, share, 50_000) for share in (0.002, 0.998))
    border_um = typical(np.concatenate([level_um[0], level_um[-1], level_um[:, 0], level_um[:, -1]])[None], 0.5, 10**6)
    return bool(-low_um > max(4.2 * high_um, 0.04) and border_um > 0.3 * low_um + 0.7 * high_um)
