"""Where the planes really lie, from what a fit leaves unexplained."""

import jax
import jax.numpy as jnp

from qpmsim.fastmath import power, scaled
from recon.through_focus.forward import Grid, StandIn


def placement(
    left: jax.Array, by_focus: jax.Array, by_loss: jax.Array, by_shift: jax.Array, model: StandIn, grid: Grid
) -> tuple[jax.Array, jax.Array]:
    """Steps in focus and in each plane's shift, from the spectra of the residual and of its slopes.

    They are judged by what no change of the OPL could explain, beside absorption in proportion to the OPL.
    Descending on them with the maps would let the priors choose the plane in which those look smoothest.
    """
    along = model.transfer.opl * jax.lax.rsqrt((model.transfer.opl**2).sum(axis=0, keepdims=True) + 1e-9)
    band = jnp.exp(-((grid.radius_per_um / 0.3) ** 2) / 2) * (1 - jnp.exp(-((grid.radius_per_um / 0.04) ** 2)))
    effects = jnp.stack([by_focus, by_loss, left])
    effects -= scaled(scaled(effects, along[None]).sum(axis=1, keepdims=True), along[None])
    effects, by_shift = scaled(effects, band[None, None]), scaled(by_shift, band[None, None])
    rows = effects.reshape(3, -1)
    (ff, fl, fr), (_, ll, lr), (_, _, rr) = jnp.matmul(rows, rows.conj().T, precision="highest").real
    # An empty field says nothing of either, and must not move them.
    share = fl / (1.001 * ll + 1e-9)
    focus_um = (fr - share * lr) / (ff - share * fl + 0.002 * rr + 1e-9)
    pull = (by_shift.conj() * effects[2:]).real.sum(axis=(2, 3))
    hold = (power(by_shift) * (1 - along[None] ** 2)).sum(axis=(2, 3)) + 0.5 * rr + 1e-9
    return focus_um, (pull / hold).T.at[0].set(0)
