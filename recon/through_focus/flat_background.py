"""Finding where a specimen is not, and holding its map flat there.

Defocus shows the OPL's curvature, so noise integrates to a cloud. Pinning the background to zero removes the cloud
without shrinking the cells. The background is found as a baseline is in spectroscopy: pin everything weakly, release
what stands out, and repeat with stiffer pins.
"""

import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from qpmsim.checks import Value
from qpmsim.fastmath import scaled
from qpmsim.optics.fourier import fast_length
from qpmsim.resample import blurred
from recon.through_focus.forward import Grid

PINNED_PER_UM = 0.6
"""The pins outweigh the frames below this wavenumber: for periods beyond about 10 µm."""
FIRST_PINNED_PER_UM = 0.05
ROUNDS = 14
COARSE_PIXEL_UM = 1.6
WEAKEST = 1 / 20**2
"""Where nothing else decides, the OPL's mean over a square micrometre has a variance of (20 µm)²."""


class Pins(NamedTuple):
    empty: Float[Array, "y x"]
    """1 on the background and 0 on the specimen."""
    pull: Float[Array, "y x"]
    """A slight weight toward zero, for what the frames cannot show: slopes that start beyond the border."""


def pins_for(
    height_um: jax.Array,
    seen: jax.Array,
    noise: Value,
    pixel_um: float,
    smoothing_um: float,
    least_um: Value,
    spread: float,
) -> Pins:
    """`noise` is that of the OPL's Laplacian, over a square micrometre. The level that releases a pixel rises with it,
    with `spread` times the background's unevenness, and beside steep rims, which the smoothing has widened."""
    smooth_um = blurred(height_um, (smoothing_um / pixel_um) ** 2)
    below = seen * (smooth_um < 0)
    unevenness_um = 1.25 * -(below * smooth_um).sum() / (below.sum() + 1)
    rises_um = [(jnp.roll(smooth_um, 1, axis) - jnp.roll(smooth_um, -1, axis)) / 2 for axis in (0, 1)]
    rim = (rises_um[0] ** 2 + rises_um[1] ** 2) * (0.15 * smoothing_um / pixel_um) ** 2
    level = least_um**2 + (0.55 * noise) ** 2 + (spread * unevenness_um) ** 2 + rim
    square = smooth_um**2 / level
    # A pit is released too, but only when it is deep.
    empty = jnp.where(smooth_um > 0, 1 / (1 + square**2), jax.lax.rsqrt(1 + square / 100))
    return Pins(empty, jax.lax.rsqrt(smooth_um**2 + level) / (1 + jnp.abs(smooth_um) / 0.1))


def coarse_height(
    laplacian: jax.Array, seen: jax.Array, noise: Value, least_um: Value, pinning: Value, grid: Grid, blur_um: float
) -> tuple[jax.Array, jax.Array, jax.Array]:
    """From the spectrum of `-∇² height`, the spectra of the height with its background flat and before that, and
    the share of each frequency that they hold. Without `pinning`, which is 0 or 1, nothing is held flat."""
    rows, columns = (min(fast_length(side * grid.pixel_um / COARSE_PIXEL_UM), side) for side in grid.shape)
    pixel_um = grid.pixel_um * math.sqrt(math.prod(grid.shape) / (rows * columns))
    ratio = (grid.pixel_um / pixel_um) ** 2

    def cropped(spectrum: jax.Array) -> jax.Array:
        return jnp.concatenate([spectrum[: rows // 2], spectrum[-rows // 2 :]])[:, : columns // 2 + 1]

    def widened(spectrum: jax.Array) -> jax.Array:
        gap = jnp.zeros((grid.shape[0] - rows, spectrum.shape[1]), spectrum.dtype)
        tall = jnp.concatenate([spectrum[: rows // 2], gap, spectrum[rows // 2 :]])
        return jnp.pad(tall, ((0, 0), (0, laplacian.shape[1] - spectrum.shape[1])))

    def filtered(image: jax.Array, gain: jax.Array) -> jax.Array:
        return jnp.fft.irfft2(scaled(jnp.fft.rfft2(image), gain), (rows, columns))

    kept = jnp.exp(-0.18 * (2 * jnp.pi * grid.radius_per_um * pixel_um) ** 2)
    k_square = cropped(2 * jnp.pi * grid.radius_per_um) ** 2
    curving, smoothness = k_square * cropped(kept), 0.003 * k_square**2 + 60 * noise**2 * k_square
    measured = jnp.fft.irfft2(cropped(scaled(laplacian, kept)), (rows, columns)) * ratio
    # Light from beyond the border reaches this far in, and spoils the curvature.
    reach = jnp.exp(-k_square * (blur_um / 4 + pixel_um / 2) ** 2 / 2)
    inside = jnp.clip(
        2 * ratio * jnp.fft.irfft2(scaled(cropped(jnp.fft.rfft2(seen)), reach), (rows, columns)) - 1, 0, 1
    )
    target = filtered(inside**4 * measured, curving)

    # A slope that starts beyond the border costs the frames nothing. It is pulled down where they show no specimen.
    activity = filtered(measured**2, jnp.exp(-2 * k_square))
    quiet = 1 / (1 + jnp.abs(activity) / ((noise / pixel_um) ** 2 * 0.2 + 0.002**2)) ** 2
    pulling = 0.08 * noise**2 + 3e-5 * quiet * jnp.clip(2 - 2 * filtered(inside, jnp.exp(-50 * k_square)), 0, 1)

    def pin_again(height_um: jax.Array, count: jax.Array) -> tuple[jax.Array, jax.Array]:
        pins = pins_for(height_um, inside, noise, pixel_um, 1.0, least_um, 1.0)
        stiffness = jnp.minimum(FIRST_PINNED_PER_UM * 1.3**count, PINNED_PER_UM) ** 4
        weights = jnp.where(
            (count > 0) & (pinning > 0), stiffness * pins.empty + pulling * pins.pull, FIRST_PINNED_PER_UM**4
        )
        weights = weights * (0.3 + 0.7 * inside**4) + noise**2 * WEAKEST

        def normal(height_um: jax.Array) -> jax.Array:
            return (
                filtered(inside**4 * filtered(height_um, curving), curving)
                + filtered(height_um, smoothness)
                + weights * height_um
            )

        def nearly_inverse(image: jax.Array) -> jax.Array:
            return filtered(image, 1 / (curving**2 + smoothness + 0.15 * weights.mean()))

        height_um = jax.scipy.sparse.linalg.cg(normal, target, height_um, M=nearly_inverse, tol=1e-5, maxiter=40)[0]
        return height_um, height_um

    flat_um, heights_um = jax.lax.scan(pin_again, jnp.zeros((rows, columns)), jnp.arange(ROUNDS, dtype=float))
    flat, first = jax.vmap(widened)(jnp.fft.rfft2(jnp.stack([flat_um, heights_um[0]]))) / ratio
    return scaled(flat, kept), scaled(first, kept), kept
