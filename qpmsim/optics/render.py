"""From a specimen to the light on the camera."""

import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Complex, Float

from qpmsim.checks import Value
from qpmsim.control import sum_over
from qpmsim.fastmath import scaled
from qpmsim.optics import modes, transmission
from qpmsim.optics.fourier import Band, Shape, Spectrum, brightness, fast_length, synthesise
from qpmsim.optics.layout import Layout
from qpmsim.optics.pupil import Optics, transfer
from qpmsim.optics.source import spectral_lines
from qpmsim.specimens import OplMap, Specimen


class Light(NamedTuple):
    """Averages over the source at the pixels, both 1 where there is no specimen."""

    intensity: Float[Array, "plane y x"]
    field: Complex[Array, "plane y x"]


class Sampling(NamedTuple):
    """How a real camera departs from point samples of a still specimen."""

    shift_um: Float[Array, "frame 2"]
    aperture_um: Value


def render(
    optics: Optics,
    specimen: Specimen,
    layout: Layout,
    tables: modes.Modes | None,
    sampling: Sampling | None,
    visibility: Value,
) -> Light:
    """The light in each plane, or with `sampling` in each frame.

    `visibility` says how much the field adds to the contrast, against which the error is held.
    """
    fine = fast_length(layout.intensity_band.shape[0]), fast_length(layout.intensity_band.shape[1])
    # Intensity is band-limited, so many images are summed on the coarsest grid that holds it.
    single = layout.source.count * layout.lines == 1
    direct = sampling is None and (single or math.prod(layout.padded) < 1.2 * math.prod(fine))
    grid, keep = (layout.padded, layout.field) if direct else (fine, fine)

    def of_line(line: tuple[jax.Array, jax.Array, modes.Modes | None]) -> tuple[jax.Array, Spectrum]:
        wavelength_um, weight, table = line
        if table is None:
            contrast, mean = _sum_over_waves(optics, specimen, layout, wavelength_um, grid, keep)
        else:
            assert isinstance(specimen, OplMap)
            scattered = transmission.through_map(specimen, wavelength_um, optics.passes, layout)
            contrast, mean = modes.image(scattered, table, layout, grid, keep, visibility)
        return weight * contrast, scaled(mean, weight)

    contrast, mean = sum_over(of_line, (*spectral_lines(optics, layout.lines), tables))
    if not direct:
        band = layout.intensity_band
        pitch_um = band.period_um[0] / fine[0], band.period_um[1] / fine[1]
        spectrum = jax.lax.map(lambda plane: band.analyse(plane, pitch_um), contrast)
        contrast = _at_pixels(spectrum, band, layout, sampling).real
    return Light(1 + contrast, 1 + _at_pixels(mean, layout.band, layout, sampling))


def _sum_over_waves(
    optics: Optics, specimen: Specimen, layout: Layout, wavelength_um: jax.Array, grid: Shape, keep: Shape
) -> tuple[jax.Array, Spectrum]:
    """Abbe's method: `⟨|u|²⟩ - 1` on the grid and the spectrum of `⟨u⟩ - 1`, one source wave at a time."""
    band, stack = layout.band, layout.stack
    if isinstance(specimen, OplMap):
        spectrum = transmission.through_map(specimen, wavelength_um, optics.passes, layout)

        def scatter(source: jax.Array) -> Spectrum:
            return spectrum
    else:
        assert stack is not None
        slabs, start_um = transmission.cut(specimen, optics.passes, layout, stack)
        medium_index = specimen.medium_index

        def scatter(source: jax.Array) -> Spectrum:
            return transmission.through_slabs(
                slabs, start_um, medium_index, wavelength_um, source, band, stack.pitch_um
            )

    def of_wave(wave: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, Spectrum]:
        source, weight = wave
        passed = scatter(source) * transfer(optics, wavelength_um, source, band.mesh(), 1.25 * band.step_per_um)
        with_direct = passed + jnp.outer(*(band.frequencies(axis) == 0 for axis in (0, 1)))[None]

        def of_plane(spectrum: Spectrum) -> jax.Array:
            return weight * (brightness(spectrum, grid, keep) - 1)

        # One plane at a time stays in a CPU's cache. Unrolling is faster still, but slow to compile.
        if layout.source.count == 1 and len(passed) <= 4:
            contrast = jnp.stack([of_plane(plane) for plane in with_direct])
        else:
            contrast = jax.lax.map(of_plane, with_direct)
        return contrast, scaled(passed, weight)

    return sum_over(of_wave, (layout.source.frequencies(optics, wavelength_um), jnp.asarray(layout.source.weights)))


def _at_pixels(spectrum: Spectrum, band: Band, layout: Layout, sampling: Sampling | None) -> jax.Array:
    if sampling is not None:
        fy, fx = band.mesh()
        aperture = jnp.sinc(fy * sampling.aperture_um) * jnp.sinc(fx * sampling.aperture_um)
        spectrum = scaled(spectrum * band.shift(sampling.shift_um), aperture)
    return jax.lax.map(lambda plane: synthesise(plane, layout.padded, layout.field), spectrum)
