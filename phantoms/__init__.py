"""Specimens whose truth is known. Hypothesis strategies for them are in `phantoms.strategies`."""

from phantoms.cell import Cell
from phantoms.culture import Culture
from phantoms.deblurring import from_measurement
from phantoms.files import load_phantom
from phantoms.measured import MeasuredCell
from phantoms.mitosis import TimeLapse
from phantoms.phantom import Phantom, Truth
from phantoms.population import Population, load_population
from phantoms.population_fit import fit_population
from phantoms.reliefs import HemiEllipsoid, MicrolensArray, PhaseTarget, TopHat
from phantoms.scene import Scene
from phantoms.sphere import Sphere, bead
from phantoms.sphere_fit import fit_sphere

__all__ = [
    "Cell",
    "Culture",
    "HemiEllipsoid",
    "MeasuredCell",
    "MicrolensArray",
    "Phantom",
    "PhaseTarget",
    "Population",
    "Scene",
    "Sphere",
    "TimeLapse",
    "TopHat",
    "Truth",
    "bead",
    "fit_population",
    "fit_sphere",
    "from_measurement",
    "load_phantom",
    "load_population",
]
