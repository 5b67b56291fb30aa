from .cell import Cell
from .culture import Culture
from .deblurring import from_measurement
from .files import load_phantom
from .measured import MeasuredCell
from .mitosis import TimeLapse
from .phantom import Phantom, Truth
from .population import Population, load_population
from .population_fit import fit_population
from .reliefs import HemiEllipsoid, MicrolensArray, PhaseTarget, TopHat
from .scene import Scene
from .sphere import Sphere, bead
from .sphere_fit import fit_sphere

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
