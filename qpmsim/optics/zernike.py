"""Zernike aberrations, named or by Noll index, as rms wavefront error in micrometres."""

import math
from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp

from qpmsim.checks import Number, Value, refuse_unknown
from qpmsim.errors import InputError

NOLL_INDEX = {
    "astigmatism_45": 5,
    "astigmatism_0": 6,
    "coma_y": 7,
    "coma_x": 8,
    "trefoil_y": 9,
    "trefoil_x": 10,
    "spherical": 11,
} | {f"noll_{index}": index for index in range(2, 46)}


def parse_aberrations(name: str, table: Any) -> dict[str, Value]:
    if not isinstance(table, Mapping):
        raise InputError(f"`{name}` must be a table such as {{spherical = 0.03}}, not {table!r}")
    refuse_unknown(table, NOLL_INDEX, "aberration")
    rms_um = Number(-2, 2, "it is an rms wavefront error in micrometres")
    return {term: rms_um(f"{name}.{term}", value) for term, value in table.items()}


def _orders(term: str) -> tuple[int, int, bool]:
    """Radial order, azimuthal order, and whether the term varies as a sine."""
    index = NOLL_INDEX[term]
    radial = (math.isqrt(8 * index - 7) - 1) // 2
    position = index - radial * (radial + 1) // 2
    azimuthal = position - (position + radial) % 2
    return radial, azimuthal, azimuthal > 0 and index % 2 == 1


def _norm(radial: int, azimuthal: int) -> float:
    return math.sqrt((radial + 1) * (2 if azimuthal else 1))


def wavefront_um(aberrations_um: Mapping[str, Value], y: jax.Array, x: jax.Array) -> Value:
    """The extra path at pupil coordinates in which the rim has radius 1."""
    # Polynomials in x and y, not polar angles, keep the gradient finite on the axis.
    square = jnp.minimum(x * x + y * y, 2.0)
    total = 0.0
    for term, rms_um in aberrations_um.items():
        radial, azimuthal, sine = _orders(term)
        degree = (radial - azimuthal) // 2
        profile = sum(
            (-1) ** k * math.comb(radial - k, k) * math.comb(radial - 2 * k, degree - k) * square ** (degree - k)
            for k in range(degree + 1)
        )
        around = jax.lax.complex(*jnp.broadcast_arrays(x, y)) ** azimuthal
        total = total + rms_um * _norm(radial, azimuthal) * profile * (around.imag if sine else around.real)
    return total


def steepest_slope_um(aberrations_um: Mapping[str, Value]) -> Value:
    """A bound on the wavefront's slope, in micrometres per pupil radius."""
    total = 0.0
    for term, rms_um in aberrations_um.items():
        radial, azimuthal, _ = _orders(term)
        total = total + abs(rms_um) * _norm(radial, azimuthal) * (radial * (radial + 2) - azimuthal**2) / 2
    return total
