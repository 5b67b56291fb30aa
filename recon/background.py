"""Levelling a map by a polynomial fitted around its cells."""

import functools
import math

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from qpmsim.checks import Value, refuse_unknown
from recon.blocks import to_pixels, typical
from recon.filters import dilate
from recon.polynomial import less_polynomial
from recon.threshold import peak_and_threshold

MODELS = {"paraboloid": 2, "two-pass": 2, "plane": 1, "constant": 0}
"""Name → degree. `two-pass` is the first paper's: fit everything, mask what stands out, and fit once more."""

MARGIN_UM = 1.5
"""The mask is widened by this much, to take in the cells' thin edges and their halos."""
MASK_PIXEL_UM = 0.6
"""The mask needs no finer pixels than these."""


@functools.partial(jax.jit, static_argnames=("pixel_um", "model"))
def remove_background(opl_um: Float[Array, "y x"], pixel_um: float, model: str = "paraboloid") -> jax.Array:
    """The map less its background; differentiable with the mask held fixed. NaN stays NaN."""
    refuse_unknown([model], MODELS, "background")
    degree = MODELS[model]
    stride = max(1, min(round(MASK_PIXEL_UM / pixel_um), min(opl_um.shape) // 64))
    coarse = jax.lax.stop_gradient(opl_um[::stride, ::stride])

    def mask_again(_: int, cells: jax.Array) -> jax.Array:
        return _outliers(less_polynomial(coarse, cells, degree), math.ceil(MARGIN_UM / pixel_um / stride))

    def settle(cells: jax.Array) -> tuple[jax.Array, jax.Array]:
        cells = jax.lax.fori_loop(0, 4, mask_again, cells)
        return cells, typical(jnp.abs(less_polynomial(coarse, cells, degree)), 0.15, 10_000)

    nothing = jnp.zeros(coarse.shape, bool)
    if model == "two-pass":
        cells = mask_again(0, nothing)
    else:
        # A fit to everything follows a cell that fills the field, so a fit to the border competes with it.
        masks, misfits = jax.lax.map(settle, jnp.stack([nothing, nothing.at[2:-2, 2:-2].set(True)]))
        cells = masks[jnp.argmin(misfits)]
    return less_polynomial(opl_um, to_pixels(cells, opl_um.shape, stride), degree)


def levelled(opl_um: Value, pixel_um: float, model: str | None) -> jax.Array:
    """As `reconstruct` reads its `background`."""
    return opl_um if model == "none" else remove_background(opl_um, pixel_um, model or "paraboloid")


def _outliers(residual: jax.Array, margin: int) -> jax.Array:
    """Cells and pits, by the triangle threshold on the histogram's longer tail."""
    residual *= jnp.where(jnp.nanmax(residual) + jnp.nanmin(residual) < 0, -1, 1)
    peak, threshold = peak_and_threshold(residual)
    inlier = ~(jnp.abs(residual - peak) > threshold - peak)
    return dilate(~dilate(inlier, 1), margin + 1)  # The margin goes round objects, not round noisy pixels.
