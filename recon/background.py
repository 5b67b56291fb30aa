"""Levelling a map by a polynomial fitted around its cells."""

import functools
import math

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from qpmsim.settings import refuse_unknown
from recon.filters import dilate
from recon.threshold import peak_and_threshold

MODELS = {"paraboloid": (2, 5), "two-pass": (2, 2), "plane": (1, 5), "constant": (0, 3)}
"""Name → (degree, number of fits). Each fit masks the cells that the one before revealed."""

MARGIN_UM = 1.5
"""The mask is widened by this much, to take in the cells' thin edges and their halos."""


@functools.partial(jax.jit, static_argnames=("pixel_um", "model"))
def remove_background(opl_um: Float[Array, "y x"], pixel_um: float, model: str = "paraboloid") -> jax.Array:
    """The map less its background; differentiable with the mask held fixed. NaN stays NaN."""
    refuse_unknown([model], MODELS, "background")
    degree, fits = MODELS[model]
    valid = jnp.isfinite(opl_um)
    known = jnp.where(valid, opl_um, 0)

    def levelled(weights: jax.Array) -> jax.Array:
        return opl_um - _fit_polynomial(known, weights, degree)

    def background_weights(_: int, weights: jax.Array) -> jax.Array:
        residual = jax.lax.stop_gradient(levelled(weights))
        peak, threshold = peak_and_threshold(residual)
        # Pits are masked like cells. The margin goes round objects only, not round single noisy pixels.
        outlier = jnp.abs(residual - peak) > threshold - peak
        cells = dilate(~dilate(~outlier, 1), math.ceil(MARGIN_UM / pixel_um) + 1)
        return jnp.where(cells, 1e-7, 1.0) * valid  # The small weight decides when nothing else is left.

    return levelled(jax.lax.fori_loop(1, fits, background_weights, valid.astype(float)))


def _fit_polynomial(image: jax.Array, weights: jax.Array, degree: int) -> jax.Array:
    """Weighted least squares. The terms separate in y and x, so no matrix has a row for every pixel."""
    matmul = functools.partial(jnp.matmul, precision="highest")
    along_y, along_x = (
        np.vander(np.linspace(-1, 1, side), 2 * degree + 1, increasing=True) for side in image.shape
    )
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
