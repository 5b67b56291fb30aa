"""Conversions between optical path length (OPL), phase and dry mass."""

import math

from qpmsim.checks import Number, Value, refuse_unknown
from qpmsim.errors import InputError
from qpmsim.tracing import array_module

REFRACTIVE_INCREMENT_UM3_PER_PG = 0.18
MEDIUM_INDEX = 1.335
"""Of culture medium, wherever none is given."""
WAVELENGTH_UM = Number(0.1, 20, "lengths are in micrometres: 550 nm is 0.55")
PIXEL_UM = Number(0.005, 50, "it is the pixel's size at the specimen, in micrometres")


def phase_per_um(wavelength_um: Value, passes: int) -> Value:
    """Radians of phase for each micrometre of single-pass OPL; `passes` is 2 in reflection."""
    return 2 * math.pi * passes / wavelength_um


def dry_mass_pg(opl_um: Value, pixel_um: float, increment_um3_per_pg: float = REFRACTIVE_INCREMENT_UM3_PER_PG) -> Value:
    """The dry mass in `(..., y, x)` maps. Pixels without signal (NaN) count as empty."""
    return array_module(opl_um).nansum(opl_um, axis=(-2, -1)) * pixel_um**2 / increment_um3_per_pg


def opl_um_per(unit: str, wavelength_um: float | None = None, passes: int = 1) -> float:
    """The OPL in micrometres that one `unit` of a map stands for."""
    factors = {"um": 1.0, "nm": 1e-3, "pg/um2": REFRACTIVE_INCREMENT_UM3_PER_PG}
    refuse_unknown([unit], [*factors, "rad"], "unit")
    if unit != "rad":
        return factors[unit]
    if wavelength_um is None:
        raise InputError("a map in radians needs the wavelength it was measured at (--wavelength-um)")
    passes = int(Number(1, 2, whole=True)("passes", passes))
    return 1 / float(phase_per_um(WAVELENGTH_UM("wavelength_um", wavelength_um), passes))
