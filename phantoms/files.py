"""Phantoms described in TOML."""

from pathlib import Path

from phantoms.sphere import Sphere
from qpmsim import Body
from qpmsim.files.toml import load_settings


def load_phantom(path: str | Path) -> Body:
    return load_settings(path, {"sphere": Sphere})
