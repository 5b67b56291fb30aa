"""The camera's gain and noise, and the phase noise, from recordings of an empty field."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Float

from qpmsim import InputError, Microscope, PhaseShifting, ThroughFocus
from recon.blocks import block_mean
from recon.calibration.estimate import Estimate
from recon.interferometry.fringes import fringe_mean
from recon.pipeline import reconstruct

MOST_VALUES, MOST_DARK_FRAMES = 2**24, 64


def fit_camera(
    empty: Float[np.ndarray, "time frame y x"], scope: Microscope, dark: np.ndarray | None
) -> dict[str, Estimate]:
    """By photon transfer: a pixel's variance is its counts above the offset over the gain, plus the read noise's.

    The lamp's flicker, the steps' jitter and every fixed pattern lie in a few components of the stack, and the noise
    is what those leave.
    """
    stride = max(1, round((empty.size / MOST_VALUES) ** 0.5))
    counts = empty[..., ::stride, ::stride].reshape(empty.shape[0] * empty.shape[1], -1).astype(float)
    counts = counts[:, np.isfinite(counts).all(axis=0) & (counts.max(axis=0) < counts.max())]
    rank = 3 if isinstance(scope, PhaseShifting) else empty.shape[1] if len(empty) > 1 else 1
    if len(counts) <= rank or counts.shape[1] < 100:
        raise InputError(f"the camera's noise needs at least {rank + 1} frames of an empty field, with noise in them")
    camera = scope.camera
    offset = Estimate(0.0 if camera is None else float(camera.offset_counts))
    read_square = Estimate(0.0 if camera is None else float(camera.read_noise_e / camera.gain_e_per_count) ** 2)
    rounding = 0.0 if (counts % 1).any() else 1 / 12
    if dark is not None:
        dark = dark.reshape(-1, *dark.shape[-2:])[:MOST_DARK_FRAMES].astype(float)
        variance = dark.var(axis=0, ddof=1).mean() if len(dark) > 1 else dark.var()
        offset = Estimate(dark.mean(), (variance / dark.size) ** 0.5)
        read_square = Estimate(max(variance - rounding, 0), variance * (2 / dark.size) ** 0.5)
    light = counts - offset.value

    # Scaled to equal noise, the frames have no direction in which noise passes for a component.
    scale = np.sqrt(np.maximum(light.mean(axis=1, keepdims=True), 0.05 * light.mean()))
    sizes, axes = np.linalg.eigh((light / scale) @ (light / scale).T)
    components = axes[:, -rank:][:, sizes[-rank:] > 2 * sizes[-rank - 1]]
    leaving = scale * (np.eye(len(light)) - components @ components.T) / scale.T
    left = leaving @ light
    share = (leaving**2).sum(axis=1, keepdims=True)
    variance, level = left**2 / share - rounding, leaving**2 @ (light - left) / share
    weights = np.broadcast_to(share, level.shape) ** 2 / (np.maximum(level, 0) + 0.05 * light.mean()) ** 2

    design = np.stack([level.ravel(), np.ones(level.size)])
    normal, right = design * weights.ravel() @ design.T, design @ (weights * variance).ravel()
    slope = (right[0] - normal[0, 1] * read_square.value) / normal[0, 0]
    if slope <= 0 or slope * light.mean() < 0.05 * (read_square.value + rounding):
        raise InputError(
            "the empty frames show no shot noise; are they raw counts, and is the [camera]'s read noise right?"
        )
    scatter = 2 * slope**2 * np.mean(share**2) * len(light) / (len(light) - components.shape[1])
    slope_error = (scatter / normal[0, 0]) ** 0.5
    if dark is None and level.std() > 0.2 * level.mean():
        (slope, intercept), covariance = np.linalg.solve(normal, right), scatter * np.linalg.inv(normal)
        slope_error, read_square = covariance[0, 0] ** 0.5, Estimate(max(intercept, 0), covariance[1, 1] ** 0.5)

    read_error = (read_square.value + read_square.error) ** 0.5 - read_square.value**0.5
    mean = _background_level(light, scope)
    return {
        "gain_e_per_count": Estimate(1 / slope, slope_error / slope**2),
        "photons": Estimate(mean / slope, mean * slope_error / slope**2),
        "read_noise_e": Estimate(read_square.value**0.5 / slope, read_error / slope),
        "offset_counts": offset,
    }


def _background_level(light: np.ndarray, scope: Microscope) -> float:
    """Of interferograms, midway between bright and dark fringes."""
    if not isinstance(scope, PhaseShifting):
        return float(np.median(light.mean(axis=0)))
    return float(np.median(fringe_mean(jnp.asarray(light[:, None]), np.resize(scope.steps_deg, len(light)))))


class PhaseNoise(NamedTuple):
    """Standard deviations of single-pass OPL, by the textbook methods."""

    spatial_um: float
    """Over one levelled map."""
    temporal_um: float | None
    """Of a pixel over time; None for one recording."""
    patch_um: float | None
    """Of the mean over a square 10 pixels wide, over time."""


def common_pattern(frames: np.ndarray, scope: Microscope) -> np.ndarray | None:
    """What all through-focus frames share, such as dust on the sensor. One frame alone has nothing to share."""
    pictures = frames.reshape(-1, *frames.shape[-2:])
    return pictures.mean(axis=0) if isinstance(scope, ThroughFocus) and len(pictures) > 1 else None


def phase_noise(empty: Float[np.ndarray, "time frame y x"], scope: Microscope) -> PhaseNoise:
    method, pattern = "n-step" if isinstance(scope, PhaseShifting) else "tie", common_pattern(empty, scope)
    spreads, total, squares, patches = [], 0.0, 0.0, []
    for frames in empty:
        opl_um = np.asarray(reconstruct(frames, scope, method=method, empty=pattern, sign="any").opl_um, float)
        spreads.append(np.nanstd(opl_um))
        total, squares = total + opl_um, squares + opl_um**2
        patches.append(block_mean(opl_um, min(10, *opl_um.shape)))
    if len(empty) == 1:
        return PhaseNoise(float(spreads[0]), None, None)
    variances = (squares - total**2 / len(empty)) / (len(empty) - 1), np.var(patches, axis=0, ddof=1)
    return PhaseNoise(float(np.mean(spreads)), *(float(np.sqrt(max(np.nanmean(each), 0))) for each in variances))
