"""The least plausible change of the optics or of a cell that changes its class."""

import dataclasses
from typing import Any

import jax
import numpy as np

from qpmlab.sweeps.axes import Point, changes_of
from qpmlab.sweeps.bench import Bench, outlined
from qpmlab.sweeps.settings import Setting, changed, value_at
from qpmlab.sweeps.solvers import solver
from qpmlab.sweeps.specimens import Setup, Specimen

BUMP_HEIGHT = Setting("phantom", "bump_height")
ROUNDS, FRESH_DRAWS = 3, 4
STEP = 0.1
"""For differences. Outlines and HOG's bins make a decision rough, so its slope at a point would mislead."""
CLEAR = 0.1
"""A flip must pass the boundary by this share of the cell's first lead, so that it is not a matter of rounding."""


def plausible_changes(setup: Setup) -> dict[Setting, float]:
    """The most of each: two depths of focus, a tenth of a wave rms, and half the first paper's range of bumps."""
    scope = setup.scope
    units = {Setting("true", "focus_um"): 2 * scope.wavelength_um * scope.immersion_index / scope.na**2}
    units |= {
        Setting("true", f"aberrations_um.{name}"): scope.wavelength_um / 10
        for name in ("astigmatism_0", "coma_x", "spherical")
    }
    units |= {BUMP_HEIGHT: 0.07} if all(hasattr(each.phantom, "bump_height") for each in setup.specimens) else {}
    return {setting: float(f"{unit:.2g}") for setting, unit in units.items()}


@dataclasses.dataclass(frozen=True)
class Search:
    """A change is a vector in `units`, and is plausible up to a length of 1."""

    bench: Bench
    classifier: Any
    nominal: Point
    units: dict[Setting, float]

    def least_flip(self, specimen: Specimen, predicted: str) -> dict[str, Any]:
        """From the best single change, turn toward the boundary's normal while that shortens the way to it."""
        specimen, axes = specimen._replace(label=predicted), np.eye(len(self.units))
        first = self._leads(specimen, [0 * axes[0]])[0]
        goal, tried = -CLEAR * first, [length * way for length in (0.5, 1) for way in (*axes, *-axes)]
        leads = self._leads(specimen, tried)
        starts = [change for change, lead in zip(tried, leads, strict=True) if lead < goal][:3]
        flips = [self._crossing(specimen, change, goal) for change in starts]
        best = min((each for each in flips if each is not None), key=np.linalg.norm, default=None)
        here = tried[leads.argmin()] if best is None else best
        for _ in range(ROUNDS):
            around = self._leads(specimen, [here + STEP * way for way in (*axes, *-axes)]).reshape(2, -1)
            downhill = np.where(
                np.isfinite(around).all(axis=0),
                np.nan_to_num(around[1], posinf=0) - np.nan_to_num(around[0], posinf=0),
                0,
            )
            way = _unit(_unit(downhill) + _unit(here))
            here = way * (1 if best is None else np.linalg.norm(best))
            if (nearer := self._crossing(specimen, here, goal)) is not None:
                best = here = nearer
        found = {"predicted": predicted, "lead": float(first)}
        return found if best is None else found | self._confirmed(specimen, best)

    def _point(self, specimen: Specimen, change: np.ndarray) -> Point:
        starts = (
            self.nominal | {BUMP_HEIGHT: value_at(specimen.phantom, "bump_height")}
            if BUMP_HEIGHT in self.units
            else self.nominal
        )
        point = starts | {
            each: float(starts[each] + unit * share)
            for (each, unit), share in zip(self.units.items(), change, strict=True)
        }
        return point | ({BUMP_HEIGHT: float(np.clip(point[BUMP_HEIGHT], 0, 0.3))} if BUMP_HEIGHT in point else {})

    def _leads(self, specimen: Specimen, changes: list[np.ndarray]) -> np.ndarray:
        rows = self.bench.run(specimen, [self._point(specimen, change) for change in changes])
        return np.array([row.get("lead", np.inf) for row in rows])

    def _crossing(self, specimen: Specimen, change: np.ndarray, goal: float) -> np.ndarray | None:
        """The shortest sixteenth of this change that reaches the goal, if one does."""
        start = 0.0
        for width in (1 / 4, 1 / 16):
            shares = start + width * np.arange(1, 5)
            if not (beyond := self._leads(specimen, [share * change for share in shares]) < goal).any():
                return None
            start = shares[beyond.argmax()] - width
        return (start + 1 / 16) * change

    def _confirmed(self, specimen: Specimen, change: np.ndarray) -> dict[str, Any]:
        """Rendered again by the plain calls: with the search's own noise, and with other noise."""
        point, setup = self._point(specimen, change), self.bench.setup
        phantom = changed(specimen.phantom, dict(changes_of(point, "phantom")))
        scope = changed(
            setup.scope,
            {each.path: point[each] for each in self.units if each.owner == "true"} | {"plan": self.bench.plan},
        )
        key, solve = jax.random.wrap_key_data(specimen.key), solver(**setup.reconstruction)
        mask = np.asarray(phantom.truth(scope.pixel_um).masks["cell"])
        maps = (solve(scope.record(phantom, each), setup.scope) for each in (key, *jax.random.split(key, FRESH_DRAWS)))
        classes = self.classifier.predict([outlined(np.asarray(each), mask, scope.pixel_um) for each in maps]).astype(
            str
        )
        before = self._point(specimen, 0 * change)
        changes = {each.path: point[each] - before[each] for each in self.units}
        size = np.linalg.norm([changes[each.path] / unit for each, unit in self.units.items()])
        flipped = classes != specimen.label
        return {
            "size": float(size),
            "change": changes,
            "becomes": str(classes[0]),
            "confirmed": bool(flipped[0]),
            "with_other_noise": float(flipped[1:].mean()),
        }


def _unit(vector: np.ndarray) -> np.ndarray:
    return vector / (np.linalg.norm(vector) + 1e-12)
