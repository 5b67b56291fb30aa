"""Hypothesis strategies for phantoms, microscopes and cameras.

Every setting can be given as a keyword: a `(least, most)` tuple, a strategy, or any other value to fix it.
Ranges shrink toward the simplest case. All the examples of one strategy share compiled code.
"""

import itertools
from typing import Any, TypeVar

import jax
import numpy as np
from hypothesis import strategies as st

from phantoms.cell import Cell
from phantoms.mitosis import TimeLapse
from phantoms.phantom import SEEDS
from phantoms.sphere import Sphere
from qpmsim import Camera, Microscope, PhaseShifting, Plan, ThroughFocus
from qpmsim.checks import refuse_unknown
from qpmsim.settings import Settings

__all__ = ["cameras", "cells", "keys", "microscopes", "spheres", "time_lapses", "varied"]

S = TypeVar("S", bound=Settings)

_STEPS = 200
_PLACING = {"centre_um": ([-2.0, -2.0], [2.0, 2.0])}
_ORGANELLES = {
    "rotation_deg": (-180, 180),
    "nucleus_size": (0, 0.85),
    "nucleus_contrast": (-0.006, 0.008),
    "nucleus_indent": (0, 0.5),
    "bump_height": (0, 0.14),
    "seed": st.integers(0, SEEDS),
}
_PLAIN: dict[str, Any] = {"nucleus_size": 0, "nucleus_contrast": 0, "bump_height": 0}


def _is_range(name: str, setting: Any) -> bool:
    return isinstance(setting, tuple) and len(setting) == 2 and name not in ("shape", "field_shape")


def _between(least: Any, most: Any, simplest: Any) -> st.SearchStrategy[Any]:
    """Even steps from the simplest value outward: Hypothesis would spend most of its floats next to zero."""
    if np.ndim(least):
        simplest = simplest if np.shape(simplest) == np.shape(least) else least
        return st.tuples(*map(_between, least, most, simplest)).map(list)
    start = least if simplest is None else float(np.clip(simplest, *sorted([least, most])))
    return st.sampled_from(
        sorted([start, *np.linspace(least, most, _STEPS + 1).tolist()], key=lambda at: abs(at - start))
    )


def varied(simplest: S, **settings: Any) -> st.SearchStrategy[S]:
    """Copies of any phantom, camera or microscope, with settings that shrink toward its own."""
    refuse_unknown(settings, vars(simplest), "setting")

    def values(name: str, setting: Any) -> st.SearchStrategy[Any]:
        if _is_range(name, setting):
            return _between(setting[0], setting[1], getattr(simplest, name))
        return setting if isinstance(setting, st.SearchStrategy) else st.just(setting)

    drawn = {name: values(name, setting) for name, setting in settings.items()}
    return st.fixed_dictionaries(drawn).map(lambda changes: simplest.replace(**changes))


def keys() -> st.SearchStrategy[jax.Array]:
    return st.integers(0, 2**31 - 1).map(jax.random.key)


def spheres(**settings: Any) -> st.SearchStrategy[Sphere]:
    usual = _PLACING | {"diameter_um": (4, 18), "index": (1.34, 1.37)}
    return varied(Sphere(10, 1.35, shape=(128, 128)), **usual | settings)


def cells(**settings: Any) -> st.SearchStrategy[Cell]:
    """From floating spheres to spread cells. They shrink to a plain sphere at the centre."""
    form = {
        "diameter_um": (6, 17),
        "height_um": (3, 16),
        "elongation": (1, 1.35),
        "spread": (0, 0.7),
        "ruffle": (0, 0.2),
    }
    usual = _PLACING | _ORGANELLES | form | {"index": (1.345, 1.37)}
    return varied(Cell(10, 1.35, 10, shape=(128, 128), **_PLAIN), **usual | settings)


def time_lapses(**settings: Any) -> st.SearchStrategy[TimeLapse]:
    form = {"diameter_um": (12, 16), "height_um": (5, 8), "elongation": (1, 1.35), "ruffle": (0, 0.25)}
    usual = _PLACING | _ORGANELLES | form | {"time_min": (0, 40), "divides": st.sampled_from([True, False])}
    return varied(TimeLapse(14, 1.36, 6, 1, ruffle=0, shape=(128, 128), **_PLAIN), **usual | settings)


def cameras(**settings: Any) -> st.SearchStrategy[Camera]:
    """They shrink to a bright camera with nothing but shot noise."""
    usual = {"photons": (1000, 20_000), "read_noise_e": (0, 15)}
    return varied(Camera(photons=20_000), **usual | settings)


def microscopes(simplest: str | Microscope = "through-focus", **settings: Any) -> st.SearchStrategy[Any]:
    """Variations on a microscope, or on a typical one of the kind named.

    A given one varies only in `settings`. The plan covers every range; a strategy's values are planned as they come.
    """
    if isinstance(simplest, str):
        optics = {
            "wavelength_um": 0.6,
            "na": 0.4,
            "pixel_um": 0.3,
            "coherence": 0.3,
            "field_shape": (128, 128),
            "fidelity": "fast",
        }
        typical = {
            ThroughFocus.kind: (ThroughFocus(**optics, defocus_um=[-3, 3]), {"defocus_um": ([-2, 2], [-6, 6])}),
            PhaseShifting.kind: (PhaseShifting(**optics, steps_deg=[0, 90, 180, 270]), {"visibility": (0.5, 1)}),
        }
        refuse_unknown([simplest], typical, "kind")
        scope, usual = typical[simplest]
        usual |= {"wavelength_um": (0.5, 0.65), "na": (0.3, 0.45), "coherence": (0, 0.6), "focus_um": (-1, 1)}
        return microscopes(scope, plan=Plan(), **usual | settings)

    refuse_unknown(settings, vars(simplest), "setting")
    ranges = {name: each for name, each in settings.items() if _is_range(name, each)}
    strategies = {name: each for name, each in settings.items() if isinstance(each, st.SearchStrategy)}
    fixed = {name: each for name, each in settings.items() if name not in ranges | strategies}
    start = {name: np.clip(getattr(simplest, name), *np.sort(ends, axis=0)) for name, ends in ranges.items()}
    scope = simplest.replace(**fixed, **start)
    for corner in itertools.product(*ranges.values()):
        scope = scope.planned_for(**dict(zip(ranges, corner, strict=True)))
    return varied(scope, **ranges, **strategies)
