"""Filters that depend on spatial frequency alone, averaged over the source and tabulated along one radius."""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Complex, Float

from qpmsim.optics import pupil
from qpmsim.optics.pupil import Optics
from qpmsim.optics.source import Source

RADII = 384
"""Functions of frequency are tabulated at this many radii, which crowd toward zero."""
DENSE_SOURCE = Source(400)


def tabulated_radii(optics: Optics) -> jax.Array:
    return 2.05 * optics.na / optics.wavelength_um * jnp.linspace(0, 1, RADII) ** 2


def looked_up(tables: Float[Array, "*table radius"], optics: Optics, radius_per_um: jax.Array) -> jax.Array:
    position = jnp.sqrt(jnp.minimum(radius_per_um / tabulated_radii(optics)[-1], 1) + 1e-12) * (RADII - 1.001)
    below = jax.lax.stop_gradient(position).astype(int)
    lower, rise = (jnp.take(part, below, axis=-1, mode="clip") for part in (tables, jnp.diff(tables)))
    return lower + jnp.expand_dims(position - below.astype(float), range(tables.ndim - 1)) * rise


def wave_transfers(optics: Optics, radii_per_um: jax.Array) -> Complex[Array, "wave plane radius"]:
    """For each wave of the dense source. Aberrations that are not round are averaged over the directions."""
    angles = np.arange(8) * np.pi / 4 if optics.aberrations_um else np.zeros(1)
    mesh = jnp.outer(np.sin(angles), radii_per_um), jnp.outer(np.cos(angles), radii_per_um)
    edge_per_um = 0.03 * optics.na / optics.wavelength_um
    waves = DENSE_SOURCE.frequencies(optics, optics.wavelength_um)
    return jax.vmap(lambda wave: pupil.transfer(optics, optics.wavelength_um, wave, mesh, edge_per_um))(waves).mean(2)


def over_source(values: jax.Array) -> jax.Array:
    return jnp.tensordot(jnp.asarray(DENSE_SOURCE.weights, values.dtype), values, 1, precision="highest")
