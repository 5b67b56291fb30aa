"""Frames of a thin specimen on a periodic grid, for fitting: exactly, and by a stand-in that is quick to descend."""

import dataclasses
from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Complex, Float

from qpmsim.checks import Value
from qpmsim.control import sum_over
from qpmsim.fastmath import phasor, power, scaled
from qpmsim.optics import pupil
from qpmsim.optics.pupil import Optics
from qpmsim.optics.source import Source
from qpmsim.resample import half_mesh
from recon.radial import DENSE_SOURCE, looked_up, over_source, tabulated_radii, wave_transfers
from recon.through_focus.transfer import Transfer

Frames = Float[Array, "plane y x"]


@dataclasses.dataclass(frozen=True)
class Grid:
    shape: tuple[int, int]
    pixel_um: float
    source: Source

    @property
    def mesh(self) -> tuple[jax.Array, jax.Array]:
        """The frequencies of a complex field."""
        fy, fx = (jnp.asarray(np.fft.fftfreq(side, self.pixel_um)) for side in self.shape)
        return fy[:, None], fx[None, :]

    @property
    def radius_per_um(self) -> jax.Array:
        """Those of a real image."""
        fy, fx = (jnp.asarray(f**2) for f in half_mesh(self.shape, self.pixel_um))
        return jnp.sqrt(fy + fx)

    def image(self, spectrum: jax.Array) -> jax.Array:
        return jnp.fft.irfft2(spectrum, self.shape)


def exact_frames(opl_um: jax.Array, optics: Optics, grid: Grid) -> Frames:
    """Abbe's sum for a specimen that does not absorb."""
    spectrum = jnp.fft.fft2(phasor(opl_um / optics.wavelength_um))
    edge_per_um = 1 / (min(grid.shape) * grid.pixel_um) + 0.03 * optics.na / optics.wavelength_um

    def of_wave(wave: tuple[jax.Array, jax.Array]) -> jax.Array:
        passed = pupil.transfer(optics, optics.wavelength_um, wave[0], grid.mesh, edge_per_um)
        return wave[1] * power(jnp.fft.ifft2(spectrum[None] * passed))

    return sum_over(of_wave, (grid.source.frequencies(optics, optics.wavelength_um), jnp.asarray(grid.source.weights)))


class StandIn(NamedTuple):
    """One coherent image a plane, blurred by the source's shadow, and put right to first order.

    A tilted wave casts the same image displaced, until the pupil's rim cuts it. What that leaves wrong, a tenth or
    two of a round cell's contrast, the fit takes from the exact frames now and then.
    """

    wavelength_um: Value
    kernel: Complex[Array, "plane fy fx"]
    shadow: Float[Array, "plane fy half"]
    correction: Transfer
    transfer: Transfer

    @classmethod
    def of(cls, optics: Optics, grid: Grid) -> Self:
        wavelength_um, radii = optics.wavelength_um, tabulated_radii(optics)

        # One wave's aberrations are not those of a wide source, so there they are left to the corrections.
        plain = optics if grid.source.count == 1 else dataclasses.replace(optics, aberrations_um={})

        def on_axis(mesh: tuple[jax.Array, jax.Array]) -> jax.Array:
            return pupil.delay(plain, wavelength_um, jnp.zeros(2), mesh)

        transfers = wave_transfers(optics, radii)
        waves = DENSE_SOURCE.frequencies(optics, wavelength_um)
        slopes = waves[:, 1] / jnp.sqrt((optics.immersion_index / wavelength_um) ** 2 - (waves**2).sum(axis=1))
        shadow = over_source(phasor(slopes[:, None, None] * optics.planes_um[None, :, None] * radii[None, None]).real)
        aperture = over_source(jnp.sqrt(power(transfers[:, 0]) + 1e-12))
        true = over_source(transfers)
        missing = true - scaled(on_axis((jnp.zeros((1, 1)), radii[None]))[:, 0], aperture[None] * shadow)
        tables = jnp.stack([shadow, *Transfer.of(missing, wavelength_um), *Transfer.of(true, wavelength_um)])
        shadow, *linear = looked_up(tables, optics, grid.radius_per_um)
        fy, fx = grid.mesh
        kernel = scaled(on_axis(grid.mesh), looked_up(aperture, optics, jnp.sqrt(fy**2 + fx**2))[None])
        return cls(wavelength_um, kernel, shadow, Transfer(*linear[:2]), Transfer(*linear[2:]))

    def frames(self, maps: jax.Array, spectra: jax.Array, grid: Grid) -> Frames:
        """`maps` holds the OPL and the amplitude loss, and `spectra` their transforms."""
        spectrum = jnp.fft.fft2(scaled(phasor(maps[0] / self.wavelength_um), jnp.exp(-maps[1])))

        def for_each_plane(image: jax.Array) -> jax.Array:
            """The gradient of broadcasting is a reduction, which is several times slower than adding."""
            return jnp.stack([image] * len(self.kernel))

        coherent = power(jnp.fft.ifft2(for_each_plane(spectrum) * self.kernel))
        if grid.source.count == 1:
            return coherent
        linear = sum(scaled(for_each_plane(each), gain) for each, gain in zip(spectra, self.correction, strict=True))
        return grid.image(scaled(jnp.fft.rfft2(coherent), self.shadow) + linear)
