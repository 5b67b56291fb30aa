"""How weak specimens are imaged in partially coherent light, and the linear inverse of that."""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Complex, Float

from qpmsim import ThroughFocus, phase_per_um
from qpmsim.checks import Value
from qpmsim.fastmath import mixed
from qpmsim.optics.pupil import Optics
from qpmsim.tracing import is_traced
from recon import cosine
from recon.radial import looked_up, over_source, tabulated_radii, wave_transfers
from recon.through_focus.planes import LEAST_NOISE, pixel_noise
from recon.through_focus.tie import CELL_SCALE_UM, opl_power


class Transfer(NamedTuple):
    """The contrast in each plane for a micrometre of OPL, and for a unit of amplitude loss."""

    opl: Float[Array, "plane *frequency"]
    loss: Float[Array, "plane *frequency"]

    @classmethod
    def of(cls, mean_field: Complex[Array, "plane *frequency"], wavelength_um: Value) -> "Transfer":
        return cls(-2 * phase_per_um(wavelength_um, 1) * mean_field.imag, -2 * mean_field.real)

    def without_loss(self, stiffness: Value) -> Float[Array, "plane *frequency"]:
        """The part of the OPL's contrast that absorption cannot mimic, if it costs `stiffness` to."""
        mimicked = (self.opl * self.loss).sum(axis=0) / ((self.loss**2).sum(axis=0) + stiffness)
        return self.opl - mimicked[None] * self.loss


@jax.jit
def transfer_function(scope: ThroughFocus, frequencies_per_um: Value) -> Transfer:
    """The weak-object transfer functions at a list of spatial frequencies."""
    return weak_transfer(scope.optics, jnp.asarray(frequencies_per_um, float))


def weak_transfer(optics: Optics, radii_per_um: jax.Array) -> Transfer:
    return Transfer.of(over_source(wave_transfers(optics, radii_per_um)), optics.wavelength_um)


def invert_transfer(light: Float[Array, "plane y x"], scope: ThroughFocus, cloudy: bool = False) -> Float[Array, "y x"]:
    """The Wiener estimate of a weak specimen's OPL, with zero mean, from frames whose background is 1.

    A `cloudy` one is damped only in its fine detail: its curvature is unbiased, and noise leaves it a cloud.
    """
    optics, pixel_um = scope.optics, scope.pixel_um
    with jax.ensure_compile_time_eval():
        filters, gain = _filters(optics)
    mixtures = np.eye(len(light))
    if not is_traced(filters):
        # Planes that mirror each other are used only as their difference, which saves transforms.
        directions, sizes, _ = np.linalg.svd(np.asarray(filters), full_matrices=False)
        mixtures = directions.T[sizes >= 1e-4 * sizes[0]]
        filters = mixtures @ np.asarray(filters)
    return _inverse(light, mixtures, filters, gain, optics, pixel_um, cloudy)


@jax.jit
def _filters(optics: Optics) -> tuple[jax.Array, jax.Array]:
    transfer = weak_transfer(optics, tabulated_radii(optics))
    filters = transfer.without_loss(1e-3)
    return filters, (filters * transfer.opl).sum(axis=0)


@functools.partial(jax.jit, static_argnames=("pixel_um", "cloudy"))
def _inverse(
    light: jax.Array,
    mixtures: jax.Array,
    filters: jax.Array,
    gain: jax.Array,
    optics: Optics,
    pixel_um: float,
    cloudy: bool,
) -> jax.Array:
    shape = light.shape[1:]
    fy, fx = (jnp.asarray(f / pixel_um) for f in cosine.frequencies(shape))
    radius = jnp.sqrt(fy**2 + fx**2)
    spectra = jnp.stack([cosine.transform(mixed(row, light) - row.sum()) for row in mixtures])
    k_square = (2 * jnp.pi * tabulated_radii(optics)) ** 2

    # The specimen's strength shows in the coarsest detail alone.
    rows, columns = (int(8 * side * pixel_um / CELL_SCALE_UM) + 2 for side in shape)
    coarse = np.s_[:1, :rows, :columns]
    to_laplacian = looked_up(filters * (k_square / (gain + 1e-3 * k_square**2 + 1e-12))[None], optics, radius[coarse])
    laplacian = mixed(to_laplacian, spectra[(slice(None), *coarse)])
    signal = opl_power(laplacian**2, (2 * jnp.pi * radius[coarse]) ** 2)
    noise = pixel_noise(light, jnp.ones(shape, bool)) ** 2
    # The spectra of round cells fall as the fourth power of frequency, and their organelles' more slowly.
    damping = noise * light[0].size / 4 / signal * (1 + k_square / (4 * jnp.pi / CELL_SCALE_UM) ** 2) ** 1.75
    if cloudy:
        damping = (noise + LEAST_NOISE**2) * (100 * pixel_um * k_square) ** 2 + 1e-6
    wiener = looked_up(filters / (gain + damping)[None], optics, radius)
    return cosine.inverse(mixed(wiener, spectra), shape)
