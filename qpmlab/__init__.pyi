from . import jobs
from .design import cramer_rao, optimise
from .generation import generate
from .papers.reproduction import reproduce
from .recipe import Recipe, load_recipe
from .samples import batches
from .sweeps.running import sweep
from .trials.classifiers import stress
from .trials.solvers import league

__all__ = [
    "Recipe",
    "batches",
    "cramer_rao",
    "generate",
    "jobs",
    "league",
    "load_recipe",
    "optimise",
    "reproduce",
    "stress",
    "sweep",
]
