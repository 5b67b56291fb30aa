"""Finding each cell's focus in a measured field.

A specimen that only delays the light changes no amplitude in focus. That holds for thick cells too, at the mirror,
about which a cell and its mirror image are symmetric. Out of focus by z, the amplitude changes by `-z/2` times the
wavefront's Laplacian, so the one is regressed on the other.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from qpmsim.checks import Value
from qpmsim.control import fenced
from qpmsim.fastmath import angle, power, scaled, smoothstep
from qpmsim.optics.pupil import Optics
from qpmsim.resample import half_mesh
from recon.blocks import BLOCK, block_mean, pooled, to_pixels
from recon.filters import neighbours
from recon.interferometry.refocusing import Padded, in_focus

CELL_WINDOW_UM = 5.0
"""The standard deviation of the Gaussian within which a cell is judged."""
_STAGES = [(1.5, 0.05, 0), (1.2, 0.3, 0), (1, 1, 1), (1, 1, 1), (1, 1, 1)]
"""Far from focus only coarse detail obeys the law: the scale, how far rims are shunned, and if cells may differ."""


class Focus(NamedTuple):
    local_um: Float[Array, "y_block x_block"]
    common_um: jax.Array
    lamp: Float[Array, "y_block x_block"]
    """The background's amplitude."""


