"""Phantoms described in TOML."""

from pathlib import Path

from phantoms.culture import Culture
from phantoms.distributions import Varied
from phantoms.phantom import Phantom
from phantoms.population import KINDS
from qpmsim.errors import InputError, within
from qpmsim.files.toml import read_table, split_kind


def load_phantom(path: str | Path) -> Phantom:
    table = read_table(path)
    with within(path):
        if "population" in table or Varied(table).distributions:
            raise InputError("this is a population, not one phantom; name it in a scene or in a recipe")
        kind, settings = split_kind(table, KINDS | {"scene": Culture})
        loaded = kind.from_table(settings)
        return loaded.scene(Path(path).parent) if isinstance(loaded, Culture) else loaded
