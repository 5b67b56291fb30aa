"""Scattering the members of populations over a slide."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, TypeAlias

import jax
import numpy as np

from phantoms.phantom import SEEDS, Phantom
from phantoms.population import Population, load_population
from phantoms.scene import Scene
from phantoms.sphere import Sphere
from qpmsim import InputError
from qpmsim.checks import MICROMETRES, Number, Text, Value
from qpmsim.settings import Settings, setting
from qpmsim.specimens import FIELD_SHAPE

Source: TypeAlias = Population | str | Callable[[jax.Array], Phantom]

RASTER_UM = 0.4
MAX_CELLS = 20_000
_TRIES = 60


def _parse_sources(name: str, value: Any) -> tuple[Any, ...]:
    sources = tuple(value) if isinstance(value, list | tuple) else (value,)
    if not sources:
        raise InputError(f"`{name}` is empty")
    return tuple(each if isinstance(each, Population) or callable(each) else Text()(name, each) for each in sources)


class Culture(Settings):
    """How a field is filled. The populations take turns; one can be a name, or a function of a key."""

    populations: Sequence[Source] = setting(_parse_sources, static=True)
    field_um: Value = setting(Number(10, 2000, MICROMETRES, shape=(2,)))
    coverage: Value = setting(Number(1e-4, 0.6, "it is a fraction: 30 % is 0.3"), 0.15)
    touching: Value = setting(Number(0, 1), 0.3)
    """The share of cells that are laid against another. In a dense field more end up so."""
    debris_per_cell: Value = setting(Number(0, 10), 0.5)
    seed: int = setting(Number(0, SEEDS, whole=True), 0, static=True)
    shape: tuple[int, int] | None = setting(FIELD_SHAPE, None, static=True)

    def scene(self, folder: Path = Path()) -> Scene:
        """Population files are found relative to `folder`."""
        rng, slide, cells, refused = np.random.default_rng(self.seed), _Slide(self.field_um), [], 0
        for cell in self._members(folder):
            if (centre_um := slide.settle(cell, rng, rng.random() < self.touching)) is not None:
                cells.append(cell.replace(centre_um=centre_um))
            refused = refused + 1 if centre_um is None else 0
            if slide.coverage >= self.coverage:
                break
            if refused > 30:
                raise InputError(f"these cells leave no room beyond a `coverage` of {slide.coverage:.2f}")
            if len(cells) == 50 and 50 * self.coverage > MAX_CELLS * slide.coverage:
                raise InputError(f"this `field_um` and `coverage` need more than the limit of {MAX_CELLS:,} cells")
        debris = [
            Sphere(
                diameter_um=np.clip(rng.lognormal(0.2, 0.45), 0.3, 4),
                index=cells[0].medium_index + rng.uniform(0.015, 0.05),
                medium_index=cells[0].medium_index,
                centre_um=centre_um,
            )
            for centre_um in slide.clear_places_um(rng, rng.poisson(self.debris_per_cell * len(cells)))
        ]
        return Scene(cells, debris, shape=self.shape)

    def _members(self, folder: Path) -> Iterator[Phantom]:
        sources = [load_population(each, folder) if isinstance(each, str) else each for each in self.populations]
        for index, source in enumerate(itertools.cycle(sources)):
            key = jax.random.fold_in(jax.random.key(self.seed), index)
            member = source.sample(key) if isinstance(source, Population) else source(key)
            if member.fills_field:
                raise InputError(f"a {member.kind} cannot be scattered over a field")
            yield member


class _Slide:
    """A raster of the ground that is taken. Cells may reach past the field, but each has some of it."""

    _MARGIN = 1024

    def __init__(self, field_um: np.ndarray) -> None:
        self._field = np.round(field_um / RASTER_UM).astype(int)
        self._taken = np.zeros(self._field + 2 * self._MARGIN, bool)
        self._centres: list[np.ndarray] = []
        self.coverage = 0.0

    def settle(self, cell: Phantom, rng: np.random.Generator, touching: bool) -> np.ndarray | None:
        """Find the cell a free place, and return its centre."""
        side = max(64, 2 ** int(np.ceil(np.log2(cell.extent.width_um / RASTER_UM + 2))))
        footprint = np.asarray(cell.replace(centre_um=(0, 0)).truth(RASTER_UM, (side, side)).masks["cell"])
        pixels = np.argwhere(footprint) - side // 2
        reach = abs(pixels).max(initial=1)
        for attempt in range(_TRIES):
            if self._centres and (touching or attempt > _TRIES / 4):
                # Slide out from under a neighbour, and stop at the first free place.
                angle, start = rng.uniform(0, 2 * np.pi), self._centres[rng.integers(len(self._centres))]
                path = start + np.arange(reach // 2, 4 * reach)[:, None] * [np.sin(angle), np.cos(angle)]
            else:
                path = rng.uniform(-reach / 2, self._field + reach / 2, (1, 2))
            path = np.round(path).astype(int)
            path = path[((path > -reach) & (path < self._field + reach)).all(axis=1)]
            for centre in path[self._free(path[:, None] + pixels[:: max(1, len(pixels) // 50)])]:
                ground = centre + pixels
                if self._free(ground) and (seen := ((ground >= 0) & (ground < self._field)).all(axis=1).sum()):
                    self._taken[tuple(ground.T + self._MARGIN)] = True
                    self._centres.append(centre)
                    self.coverage += seen / self._field.prod()
                    return self._in_um(centre)
        return None

    def clear_places_um(self, rng: np.random.Generator, count: int) -> np.ndarray:
        places = rng.integers(0, self._field, (4 * count, 2))
        return self._in_um(places[self._free(places[:, None])][:count])

    def _free(self, ground: np.ndarray) -> Any:
        return ~self._taken[ground[..., 0] + self._MARGIN, ground[..., 1] + self._MARGIN].any(axis=-1)

    def _in_um(self, places: np.ndarray) -> np.ndarray:
        return (places - self._field // 2) * RASTER_UM
