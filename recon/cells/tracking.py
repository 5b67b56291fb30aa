"""Linking cells from one time point to the next."""

import itertools
from typing import NamedTuple

import numpy as np
import scipy

from recon.cells.measurement import Table

REACH = 1.5
"""How many of its diameters a cell may move between time points."""
MASS_CHANGE = 0.2
"""A change of log dry mass that is as unlikely as a move of half a diameter."""
MISSED_AT_MOST = 2
"""Time points for which a track is kept open without its cell."""


class _Seen(NamedTuple):
    """Where tracks were last seen."""

    place_um: np.ndarray
    diameter_um: np.ndarray
    mass_pg: np.ndarray
    border: np.ndarray
    track: np.ndarray
    parent: np.ndarray
    missed: np.ndarray


class Tracker:
    """Gives each cell a `track`. A division ends one and starts two, whose `parent` it is; otherwise that is 0.

    Dry mass is conserved, which tells a mother from a neighbour: her daughters' masses sum to hers.
    """

    def __init__(self) -> None:
        self._open: _Seen | None = None
        self._count = 0

    def link(self, cells: Table) -> Table:
        """The next time point's table, with the two columns added."""
        place_um, nothing = np.stack([cells["y_um"], cells["x_um"]], axis=1), np.zeros((3, len(cells["cell"])), int)
        new = _Seen(place_um, cells["diameter_um"], np.maximum(cells["dry_mass_pg"], 1e-3), cells["border"], *nothing)
        old = _Seen(*(column[:0] for column in new)) if self._open is None else self._open
        continued = np.zeros(len(old.track), bool)
        for before, after in _best_links(old, new):
            continued[before] = True
            if len(after) == 1:
                new.track[after], new.parent[after] = old.track[before], old.parent[before]
            else:
                new.parent[after] = old.track[before]
        starting = np.flatnonzero(new.track == 0)
        new.track[starting] = self._count + 1 + np.arange(len(starting))
        self._count += len(starting)
        waiting = ~continued & (old.missed < MISSED_AT_MOST)
        old = old._replace(missed=old.missed + 1)
        self._open = _Seen(*(np.concatenate([now, then[waiting]]) for now, then in zip(new, old, strict=True)))
        return cells | {"track": new.track, "parent": new.parent}


def _best_links(old: _Seen, new: _Seen) -> list[tuple[int, list[int]]]:
    """The moves and divisions that together gain most over leaving their cells unlinked, with no cell in two."""
    if not (len(old.track) and len(new.track)):
        return []
    distances_um, neighbours = scipy.spatial.KDTree(new.place_um).query(old.place_um, list(range(1, 6)))
    near = distances_um < REACH * old.diameter_um[:, None]
    links, gains = [], []
    for ranks in (list(ranks) for count in (1, 2) for ranks in itertools.combinations(range(5), count)):
        before = np.flatnonzero(near[:, ranks].all(axis=1))
        gain = _gains(old, before, new, after := neighbours[before][:, ranks])
        links += zip(before[gain > 0].tolist(), after[gain > 0].tolist(), strict=True)
        gains += gain[gain > 0].tolist()
    if not links:
        return []
    members = [
        (cell, link)
        for link, (before, after) in enumerate(links)
        for cell in (before, *(len(near) + at for at in after))
    ]
    uses = scipy.sparse.csr_array((np.ones(len(members)), tuple(np.transpose(members))))
    chosen = scipy.optimize.milp(-np.array(gains), constraints=(uses, 0, 1), integrality=1, bounds=(0, 1)).x
    return [link for link, taken in zip(links, chosen, strict=True) if taken > 0.5]


def _gains(old: _Seen, before: np.ndarray, new: _Seen, after: np.ndarray) -> np.ndarray:
    """`after` has a row for each link: the one cell of a move, or the two of a division."""
    masses_pg, places_um, diameter_um = new.mass_pg[after], new.place_um[after], old.diameter_um[before]
    total_pg = masses_pg.sum(axis=1)
    middle_um = (masses_pg[..., None] * places_um).sum(axis=1) / total_pg[:, None]
    moved = np.linalg.norm(middle_um - old.place_um[before], axis=1) / diameter_um
    cut = old.border[before] | new.border[after].any(axis=1)  # The border hides part of a cell's mass.
    change = np.log(total_pg / old.mass_pg[before]) / (MASS_CHANGE * np.where(cut, 5, 1))
    cost = (2 * moved) ** 2 + np.minimum(change**2, 7) + old.missed[before]
    if after.shape[1] == 1:
        return 10 - cost
    apart = np.linalg.norm(places_um[:, 0] - places_um[:, 1], axis=1) / diameter_um
    unequal = np.log(masses_pg[:, 0] / masses_pg[:, 1]) / 0.5
    return 9 - cost - unequal**2 - 2 * np.maximum(apart - 1, 0) ** 2 - 4 * cut
