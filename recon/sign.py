"""Whether a map shows cells or pits."""

import functools

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from recon.filters import block_mean, pooled

SIGNS = {"positive": 1.0, "negative": -1.0, "any": 0.0}


@functools.partial(jax.jit, static_argnames="pixel_um")
def polarity(opl_um: Float[Array, "y x"], pixel_um: float) -> jax.Array:
    """Above 1 for a levelled map of cells, below -1 for one of pits, and between if it does not tell.

    Cells skew the histogram of the map and also that of its detail. Noise, a mirror or a lens array skews at most one.
    """
    size = max(1, min(round(1.5 / pixel_um), min(opl_um.shape) // 16), max(opl_um.shape) // 512)
    coarse = block_mean(jax.lax.stop_gradient(opl_um), size)
    known = jnp.isfinite(coarse).astype(float)
    coarse = jnp.nan_to_num(coarse)
    total, weight = pooled(jnp.stack([coarse, known]), max(10 / (size * pixel_um), 1.0))

    def skew(image: jax.Array) -> jax.Array:
        deviation = known * (image - (known * image).sum() / known.sum())
        return (deviation**3).sum() / known.sum() / ((deviation**2).sum() / known.sum() + 1e-3**2) ** 1.5

    by_chance = 3 * jnp.sqrt(6 * 60 / (known.sum() * (size * pixel_um) ** 2))
    whole, detail = skew(coarse) / 0.15, skew(coarse - total / (weight + 1e-9)) / jnp.clip(by_chance, 0.5, 1.2)
    return jnp.nan_to_num(
        jnp.where(
            whole * detail > 0, jnp.sign(whole) * jnp.minimum(jnp.abs(whole), jnp.abs(detail)), 0.01 * (whole + detail)
        )
    )
