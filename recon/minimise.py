"""Large least-squares problems: their minimum, and how it moves with the data."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

MEMORY = 5
"""How many past steps shape the next."""


class _Search(NamedTuple):
    point: jax.Array
    cost: jax.Array
    gradient: jax.Array
    step: jax.Array
    """The one to try next."""
    moves: jax.Array
    changes: jax.Array
    """Past steps, and how the gradient changed over each, in a ring."""
    curvatures: jax.Array
    taken: jax.Array


def minimise(residuals: Callable[[jax.Array], Any], size: int, evaluations: int) -> jax.Array:
    """L-BFGS from zero on a sum of squares whose Hessian is near the identity.

    Trial steps and accepted ones share one loop, so that the gradient is compiled once.
    """

    @jax.value_and_grad
    def cost_of(point: jax.Array) -> jax.Array:
        return sum((part**2).sum() for part in jax.tree.leaves(residuals(point))) / jnp.asarray(2.0)

    def advance(_: int, at: _Search) -> _Search:
        cost, gradient = cost_of(at.point + at.step)
        change, better = gradient - at.gradient, cost <= at.cost
        curvature = jnp.vdot(at.step, change)
        usable, slot = better & (curvature > 1e-12), at.taken % MEMORY
        at = at._replace(
            point=jnp.where(better, at.point + at.step, at.point),
            cost=jnp.where(better, cost, at.cost),
            gradient=jnp.where(better, gradient, at.gradient),
            moves=at.moves.at[slot].set(at.step),
            changes=at.changes.at[slot].set(jnp.where(usable, change, 0)),
            curvatures=at.curvatures.at[slot].set(jnp.where(usable, curvature, jnp.inf)),
            taken=at.taken + usable.astype(int),
        )
        return at._replace(step=jnp.where(better, _quasi_newton_step(at), 0.3 * at.step))

    zero, ring = jnp.zeros(size), jnp.zeros((MEMORY, size))
    start = _Search(zero, jnp.array(jnp.inf), zero, zero, ring, ring, jnp.full(MEMORY, jnp.inf), jnp.array(0))
    return jax.lax.fori_loop(0, evaluations, advance, start).point


def _quasi_newton_step(at: _Search) -> jax.Array:
    def unwind(step: jax.Array, slot: jax.Array) -> tuple[jax.Array, jax.Array]:
        share = jnp.vdot(at.moves[slot], step) / at.curvatures[slot]
        return step - share * at.changes[slot], share

    def rewind(step: jax.Array, past: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, None]:
        slot, share = past
        return step + (share - jnp.vdot(at.changes[slot], step) / at.curvatures[slot]) * at.moves[slot], None

    slots = (at.taken - 1 - jnp.arange(MEMORY)) % MEMORY
    step, shares = jax.lax.scan(unwind, -at.gradient, slots)
    latest = at.changes[slots[0]]
    scale = jnp.where(at.taken > 0, at.curvatures[slots[0]] / jnp.vdot(latest, latest), 0.5)
    return jax.lax.scan(rewind, scale * step, (slots, shares), reverse=True)[0]


def shift_of_minimum(residuals: Callable[[jax.Array], Any], size: int, disturbance: Any) -> jax.Array:
    """How far a minimum at zero moves when the residuals there change by `disturbance` (Gauss-Newton)."""
    _, forward = jax.linearize(residuals, jnp.zeros(size))
    backward = jax.linear_transpose(forward, jnp.zeros(size))

    def solve(normal: Callable[[jax.Array], jax.Array], pull: jax.Array) -> jax.Array:
        return jax.scipy.sparse.linalg.cg(normal, pull, tol=1e-4, maxiter=150)[0]

    # On its own, `cg` cannot be transposed inside a rule for derivatives.
    return -jax.lax.custom_linear_solve(
        lambda step: backward(forward(step))[0], backward(disturbance)[0], solve, symmetric=True
    )
