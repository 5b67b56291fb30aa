"""How defocused frames are displaced from each other.

Contrast reverses through focus, at different planes for each frequency, so frames do not correlate. But the
cross-spectrum of two in register is real, so its square is positive and peaks at twice any shift.
"""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from qpmsim.control import fenced
from qpmsim.fastmath import phasor, power, scaled
from qpmsim.resample import half_mesh

PATCH = 96
REACH = 768
"""Patches overlap by half in fields up to this side, and thin out in larger ones."""
LARGEST_TURN_PX = 8
"""How far a turn may move the outermost patch."""
LEAST_SHIFT_PX = 0.15
"""A cell's own slopes displace its detail by about this much."""


def find_motion(
    contrast: Float[Array, "plane y x"], defocus_um: jax.Array, noise: jax.Array, turning: bool
) -> Float[Array, "plane 3"]:
    """Each plane's shift in y and x from the first, in pixels, and with `turning` its turn in degrees.

    Each is compared with its neighbour in focus. Motion that the frames do not show clearly is zero.
    """
    sides = [min(PATCH, side) for side in contrast.shape[1:]]
    starts = [
        np.linspace(0, whole - side, -(-2 * min(whole, REACH) // side) - 1).astype(int)
        for whole, side in zip(contrast.shape[1:], sides, strict=True)
    ]
    corners = np.stack(np.meshgrid(*starts, indexing="ij"), axis=-1).reshape(-1, 2)
    centres = corners + np.array(sides) / 2 - np.array(contrast.shape[1:]) // 2
    window = np.outer(*(np.hanning(side) ** 0.5 for side in sides))

    patches = jax.vmap(lambda of, y, x: jax.lax.dynamic_slice(of, (0 * y, y, x), (len(of), *sides)), (None, 0, 0), 1)
    order = jnp.argsort(defocus_um)
    spectra = jnp.fft.rfft2(fenced(lambda planes: patches(planes, *corners.T), contrast[order]) * window[None, None])
    floor = 6 * noise**2 * np.sum(window**2) * len(corners) ** 0.5
    steps = jax.lax.map(
        lambda cross: _between(cross, floor, sides, centres, turning), spectra[1:] * spectra[:-1].conj()
    )
    motion = jnp.cumsum(jnp.pad(steps, ((1, 0), (0, 0))), axis=0)[jnp.argsort(order)]
    return motion - motion[:1]


def _between(cross: jax.Array, floor: jax.Array, sides: list[int], centres: np.ndarray, turning: bool) -> jax.Array:
    """From the cross-spectrum of each patch. Weaker ones than `floor` are noise."""
    if not turning:  # All patches then move alike.
        cross, centres = cross.sum(axis=0, keepdims=True), np.zeros((1, 2))
    fy, fx = half_mesh(tuple(sides))
    radius = max(np.hypot(*centres.T).max(), 1.0)
    levers = centres[:, :, None, None] / radius
    # Turns of phase, in each patch, for a pixel of shift along y and x and of turn at the outermost patch.
    rates = [
        jnp.asarray(fy[None]),
        jnp.asarray(fx[None]),
        turning * (fy[None] * levers[:, 1] - fx[None] * levers[:, 0]),
    ]

    def undone(motion: jax.Array) -> jax.Array:
        return cross * phasor(sum(amount * rate for amount, rate in zip(motion, rates, strict=True)))

    def squared(motion: jax.Array) -> jax.Array:
        total = undone(motion).sum(axis=0)
        return scaled(total**2, 1 / (power(total) + floor**2))

    turns_px = jnp.arange(-LARGEST_TURN_PX, LARGEST_TURN_PX + 0.1, 0.5) if turning and radius > 1 else jnp.zeros(1)
    scores = jax.lax.map(lambda turn: jnp.fft.irfft2(squared(jnp.array([0, 0, turn])), sides), turns_px)
    turn, y, x = jnp.unravel_index(jnp.argmax(scores), scores.shape)
    peak_y, peak_x = (jnp.fft.fftfreq(side)[index] * side / 2 for side, index in zip(sides, (y, x), strict=True))

    def refine(_: int, motion: jax.Array) -> jax.Array:
        each = undone(motion)
        total, slopes = each.sum(axis=0), jnp.stack([scaled(each, rate).sum(axis=0) for rate in rates])
        weights = (power(total) / (power(total) + floor**2) ** 2)[None]
        pull, stiffness = ((weights * part).sum(axis=(1, 2)) for part in ((slopes * total[None]).imag, power(slopes)))
        return motion - jnp.clip(pull / (4 * jnp.pi * stiffness + 1e-20), -0.3, 0.3)

    motion = jax.lax.fori_loop(0, 10, refine, jnp.stack([peak_y, peak_x, turns_px[turn]]))
    left, before = jax.lax.map(squared, jnp.stack([motion, 0 * motion]))
    clear = (left - before).real.sum() > 8 * jnp.sqrt(((left - before).imag ** 2).sum() / 2)
    clear &= jnp.abs(motion).max() > LEAST_SHIFT_PX
    return jnp.where(clear, motion * jnp.array([1, 1, np.degrees(1 / radius)]), 0)
