"""Partial coherence for thin specimens by a few coherent modes in place of many source waves.

Any orthonormal mixture of the source waves gives the same summed intensity. In a basis ordered from smooth
to rough, the first mixture is the mean field and the rest fade quickly. The light in each is known from
the specimen's power spectrum before any of them is imaged, so only those that matter are.

A mode's kernel is compact, so it is tabulated on a coarse grid of frequencies that serves any field size.
"""

import functools
import math
from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax.core import eval_context
from jax.custom_derivatives import SymbolicZero
from jaxtyping import Array, Float

from qpmsim.checks import Value
from qpmsim.control import recomputed, sum_over, zeros_unless
from qpmsim.fastmath import power, smoothstep
from qpmsim.optics.fourier import Shape, Spectrum, brightness, synthesise
from qpmsim.optics.layout import Layout, Table
from qpmsim.optics.pupil import Optics, transfer
from qpmsim.optics.source import Source, spectral_lines
from qpmsim.tracing import is_traced

ALWAYS_IMAGED = 3
GROUP = 12
"""Modes are skipped in groups as well as singly, because even a skipped step takes time."""

Scattering = tuple[Spectrum, jax.Array, jax.Array]
"""The scattered spectrum, and the matrices that interpolate a kernel onto it along y and x."""


class Modes(NamedTuple):
    kernels: Float[Array, "*line plane mode 2 fy fx"]
    """Real and imaginary parts."""
    gains: Float[Array, "*line plane mode coarse_fy coarse_fx"]
    """Squared magnitudes at every second frequency."""


def tabulate(optics: Optics, layout: Layout) -> Modes | None:
    """The modes of each spectral line. Those of plain settings are built once, even inside a trace."""
    if layout.table is None:
        return None
    sizes = layout.source, layout.table, layout.lines
    if is_traced(optics):
        return _tabulate(optics, *sizes)
    leaves, structure = jax.tree.flatten(optics)
    values = tuple(tuple(np.ravel(leaf).tolist()) if np.ndim(leaf) else float(leaf) for leaf in leaves)
    return _tabulate_plain(structure, values, jnp.result_type(float), *sizes)


@functools.lru_cache(maxsize=4)
def _tabulate_plain(structure: object, values: tuple, dtype: np.dtype, *sizes: object) -> Modes:
    optics = jax.tree.unflatten(structure, [np.asarray(value, dtype) for value in values])
    with eval_context():
        return _tabulate(optics, *sizes)


@functools.partial(jax.jit, static_argnums=(1, 2, 3))
def _tabulate(optics: Optics, source: Source, table: Table, lines: int) -> Modes:
    nodes = table.indices * table.step_per_um
    mesh = jnp.asarray(nodes)[:, None], jnp.asarray(nodes)[None, :]

    def of_line(wavelength_um: jax.Array) -> jax.Array:
        waves = jax.vmap(
            lambda point: transfer(optics, wavelength_um, point, mesh, 0.8 * table.step_per_um), out_axes=1
        )(source.frequencies(optics, wavelength_um))
        parts = jnp.stack([waves.real, waves.imag], axis=2)
        return jnp.einsum("ms,pscyx->pmcyx", _mixtures(source), parts, precision="highest")

    kernels = jax.vmap(of_line)(spectral_lines(optics, lines)[0])
    coarse = kernels[..., ::2, ::2]
    return Modes(kernels, coarse[..., 0, :, :] ** 2 + coarse[..., 1, :, :] ** 2)


def _mixtures(source: Source) -> np.ndarray:
    """A `(mode, wave)` matrix: the weighted mean, then the principal components of smooth functions."""
    points, root = source.unit_points(1 - source.ring_width), np.sqrt(source.weights)
    distance = np.linalg.norm(points[:, None] - points[None], axis=-1)
    # A Matérn covariance: fields vary smoothly across the source, but for the step at the pupil's rim.
    covariance = (1 + 2 * distance) * np.exp(-2 * distance)
    without_mean = np.eye(len(root)) - np.outer(root, root)
    _, vectors = np.linalg.eigh(without_mean @ (root[:, None] * covariance * root) @ without_mean)
    mixtures = np.vstack([root, vectors.T[:0:-1]]) * root
    return np.pad(mixtures, ((0, (ALWAYS_IMAGED - len(root)) % GROUP), (0, 0)))


def _windowed_sinc(offsets: np.ndarray) -> np.ndarray:
    window = np.i0(8 * np.sqrt(np.maximum(1 - (offsets / 8) ** 2, 0))) / np.i0(8)
    return np.where(abs(offsets) < 8, np.sinc(offsets) * window, 0)


def _sandwich(left: jax.Array, middle: jax.Array, right: jax.Array) -> jax.Array:
    return jnp.matmul(jnp.matmul(left, middle, precision="highest"), right, precision="highest")


