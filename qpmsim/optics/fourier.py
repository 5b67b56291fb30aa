"""Band-limited fields on a periodic cell: from samples to Fourier coefficients and back."""

import dataclasses
import math

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Complex

from qpmsim.fastmath import phasor, power
from qpmsim.settings import Value

Shape = tuple[int, int]
Spectrum = Complex[Array, "*batch fy fx"]


def fast_length(least: float) -> int:
    """The next length that the FFT handles quickly: even, with no prime factor above 5."""
    length = max(1, math.ceil(least / 2))
    while 30**30 % length:
        length += 1
    return 2 * length


@dataclasses.dataclass(frozen=True)
class Band:
    """The harmonics of a rectangular period up to `limit_per_um`, in FFT order. All sizes are static."""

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
        return np.fft.fftfreq(self.shape[axis], self.period_um[axis] / self.shape[axis])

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
        """How many samples of this pitch fill the period, if a whole number does and they resolve the band."""
        length = self.period_um[axis] / pitch_um
        return round(length) if abs(length - round(length)) < 1e-3 and round(length) >= self.shape[axis] else None

    def _analyse_rows(self, rows: jax.Array, axis: int, pitch_um: float) -> jax.Array:
        count, harmonics, length = rows.shape[-1], self.shape[axis], self.fft_length(axis, pitch_um)
        if length is not None and length >= count:
            full = jnp.fft.fft(rows, length)
            return jnp.concatenate([full[..., : harmonics // 2 + 1], full[..., -(harmonics // 2) :]], axis=-1)
        turns = jnp.outer(jnp.arange(count, dtype=float), self.frequencies(axis) * pitch_um)
        return jnp.matmul(rows, phasor(-turns), precision="highest")

    def shift(self, by_um: Value) -> Spectrum:
        """The filter that moves a field by `(..., 2)` offsets in (y, x)."""
        by_um = jnp.asarray(by_um)
        fy, fx = self.mesh()
        return phasor(-by_um[..., 0, None, None] * fy) * phasor(-by_um[..., 1, None, None] * fx)


def synthesise(spectrum: Spectrum, grid: Shape, keep: Shape | None = None) -> jax.Array:
    """The field at `grid` points a period, of which the first `keep` are returned.

    A grid too coarse for the band aliases as point samples do. Each axis is transformed on its own,
    so the rows that lie outside the band or the field cost nothing.
    """
    field = spectrum
    for axis in (0, 1):
        field = jnp.fft.ifft(_wrap(field.swapaxes(-1, -2), grid[axis]), norm="forward")[..., : (keep or grid)[axis]]
    return field


def brightness(centred: Spectrum, grid: Shape, keep: Shape) -> jax.Array:
    """`|field|²` from harmonics in ascending order. They need no wrapping: an offset changes only the phase."""
    height, width = (math.ceil(centred.shape[axis] / grid[axis]) * grid[axis] for axis in (0, 1))
    bins = jnp.pad(centred, ((0, height - centred.shape[0]), (0, width - centred.shape[1])))
    bins = _fold(_fold(bins, grid[1]).T, grid[0]).T
    return power(jnp.fft.ifft2(bins)[: keep[0], : keep[1]]) * float(math.prod(grid)) ** 2


def _wrap(rows: jax.Array, length: int) -> jax.Array:
    """Put harmonics into the bins of an FFT of this length."""
    half = rows.shape[-1] // 2
    gap = jnp.zeros((*rows.shape[:-1], -rows.shape[-1] % length), rows.dtype)
    return _fold(jnp.concatenate([rows[..., : half + 1], gap, rows[..., half + 1 :]], axis=-1), length)


def _fold(bins: jax.Array, length: int) -> jax.Array:
    return bins if bins.shape[-1] == length else bins.reshape(*bins.shape[:-1], -1, length).sum(axis=-2)
