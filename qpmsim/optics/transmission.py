"""Light through a specimen. Each function gives the spectrum of the scattered field at z = 0.

Fields are relative to the source wave, so the scattered one vanishes away from the specimen and
zero padding stands for empty medium.
"""

import math

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from qpmsim.checks import Value
from qpmsim.control import recomputed
from qpmsim.fastmath import phasor, scaled
from qpmsim.optics.fourier import Band, Spectrum, fast_length, synthesise
from qpmsim.optics.layout import Layout, Stack
from qpmsim.optics.pupil import axial_lag_per_um
from qpmsim.specimens import Body, IndexVolume, OplMap, Slabs, centred_mesh_um
from qpmsim.units import phase_per_um


def _screen(opl_um: jax.Array, optical_depth: jax.Array | None, wavelength_um: Value, passes: Value) -> jax.Array:
    delay = phasor(opl_um * (phase_per_um(wavelength_um, passes) / (2 * math.pi)))
    return delay if optical_depth is None else scaled(delay, jnp.exp(-passes / 2 * optical_depth))


def _refined(maps: jax.Array, factor: int) -> jax.Array:
    """Band-limited interpolation of `(..., y, x)` maps. Sample i becomes sample `i · factor + factor // 2`."""
    if factor == 1:
        return maps
    lead, (height, width) = 16, maps.shape[-2:]
    grid = fast_length(height + 2 * lead), fast_length(width + 2 * lead)
    # A ramp to zero keeps a map that is cut by its border from ringing.
    margins = [(0, 0)] * (maps.ndim - 2) + [(lead, grid[0] - height - lead), (lead, grid[1] - width - lead)]
    spectrum = jnp.fft.fft2(jnp.pad(maps, margins, mode="linear_ramp"), norm="forward")
    for axis in (-2, -1):  # The Nyquist bin stands for two frequencies.
        low, nyquist, high = jnp.split(spectrum, [grid[axis] // 2, grid[axis] // 2 + 1], axis)
        spectrum = jnp.concatenate([nyquist / 2, high, low, nyquist / 2], axis)
    fine = synthesise(spectrum, (grid[0] * factor, grid[1] * factor)).real
    first = lead * factor - factor // 2
    return fine[..., first : first + height * factor, first : first + width * factor]


def _sharpened(maps: jax.Array) -> jax.Array:
    """Undo, to second order, the blur of averaging over each pixel. The outermost pixels are used up."""
    neighbours = maps[:, :-2, 1:-1] + maps[:, 2:, 1:-1] + maps[:, 1:-1, :-2] + maps[:, 1:-1, 2:]
    return (28 * maps[:, 1:-1, 1:-1] - neighbours) / 24


def _refined_middle(shape: tuple[int, ...], factor: int) -> np.ndarray:
    return np.array(shape) // 2 * factor + factor // 2


def _first_sample_um(layout: Layout, origin: np.ndarray, pitch_um: float) -> np.ndarray:
    """Where an array starts, from the camera's first pixel, if its sample `origin` is mid-field."""
    return np.array(layout.field) // 2 * layout.pixel_um - origin * pitch_um


def through_map(specimen: OplMap, wavelength_um: Value, passes: int, layout: Layout) -> Spectrum:
    """A thin specimen scatters every source wave alike."""
    factor, pitch_um = layout.oversampling, specimen.pixel_um / layout.oversampling
    opl_um, optical_depth = jax.tree.map(
        lambda coarse: _refined(coarse, factor), (specimen.opl_um, specimen.optical_depth)
    )
    start_um = _first_sample_um(layout, _refined_middle(specimen.opl_um.shape, factor), pitch_um)
    # Padding the real maps is much faster than padding their transmission.
    margins = (0, 0), (0, max((layout.band.fft_length(1, pitch_um) or 0) - opl_um.shape[1], 0))
    opl_um, optical_depth = jax.tree.map(lambda bare: jnp.pad(bare, margins), (opl_um, optical_depth))
    scattered = _screen(opl_um, optical_depth, wavelength_um, passes) - 1
    return layout.band.analyse(scattered, (pitch_um, pitch_um), start_um if any(start_um) else None)


def cut(specimen: Body | IndexVolume, passes: int, layout: Layout, stack: Stack) -> tuple[Slabs, jax.Array]:
    """The slabs that the light meets in turn, and where their first sample lies."""
    if isinstance(specimen, Body):
        mesh_um = centred_mesh_um((stack.shape[0] + 2, stack.shape[1] + 2), stack.pitch_um)
        slabs = specimen.slabs(stack.slabs, *mesh_um, stack.pitch_um).mapped(_sharpened)
        origin, centre_um = np.array(stack.shape) // 2, specimen.centre_um
    else:
        factor, sides = layout.oversampling, specimen.index.shape[1:]
        spare = np.subtract(stack.shape, np.multiply(sides, factor))
        margins = [(0, 0), *zip(spare // 2, spare - spare // 2, strict=True)]
        slabs = specimen.slabs(stack.slabs).mapped(lambda maps: jnp.pad(_refined(maps, factor), margins))
        origin = spare // 2 + _refined_middle(sides, factor)
        centre_um = jnp.zeros(2)
    if passes == 2:
        # Unfolded at the mirror, on which the specimen rests, the path crosses it and then its mirror image.
        z_um = slabs.z_um - specimen.floor_um
        slabs = slabs.mapped(lambda maps: jnp.concatenate([maps, maps[::-1]]))
        slabs = slabs._replace(z_um=jnp.concatenate([z_um, -z_um[::-1]]))
    return slabs, centre_um + _first_sample_um(layout, origin, stack.pitch_um)


def through_slabs(
    slabs: Slabs,
    start_um: jax.Array,
    medium_index: Value,
    wavelength_um: Value,
    source: Float[Array, "2"],
    band: Band,
    pitch_um: float,
) -> Spectrum:
    """Multislice for one source wave, on a window just around the specimen."""
    wavenumber = medium_index / wavelength_um

    def lag_per_um(fy: Value, fx: Value) -> jax.Array:
        return axial_lag_per_um((fy + source[0]) ** 2 + (fx + source[1]) ** 2, wavenumber)

    def cosine(fy: Value, fx: Value) -> jax.Array:
        return jnp.maximum(1 - lag_per_um(fy, fx) / wavenumber, 0.2)

    fy, fx = (jnp.fft.fftfreq(length, pitch_um) for length in slabs.opl_um.shape[1:])
    fy, fx = fy[:, None], fx[None, :]
    lag = lag_per_um(fy, fx) - lag_per_um(0, 0)
    travels = (fy + source[0]) ** 2 + (fx + source[1]) ** 2 < wavenumber**2

    def propagator(distance_um: jax.Array) -> jax.Array:
        return jnp.where(travels, phasor(-distance_um * lag), 0)

    # A tilted wave's path through a slab is longer than the slab is thick.
    obliquity = 1 / cosine(0, 0)
    step = propagator((slabs.z_um[-1] - slabs.z_um[0]) / max(len(slabs.z_um) - 1, 1))

    @recomputed
    def cross(spectrum: jax.Array, slab: tuple[jax.Array, jax.Array | None]) -> tuple[jax.Array, None]:
        field = (jnp.fft.ifft2(spectrum * step) + 1) * _screen(*slab, wavelength_um, obliquity)
        return jnp.fft.fft2(field - 1), None

    spectrum, _ = jax.lax.scan(cross, jnp.zeros_like(step), slabs[:2])
    scattered = jnp.fft.ifft2(spectrum * propagator(-slabs.z_um[-1]))
    # Phase screens conserve |field|², but a real specimen conserves the flux along the axis.
    flux = jnp.sqrt(cosine(0, 0) / cosine(*band.mesh()))
    return scaled(band.analyse(scattered, (pitch_um, pitch_um), start_um), flux)