def image(
    scattered: Spectrum, modes: Modes, layout: Layout, grid: Shape, keep: Shape, visibility: Value
) -> tuple[jax.Array, Spectrum]:
    """`⟨|u|²⟩ - 1` on the grid and the spectrum of `⟨u⟩ - 1`, for each plane of one spectral line."""
    band, table = layout.band, layout.table
    assert table is not None
    offsets = [band.frequencies(axis)[:, None] / table.step_per_um - table.indices for axis in (0, 1)]
    along_y, along_x = (jnp.asarray(_windowed_sinc(offset)) for offset in offsets)

    def filtered(kernel: jax.Array) -> Spectrum:
        return _filtered((scattered, along_y, along_x), kernel)

    def glow(kernel: jax.Array) -> jax.Array:
        return brightness(filtered(kernel), grid, keep)

    @recomputed
    def leading(kernels: jax.Array) -> tuple[jax.Array, Spectrum, jax.Array]:
        mean_spectrum = filtered(kernels[0])
        mean, variance = synthesise(mean_spectrum, grid, keep), sum_over(glow, kernels[1:])
        contrast = 2 * mean.real + power(mean) + variance
        signal = contrast**2 + visibility**2 * power(mean)
        return contrast, mean_spectrum, jnp.stack([signal.sum(), variance.sum(), (variance**2).sum()])

    contrast, mean_spectrum, sums = jax.lax.map(leading, modes.kernels[:, :ALWAYS_IMAGED])

    bin_y, bin_x = (jnp.asarray(np.maximum(1 - abs(offset[:, ::2]) / 2, 0)) for offset in offsets)
    spectral_power = _sandwich(bin_y.T, power(scattered), bin_x)
    light = math.prod(grid) * jnp.tensordot(modes.gains, spectral_power, precision="highest")
    weights = _weights(light[:, ALWAYS_IMAGED:], sums[:, 0], sums[:, 1], sums[:, 2], layout.tolerance)
    return contrast + _remainder((scattered, along_y, along_x), modes.kernels, weights, grid, keep), mean_spectrum


def _filtered(scattering: Scattering, kernel: Float[Array, "2 fy fx"]) -> Spectrum:
    scattered, along_y, along_x = scattering
    return scattered * jax.lax.complex(*(_sandwich(along_y, part, along_x.T) for part in kernel))


@functools.partial(jax.custom_jvp, nondiff_argnums=(3, 4))
def _remainder(scattering: Scattering, kernels: jax.Array, weights: jax.Array, grid: Shape, keep: Shape) -> jax.Array:
    """The weighted light of the modes after the leading ones. The loop visits only those with a weight."""

    def of_plane(plane: jax.Array) -> jax.Array:
        needed = jnp.cumsum(weights[plane] > 0)

        def add(turn: jax.Array, total: jax.Array) -> jax.Array:
            mode = (needed <= turn).sum()
            spectrum = _filtered(scattering, kernels[plane, ALWAYS_IMAGED + mode])
            return total + weights[plane, mode] * brightness(spectrum, grid, keep)

        return jax.lax.fori_loop(0, needed[-1], add, jnp.zeros(keep, weights.dtype))

    return jax.lax.map(of_plane, jnp.arange(len(weights)))


@functools.partial(_remainder.defjvp, symbolic_zeros=True)
def _remainder_jvp(grid: Shape, keep: Shape, primals: tuple, tangents: tuple) -> tuple[jax.Array, jax.Array]:
    """A loop of unknown length cannot be reversed, so this one passes every mode, and skips those without a weight."""

    def every_mode(scattering: Scattering, kernels: jax.Array, weights: jax.Array) -> jax.Array:
        like = jnp.zeros(keep, weights.dtype)

        def of_mode(mode: tuple[jax.Array, jax.Array]) -> jax.Array:
            kernel, weight = mode
            return zeros_unless(
                weight > 0, lambda: weight * brightness(_filtered(scattering, kernel), grid, keep), like
            )

        def of_group(group: tuple[jax.Array, jax.Array]) -> jax.Array:
            return zeros_unless(group[1].max() > 0, lambda: sum_over(of_mode, group), like)

        planes = kernels[:, ALWAYS_IMAGED:], weights
        groups = jax.tree.map(lambda every: every.reshape(len(every), -1, GROUP, *every.shape[2:]), planes)
        return jax.lax.map(lambda plane: sum_over(of_group, plane), groups)

    varied = jax.tree.map(lambda tangent: not isinstance(tangent, SymbolicZero), tangents)
    moving, still = eqx.partition(primals, varied)
    return jax.jvp(lambda moving: every_mode(*eqx.combine(moving, still)), (moving,), (eqx.filter(tangents, varied),))


def _weights(
    light: Float[Array, "plane mode"],
    signal_square: Float[Array, " plane"],
    variance_sum: Float[Array, " plane"],
    variance_square: Float[Array, " plane"],
    tolerance: float,
) -> Float[Array, "plane mode"]:
    """About 1 for the modes that the tolerance needs and 0 for the faintest, continuous in between.

    The light left out is assumed to be as concentrated as that of the leading modes, which turns its
    known sum into an rms error. That is two to three times the error that remains once others stand in.
    """
    tiny = 1e-12
    concentration = jnp.sqrt(variance_square + tiny**2) / (variance_sum + tiny)
    allowed = 1.5 * tolerance * jnp.sqrt(signal_square.mean() + tiny)
    error = light * concentration[:, None] / allowed + 1e-6
    # A soft comparison, since modes of equal light swap places as the specimen turns.
    fainter = jax.nn.sigmoid(4 * (jnp.log(error)[:, :, None] - jnp.log(error)[:, None, :]))
    error_without = (fainter * error[:, None, :]).sum(axis=-1)
    kept = smoothstep(error_without - 0.5)
    # The faintest modes kept look most like those left out, so they are brightened to stand in for them.
    stand_in = kept / (1 + (error_without / 2) ** 4)
    missing, standing = ((share * error).sum(axis=-1, keepdims=True) for share in (1 - kept, stand_in))
    return kept + stand_in * missing / (standing + missing / 4 + tiny)
