"""Specimens whose truth is known."""

from phantoms.files import load_phantom
from phantoms.sphere import Sphere

__all__ = ["Sphere", "load_phantom"]
