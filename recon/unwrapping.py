"""Phase unwrapping."""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from qpmsim.tracing import zeros_unless
from recon.filters import typical


@jax.jit
def unwrap(wrapped: Float[Array, "y x"]) -> Float[Array, "y x"]:
    """Add whole turns that make a phase continuous and bring its median within ±π. NaN stays NaN.

    Whole turns have no gradient, so that of the result is that of `wrapped`.
    """
    phase = jax.lax.stop_gradient(wrapped)
    down, across = (-jnp.round(jnp.diff(phase, axis=axis) / (2 * jnp.pi)) for axis in (0, 1))
    # With no residues and no gaps every path gives the same answer, so take the cheapest.
    tangled = (jnp.diff(down, axis=1) != jnp.diff(across, axis=0)).any() | jnp.isnan(phase).any()
    first_column = jnp.cumsum(jnp.pad(down[:, :1], ((1, 0), (0, 0))), axis=0)
    direct = first_column + jnp.cumsum(jnp.pad(across, ((0, 0), (1, 0))), axis=1)
    guided = zeros_unless(
        tangled,
        lambda: jax.pure_callback(_guided_turns, phase, phase, tangled, vmap_method="sequential"),
        phase,
    )
    turns = jnp.where(tangled, guided, direct)
    turns -= jnp.nan_to_num(jnp.round(typical(phase / (2 * jnp.pi) + turns, 0.5, 1000)))
    return wrapped + 2 * jnp.pi * turns


def _guided_turns(phase: jax.Array, needed: jax.Array) -> np.ndarray:
    """Unwrap the smoothest pixels first (Herráez et al. 2002), so that errors stay where the phase is bad."""
    from skimage.restoration import unwrap_phase

    gaps = np.isnan(phase)
    filled = np.where(gaps, 0, phase)  # A NaN would hang it even under the mask.
    if not needed or gaps.all():
        return np.zeros_like(filled)
    unwrapped = np.ma.filled(unwrap_phase(np.ma.array(filled, mask=gaps), rng=0), 0)
    return np.round((unwrapped - filled) / (2 * np.pi)).astype(filled.dtype)
