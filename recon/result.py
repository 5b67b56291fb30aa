"""What every solver returns."""

import equinox as eqx
import jax
from jaxtyping import Array, Float

Diagnostics = dict[str, jax.Array]
Solution = tuple[Float[Array, "y x"], Diagnostics]


class Reconstruction(eqx.Module):
    opl_um: Float[Array, "y x"]
    """Single-pass OPL, NaN where there was no signal."""
    method: str = eqx.field(static=True)
    frames_used: tuple[int, ...] = eqx.field(static=True)
    diagnostics: Diagnostics
    """What the method found on the way. `docs/reconstruction.md` lists the names."""
