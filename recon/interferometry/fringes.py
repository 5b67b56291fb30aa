"""The complex fringe term of interferograms whose steps are known."""

import math

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Complex, Float

from qpmsim import InputError
from qpmsim.checks import Value
from qpmsim.fastmath import mixed, power
from qpmsim.tracing import array_module, is_traced
from recon.blocks import BLOCK, to_pixels, typical
from recon.filters import dilate, neighbourhood_mean, neighbours


def fringe_field(frames: Value, steps_deg: Value, gains: Value = None) -> Complex[Array, "y x"]:
    """The `c` in `frame = a + Re(c · exp(-i · step))`, by least squares. Its angle is the wrapped phase.

    For equal steps over a turn this is the N-step formula. Each frame is first divided by its gain, if it has one.
    """
    return _combine(_fit_weights(steps_deg)[1:], frames, gains)


def hariharan_field(frames: Float[Array, "5 y x"], steps_deg: Value) -> Complex[Array, "y x"]:
    """The same from five frames a quarter turn apart, in a way that cancels a common error of the steps."""
    xp = array_module(steps_deg)
    gaps_deg = xp.diff(xp.asarray(steps_deg))
    if len(gaps_deg) != 4 or not (is_traced(gaps_deg) or np.allclose(gaps_deg, 90 * np.sign(gaps_deg[0]), atol=20)):
        raise InputError("Hariharan's method needs five `steps_deg` that are 90° apart")
    weights = np.array([-1, -2j, 2, 2j, -1]) / 4
    field = _combine(xp.stack([weights.real, weights.imag * xp.sign(gaps_deg[0])]), frames)
    return field * xp.exp(1j * xp.radians(steps_deg[2]))


def fringe_mean(frames: Float[Array, "frame y x"], steps_deg: Value) -> Float[Array, "y x"]:
    """The `a` of the same fit."""
    return jnp.tensordot(_fit_weights(steps_deg)[0], frames, 1, precision="highest")


def _design(steps_deg: Value) -> Float[Array, "frame 3"]:
    xp = array_module(steps_deg)
    steps = xp.radians(xp.asarray(steps_deg))
    return xp.stack([xp.ones_like(steps), xp.cos(steps), xp.sin(steps)], axis=1)


def refuse_alike(
    steps_deg: Value, message: str = "`steps_deg` needs three clearly different steps, in degrees, to give a phase"
) -> None:
    if not is_traced(steps_deg) and not (
        len(steps_deg) >= 3 and np.isfinite(steps_deg).all() and np.linalg.cond(_design(steps_deg)) < 100
    ):
        raise InputError(message)


def _fit_weights(steps_deg: Value) -> Float[Array, "3 frame"]:
    refuse_alike(steps_deg)
    design = _design(steps_deg)
    return array_module(design).linalg.solve((design[:, :, None] * design[:, None]).sum(axis=0), design.T)


@jax.jit
def _combine(weights: Float[Array, "2 frame"], frames: Float[Array, "frame y x"], gains: Value = None) -> jax.Array:
    frames = frames.astype(float) if gains is None else frames.astype(float) * (1 / gains)[:, None, None]
    # The weights sum to zero, so differences change nothing but keep identical frames at exactly zero.
    changes = [frame - frames[0] for frame in frames[1:]]
    return jax.lax.complex(*(mixed(row[1:], changes) for row in weights))


def has_fringes(field: Complex[Array, "y x"], brightness: Float[Array, "y x"], pixel_um: float) -> Bool[Array, "y x"]:
    """False where a neighbourhood is dark or random in phase, or a wide area has only stray fringes.

    A cell's rim has little contrast too, but is too thin to count.
    """
    finite = jnp.isfinite(field)
    field, brightness = (jnp.where(finite, jax.lax.stop_gradient(image), 0) for image in (field, brightness))
    strength = neighbourhood_mean(power(field))
    agreement = jnp.zeros_like(strength)
    for axis in (0, 1):
        turn = field * neighbours(field, axis, -1).conj()
        agreement = jnp.maximum(agreement, jnp.hypot(neighbourhood_mean(turn.real), neighbourhood_mean(turn.imag)))
    usable = (strength > 0.05**2 * typical(strength, 0.95)) & (agreement > 0.3 * strength)

    visibility = jnp.where(usable, jnp.sqrt(strength) / jnp.maximum(neighbourhood_mean(brightness), 1e-20), 0)
    wide = max(5, math.ceil(4 / pixel_um / BLOCK))  # In blocks: at least 4 µm each way.
    weak = visibility <= 0.4 * typical(visibility, 0.9)
    stray = jax.lax.fori_loop(0, 5 * wide, lambda _, grown: dilate(grown, 1) & weak, ~dilate(~weak, wide))
    return finite & to_pixels(usable & ~dilate(stray, 1), field.shape)
