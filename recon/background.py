"""Levelling a map by a polynomial fitted around its cells."""

import functools
import math

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from qpmsim.settings import refuse_unknown
from recon.filters import dilate, to_pixels, typical
from recon.threshold import peak_and_threshold

MODELS = {"paraboloid": 2, "two-pass": 2, "plane": 1, "constant": 0}
"""Name → degree. `two-pass` is the first paper's: fit everything, mask what stands out, and fit once more."""

MARGIN_UM = 1.5
"""The mask is widened by this much, to take in the cells' thin edges and their halos."""
MASK_PIXEL_UM = 0.6
"""The mask needs no finer pixels than these."""
MASKED_WEIGHT = 1e-7
"""Not zero, so that there is a fit even if everything is masked."""


@functools.partial(jax.jit, static_argnames=("pixel_um", "model"))
def remove_background(opl_um: Float[Array, "y x"], pixel_um: float, model: str = "paraboloid") -> jax.Array:
    """The map less its background; differentiable with the mask held fixed. NaN stays NaN."""
    refuse_unknown([model], MODELS, "background")
    degree = MODELS[model]
    stride = max(1, min(round(MASK_PIXEL_UM / pixel_um), min(opl_um.shape) // 64))
    coarse = jax.lax.stop_gradient(opl_um[::stride, ::stride])

    def mask_again(_: int, cells: jax.Array) -> jax.Array:
        return _outliers(_less_polynomial(coarse, cells, degree), math.ceil(MARGIN_UM / pixel_um / stride))

    def settle(cells: jax.Array) -> tuple[jax.Array, jax.Array]:
        cells = jax.lax.fori_loop(0, 4, mask_again, cells)
        return cells, typical(jnp.abs(_less_polynomial(coarse, cells, degree)), 0.15)

    nothing = jnp.zeros(coarse.shape, bool)
    if model == "two-pass":
        cells = mask_again(0, nothing)
    else:
        # A fit to everything follows a cell that fills the field, so a fit to the border competes with it.
        masks, misfits = jax.lax.map(settle, jnp.stack([nothing, nothing.at[2:-2, 2:-2].set(True)]))
        cells = masks[jnp.argmin(misfits)]
    return _less_polynomial(opl_um, to_pixels(cells, opl_um.shape, stride), degree)


def levelled(opl_um: jax.Array, pixel_um: float, model: str | None) -> jax.Array:
    """As `reconstruct` reads its `background`."""
    return opl_um if model == "none" else remove_background(opl_um, pixel_um, model or "paraboloid")


@jax.jit
def background_around(opl_um: Float[Array, "y x"], cells: jax.Array) -> jax.Array:
    """The paraboloid through what lies clear of known cells."""
    return opl_um - _less_polynomial(opl_um, dilate(cells, 3), 2)


def _outliers(residual: jax.Array, margin: int) -> jax.Array:
    """Cells and pits, by the triangle threshold on the histogram's longer tail."""
    residual *= jnp.where(jnp.nanmax(residual) + jnp.nanmin(residual) < 0, -1, 1)
    peak, threshold = peak_and_threshold(residual)
    inlier = ~(jnp.abs(residual - peak) > threshold - peak)
    return dilate(~dilate(inlier, 1), margin + 1)  # The margin goes round objects, not round noisy pixels.


def _less_polynomial(image: jax.Array, cells: jax.Array, degree: int) -> jax.Array:
    valid = jnp.isfinite(image)
    weights = jnp.where(valid, jnp.where(cells, MASKED_WEIGHT, 1.0), 0)
    return image - _fit_polynomial(jnp.where(valid, image, 0), weights, degree)


def _fit_polynomial(image: jax.Array, weights: jax.Array, degree: int) -> jax.Array:
    """Weighted least squares. The terms separate in y and x, so no matrix has a row for every pixel."""
    matmul = functools.partial(jnp.matmul, precision="highest")
    along_y, along_x = (np.vander(np.linspace(-1, 1, side), 2 * degree + 1, increasing=True) for side in image.shape)
    in_y, in_x = np.array([(i, j) for i in range(degree + 1) for j in range(degree + 1 - i)]).T

    def moments(values: jax.Array) -> jax.Array:
        return matmul(along_y.T, matmul(values, along_x))

    normal = moments(weights)[in_y[:, None] + in_y, in_x[:, None] + in_x]
    inverse = jnp.linalg.pinv(normal, rtol=1e-6, hermitian=True)
    surface = jnp.zeros_like(image)
    for _ in range(2):  # The second round recovers the digits that the normal equations lose.
        coefficients = matmul(inverse, moments(weights * (image - surface))[in_y, in_x])
        surface += matmul(along_y[:, in_y] * coefficients[None], along_x[:, in_x].T)
    return surface
