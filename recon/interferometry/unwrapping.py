"""Phase unwrapping."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from qpmsim import InputError
from qpmsim.settings import Value, refuse_unknown
from qpmsim.tracing import zeros_unless
from recon import cosine
from recon.filters import neighbourhood_mean, to_pixels, typical
from recon.interferometry import cuts

METHODS = ("guided", "goldstein", "least-squares")
TURN = 2 * jnp.pi


def unwrap(wrapped: Value, method: str = "guided") -> Float[Array, "y x"]:
    """A continuous phase with its median within ±π. Pixels that are NaN or masked are left out, and become NaN.

    `guided` and `goldstein` add whole turns, which have no gradient, so that of the result is that of `wrapped`.
    """
    refuse_unknown([method], METHODS, "unwrapping")
    if wrapped.ndim != 2 or min(wrapped.shape) < 2:
        raise InputError(f"a phase to unwrap is one image, at least 2 pixels a side, not {wrapped.shape}")
    return _unwrap(np.ma.filled(wrapped.astype(float), np.nan) if np.ma.isMaskedArray(wrapped) else wrapped, method)


@functools.partial(jax.jit, static_argnames="method")
def _unwrap(wrapped: jax.Array, method: str) -> jax.Array:
    known = jnp.isfinite(wrapped)
    phase = jnp.where(known, wrapped, 0).astype(float)
    if method == "least-squares":
        whole = _least_squares(phase, known)
    else:
        whole = phase + TURN * _turns(jax.lax.stop_gradient(phase), known, method)
    whole = jnp.where(known, whole, jnp.nan)
    return whole - TURN * jnp.nan_to_num(jnp.round(typical(whole, 0.5, 1000) / TURN))


def lost_turns(turns: Float[Array, "y x"], amplitude: Float[Array, "y x"]) -> Float[Array, "y x"]:
    """1 inside each cell whose rim, too steep for the objective, has slipped a turn all the way round.

    That leaves no residue, but in a levelled map of positive cells it leaves a dark moat.
    """
    moat, dark = turns < -0.07, amplitude < 0.65

    def surrounded() -> jax.Array:
        return jax.pure_callback(cuts.within_moats, moat, moat, dark, vmap_method="sequential")

    return zeros_unless((moat & dark).sum() > 15, surrounded, moat).astype(float)


def _least_squares(phase: jax.Array, known: jax.Array) -> jax.Array:
    weights = jnp.where(known, 1.0, 1e-3)
    slopes = (jnp.diff(phase, axis=axis) for axis in (0, 1))
    measured = cosine.edge_weights(known.astype(float))
    flow = (weight * (slope - TURN * jnp.round(slope / TURN)) for weight, slope in zip(measured, slopes, strict=True))
    smooth = cosine.solve_poisson(cosine.divergence(*flow), weights)
    return smooth + jnp.angle(jnp.sum(jnp.exp(1j * (phase - smooth)), where=known) + 1e-20)


def _turns(phase: jax.Array, known: jax.Array, method: str) -> jax.Array:
    """Once cuts have cancelled the residues, every path gives the same count, so the cheapest is taken."""

    def to_next(image: jax.Array, axis: int) -> jax.Array:
        return jnp.diff(image, axis=axis, append=jnp.take(image, jnp.array([-1]), axis))

    slopes = jnp.stack([to_next(phase, axis) for axis in (0, 1)]) / TURN
    jumps = -jax.lax.round(slopes, jax.lax.RoundingMethod.TO_NEAREST_EVEN).astype(jnp.int16)
    residues = jnp.diff(jumps[0], axis=1)[:-1] - jnp.diff(jumps[1], axis=0)[:, :-1]

    def across_cuts() -> jax.Array:
        place = cuts.guided if method == "guided" else cuts.goldstein
        return jax.pure_callback(
            place, jumps, residues, _doubt(slopes + jumps.astype(float), known), vmap_method="sequential"
        )

    down, across = jumps + zeros_unless(residues.any(), across_cuts, jumps)
    first = jnp.pad(jnp.cumsum(across[0, :-1]), (1, 0)).astype(jnp.int16)
    return jax.lax.scan(lambda row, step: (row + step, row), first, down, unroll=4)[1].astype(float)


def _doubt(slopes: Float[Array, "2 y x"], known: jax.Array) -> jax.Array:
    """How likely each step to the next pixel is to be a turn off: by how far it is from the slope around it."""

    def along(slope: jax.Array, known: jax.Array, axis: int) -> jax.Array:
        # A rim is steeper than its neighbourhood, so what that has beyond any carrier counts twice.
        local = neighbourhood_mean(slope)
        coarse = neighbourhood_mean(local)
        expected = to_pixels(2 * local - to_pixels(coarse, local.shape), slope.shape)
        doubt = jnp.minimum(jnp.abs(slope - expected) * (cuts.FREE / 0.8), cuts.FREE - 1).astype(jnp.uint8)
        # Cuts are free around gaps, and cross them on a sparse grid, which keeps their number small.
        beyond = jnp.roll(known, -1, axis)
        on_grid = jnp.expand_dims(jnp.arange(slope.shape[axis]) % 16 == 0, 1 - axis)
        return jnp.where((known != beyond) | (~known & on_grid), jnp.uint8(cuts.FREE), doubt)

    return jnp.stack([along(slopes[axis], known, axis) for axis in (0, 1)])
