from .batching import batched
from .camera import Camera
from .errors import InputError
from .files.datasets import Dataset
from .files.maps import load_map
from .files.toml import load_microscope
from .flaws import Flaws, InterferometerFlaws
from .flipping import FlippingModule
from .microscopes import Microscope, PhaseShifting, ThroughFocus
from .optics.plan import Plan
from .specimens import Body, Extent, IndexVolume, OplMap
from .units import dry_mass_pg, phase_per_um

__all__ = [
    "Body",
    "Camera",
    "Dataset",
    "Extent",
    "Flaws",
    "FlippingModule",
    "IndexVolume",
    "InputError",
    "InterferometerFlaws",
    "Microscope",
    "OplMap",
    "PhaseShifting",
    "Plan",
    "ThroughFocus",
    "batched",
    "dry_mass_pg",
    "load_map",
    "load_microscope",
    "phase_per_um",
]
