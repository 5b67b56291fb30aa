"""Specimens, microscopes and cameras for quantitative phase microscopy, differentiable with JAX."""

from qpmsim.batching import batched
from qpmsim.camera import Camera
from qpmsim.errors import InputError
from qpmsim.files.datasets import Dataset
from qpmsim.files.maps import load_map
from qpmsim.files.toml import load_microscope
from qpmsim.flaws import Flaws, InterferometerFlaws
from qpmsim.flipping import FlippingModule
from qpmsim.microscopes import Microscope, PhaseShifting, ThroughFocus
from qpmsim.optics.plan import Plan
from qpmsim.specimens import Body, Extent, IndexVolume, OplMap
from qpmsim.units import dry_mass_pg, phase_per_um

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
