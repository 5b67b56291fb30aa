"""Checking that frames fit their microscope and can give a phase."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from qpmsim import Camera, InputError, Microscope, PhaseShifting, ThroughFocus
from qpmsim.settings import Value
from qpmsim.specimens import MAX_SIDE_PX
from qpmsim.tracing import is_traced

MIN_SIDE_PX = 8
MOST_SATURATED = 0.02


class Recording(NamedTuple):
    """What a solver is given, beside the microscope. Frames are proportional to the light."""

    frames: Float[Array, "frame y x"]
    empty: Float[Array, "frame y x"] | None
    used: tuple[int, ...]
    """The steps or planes to use."""
    background: str | None
    unwrapping: str
    sign: float


def as_light(frames: Value, scope: Microscope, name: str = "frames", count: int | None = None) -> jax.Array:
    """Checked frames less the camera's offset. There are `count`, or else as many as the microscope takes."""
    if np.ndim(frames) != 3 or not MIN_SIDE_PX <= min(np.shape(frames)[1:]) <= max(np.shape(frames)) <= MAX_SIDE_PX:
        raise InputError(
            f"the {name} must be (frame, y, x) with sides of {MIN_SIDE_PX} to {MAX_SIDE_PX}, not {np.shape(frames)}"
        )
    if isinstance(scope, PhaseShifting) and len(frames) < 3 and scope.steps_deg is None:
        raise InputError(f"the number of {name} is {len(frames)}, but phase shifting needs at least 3")
    flipped = isinstance(scope, ThroughFocus) and scope.flipping is not None and len(frames) == 1
    if not flipped and len(frames) != (count or scope.frame_count or len(frames)):
        key = "steps_deg" if isinstance(scope, PhaseShifting) else "defocus_um"
        listed = f"`{key}` lists {scope.frame_count}" if scope.frame_count else f"there are {count} frames"
        raise InputError(f"the number of {name} is {len(frames)}, but {listed}")
    if not is_traced(frames, scope.camera):
        _refuse_saturated(np.asarray(frames), scope.camera, name)
    return _without_offset(jnp.asarray(frames), 0.0 if scope.camera is None else scope.camera.offset_counts)


@jax.jit
def _without_offset(frames: jax.Array, offset: Value) -> jax.Array:
    frames = frames.astype(float)
    # Frames that lie below the offset are ideal ones, which never had it.
    return frames - jnp.where(jnp.nanmean(frames[:, ::4, ::4]) > offset, offset, 0)


def _refuse_saturated(frames: np.ndarray, camera: Camera | None, name: str) -> None:
    """Saturated pixels pile up at the highest value. In frames without noise others pile up too, and that is fine."""
    stride = max(1, int((frames.size / 50_000) ** 0.5))
    sample = frames[:, ::stride, ::stride]
    values, counts = np.unique(sample[np.isfinite(sample)], return_counts=True)
    if not len(values):
        return
    full_scale = values[-1] >= 255 and np.log2(float(values[-1]) + 1) % 1 == 0
    stands_out = len(counts) > 10 and counts[-1] > 5 * counts[:-1].max() and counts[-2] < 5 * np.sort(counts)[-5]
    top = values[-1] if full_scale or (stands_out and values[-1] > 10) else np.inf
    if camera is not None and camera.full_well_e is not None:  # Read noise smears a full well's pile.
        top = min(top, camera.saturation_counts - 2 * camera.read_noise_e / camera.gain_e_per_count)
    if (share := (sample >= top).mean(axis=(1, 2)).max()) > MOST_SATURATED:
        raise InputError(f"the {name} are saturated: {share:.0%} of one is at {top:g}; lower the exposure")
