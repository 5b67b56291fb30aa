"""Checking that frames fit their microscope and can give a phase."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from qpmsim import Camera, InputError, Microscope, PhaseShifting, ThroughFocus
from qpmsim.checks import Value
from qpmsim.limits import MAX_SIDE_PX
from qpmsim.tracing import array_module, is_traced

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
        timed = "; for several recordings in a row pass --time-lapse" if len(frames) > scope.frame_count > 0 else ""
        raise InputError(f"the number of {name} is {len(frames)}, but {listed}{timed if count is None else ''}")
    if not is_traced(frames, scope.camera):
        frames = np.asarray(frames)
        if not np.isfinite(_sample(frames)).any(axis=(1, 2)).all():
            raise InputError(f"one of the {name} is NaN throughout; check how they were saved")
        frames = frames if (step := count_step(frames, scope.camera)) == 1 else frames // step
        _refuse_saturated(_sample(frames), scope.camera, name)
    xp, offset = array_module(frames, scope.camera), 0.0 if scope.camera is None else scope.camera.offset_counts
    frames = xp.asarray(frames, jnp.result_type(float))
    # Frames that lie below the offset are ideal ones, which never had it.
    return jax.device_put(frames - xp.where(xp.nanmean(_sample(frames)) > offset, offset, 0).astype(frames.dtype))


def _sample(frames: Value) -> Value:
    stride = max(1, int((frames.size / 50_000) ** 0.5))
    return frames[..., ::stride, ::stride]


def count_step(frames: np.ndarray, camera: Camera | None) -> int:
    """What one count is stored as: 16 where 12 bits lie high in 16, and otherwise 1."""
    sample = _sample(frames)
    if not (np.isfinite(sample).all() and sample.min() >= 0 and 0 < sample.max() < 2**16) or (sample % 4).any():
        return 1
    bits = int(np.bitwise_or.reduce(sample.astype(np.uint16), None))
    step = min(bits & -bits, 256)
    if camera is None:
        return step if np.ptp(sample) > 8 * step else 1
    if camera.bit_depth is not None:
        return 2 ** (16 - camera.bit_depth) if step >= 2 ** (16 - camera.bit_depth) else 1
    # The file may describe the camera in the numbers that are stored.
    expected = camera.photons / camera.gain_e_per_count + camera.offset_counts
    return step if sample.mean() > expected * step**0.5 else 1


def _refuse_saturated(sample: np.ndarray, camera: Camera | None, name: str) -> None:
    """Saturated pixels pile up at the highest value. In frames without noise others pile up too, and that is fine."""
    values, counts = np.unique(sample[np.isfinite(sample)], return_counts=True)
    full_scale = values[-1] >= 255 and np.log2(float(values[-1]) + 1) % 1 == 0
    stands_out = len(counts) > 10 and counts[-1] > 5 * counts[:-1].max() and counts[-2] < 5 * np.sort(counts)[-5]
    top = values[-1] if full_scale or (stands_out and values[-1] > 10) else np.inf
    if camera is not None and camera.full_well_e is not None:  # Read noise smears a full well's pile.
        top = min(top, camera.saturation_counts - 2 * camera.read_noise_e / camera.gain_e_per_count)
    if (share := (sample >= top).mean(axis=(1, 2)).max()) > MOST_SATURATED:
        raise InputError(f"the {name} are saturated: {share:.0%} of one is at {top:g}; lower the exposure")
