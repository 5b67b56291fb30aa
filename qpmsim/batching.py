"""Running one function on many inputs, in the way that suits the device."""

import contextlib
import functools
import itertools
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

import jax
import numpy as np

from qpmsim.threads import CORES
from qpmsim.tracing import array_module

T = TypeVar("T")

_turns = itertools.count()


def on_next_device() -> contextlib.AbstractContextManager:
    """This thread's work goes to the next of the local devices, in turn."""
    devices = jax.local_devices()
    return jax.default_device(devices[next(_turns) % len(devices)]) if len(devices) > 1 else contextlib.nullcontext()


def least_batch() -> int:
    """How many inputs it takes to keep the device busy."""
    return 1 if jax.default_backend() == "cpu" else 64


def group_alike(trees: Sequence[Any]) -> list[list[int]]:
    """The indices of the trees that can be stacked together, and so share compiled code."""
    groups: dict[Any, list[int]] = {}
    for index, tree in enumerate(trees):
        leaves, structure = jax.tree.flatten(tree)
        groups.setdefault((structure, tuple(map(np.shape, leaves))), []).append(index)
    return list(groups.values())


def stacked(trees: Sequence[T], count: int = 0) -> T:
    """One tree with a leading axis, padded to `count` with copies of the last."""
    padded = [*trees, *[trees[-1]] * (count - len(trees))]
    return jax.tree.map(lambda *leaves: array_module(leaves).stack(leaves), *padded)


def batched(function: Callable[..., Any], size: int = 1) -> Callable[..., Any]:
    """Compile `function` to map over the leading axis of its arguments, and return NumPy arrays.

    An accelerator takes at least 64 inputs at once. A CPU is faster with one input at a time on each core, `size`
    of them to a call. Either way one size is compiled, so a result does not depend on the batch that it is in.
    Several devices take turns.
    """
    if least_batch() == 1:
        return in_pieces(lambda *piece: jax.lax.map(lambda one: function(*one), piece), size)
    return in_pieces(jax.vmap(function), max(size, least_batch()))


def in_pieces(function: Callable[..., Any], size: int) -> Callable[..., Any]:
    """The same for a function that itself takes `size` inputs along that axis."""
    compiled = jax.jit(lambda piece: function(*piece))

    @functools.cache
    def pool() -> ThreadPoolExecutor:
        return ThreadPoolExecutor(CORES if least_batch() == 1 else 2 * jax.local_device_count())

    def run(*arguments: Any) -> Any:
        count = len(jax.tree.leaves(arguments)[0])

        def of_piece(start: int) -> Any:
            taken = (
                slice(start, start + size)
                if start + size <= count
                else np.arange(start, start + size).clip(0, count - 1)
            )
            with on_next_device():
                return compiled(jax.tree.map(lambda leaf: leaf[taken], arguments))

        def store(start: int) -> None:
            for whole, piece in zip(jax.tree.leaves(results), jax.tree.leaves(of_piece(start)), strict=True):
                whole[start : start + size] = np.asarray(piece)[: count - start]

        # Filled in place by the workers, since joining the pieces afterwards would take one core and twice the memory.
        shapes = compiled.eval_shape(
            jax.tree.map(lambda leaf: jax.ShapeDtypeStruct((size, *leaf.shape[1:]), leaf.dtype), arguments)
        )
        results = jax.tree.map(lambda piece: np.empty((count, *piece.shape[1:]), piece.dtype), shapes)
        list(pool().map(store, range(0, count, size)))
        return results

    return run
