"""The `qpmsim` command and the jobs behind it."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from qpmlab import jobs
    from qpmlab.design import cramer_rao, optimise
    from qpmlab.generation import generate
    from qpmlab.papers.reproduction import reproduce
    from qpmlab.recipe import Recipe, load_recipe
    from qpmlab.samples import batches
    from qpmlab.sweeps.running import sweep
    from qpmlab.trials.classifiers import stress
    from qpmlab.trials.solvers import league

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

_MODULES = {
    "Recipe": "recipe",
    "batches": "samples",
    "generate": "generation",
    "load_recipe": "recipe",
    "cramer_rao": "design",
    "optimise": "design",
    "reproduce": "papers.reproduction",
    "stress": "trials.classifiers",
    "league": "trials.solvers",
    "sweep": "sweeps.running",
}


def __getattr__(name: str) -> Any:
    """Names are imported on first use, so that `qpmsim --help` answers at once."""
    if name == "jobs":
        return importlib.import_module("qpmlab.jobs")
    if name not in _MODULES:
        raise AttributeError(f"module 'qpmlab' has no attribute {name!r}")
    return getattr(importlib.import_module(f"qpmlab.{_MODULES[name]}"), name)
