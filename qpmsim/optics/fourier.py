"""Band-limited fields on a periodic cell: from samples to Fourier coefficients and back."""

import dataclasses
import functools
import math

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Complex

from qpmsim.checks import Value
from qpmsim.fastmath import phasor, power

Shape = tuple[int, ...]
Spectrum = Complex[Array, "*batch fy fx"]


def fast_length(least: float, unit: int = 2, primes: int = 2 * 3 * 5) -> int:
    """The next length that the FFT handles quickly: `unit` times a product of those `primes`."""
    length = max(1, math.ceil(least / unit))
    while primes**30 % length:
        length += 1
    return unit * length


@dataclasses.dataclass(frozen=True)
class Band:
    """The harmonics of a rectangular period up to `limit_per_um`, in ascending order. All sizes are static."""

    period_um: tuple[float, float]
    limit_per_um: float

    @property
    def shape(self) -> Shape:
        height, width = (2 * math.ceil(self.limit_per_um * period) + 1 for period in self.period_um)
        return height, width

    @property
    def step_per_um(self) -> float:
        return 1 / min(self.period_um)

    def frequencies(self, axis: int) -> np.ndarray:
        return _harmonics(self.shape[axis]) / self.period_um[axis]

    def mesh(self) -> tuple[jax.Array, jax.Array]:
        return jnp.asarray(self.frequencies(0))[:, None], jnp.asarray(self.frequencies(1))[None, :]

    def analyse(self, samples: jax.Array, pitch_um: tuple[float, float], start_um: Value = None) -> Spectrum:
        """The coefficients of a field that is zero beyond its samples, the first of which is at `start_um`."""
        spectrum = samples
        for axis in (1, 0):
            spectrum = self._analyse_rows(spectrum, axis, pitch_um[axis]).swapaxes(-1, -2)
        spectrum = spectrum * (math.prod(pitch_um) / math.prod(self.period_um))
        return spectrum if start_um is None else spectrum * self.shift(start_um)

    def fft_length(self, axis: int, pitch_um: float) -> int | None:
        """How many samples of this pitch fill the period, if a whole number does."""
        length = self.period_um[axis] / pitch_um
        return round(length) if abs(length - round(length)) < 1e-3 else None

    def _analyse_rows(self, rows: jax.Array, axis: int, pitch_um: float) -> jax.Array:
        count, harmonics, length = rows.shape[-1], self.shape[axis], self.fft_length(axis, pitch_um)
        if length is not None and length >= count:
            return jnp.take(jnp.fft.fft(rows, length), _harmonics(harmonics) % length, axis=-1, mode="clip")
        turns = jnp.outer(jnp.arange(count, dtype=float), jnp.asarray(self.frequencies(axis) * pitch_um))
        return jnp.matmul(rows, phasor(-turns), precision="highest")

    def shift(self, by_um: Value) -> Spectrum:
        """The filter that moves a field by `(..., 2)` offsets in (y, x)."""
        by_um = jnp.asarray(by_um)
        fy, fx = self.mesh()
        return phasor(-by_um[..., 0, None, None] * fy) * phasor(-by_um[..., 1, None, None] * fx)


def synthesise(spectrum: Spectrum, grid: Shape, keep: Shape | None = None) -> jax.Array:
    """The field at `grid` points a period, of which the first `keep` are returned."""
    field = _modulated(spectrum, grid, keep or grid)
    carrier_y, carrier_x = (
        np.exp(-2j * np.pi * (spectrum.shape[axis - 2] // 2) * np.arange(field.shape[axis - 2]) / grid[axis])
        for axis in (0, 1)
    )
    return field * jnp.expand_dims(jnp.outer(jnp.asarray(carrier_y), jnp.asarray(carrier_x)), range(field.ndim - 2))


def brightness(spectrum: Spectrum, grid: Shape, keep: Shape) -> jax.Array:
    """`|field|²` at the same points as `synthesise`."""
    return power(_modulated(spectrum, grid, keep))


def _modulated(spectrum: Spectrum, grid: Shape, keep: Shape) -> jax.Array:
    """The field with its lowest harmonic taken as zero, which spares reordering them for the FFT."""
    if spectrum.shape[-1] > 0.6 * grid[1]:
        bins = _bins(_bins(spectrum, grid[1], -1), grid[0], -2)
        return jnp.fft.ifft2(bins, norm="forward")[..., : keep[0], : keep[1]]
    # In a narrow band, transforming each axis on its own skips the many empty rows.
    for axis in (0, 1):
        spectrum = jnp.fft.ifft(_bins(spectrum.mT, grid[axis], -1), norm="forward")[..., : keep[axis]]
    return spectrum


def _bins(spectrum: jax.Array, length: int, axis: int) -> jax.Array:
    """An axis padded to an FFT's length. A longer one is folded, and so aliases as point samples do."""
    margins = [(0, 0)] * spectrum.ndim
    margins[axis] = 0, -spectrum.shape[axis] % length
    padded = jnp.pad(spectrum, margins)
    return functools.reduce(jnp.add, jnp.split(padded, padded.shape[axis] // length, axis))


def _harmonics(count: int) -> np.ndarray:
    return np.arange(count) - count // 2
