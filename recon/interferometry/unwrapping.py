"""Phase unwrapping."""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float

from qpmsim import InputError
from qpmsim.checks import Value, refuse_unknown
from qpmsim.control import on_host_if
from recon import cosine
from recon.blocks import to_pixels, typical
from recon.filters import neighbourhood_mean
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
    wrapped = np.ma.filled(wrapped.astype(float), np.nan) if np.ma.isMaskedArray(wrapped) else wrapped
    if method == "least-squares":
        return _least_squares(wrapped)
    # Once cuts have cancelled the residues, every path gives the same count of turns.
    jumps, residues, any_residue = _jumps(wrapped)
    place = cuts.guided if method == "guided" else cuts.goldstein
    return _integrated(wrapped, jumps, on_host_if(any_residue, place, lambda: (residues, _doubt(wrapped)), jumps))


def lost_turns(moat: Bool[Array, "y x"], dark: Bool[Array, "y x"], overlap: jax.Array) -> Bool[Array, "y x"]:
    """The inside of each cell whose rim, too steep for the objective, has slipped a turn all the way round.

    That leaves no residue, but it leaves the dark moat that `moats` finds.
    """
    return on_host_if(overlap, cuts.within_moats, lambda: (moat, dark), moat)


def moats(turns: Float[Array, "y x"], amplitude: Float[Array, "y x"]) -> tuple[jax.Array, ...]:
    """Where a levelled map of positive cells dips, where it is dark, and whether the two overlap."""
    moat, dark = turns < -0.07, amplitude < 0.65
    return moat, dark, (moat & dark).astype(float).sum() > 15


def _filled(wrapped: jax.Array) -> tuple[jax.Array, jax.Array]:
    known = jnp.isfinite(wrapped)
    return jnp.where(known, wrapped, 0).astype(float), known


def _centred(whole: jax.Array, known: jax.Array) -> jax.Array:
    whole = jnp.where(known, whole, jnp.nan)
    return whole - TURN * jnp.nan_to_num(jnp.round(typical(whole, 0.5, 1000) / TURN))


@jax.jit
def _least_squares(wrapped: jax.Array) -> jax.Array:
    phase, known = _filled(wrapped)
    slopes = (jnp.diff(phase, axis=axis) for axis in (0, 1))
    measured = cosine.edge_weights(known.astype(float))
    flow = (weight * (slope - TURN * jnp.round(slope / TURN)) for weight, slope in zip(measured, slopes, strict=True))
    smooth = cosine.solve_poisson(cosine.divergence(*flow), jnp.where(known, 1.0, 1e-3))
    return _centred(smooth + jnp.angle(jnp.sum(jnp.exp(1j * (phase - smooth)), where=known) + 1e-20), known)


def _steps(wrapped: jax.Array) -> tuple[jax.Array, jax.Array]:
    """In turns, from each pixel down and across: the wrapped step, and the whole turns that wrapping added."""
    phase = _filled(jax.lax.stop_gradient(wrapped))[0]
    slopes = [jnp.diff(phase, axis=axis, append=jnp.take(phase, jnp.array([-1]), axis)) for axis in (0, 1)]
    slopes = jnp.stack(slopes) / TURN
    jumps = -jax.lax.round(slopes, jax.lax.RoundingMethod.TO_NEAREST_EVEN)
    return slopes + jumps, jumps.astype(jnp.int16)


@jax.jit
def _jumps(wrapped: jax.Array) -> tuple[jax.Array, ...]:
    jumps = _steps(wrapped)[1]
    residues = jnp.diff(jumps[0], axis=1)[:-1] - jnp.diff(jumps[1], axis=0)[:, :-1]
    return jumps, residues, residues.any()


@jax.jit
def _integrated(wrapped: jax.Array, jumps: jax.Array, across_cuts: jax.Array) -> jax.Array:
    (down, across), (phase, known) = jumps + across_cuts, _filled(wrapped)
    first = jnp.pad(jnp.cumsum(across[0, :-1]), (1, 0)).astype(jnp.int16)
    turns = jax.lax.scan(lambda row, step: (row + step, row), first, down, unroll=4)[1]
    return _centred(phase + TURN * turns.astype(float), known)


@jax.jit
def _doubt(wrapped: jax.Array) -> jax.Array:
    """How likely each step to the next pixel is to be a turn off: by how far it is from the slope around it."""
    slopes, known = _steps(wrapped)[0], jnp.isfinite(wrapped)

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
