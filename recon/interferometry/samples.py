"""The few pixels of a recording from which its steps are fitted."""

import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from recon.filters import typical

CANDIDATES = 150_000
SAMPLES = 2048


class Samples(NamedTuple):
    light: Float[Array, "frame sample"]
    slopes: Float[Array, "2 frame sample"]
    lamp_terms: Float[Array, "6 sample"]
    """A paraboloid's, at the samples."""
    moments: Float[Array, "region frame+1 frame+1"]
    """Of a one and the frames, over all the pixels in each of nine regions. They are zero unless fringes are many."""


@jax.jit
def sampled(frames: jax.Array) -> Samples:
    """Pixels with fringes, spread over the phases that occur. Most of a field has the background's phase."""
    frames, stride = jax.lax.stop_gradient(frames).astype(float), math.ceil((frames[0].size / CANDIDATES) ** 0.5)
    light = jnp.nan_to_num(frames[:, ::stride, ::stride])
    brightness, swing = light.mean(axis=0), light.std(axis=0)
    usual = typical(brightness, 0.75, 1000)
    usable = (swing > 0.3 * typical(swing, 0.9, 1000)) & (brightness > 0.25 * usual) & (light.min(axis=0) > 0)
    pattern = light / jnp.maximum(brightness, 1e-20)[None]
    commonest = jax.vmap(lambda frame: typical(jnp.where(usable, frame, jnp.nan), 0.5, 500))(pattern)
    distance = jnp.where(usable, jnp.sqrt(((pattern - commonest[:, None, None]) ** 2).sum(axis=0)), 0).ravel()
    bins = jnp.nan_to_num(15.9 * distance / distance.max()).astype(int)
    # At a steep rim the source's waves disagree, which lowers the contrast.
    steepness = sum(((jnp.roll(pattern, 1, axis) - jnp.roll(pattern, -1, axis)) ** 2).mean(axis=0) for axis in (1, 2))
    merit = jnp.where(usable, 1 / (1 + steepness / (4 * typical(jnp.asarray(steepness), 0.5, 1000) + 1e-3)), 0).ravel()
    counts, merits = (jnp.zeros(16).at[bins].add(each) for each in (usable.ravel().astype(float), merit))
    chance = merit * (counts / (counts + 60) / (merits + 1e-3 * counts + 1e-9))[bins]
    # Where fringes are many, each frame alone has all the contrast that the frames have between them.
    many = jnp.var(light, axis=(1, 2), where=usable[None]).min() > 0.6 * jnp.mean(swing**2, where=usable)
    running = jnp.cumsum(jnp.where(many, usable.ravel().astype(float), chance))
    # Irrational strides keep the samples from beating with the rows.
    chosen = jnp.searchsorted(running, running[-1] * ((np.arange(1, SAMPLES + 1) * 0.6180339887) % 1))
    place = jnp.unravel_index(chosen, usable.shape)
    y, x = (2 * index.astype(float) / side - 1 for index, side in zip(place, usable.shape, strict=True))
    terms = jnp.stack([jnp.ones_like(y), y, x, y * y, y * x, x * x])

    def beside(down: int, across: int) -> jax.Array:
        rows, columns = (
            jnp.clip(stride * index + step, 0, side - 1)
            for index, step, side in zip(place, (down, across), frames.shape[1:], strict=True)
        )
        return jnp.nan_to_num(frames[:, rows, columns]) / usual

    slopes = jnp.stack([beside(1, 0) - beside(-1, 0), beside(0, 1) - beside(0, -1)])
    return Samples(beside(0, 0), slopes, terms, many * _regional_moments(light / usual, usable))


def _regional_moments(light: jax.Array, usable: jax.Array) -> jax.Array:
    rows, columns = (side // 3 for side in usable.shape)
    terms = jnp.concatenate([jnp.ones_like(light[:1]), light]) * usable[None].astype(float)
    regions = terms[:, : 3 * rows, : 3 * columns].reshape(-1, 3, rows, 3, columns).transpose(1, 3, 0, 2, 4)
    # The taper keeps a fringe that a region cuts from counting.
    tapered = (regions * np.outer(np.hanning(rows), np.hanning(columns))[None, None, None] ** 0.5).reshape(
        9, len(terms), -1
    )
    return jnp.matmul(tapered, tapered.mT, precision="highest")
