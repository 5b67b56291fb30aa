"""The few pixels of a recording from which its steps are fitted."""

import math
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from qpmsim.checks import Value
from qpmsim.tracing import array_module, held, histogram, is_traced, product
from recon.blocks import typical

CANDIDATES = 150_000
SAMPLES = 2048
_STRIDES = (np.arange(1, SAMPLES + 1) * 0.6180339887) % 1


class Samples(NamedTuple):
    light: Float[Array, "frame sample"]
    slopes: Float[Array, "2 frame sample"]
    lamp_terms: Float[Array, "6 sample"]
    """A paraboloid's, at the samples."""
    moments: Float[Array, "region frame+1 frame+1"]
    """Of a one and the frames, over all the pixels in each of nine regions. They are zero unless fringes are many."""


def sampled(frames: Value) -> Samples:
    """Pixels with fringes, spread over the phases that occur. Most of a field has the background's phase."""
    xp, frames, stride = (
        array_module(frames),
        held(frames),
        math.ceil((math.prod(frames.shape[1:]) / CANDIDATES) ** 0.5),
    )
    light = _finite(frames[:, ::stride, ::stride])
    brightness, swing = light.mean(axis=0), light.std(axis=0)
    usual = xp.maximum(typical(brightness, 0.75, 1000), 1e-20)
    usable = (swing > 0.3 * typical(swing, 0.9, 1000)) & (brightness > 0.25 * usual) & (light.min(axis=0) > 0)
    counted = usable.astype(light.dtype)
    # Where fringes are many, each frame alone has all the contrast that the frames have between them.
    shares = (counted / xp.maximum(counted.sum(), 1)).ravel()
    means, squares = (product(each.reshape(len(light), -1), shares) for each in (light, light**2))
    many = (squares - means**2).min() > 0.6 * product(swing.ravel() ** 2, shares)
    pattern = light / xp.where(brightness > 0, brightness, 1)[None]
    running = xp.cumsum(xp.where(many, counted.ravel(), _chances(pattern, usable)))
    # Irrational strides keep the samples from beating with the rows.
    chosen = xp.searchsorted(running, running[-1] * _STRIDES.astype(light.dtype))
    place = xp.unravel_index(chosen, usable.shape)
    y, x = (2 * index.astype(light.dtype) / side - 1 for index, side in zip(place, usable.shape, strict=True))
    terms = xp.stack([xp.ones_like(y), y, x, y * y, y * x, x * x])

    def beside(down: int, across: int) -> Value:
        rows, columns = (
            xp.clip(stride * index + step, 0, side - 1)
            for index, step, side in zip(place, (down, across), frames.shape[1:], strict=True)
        )
        return _finite(frames[:, rows, columns]) / usual

    slopes = xp.stack([beside(1, 0) - beside(-1, 0), beside(0, 1) - beside(0, -1)])
    if is_traced(many) or many:
        return Samples(beside(0, 0), slopes, terms, xp.where(many, _regional_moments(light / usual, counted), 0))
    return Samples(beside(0, 0), slopes, terms, xp.zeros((9, len(light) + 1, len(light) + 1), light.dtype))


def _finite(values: Value) -> Value:
    xp = array_module(values)
    return xp.where(xp.isfinite(values), values, 0).astype(jnp.result_type(float))


def _chances(pattern: Value, usable: Value) -> Value:
    """For each pixel, such that every phase is drawn about as often."""
    xp = array_module(pattern)
    commonest = xp.stack([typical(xp.where(usable, frame, np.nan), 0.5, 500) for frame in pattern])
    distance = xp.where(usable, xp.sqrt(((pattern - commonest[:, None, None]) ** 2).sum(axis=0)), 0).ravel()
    distance = _finite(distance)
    bins = (15.9 * distance / (distance.max() + 1e-20)).astype(int)
    # At a steep rim the source's waves disagree, which lowers the contrast.
    steepness: Value = sum(((xp.roll(pattern, 1, at) - xp.roll(pattern, -1, at)) ** 2).mean(axis=0) for at in (1, 2))
    merit = xp.where(usable, 1 / (1 + steepness / (4 * typical(steepness, 0.5, 1000) + 1e-3)), 0).ravel()
    counts, merits = (histogram(bins, 16, each) for each in (usable.ravel().astype(merit.dtype), merit))
    return merit * (counts / (counts + 60) / (merits + 1e-3 * counts + 1e-9))[bins]


def _regional_moments(light: Value, counted: Value) -> Value:
    xp, (rows, columns) = array_module(light), (side // 3 for side in counted.shape)
    terms = xp.concatenate([xp.ones_like(light[:1]), light]) * counted[None]
    regions = terms[:, : 3 * rows, : 3 * columns].reshape(-1, 3, rows, 3, columns).transpose(1, 3, 0, 2, 4)
    # The taper keeps a fringe that a region cuts from counting.
    taper = np.sqrt(np.outer(np.hanning(rows), np.hanning(columns)), dtype=light.dtype)
    tapered = (regions * taper[None, None, None]).reshape(9, len(terms), -1)
    return product(tapered, tapered.mT)
