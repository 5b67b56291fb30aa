"""Quadrature over the lamp: its directions and its wavelengths."""

import dataclasses
import math

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from qpmsim.checks import Value
from qpmsim.optics.pupil import Optics

GOLDEN_RATIO = (1 + math.sqrt(5)) / 2
FWHM_IN_SIGMAS = math.sqrt(8 * math.log(2))


@dataclasses.dataclass(frozen=True)
class Source:
    """`count` plane waves that stand for a disc or an annulus: one, or a multiple of four.

    Each is placed by the share of the source's area that lies inside its radius. The weights then hold
    for any coherence and annulus, so those two can be traced.
    """

    count: int
    ring_width: float = 1.0

    @property
    def weights(self) -> np.ndarray:
        return _lattice(self)[2]

    def unit_points(self, annulus: Value) -> Value:
        """The (y, x) points of a source whose outer radius is 1."""
        shares, angles, _ = _lattice(self)
        return _radius(shares, annulus)[:, None] * np.stack([np.sin(angles), np.cos(angles)], axis=-1)

    def frequencies(self, optics: Optics, wavelength_um: Value) -> Float[Array, "point 2"]:
        radius_per_um = optics.coherence * optics.na / wavelength_um if self.count > 1 else 0.0
        return jnp.asarray(self.unit_points(optics.annulus)) * radius_per_um


def _radius(area_share: np.ndarray, inner: Value) -> Value:
    return (inner**2 + (1 - inner**2) * area_share) ** 0.5


def _lattice(source: Source) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Area shares, angles and weights of a golden-ratio lattice with fourfold symmetry.

    The pupil's rim cuts the source along an arc, which a lattice samples twice as well as rings do.
    """
    if source.count == 1:
        return np.ones(1), np.zeros(1), np.ones(1)
    quadrant = np.arange(source.count // 4)
    angles = ((quadrant * GOLDEN_RATIO % 1)[:, None] + np.arange(4)).ravel() * np.pi / 2
    # Coarse detail is lost only from the outermost waves, so the points crowd toward the edge.
    even = np.repeat((quadrant + 0.5) / len(quadrant), 4)
    shares = 0.3 * even + 0.7 * np.sin(np.pi / 2 * even)
    weights = 0.3 + 0.7 * np.pi / 2 * np.cos(np.pi / 2 * even)

    # The least change of the weights that integrates polynomials exactly, as a Gauss rule would.
    degree = min(8, int(0.8 * math.sqrt(source.count)))
    around = (_radius(shares, 1 - source.ring_width) * np.exp(1j * angles))[:, None]
    terms = [np.polynomial.legendre.legvander(2 * shares - 1, degree // 2)]
    for order in range(4, degree + 1, 4):
        term = around**order * terms[0][:, : (degree - order) // 2 + 1]
        terms += [term.real, term.imag]
    basis = np.hstack(terms)
    integrals = np.eye(basis.shape[1])[0]
    return shares, angles, weights * (basis @ np.linalg.solve(basis.T * weights @ basis, integrals))


def spectral_lines(optics: Optics, count: int) -> tuple[jax.Array, jax.Array]:
    """Wavelengths and weights that integrate a Gaussian line of full width `bandwidth_um` at half height."""
    nodes, weights = np.polynomial.hermite_e.hermegauss(count)
    # Phase is linear in wavenumber, so that is where the quadrature converges fastest.
    spread = optics.bandwidth_um / optics.wavelength_um / FWHM_IN_SIGMAS
    return optics.wavelength_um / jnp.maximum(1 + spread * nodes, 0.1), jnp.asarray(weights / weights.sum())
