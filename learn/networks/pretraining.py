"""Networks to start from, and making one from synthetic cells."""

from pathlib import Path
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np

from learn.features.morphology import FINEST_PIXEL_UM, morphology
from learn.networks.alexnet import SIDE, WIDTH, AlexNet, alexnet_sizes
from learn.networks.descent import Course, descend
from learn.networks.roughening import roughened
from learn.networks.views import View, parse_side, turned
from learn.networks.weights import Network
from learn.storage import fingerprint, read_model, write_model
from learn.synthetic import synthetic_cells
from qpmsim import InputError
from qpmsim.checks import MICROMETRES, Number
from qpmsim.progress import progress
from qpmsim.threads import mapped_ahead

KIND = "pretrained network"
STEPS, BATCH, RATE = 5000, 32, 0.002
VIEWS, MOST_CELLS = 24, 20_000
"""How often each synthetic cell is seen, unless that takes more than so many."""


class Backbone(NamedTuple):
    network: Network
    sizes: dict[str, Any]
    view: View

    def in_grey(self) -> Self:
        """For one grey channel, which ImageNet's three would each be given."""

        def summed(leaf: np.ndarray) -> np.ndarray:
            return leaf.sum(axis=2, keepdims=True) if leaf.ndim == 4 and leaf.shape[2] == 3 else leaf

        network = self.network._replace(weights=jax.tree.map(summed, self.network.weights))
        return self._replace(network=network, sizes=self.sizes | {"colours": 1})

    def save(self, path: str | Path, *, overwrite: bool = False) -> None:
        record = {"kind": KIND, "model": "alexnet", "fitted": {"sizes_": self.sizes, "view_": self.view}}
        write_model(path, record, self.network.arrays, overwrite)


def load_backbone(path: str | Path) -> Backbone:
    """From a pretrained network, or from a classifier."""
    record, arrays = read_model(path, KIND, "classifier")
    if record["model"] != "alexnet":
        raise InputError(f"{path}: is a `{record['model']}`, so an AlexNet cannot start from it")
    sizes = record["fitted"]["sizes_"]
    return Backbone(Network.stored(AlexNet, arrays, **sizes), sizes, View(*record["fitted"]["view_"]))


def pretrain(
    field_um: float = 64.0,
    *,
    side: int = SIDE,
    width: float = WIDTH,
    steps: int = STEPS,
    seed: int = 0,
    checkpoint: str | Path | None = None,
    verbose: bool = False,
) -> Backbone:
    """Teach an AlexNet the morphology of synthetic cells, in a view this wide. That needs no labels or real cells."""
    view = View(parse_side(side), float(Number(10, 500, MICROMETRES)("field_um", field_um)), "phase")
    steps, pixel_um = int(Number(1, 10**7, whole=True)("steps", steps)), max(view.field_um / view.side, FINEST_PIXEL_UM)
    phantoms = synthetic_cells(min(steps * BATCH // VIEWS + 16, MOST_CELLS), pixel_um, seed)

    def example(index: int) -> tuple[np.ndarray, np.ndarray]:
        cell = roughened(phantoms[index], np.random.default_rng([seed, 0, index]))
        return view.of(cell).astype(np.float16), morphology(cell, pixel_um)

    examples = []
    with progress(len(phantoms), 0, "synthetic cells", verbose) as reach:
        for made in mapped_ahead(example, range(len(phantoms))):
            examples.append(made)
            reach(len(examples))
    measures = np.array([each for _, each in examples])
    measures = np.clip((measures - measures.mean(axis=0)) / (measures.std(axis=0) + 1e-6), -4, 4)

    def batch_at(step: int) -> tuple[np.ndarray, np.ndarray]:
        rng = np.random.default_rng([seed, 1, step])
        chosen = rng.integers(len(examples), size=BATCH)
        return np.array([turned(examples[at][0], rng.integers(8)) for at in chosen], np.float32), measures[chosen]

    sizes = alexnet_sizes(view.side, width) | {"outputs": measures.shape[1]}
    course = Course(steps, RATE, 50, checkpoint, fingerprint(view, sizes, steps, seed), verbose)
    return Backbone(descend(Network.drawn(AlexNet, seed, **sizes), _loss, batch_at, course)[0], sizes, view)


def _loss(module: AlexNet, batch: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, dict[str, jax.Array]]:
    return jnp.mean((module.head(module.features(batch[0][..., None])) - batch[1]) ** 2), {}
