"""The excess phase of a round cell on a mirror.

Light that the cell has refracted travels a slanting, longer path to the mirror and back. To second order that adds a
multiple of `h |∇OPL|² / n` to the OPL of a cell whose middle is at height h: about a tenth of a sphere's mass. A thin
specimen of the same shape has no such excess, and only the amplitude tells the two apart.
"""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Complex, Float

from qpmsim.checks import Value
from qpmsim.control import fenced
from qpmsim.fastmath import power, scaled, smoothstep
from qpmsim.optics.pupil import Optics
from qpmsim.units import MEDIUM_INDEX
from recon.blocks import block_mean, pooled, to_pixels, typical
from recon.filters import neighbours, over_square
from recon.interferometry.autofocus import CELL_WINDOW_UM
from recon.interferometry.refocusing import Padded, refocused_pupil

LARGEST_RADIUS_UM = 15.0
EXCESS = 0.66
"""Theory has 1/2 at a sphere's rim and 2/3 at its centre; the blur of the rim raises the one to the other."""
SHARPENINGS = 4
THIN, THICK = 0.0025, 0.0048
"""The rms amplitude around a rim that no thin specimen explains, for each micrometre of the cell's radius."""


def unexplained_amplitude(
    field: Complex[Array, "y x"], optics: Optics, focus_um: jax.Array, padded: Padded
) -> Float[Array, "y x"]:
    """The amplitude of a field in focus, less that of the thin phase specimen that comes nearest to it.

    A thin specimen's rim is dark too, but only by the light that misses the pupil. Restoring that light by
    alternating projections explains it.
    """
    pupil = padded.radial_filter(optics)(refocused_pupil(optics, focus_um))

    def imaged(thin: jax.Array) -> jax.Array:
        return jnp.fft.ifft2(jnp.fft.fft2(thin) * pupil)

    def unit(field: jax.Array) -> jax.Array:
        return scaled(field, jax.lax.rsqrt(power(field) + 1e-6))

    def sharpen(_: int, state: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
        thin = unit(state[0] + 1.4 * (field - state[1]))
        return thin, imaged(thin)

    _, nearest = jax.lax.fori_loop(0, SHARPENINGS, sharpen, (field, field))
    return jnp.sqrt(power(field)) - jnp.sqrt(power(nearest))


def excess_um(
    opl_um: Float[Array, "y x"],
    field: Complex[Array, "y x"],
    unexplained: Float[Array, "y x"],
    pixel_um: float,
    na: Value,
) -> tuple[Float[Array, "y x"], Float[Array, "y x"]]:
    """What thickness has added to a levelled map, and the height of the cells' middles, which is 0 for thin ones."""
    rises_um = (neighbours(opl_um, axis, 1, jnp.nan) - neighbours(opl_um, axis, -1, jnp.nan) for axis in (0, 1))
    slope_square = sum(jnp.where(jnp.isnan(rise_um), 0, rise_um) ** 2 for rise_um in rises_um) / (2 * pixel_um) ** 2
    slope_square = jnp.minimum(slope_square, (0.4 * na) ** 2)  # Anything steeper is a cut of the unwrapping.
    # Noise has slopes too, but it is low.
    opl_um = jnp.nan_to_num(opl_um)
    slope_square *= smoothstep(jnp.abs(opl_um) / 0.025 - 0.2)
    by_focus = (field.conj() * sum(neighbours(field, axis, step, 1.0) for step in (-1, 1) for axis in (0, 1))).imag
    # Squares of about two resolution elements average out the noise, and take in the rings beside a rim.
    size = max(1, round(1 / pixel_um))
    margins = [(0, -side % (2 * size)) for side in opl_um.shape]
    images = abs(opl_um), jnp.sqrt(slope_square), slope_square, unexplained, (jnp.sqrt(power(field)) - 1) ** 2, by_focus
    volume, rise, rim, strange, uneven, by_focus = (
        block_mean(jnp.pad(image, margins), size)
        for image in fenced(lambda *each: each, *jax.lax.stop_gradient(images))
    )
    rim = over_square(rim, 1, jax.lax.add)
    # Refocusing turns the instrument's own phase noise into amplitude, everywhere.
    noise = 2.3 * jnp.nan_to_num(typical(jnp.where((rim < 1e-3) & (volume > 0), strange**2, jnp.nan), 0.5, 2000))
    sums = block_mean(
        jnp.stack([volume, rise, rim, rim * strange**2, rim * uneven, rim * strange * by_focus, rim * by_focus**2]), 2
    )
    volume, rise, rim, strange, uneven, shared, by_focus = pooled(sums, CELL_WINDOW_UM / pixel_um / (2 * size))
    radius_um = jnp.minimum(3 * np.pi / 4 * volume / (rise + 1e-12), LARGEST_RADIUS_UM)  # Exact for a spheroid.
    strange = jnp.maximum(
        strange - shared**2 / (by_focus + 1e-20) - noise * rim, 0
    )  # What an error of focus would leave.
    # Frames with no dark rim at all have not been through an objective that this model knows.
    evidence = jnp.sqrt(jnp.minimum(strange, uneven) / (rim + 1e-12))
    thick = smoothstep((evidence / jnp.clip(radius_um, 4, 9) - THIN) / (THICK - THIN))
    height_um = to_pixels(thick * radius_um / 1.2, opl_um.shape, 2 * size)  # The wide rim makes a cell look larger.
    return EXCESS * height_um * slope_square / MEDIUM_INDEX, height_um
