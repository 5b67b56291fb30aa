"""Built-in solvers, trained ones and the user's, all as functions of frames and a microscope."""

import functools
import inspect
from collections.abc import Callable, Iterable
from typing import Any

import learn
import recon
from qpmsim import Microscope
from recon.pipeline import OPTIONS, is_built_in


def options_of(methods: Iterable[Any]) -> list[str]:
    """The built-in ones, and the keywords of the user's solvers."""
    own = (list(inspect.signature(method).parameters)[2:] for method in methods if _is_own(method))
    return [*OPTIONS, *(name for names in own for name in names)]


def _is_own(method: Any) -> bool:
    return inspect.isfunction(method) or (callable(method) and not isinstance(method, learn.TrainedSolver))


def solver(method: Any = None, **options: Any) -> Callable[[Any, Microscope], Any]:
    """Each solver is given the options that it has."""
    if _is_own(method):
        solve = functools.partial(
            method, **{name: options[name] for name in set(options) & set(inspect.signature(method).parameters)}
        )
    else:
        method = method if is_built_in(method) or callable(method) else learn.load_solver(method)
        solve = functools.partial(
            recon.reconstruct, method=method, **{name: options[name] for name in set(options) & set(OPTIONS)}
        )
    return lambda frames, scope: getattr(found := solve(frames, scope), "opl_um", found)