def find_focus(coarse: Padded, height_um: Float[Array, "y x"], seen: Float[Array, "y x"], optics: Optics) -> Focus:
    """From a levelled field, its OPL and where that is known. The search starts at the microscope's own focus."""
    pixel_um, shape = coarse.pixel_um, coarse.spectrum.shape
    specimen = smoothstep(jnp.abs(height_um) / 0.04 - 0.3)
    every = 2 if pixel_um <= 0.6 else 1  # What has been smoothed needs fewer pixels.
    window = CELL_WINDOW_UM / pixel_um / BLOCK
    # Light from beyond the border or a gap is unknown.
    seen, near = (_smoothed(jnp.fft.rfft2(each), 1.5, pixel_um, 1) for each in (seen, specimen))
    seen = jnp.clip(2 * seen - 1, 0, 1) ** 4

    log_amplitude = jnp.log(power(jnp.fft.ifft2(coarse.spectrum)) + 1e-3) / 2
    clear = seen * (1.001 - jnp.minimum(4 * near, 1)) + 1e-9
    total, weight = pooled(block_mean(jnp.stack([clear * log_amplitude, clear])), 3 * window)
    log_lamp = total / weight

    def improve(focus: tuple[jax.Array, jax.Array], stage: jax.Array) -> tuple[tuple[jax.Array, jax.Array], jax.Array]:
        (local_um, common_um), (scale, strictness, local) = focus, stage
        field = in_focus(coarse, optics, local_um, common_um)
        change = jnp.log(power(field) + 1e-2) / 2 - 0.005 - to_pixels(log_lamp, shape)
        slopes = fenced(_turning, field.real, field.imag)
        slopes = [slope * optics.wavelength_um / (2 * jnp.pi * pixel_um) for slope in slopes]
        curvature = sum(slope - neighbours(slope, axis, -1) for axis, slope in enumerate(slopes)) / pixel_um
        # Refocusing turns the instrument's phase noise into amplitude, on the background as on the cells.
        mottle, noise = ((jnp.abs(change) * where).sum() / (where.sum() + 1e-9) for where in (seen * specimen, clear))
        images = change, curvature, slopes[0] ** 2 + slopes[1] ** 2, (jnp.exp(change) - 1) ** 2
        spectra = [jnp.fft.rfft2(image) for image in images]
        change, curvature, broad, steepness, unevenness = (
            _smoothed(spectra[which], sigma_um * scale, pixel_um, every)
            for which, sigma_um in ((0, 0.9), (1, 0.9), (1, 1.25), (2, 1), (3, 1))
        )
        # A round cell's rim obeys no such law, and it rings: so steep and uneven parts count for little, and the
        # regressor is a smoother one than the ringing.
        rim = 1 + strictness * jnp.abs(steepness) / 0.03**2
        weights = (
            (seen * specimen)[::every, ::every]
            / (1 + strictness * jnp.abs(unevenness) / 0.05**2)
            * jax.lax.rsqrt(rim**3)
        )
        # The source's size and the pixels' also dim slopes. The regressor is made partly blind to that.
        spread = (optics.coherence * optics.na / 0.16) ** 4
        overlap = (weights * steepness * broad).sum() / ((weights * steepness**2).sum() + 1e-20)
        broad -= (0.3 + 0.6 * spread / (1 + spread)) * overlap * steepness
        gain = -0.85 * curvature / (2 * optics.immersion_index)  # Ringing, which does not respond, adds to it.
        sums = block_mean(
            weights[None] * jnp.stack([-broad * change, -broad * gain, gain**2, change**2]), BLOCK // every
        )
        (pull, hold), overall = pooled(sums[:2], window), sums.sum(axis=(1, 2))
        usual = (hold * sums[1]).sum() / (overall[1] + 1e-20)
        if_common = common_um + (overall[0] + (sums[1] * (local_um - common_um)).sum()) / (overall[1] + 1e-12)
        doubt = 0.1 * jnp.abs(usual) + 1e-12
        if_local = (pull + pooled(sums[1] * local_um, window) + doubt * if_common) / (jnp.maximum(hold, 0) + doubt)
        common_um = jnp.clip(if_common, common_um - 5, common_um + 5)
        apart_um = local * (if_local - if_common)
        # Cells on one mirror share their focus, unless they clearly do not.
        apart_um *= smoothstep(jnp.abs(apart_um) / 0.7 - 0.7)
        return (common_um + apart_um, common_um), jnp.stack(
            [overall[2], overall[3], jnp.maximum(mottle**2 - noise**2, 1e-6)]
        )

    start_um = jnp.asarray(optics.planes_um[0], float)
    (local_um, common_um), sums = jax.lax.scan(
        improve, (jnp.full(log_lamp.shape, start_um), start_um), jnp.asarray(_STAGES)
    )
    # A defocus is not believed if it explains little of the amplitude, or leaves far more, as at sharp steps.
    signal, scatter, mottle = sums[-1]
    believed = smoothstep((common_um - start_um) ** 2 * signal / (scatter + 1e-20) / 0.06 - 0.5)
    retreat_um, kept = (1 - believed) * (common_um - start_um), smoothstep((5 - mottle / sums[0, 2]) / 1.5)
    local_um, common_um = (start_um + kept * (each - retreat_um - start_um) for each in (local_um, common_um))
    return Focus(local_um, common_um, jnp.exp(log_lamp))


def _turning(real: jax.Array, imaginary: jax.Array) -> list[jax.Array]:
    """The phase gained to the next pixel down and across."""
    field = jax.lax.complex(real, imaginary)
    beside = (jax.lax.complex(neighbours(real, axis, 1, 1.0), neighbours(imaginary, axis, 1)) for axis in (0, 1))
    return [angle(each * field.conj()) for each in beside]


def _smoothed(spectrum: jax.Array, sigma_um: Value, pixel_um: float, every: int) -> jax.Array:
    """From an `rfft2` of even sides, the blurred image at `every` so many pixels."""
    rows, columns = len(spectrum) // every, 2 * (spectrum.shape[1] - 1) // every
    spectrum = jnp.concatenate([spectrum[: rows // 2], spectrum[-rows // 2 :]])[:, : columns // 2 + 1]
    fy, fx = half_mesh((rows, columns), every * pixel_um)
    kept = jnp.exp(-2 * (jnp.pi * sigma_um) ** 2 * (fy**2 + fx**2)) / every**2
    return jnp.fft.irfft2(scaled(spectrum, kept), (rows, columns))
