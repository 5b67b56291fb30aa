"""A Flax module as its structure and its weights, which is how it is compiled, trained and stored."""

import functools
from typing import Any, NamedTuple, Self

import jax
import numpy as np
from flax import nnx

from learn.storage import Arrays, named_leaves, refilled


class Network(NamedTuple):
    graph: nnx.GraphDef
    weights: Any

    @classmethod
    def drawn(cls, kind: type, seed: int = 0, **sizes: Any) -> Self:
        """He's initialisation, with each `head` at zero. NumPy draws it, since JAX would compile for each shape."""
        rng = np.random.default_rng(seed)

        def draw(path: Any, leaf: jax.ShapeDtypeStruct) -> np.ndarray:
            name = jax.tree_util.keystr(path)
            if "kernel" not in name or "head" in name:
                return np.zeros(leaf.shape, np.float32)
            return rng.standard_normal(leaf.shape, np.float32) * np.float32(np.sqrt(2 / np.prod(leaf.shape[:-1])))

        graph, shapes = _outline(kind, **sizes)
        return cls(graph, jax.tree.map_with_path(draw, shapes))

    @classmethod
    def stored(cls, kind: type, arrays: Arrays, **sizes: Any) -> Self:
        sizes = {name: tuple(size) if isinstance(size, list) else size for name, size in sizes.items()}
        graph, shapes = _outline(kind, **sizes)
        return cls(graph, refilled(shapes, arrays))

    @property
    def arrays(self) -> Arrays:
        return named_leaves(self.weights)

    @property
    def module(self) -> Any:
        return nnx.merge(self.graph, self.weights)


@functools.cache
def _outline(kind: type, **sizes: Any) -> tuple[nnx.GraphDef, Any]:
    """Kept, so that networks of one size share their compiled code."""
    graph, state = nnx.split(nnx.eval_shape(lambda: kind(**sizes, rngs=nnx.Rngs(0))))
    return graph, nnx.to_pure_dict(state)
