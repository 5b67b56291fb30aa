"""A sphere with inclusions that matches one measured cell."""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import scipy

from phantoms.sphere import Sphere
from qpmsim import InputError, OplMap
from qpmsim.checks import Number
from qpmsim.optics.fourier import fast_length
from qpmsim.resample import blurred
from qpmsim.units import MEDIUM_INDEX

MAX_SIDE_PX = 1024
MAX_INCLUSIONS = 16
_CONTRAST_UNIT = 0.01
"""Index contrasts are searched in this unit and lengths in micrometres, which evens out their effects."""


class SphereFit(NamedTuple):
    sphere: Sphere
    blur_um: float
    """The standard deviation of the Gaussian that stands for the microscope."""
    background_um: float
    opl_um: np.ndarray
    """The map that these three give."""
    rms_um: float


def fit_sphere(measured: OplMap, inclusions: int = 4, medium_index: float = MEDIUM_INDEX) -> SphereFit:
    """Least squares by L-BFGS, on a map that holds one round cell.

    Inclusions are added one at a time, each where most is left unexplained. One view does not show their depth,
    so they lie at z = 0.
    """
    Number(0, MAX_INCLUSIONS, whole=True)("inclusions", inclusions)
    target_um, pixel_um = np.asarray(measured.opl_um, np.float32), measured.pixel_um
    if max(target_um.shape) > MAX_SIDE_PX:
        raise InputError(f"the map is {target_um.shape}; crop it to one cell, at most {MAX_SIDE_PX} pixels a side")
    first = _first_guess(target_um, pixel_um)
    radius_um, middle_px = first[2] / 2, np.array(target_um.shape) // 2
    values = np.concatenate([first, np.tile([0, 0, radius_um / 3, 0], inclusions)])
    bounds = [(None, None)] * 2 + [(radius_um, 3 * radius_um), (0.01, None), (0, radius_um), (None, None)]
    fixed = target_um, pixel_um, medium_index

    for count in range(inclusions + 1):
        waiting = [(value, value) for value in values[len(bounds) :]]
        values = scipy.optimize.minimize(
            lambda values: tuple(np.asarray(part, float) for part in _misfit(values, *fixed)),
            values,
            jac=True,
            method="L-BFGS-B",
            bounds=bounds + waiting,
            options={"maxiter": 150 if count < inclusions else 600, "maxcor": 30},
        ).x
        if count < inclusions:
            offsets_um = (np.indices(target_um.shape).T - middle_px).T * pixel_um - values[:2, None, None]
            left_um = abs(
                scipy.ndimage.gaussian_filter(target_um - np.asarray(_map(values, *fixed)), radius_um / 8 / pixel_um)
            )
            worst = np.argmax(left_um * (np.hypot(*offsets_um) < 0.3 * values[2]))
            values[len(bounds) : len(bounds) + 2] = offsets_um.reshape(2, -1)[:, worst]
            bounds += [(None, None)] * 2 + [(radius_um / 5, 1.5 * radius_um), (-3, 6)]
    sphere = Sphere.from_table(_sphere(values, target_um.shape, medium_index).to_table())
    fitted_um = np.asarray(_map(values, *fixed))
    rms_um = float(np.sqrt(np.mean((fitted_um - target_um) ** 2)))
    return SphereFit(sphere, float(values[4]), float(values[5] * _CONTRAST_UNIT), fitted_um, rms_um)


def _first_guess(opl_um: np.ndarray, pixel_um: float) -> np.ndarray:
    """The centre's y and x, diameter, contrast, blur and background."""
    smooth_um = scipy.ndimage.gaussian_filter(opl_um, 1.0)
    background_um = np.median(np.concatenate([opl_um[0], opl_um[-1], opl_um[:, 0], opl_um[:, -1]]))
    peak_um = smooth_um.max() - background_um
    if peak_um <= max(background_um - smooth_um.min(), 1e-6):
        raise InputError("the map holds no cell of positive OPL")
    pixels = np.argwhere(smooth_um - background_um > peak_um / 3)
    diameter_um = 2 * pixel_um * np.sqrt(len(pixels) / np.pi)
    centre_um = (pixels.mean(axis=0) - np.array(opl_um.shape) // 2) * pixel_um
    contrast = peak_um / diameter_um / _CONTRAST_UNIT
    return np.array([*centre_um, diameter_um, contrast, diameter_um / 50, background_um / _CONTRAST_UNIT])


def _sphere(values: np.ndarray | jax.Array, shape: Any, medium_index: float) -> Sphere:
    inclusions = None
    if len(values) > 6:
        y_um, x_um, diameter_um, contrast = jnp.reshape(values[6:], (-1, 4)).T
        diameter_um = jnp.minimum(diameter_um, values[2])
        # An inclusion that would stick out is drawn back in.
        kept = jnp.minimum(1, (values[2] - diameter_um) / 2 * jax.lax.rsqrt(y_um**2 + x_um**2 + 1e-9))
        inclusions = jnp.stack([0 * y_um, y_um * kept, x_um * kept, diameter_um, contrast * _CONTRAST_UNIT], axis=1)
    index = medium_index + values[3] * _CONTRAST_UNIT
    return Sphere(values[2], index, medium_index=medium_index, inclusions=inclusions, centre_um=values[:2], shape=shape)


@functools.partial(jax.jit, static_argnums=2)
def _map(values: jax.Array, target_um: jax.Array, pixel_um: float, medium_index: float) -> jax.Array:
    opl_um = _sphere(values, target_um.shape, medium_index).projected(pixel_um).opl_um
    padded_um = jnp.pad(opl_um, [(0, fast_length(side) - side) for side in opl_um.shape], mode="edge")
    return (
        blurred(padded_um, (values[4] / pixel_um) ** 2)[: len(opl_um), : opl_um.shape[1]] + values[5] * _CONTRAST_UNIT
    )


@functools.partial(jax.jit, static_argnums=2)
@jax.value_and_grad
def _misfit(values: jax.Array, target_um: jax.Array, pixel_um: float, medium_index: float) -> jax.Array:
    """The mean square in nm²."""
    return 1e6 * jnp.mean((_map(values, target_um, pixel_um, medium_index) - target_um) ** 2)
