"""Defocused frames made ready for a solver: evenly lit, in register, and with their noise known."""

import functools
import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float

from qpmsim import InputError, ThroughFocus
from qpmsim.resample import moved_back
from recon.blocks import BLOCK, block_mean, to_pixels, typical
from recon.filters import dilate, neighbourhood_mean
from recon.result import Diagnostics
from recon.through_focus.registration import find_motion

LEAST_NOISE = 0.002
"""No model of a microscope is better than this, even for ideal frames."""


class Planes(NamedTuple):
    light: Float[Array, "plane y x"]
    """With a mean of 1 where it is lit."""
    lit: Bool[Array, "y x"]
    trusted: Bool[Array, "y x"]
    """Measured in every plane, and clear of the light that a stop's edge diffracts."""
    noise: jax.Array
    """The rms of a pixel."""


def separated(
    frames: jax.Array, scope: ThroughFocus, empty: jax.Array | None
) -> tuple[Float[Array, "plane y x"], Bool[Array, "y x"]]:
    """One image for each plane, divided by the empty field, and where the frames held numbers."""
    if empty is not None:
        bright = empty > 0.05 * jnp.nanmean(empty)
        frames = jnp.where(bright, frames / jnp.where(bright, empty, 1), 0)
    finite = _everywhere_finite(frames)
    frames = jnp.where(finite[None], frames, typical(frames[0], 0.5, 1000))
    if scope.flipping is None or len(frames) > 1:
        return frames, finite
    return scope.flipping.split(frames, scope.pixel_um), finite[:, : finite.shape[1] // 2]


def _everywhere_finite(planes: jax.Array) -> jax.Array:
    return functools.reduce(jnp.logical_and, jnp.isfinite(planes))


def completed(light: jax.Array) -> jax.Array:
    """Where a plane was moved in from beyond the sensor, it shows no change from the first."""
    return jnp.where(jnp.isnan(light), light[:1], light)


def evenly_lit(frames: jax.Array, finite: jax.Array) -> tuple[jax.Array, jax.Array, jax.Array]:
    """The frames with a mean of 1, each one's former mean, and where they are not dark.

    Defocus conserves light, so a difference in the totals is the lamp's.
    """
    surroundings = neighbourhood_mean(jax.lax.stop_gradient(functools.reduce(jnp.add, frames)))
    bright = to_pixels(surroundings > 0.1 * typical(surroundings, 0.9), finite.shape)
    lamp = jnp.maximum(jnp.mean(frames, axis=(1, 2), where=(bright & finite)[None]), 1e-20)
    return frames / jnp.nan_to_num(lamp, nan=1.0)[:, None, None], lamp, bright


@functools.partial(jax.jit, static_argnames="used")
def prepared(
    frames: jax.Array, scope: ThroughFocus, empty: jax.Array | None, used: tuple[int, ...]
) -> tuple[Planes, Diagnostics]:
    """The planes `used`, in register with the first of them."""
    flipped = scope.flipping is not None and len(frames) == 1
    frames, finite = separated(frames, scope, empty)
    frames, defocus_um = jnp.stack([frames[at] for at in used]), scope.defocus_um[np.array(used)]
    light, lamp, bright = evenly_lit(completed(frames), finite)
    edge_px = 2 * BLOCK + math.ceil(scope.plan.blur_um / 2 / scope.pixel_um)
    near_edge = to_pixels(dilate(~bright[::BLOCK, ::BLOCK], math.ceil(edge_px / BLOCK)), finite.shape)
    trusted = finite & ~near_edge & _everywhere_finite(frames)
    # A camera's own smoothing hides noise from the finest pattern, so the coarsest that is dark is taken.
    every = max(1, min(int(0.5 / (scope.plan.band_per_um * scope.pixel_um)), min(trusted.shape) // 8))
    noise = pixel_noise(light[:, ::every, ::every], trusted[::every, ::every])

    contrast = jnp.where(trusted[None], jax.lax.stop_gradient(light) - 1, 0)
    motion = find_motion(contrast, jax.lax.stop_gradient(defocus_um), jnp.maximum(noise, LEAST_NOISE), turning=flipped)

    def aligned(plane: tuple[jax.Array, jax.Array]) -> jax.Array:
        image, (shift_px, angle_deg) = plane[0], (plane[1][:2], plane[1][2] if flipped else None)
        return jax.lax.cond(plane[1].any(), lambda: moved_back(image, shift_px, angle_deg), lambda: image)

    light = jax.lax.map(aligned, (light, motion))
    found = {"gains": lamp / lamp.mean(), "shifts_um": motion[:, :2] * scope.pixel_um, "noise": noise}
    found |= {"rotation_deg": motion[1, 2]} if flipped else {}
    return Planes(completed(light), bright & finite, trusted & _everywhere_finite(light), noise), found


def pixel_noise(light: Float[Array, "plane y x"], trusted: Bool[Array, "y x"]) -> jax.Array:
    """From the finest chequer pattern, which an objective does not pass."""
    stride = max(1, int((trusted.size / 3000) ** 0.5))

    def taps(image: jax.Array, y: int, x: int) -> jax.Array:
        return image[..., y : image.shape[-2] - 2 + y : stride, x : image.shape[-1] - 2 + x : stride]

    kernel = np.outer([1, -2, 1], [1, -2, 1]) / 6
    chequer = jnp.abs(sum(float(weight) * taps(light, y, x) for (y, x), weight in np.ndenumerate(kernel)))
    spread = 1.4826 * jnp.nanmedian(jnp.where(taps(trusted, 1, 1)[None], jax.lax.stop_gradient(chequer), jnp.nan))
    return jnp.fmax(spread, 1e-6)


def refuse_equal_planes(frames: np.ndarray) -> None:
    """Frames with detail that does not change between them, beyond their noise, were not defocused."""
    stride = max(1, max(frames.shape[1:]) // 512)
    light = np.nan_to_num(frames[:, ::stride, ::stride]).astype(np.float32)
    light /= np.maximum(light.mean(axis=(1, 2), keepdims=True), 1e-20)
    change, common = light - light.mean(axis=0), light.mean(axis=0) - 1
    pixels, blocks = np.mean(change**2), np.asarray(block_mean(change))
    # Noise averages away over a block, and a specimen's defocused image does not.
    only_noise = np.mean(blocks**2) * BLOCK**2 < 1.1 * pixels
    detail = np.mean(np.diff(block_mean(common)) ** 2) / 2 * BLOCK**2 * (len(light) - 1)
    if (pixels < 1e-12 and common.std() > 1e-4) or (only_noise and detail > 5 * pixels > 0):
        raise InputError("the frames are equal but for noise, so they give no phase; did the focus move between them?")
