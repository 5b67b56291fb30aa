"""The triangle threshold (Zack et al. 1977), for objects above a dominant background."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from qpmsim.checks import Value

BINS = 256


def peak_and_threshold(image: Float[Array, "y x"]) -> tuple[jax.Array, jax.Array]:
    """The commonest value, and that at which the histogram sags farthest below a line from there to its end."""
    image = jax.lax.stop_gradient(image)
    low, high = jnp.nanmin(image), jnp.nanmax(image)
    width = jnp.maximum(high - low, 1e-20) / BINS
    bins = jnp.where(jnp.isnan(image), BINS, jnp.minimum((image - low) / width, BINS - 1)).astype(int)
    counts = jnp.zeros(BINS, int).at[bins.ravel()].add(1, mode="drop").astype(float)
    index, peak = jnp.arange(BINS, dtype=float), jnp.argmax(counts).astype(float)
    line = counts.max() * (BINS - 1 - index) / jnp.maximum(BINS - 1 - peak, 1)
    sagging = jnp.argmax(jnp.where(index > peak, line - counts, -jnp.inf)).astype(float)
    return low + (peak + 0.5) * width, low + (jnp.maximum(sagging, peak + 1) + 0.5) * width


@jax.jit
def triangle_threshold(image: Float[Array, "y x"]) -> jax.Array:
    """The level that parts bright objects from the background. NaN pixels are ignored."""
    return peak_and_threshold(image)[1]


def segment(opl_um: Value) -> Bool[Array, "y x"]:
    """The pixels above the triangle threshold."""
    return opl_um > triangle_threshold(opl_um)
