"""The fit for fields of any size and sampling: on the pixels that the optics need, a tile at a time."""

import functools
import math

import jax
import jax.numpy as jnp
import numpy as np

from qpmsim import Plan
from qpmsim.batching import stacked
from qpmsim.checks import Value
from qpmsim.optics.pupil import Optics
from qpmsim.threads import CORES, mapped_ahead
from qpmsim.tracing import is_traced
from recon.blocks import block_mean
from recon.filters import unbinned
from recon.through_focus.fit import Fit, fit
from recon.through_focus.planes import LEAST_NOISE, Planes

TILE = 1024
"""The largest side, after binning, that is fitted in one piece."""
OVERLAP = 160


def fit_field(planes: Planes, optics: Optics, sign: Value, pixel_um: float, plan: Plan, tile: int = TILE) -> Fit:
    shape = planes.trusted.shape
    binning = max(1, min(int(1 / (3 * plan.band_per_um * pixel_um)), min(shape) // 32))
    light, trusted, noise = _binned(planes, binning)
    (rows, down), (columns, across) = (_cut(side, tile) for side in trusted.shape)
    places = np.indices((len(rows), len(columns))).reshape(2, -1).T
    corners, size = np.stack([rows[places[:, 0]], columns[places[:, 1]]], axis=1), (down.shape[1], across.shape[1])

    def fit_tile(corner: Value) -> Fit:
        return fit(*_tile_at(corner, light, trusted, size), noise, optics, sign, pixel_um * binning, plan)

    if len(corners) == 1:
        found = fit(light, trusted, noise, optics, sign, pixel_um * binning, plan)
    else:
        if is_traced(light, optics, sign):
            tiles = jax.lax.map(fit_tile, corners)
        else:  # One fit cannot keep two cores busy.
            tiles = stacked(list(mapped_ahead(lambda corner: jax.device_get(fit_tile(corner)), corners, CORES)))
        found = _blended(tiles, corners, down[places[:, 0]], across[places[:, 1]], trusted.shape)
    return found if binning == 1 else _unbinned(found, shape, binning)


@functools.partial(jax.jit, static_argnames="binning")
def _binned(planes: Planes, binning: int) -> tuple[jax.Array, jax.Array, jax.Array]:
    """The light, where it is trusted, and its noise."""
    margins = [(0, -side % binning) for side in planes.trusted.shape]
    trusted = block_mean(jnp.pad(planes.trusted, margins).astype(float), binning) == 1
    light = block_mean(jnp.pad(planes.light, [(0, 0), *margins]), binning)
    return light, trusted, jnp.maximum(planes.noise / binning, LEAST_NOISE)


@functools.partial(jax.jit, static_argnames=("shape", "binning"))
def _unbinned(found: Fit, shape: tuple[int, ...], binning: int) -> Fit:
    opl_um, linear_um = (unbinned(each, shape, binning) for each in (found.opl_um, found.linear_um))
    return found._replace(opl_um=opl_um, linear_um=linear_um)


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


@functools.partial(jax.jit, static_argnames="size")
def _tile_at(corner: jax.Array, light: jax.Array, trusted: jax.Array, size: tuple[int, int]) -> tuple[jax.Array, ...]:
    seen = jax.lax.dynamic_slice(trusted, corner, size)
    usable = seen.mean() > 0.01  # A dark tile is fitted as an empty one.
    piece = jax.lax.dynamic_slice(light, jnp.pad(corner, (1, 0)), (len(light), *size))
    return jnp.where(usable, piece, 1), seen | ~usable


@functools.partial(jax.jit, static_argnames="shape")
def _blended(tiles: Fit, corners: jax.Array, down: jax.Array, across: jax.Array, shape: tuple[int, ...]) -> Fit:
    def add(maps: jax.Array, tile: tuple) -> tuple[jax.Array, None]:
        pair, corner, weights = jnp.stack(tile[0]), jnp.pad(tile[1], (1, 0)), jnp.outer(*tile[2:])
        total = jax.lax.dynamic_slice(maps, corner, pair.shape) + weights[None] * pair
        return jax.lax.dynamic_update_slice(maps, total, corner), None

    maps = jax.lax.scan(add, jnp.zeros((2, *shape)), (tiles[:2], corners, down, across))[0]
    says = (tiles.opl_um**2).mean(axis=(1, 2)) + 1e-12
    return Fit(maps[0], maps[1], *(jnp.tensordot(says / says.sum(), each, 1) for each in tiles[2:]))
