"""The `qpmsim` command and the jobs behind it."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from qpmlab import jobs
    from qpmlab.generation import generate
    from qpmlab.recipe import Recipe, load_recipe
    from qpmlab.samples import batches

__all__ = ["Recipe", "batches", "generate", "jobs", "load_recipe"]

_MODULES = {"Recipe": "recipe", "batches": "samples", "generate": "generation", "load_recipe": "recipe"}


def __getattr__(name: str) -> Any:
    """Names are imported on first use, so that `qpmsim --help` answers at once."""
    if name == "jobs":
        return importlib.import_module("qpmlab.jobs")
    if name not in _MODULES:
        raise AttributeError(f"module 'qpmlab' has no attribute {name!r}")
    return getattr(importlib.import_module(f"qpmlab.{_MODULES[name]}"), name)
