"""A sweep's axes and its points."""

import math
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import scipy

from phantoms.distributions import Distribution, is_distribution
from qpmlab.sweeps.settings import STAGES, Setting, find_setting
from qpmsim import InputError
from qpmsim.checks import Number, refuse_unknown

Point = dict[Setting, Any]
Changes = tuple[tuple[str, Any], ...]

SPACINGS = {"linspace": np.linspace, "geomspace": np.geomspace}
MAX_POINTS = 10**6


class Axes:
    """A grid, or a number of `samples` that fill the space evenly. A lone value is a fixed setting, and no axis."""

    def __init__(self, table: Mapping[str, Any], known: Mapping[str, Setting], samples: int | None, seed: int) -> None:
        given = dict(_flattened(table))
        self.settings = {name: find_setting(name, known) for name in given}
        _refuse_repeats(self.settings)
        self.fixed = {self.settings[name]: given.pop(name) for name in list(given) if _is_lone(given[name])}
        if not given:
            raise InputError("nothing is varied; give a parameter a list of values")
        self.sampled = samples is not None
        if samples is None:
            self.values = {name: listed(name, each) for name, each in given.items()}
        else:
            count = int(Number(1, MAX_POINTS, whole=True)("samples", samples))
            shares = scipy.stats.qmc.Halton(len(given), seed=seed).random(count).T
            self.values = {name: _drawn(name, given[name], row) for name, row in zip(given, shares, strict=True)}
        # The earlier a stage, the less often it changes.
        self.order = sorted(self.values, key=lambda name: STAGES.index(self.settings[name].stage))
        self.shape = (samples,) if samples else tuple(len(self.values[name]) for name in self.order)
        if math.prod(self.shape) > MAX_POINTS:
            raise InputError(f"{math.prod(self.shape):,} points are past the limit of {MAX_POINTS:,}")

    def __len__(self) -> int:
        return math.prod(self.shape)

    def __getitem__(self, index: int) -> Point:
        places = [index] * len(self.order) if self.sampled else np.unravel_index(index, self.shape)
        pairs = zip(self.order, places, strict=True)
        return self.fixed | {self.settings[name]: self.values[name][place] for name, place in pairs}

    def count_in(self, *stages: str) -> int:
        """How many points of a grid differ only in these stages."""
        lengths = (len(self.values[name]) for name in self.order if self.settings[name].stage in stages)
        return 1 if self.sampled else math.prod(lengths)

    def coordinates(self, name: str) -> np.ndarray:
        values = self.values[name]
        if all(isinstance(value, int | float) for value in values):
            return np.array(values)
        return np.array([name_of(value) for value in values], object)

    def survey(self) -> list[Point]:
        """A few points that between them hold each axis's extremes."""
        places = np.linspace(0, len(self) - 1, min(len(self), 8)).astype(int).tolist()
        numeric = [name for name in self.order if self.coordinates(name).dtype != object]
        extremes = [{self.settings[name]: pick(self.values[name]) for name in numeric} for pick in (min, max)]
        others = [
            {self.settings[name]: each} for name in self.order if name not in numeric for each in self.values[name][:32]
        ]
        return [self[place] for place in places] + [self[0] | each for each in (*extremes, *others)]


def changes_of(point: Point, owner: str, stage: str | None = None) -> Changes:
    """The paths and values that a point sets for one owner."""
    owners = (owner, "microscope") if owner in ("true", "assumed") else (owner,)
    return tuple(
        (each.path, value) for each, value in point.items() if each.owner in owners and stage in (None, each.stage)
    )


def name_of(value: Any) -> str:
    return getattr(value, "__name__", type(value).__name__) if callable(value) else str(value)


def _flattened(table: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """TOML nests a name that has dots in it."""
    for name, given in table.items():
        if isinstance(given, Mapping) and not (is_distribution(given) or set(given) & set(SPACINGS)):
            yield from _flattened(given, f"{prefix}{name}.")
        else:
            yield prefix + name, given


def _refuse_repeats(settings: Mapping[str, Setting]) -> None:
    seen = {}
    for name, setting in settings.items():
        for owner in ("true", "assumed") if setting.owner == "microscope" else (setting.owner,):
            if (other := seen.setdefault((owner, setting.path), name)) != name:
                raise InputError(f"`{other}` and `{name}` set the same parameter")


def _is_lone(given: Any) -> bool:
    return not (isinstance(given, Mapping | list | tuple | range) or np.ndim(given))


def listed(name: str, given: Any) -> list[Any]:
    if isinstance(given, Mapping):
        if is_distribution(given):
            raise InputError(f"`{name}` is a distribution, which needs a number of `samples`")
        refuse_unknown(given, SPACINGS)
        spacing, numbers = next(iter(given.items()))
        first, last, count = Number(shape=(3,))(f"{name}.{spacing}", numbers)
        if count % 1 or not 1 <= count <= MAX_POINTS or (spacing == "geomspace" and first * last <= 0):
            raise InputError(f"`{name}`: `{spacing}` takes the first value, the last and a count, not {numbers}")
        given = [float(f"{value:.12g}") for value in SPACINGS[spacing](first, last, int(count))]
    values = [_hashable(value) for value in ([given] if _is_lone(given) else given)]
    if not values or len(set(map(name_of, values))) < len(values):
        raise InputError(f"`{name}` needs one or more values, all different")
    return values


def _drawn(name: str, given: Any, shares: np.ndarray) -> list[Any]:
    if is_distribution(given):
        distribution = Distribution.parse(name, *next(iter(given.items())))
        return [_hashable(distribution.at(share)) for share in shares]
    choices = listed(name, given)
    return [choices[int(share * len(choices))] for share in shares]


def _hashable(value: Any) -> Any:
    value = value.tolist() if hasattr(value, "tolist") else value
    return tuple(map(_hashable, value)) if isinstance(value, list | tuple) else value
