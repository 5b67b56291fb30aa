"""Branches and loops that are cheap to run, to compile and to differentiate."""

from collections.abc import Callable
from typing import Any, TypeVar

import equinox.internal as eqxi
import jax
import jax.numpy as jnp
import numpy as np

from qpmsim.tracing import is_traced

T = TypeVar("T")


def zeros_unless(needed: jax.Array, compute: Callable[[], jax.Array], like: jax.Array) -> jax.Array:
    """Skip `compute` when it is not needed.

    Under `vmap` it runs for the whole batch if any member needs it, so it must be harmless to the others.
    """
    return jax.lax.cond(eqxi.unvmap_any(needed), compute, lambda: jnp.zeros_like(like))


def on_host_if(needed: jax.Array, compute: Callable[..., np.ndarray], operands: Callable[[], tuple], like: Any) -> Any:
    """NumPy code, or zeros. Plain values make no callback, since JAX stores no compiled code that holds one."""
    if is_traced(needed):
        return zeros_unless(
            needed, lambda: jax.pure_callback(compute, like, *operands(), vmap_method="sequential"), like
        )
    return compute(*operands()) if needed else np.zeros(like.shape, like.dtype)


def fenced(compute: Callable[..., T], *operands: Any) -> T:
    """`compute(*operands)`, kept apart from the code around it by a branch that is always taken.

    On a CPU, XLA would fuse a loop's indexing into it and its stencils onto it, which stops it vectorising
    and repeats it. `optimization_barrier` does not prevent that.
    """
    if jax.default_backend() != "cpu":
        return compute(*operands)
    compute = jax.jit(compute)  # Traced once for both uses.
    shapes = jax.eval_shape(compute, *operands)
    first = jnp.ravel(jax.tree.leaves(operands)[0])[0]
    return jax.lax.cond(
        eqxi.unvmap_any(first != jnp.inf),
        lambda: compute(*operands),
        lambda: jax.tree.map(jnp.zeros_like, shapes),
    )


def recomputed(step: Callable[..., Any]) -> Callable[..., Any]:
    """A loop's step that `grad` runs again rather than store its intermediate arrays."""
    return jax.checkpoint(step, prevent_cse=False)  # pyright: ignore[reportPrivateImportUsage]


def sum_over(term: Callable[[Any], Any], items: Any) -> Any:
    """`Σ term(item)` along the leading axis of `items`, in constant memory also under `grad`."""
    first = jax.tree.map(lambda leaf: leaf[0], items)
    if len(jax.tree.leaves(items)[0]) == 1:
        return term(first)
    term = recomputed(term)
    zero = jax.tree.map(jnp.zeros_like, jax.eval_shape(term, first))
    return jax.lax.scan(lambda total, item: (jax.tree.map(jnp.add, total, term(item)), None), zero, items)[0]
