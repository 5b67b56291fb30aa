"""Helpers for code that runs both on plain values and under `jit`, `vmap` and `grad`.

They do not import JAX, which takes longer than many jobs on plain values do. Until it is imported nothing is traced.
"""

import sys
from typing import Any

import numpy as np


def is_traced(*trees: object) -> bool:
    if "jax" not in sys.modules:
        return False
    import jax.core

    return any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(trees))


def is_plainly_zero(value: Any) -> bool:
    return not is_traced(value) and not np.any(value)


def array_module(*trees: object) -> Any:
    """NumPy for plain values: it compiles nothing, and its results stay plain inside a trace."""
    return sys.modules["jax.numpy"] if is_traced(*trees) else np


def held(values: Any) -> Any:
    """Without a gradient."""
    return sys.modules["jax.lax"].stop_gradient(values) if is_traced(values) else np.asarray(values)


def product(left: Any, right: Any) -> Any:
    """`left @ right`, with all the digits that a GPU would otherwise drop."""
    if is_traced(left, right):
        return array_module(left, right).matmul(left, right, precision="highest")
    return np.matmul(left, right)


def ascending(values: Any) -> Any:
    """Floats in order, with NaN last and no gradient. On a CPU, XLA sorts their bits several times as fast."""
    if not is_traced(values):
        return np.sort(values)
    xp, whole = array_module(values), np.iinfo(f"i{values.dtype.itemsize}")

    def reflected(bits: Any) -> Any:
        return xp.where(bits < 0, bits ^ whole.max, bits)

    keys = xp.where(xp.isnan(values), whole.max, reflected(held(values).view(whole.dtype)))
    return reflected(xp.sort(keys, stable=False)).view(values.dtype)


def histogram(bins: Any, count: int, weights: Any) -> Any:
    """The sum of the weights in each of `count` bins."""
    if is_traced(bins, weights):
        return array_module(bins, weights).bincount(bins, weights, length=count)
    return np.bincount(bins, weights, count).astype(weights.dtype)
