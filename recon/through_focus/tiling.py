"""The fit for fields of any size and sampling: on the pixels that the optics need, a tile at a time."""

import functools
import math
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np

from qpmsim import Plan
from qpmsim.checks import Value
from qpmsim.optics.pupil import Optics
from recon.blocks import block_mean
from recon.filters import unbinned
from recon.through_focus.fit import Fit, fit
from recon.through_focus.planes import LEAST_NOISE, Planes

TILE = 1024
"""The largest side, after binning, that is fitted in one piece."""
OVERLAP = 160


@functools.partial(jax.jit, static_argnames=("pixel_um", "plan", "tile"))
def fit_field(planes: Planes, optics: Optics, sign: Value, pixel_um: float, plan: Plan, tile: int = TILE) -> Fit:
    shape = planes.trusted.shape
    binning = max(1, min(int(1 / (3 * plan.band_per_um * pixel_um)), min(shape) // 32))
    margins = [(0, -side % binning) for side in shape]
    trusted = block_mean(jnp.pad(planes.trusted, margins).astype(float), binning) == 1
    light = block_mean(jnp.pad(planes.light, [(0, 0), *margins]), binning)

    def fit_tile(light: jax.Array, trusted: jax.Array) -> Fit:
        return fit(
            light, trusted, jnp.maximum(planes.noise / binning, LEAST_NOISE), optics, sign, pixel_um * binning, plan
        )

    found = fit_tile(light, trusted) if max(trusted.shape) <= tile else _tiled(fit_tile, light, trusted, tile)
    return found._replace(
        opl_um=unbinned(found.opl_um, shape, binning), linear_um=unbinned(found.linear_um, shape, binning)
    )


def _cut(side: int, tile: int) -> tuple[np.ndarray, np.ndarray]:
    """Where equal, overlapping pieces start along an axis, and weights for each that sum to 1 across them."""
    overlap = min(OVERLAP, tile // 2)
    count = max(1, math.ceil((side - overlap) / (tile - overlap)))
    length = math.ceil((side + (count - 1) * overlap) / count)
    starts = np.linspace(0, side - length, count).round().astype(int)
    # A tile is least sure of its rim, so its weight starts smoothly.
    inward = np.minimum(np.arange(length) + 0.5, np.arange(length)[::-1] + 0.5)
    bell = np.minimum(inward / overlap, 1) ** 3
    covered = starts[:, None] + np.arange(length)
    return starts, bell / np.bincount(covered.ravel(), np.tile(bell, count))[covered]


def _tiled(fit_tile: Callable[[jax.Array, jax.Array], Fit], light: jax.Array, trusted: jax.Array, tile: int) -> Fit:
    (rows, down), (columns, across) = (_cut(side, tile) for side in trusted.shape)
    size = down.shape[1], across.shape[1]

    def add_tile(maps: jax.Array, place: jax.Array) -> tuple[jax.Array, tuple]:
        row, column = place
        corner = 0 * row, jnp.asarray(rows)[row], jnp.asarray(columns)[column]
        seen = jax.lax.dynamic_slice(trusted, corner[1:], size)
        usable = seen.mean() > 0.01  # A dark tile is fitted as an empty one.
        piece = jnp.where(usable, jax.lax.dynamic_slice(light, corner, (len(light), *size)), 1)
        found = fit_tile(piece, seen | ~usable)
        weights = jnp.outer(jnp.asarray(down)[row], jnp.asarray(across)[column])
        total = jax.lax.dynamic_slice(maps, corner, (2, *size)) + weights[None] * jnp.stack(found[:2])
        say = (found.opl_um**2).mean() + 1e-12
        return jax.lax.dynamic_update_slice(maps, total, corner), (say, found[2:])

    places = jnp.indices((len(rows), len(columns))).reshape(2, -1).T
    maps, (says, votes) = jax.lax.scan(add_tile, jnp.zeros((2, *trusted.shape)), places)
    return Fit(maps[0], maps[1], *(jnp.tensordot(says / says.sum(), each, 1) for each in votes))
