"""A specimen's map as another instrument, or the same on another day, would give it."""

import functools
import math
from collections.abc import Callable

import jax
import numpy as np
import scipy

import recon
from qpmsim import Microscope, OplMap, ThroughFocus, phase_per_um

WAVELENGTH_UM = 0.6
DIMMEST = 0.25
"""The least light, as a share of the microscope's own."""


def through_any(specimen: OplMap, defocus_um: float, noise_um: float, rng: np.random.Generator) -> np.ndarray:
    """By an interferometer in transmission, with a drawn aperture, coherence, focus and noise.

    In focus it passes nearly all that the pixels hold, so a map that its own microscope blurred is not blurred twice.
    """
    scope = _generic(specimen.pixel_um, defocus_um)
    drawn = {"na": scope.na * rng.uniform(0.8, 1), "coherence": rng.uniform(0, scope.coherence)}
    field = np.asarray(scope.replace(focus_um=rng.uniform(-defocus_um, defocus_um), **drawn).field(specimen))[0]
    radians_per_um, opl_um = float(phase_per_um(WAVELENGTH_UM, 1)), np.asarray(specimen.opl_um)
    # The truth tells the number of whole waves, so no unwrapping can go wrong.
    opl_um = opl_um + np.angle(field * np.exp(-1j * radians_per_um * opl_um)) / radians_per_um
    grain = scipy.ndimage.gaussian_filter(rng.standard_normal(opl_um.shape, np.float32), rng.uniform(0, 1))
    return opl_um + grain * (noise_um * rng.random() / grain.std())


@functools.lru_cache(maxsize=16)
def _generic(pixel_um: float, defocus_um: float) -> ThroughFocus:
    na = min(0.55 * WAVELENGTH_UM / pixel_um, 0.9)
    scope = ThroughFocus(WAVELENGTH_UM, na, pixel_um, coherence=0.4, defocus_um=[0], tolerance=0.03)
    return scope.planned_for(focus_um=defocus_um)


def through(scope: Microscope, method: str | None, defocus_um: float) -> Callable[..., tuple[np.ndarray, np.ndarray]]:
    """A function from a specimen to the OPL and the intensity that this microscope gives of it.

    The frames are recorded out of focus and in less light, which the reconstruction is not told.
    """
    planned = scope.planned_for(focus_um=scope.focus_um + defocus_um).planned_for(focus_um=scope.focus_um - defocus_um)

    @jax.jit
    def solved(frames: jax.Array) -> tuple[jax.Array, jax.Array]:
        return recon.reconstruct(frames, scope, method=method).opl_um, recon.in_focus_intensity(frames, scope)

    def imaged(specimen: OplMap, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        actual = planned.replace(focus_um=scope.focus_um + rng.uniform(-defocus_um, defocus_um))
        if scope.camera is not None:
            photons = scope.camera.photons * math.pow(DIMMEST, rng.random())
            actual = actual.replace(camera=scope.camera.replace(photons=photons))
        return jax.device_get(solved(actual.record(specimen, jax.random.key(rng.integers(2**31)))))

    return imaged
