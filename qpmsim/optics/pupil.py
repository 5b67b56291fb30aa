"""The continuous settings that shape the light, and the objective's transfer function."""

import dataclasses
from typing import Self

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Complex, Float

from qpmsim.checks import Value
from qpmsim.fastmath import phasor, scaled, smoothstep
from qpmsim.optics import zernike


class Optics(eqx.Module):
    """What the engine needs of a microscope. `planes_um` holds the defocus of each distinct image."""

    wavelength_um: Value
    bandwidth_um: Value
    na: Value
    coherence: Value
    annulus: Value
    immersion_index: Value
    aberrations_um: dict[str, Value]
    planes_um: Value
    passes: int = eqx.field(static=True)

    def refocused(self, by_um: Value) -> Self:
        return dataclasses.replace(self, planes_um=self.planes_um + by_um)


def axial_lag_per_um(lateral_square: jax.Array, wavenumber: Value) -> jax.Array:
    """How far a tilted wave's axial frequency falls below `wavenumber = n / λ`, in cycles a micrometre.

    The form has no cancellation at small angles, and a finite gradient at and past grazing ones.
    """
    axial = jnp.sqrt(jnp.maximum(wavenumber**2 - lateral_square, 1e-6))
    return lateral_square / (wavenumber + axial)


def transfer(
    optics: Optics,
    wavelength_um: Value,
    source: Float[Array, "2"],
    mesh: tuple[jax.Array, jax.Array],
    edge_per_um: float,
) -> Complex[Array, "plane fy fx"]:
    """What the objective does to light scattered by `mesh` from one source wave, relative to that wave.

    The rim is softened over `edge_per_um`, which anti-aliases it and makes it differentiable in NA.
    """
    cutoff = optics.na / wavelength_um
    fy, fx = mesh[0] + source[0], mesh[1] + source[1]
    aperture = smoothstep((cutoff**2 - fy**2 - fx**2) / (2 * cutoff * edge_per_um) + 0.5)
    return scaled(delay(optics, wavelength_um, source, mesh), aperture)


def delay(
    optics: Optics, wavelength_um: Value, source: Float[Array, "2"], mesh: tuple[jax.Array, jax.Array]
) -> Complex[Array, "plane fy fx"]:
    """The same without the rim: defocus and aberrations alone."""
    cutoff = optics.na / wavelength_um

    def turns(fy: jax.Array, fx: jax.Array) -> jax.Array:
        lag = axial_lag_per_um(fy**2 + fx**2, optics.immersion_index / wavelength_um)
        wavefront_um = zernike.wavefront_um(optics.aberrations_um, fy / cutoff, fx / cutoff)
        return wavefront_um / wavelength_um - optics.planes_um[:, None, None] * lag

    return phasor(turns(mesh[0] + source[0], mesh[1] + source[1]) - turns(source[0], source[1]))
