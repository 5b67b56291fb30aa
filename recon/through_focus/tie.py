"""The transport-of-intensity equation (TIE), `∇·(I ∇OPL) = -n ∂I/∂z`."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from qpmsim.checks import Value
from qpmsim.fastmath import power
from recon import cosine
from recon.through_focus.planes import Planes, evenly_lit

CELL_SCALE_UM = 25.0
"""Fields of cells have a roughly flat spectrum at periods longer than this."""


@functools.partial(jax.jit, static_argnames="pixel_um")
def two_plane_tie(
    frames: Float[Array, "2 y x"],
    defocus_um: Value,
    pixel_um: float,
    immersion_index: Value = 1.0,
    cutoff_um: Value = None,
) -> Float[Array, "y x"]:
    """The textbook solution, by FFT on a periodic field. The OPL has zero mean, and is NaN where it is dark.

    Structure with periods beyond `cutoff_um` is damped, since noise swamps it. By default that period
    is where the noise, measured in the frames, equals the signal.
    """
    finite = jnp.isfinite(frames).all(axis=0)
    frames, _, bright = evenly_lit(jnp.where(finite[None], frames, 0).astype(float), finite)
    lit = finite & bright
    sink = jnp.where(lit, immersion_index * (frames[1] - frames[0]) / (defocus_um[1] - defocus_um[0]), 0)

    ky = 2 * jnp.pi * jnp.fft.fftfreq(sink.shape[0], pixel_um)[:, None]
    kx = 2 * jnp.pi * jnp.fft.rfftfreq(sink.shape[1], pixel_um)[None, :]
    k_square = (ky**2 + kx**2).at[0, 0].set(1.0)
    spectrum = jnp.fft.rfft2(sink).at[0, 0].set(0)
    damping = _noise_over_signal(spectrum, k_square) if cutoff_um is None else (2 * jnp.pi / cutoff_um) ** 4
    potential = spectrum * (k_square / (k_square**2 + damping))

    # Teague's step: the potential's gradient is the flux, which is the intensity times the OPL's gradient.
    intensity = jnp.where(lit, jnp.maximum(frames.mean(axis=0), 0.2), 1)
    slopes = [jnp.fft.rfft2(jnp.fft.irfft2(1j * k * potential, sink.shape) / intensity) for k in (ky, kx)]
    opl_um = jnp.fft.irfft2(-1j * (ky * slopes[0] + kx * slopes[1]) / k_square, sink.shape)
    return jnp.where(lit, opl_um, jnp.nan)


def _noise_over_signal(spectrum: jax.Array, k_square: jax.Array) -> jax.Array:
    # A geometric mean ignores peaks; for exponentially distributed power it falls short by Euler's constant.
    finest = jnp.where(k_square > 0.6 * k_square.max(), jnp.log(power(spectrum) + 1e-20), 0)
    noise = jnp.exp(finest.sum() / (k_square > 0.6 * k_square.max()).sum() + jnp.euler_gamma)
    return noise / opl_power(power(spectrum.at[0, 0].set(0)), k_square)


def opl_power(laplacian_power: jax.Array, k_square: jax.Array) -> jax.Array:
    """The level of the OPL's spectrum at the scale of cells, for a Wiener filter."""
    scale = k_square / (2 * jnp.pi / CELL_SCALE_UM) ** 2
    weights = jnp.exp(-2 * scale) + 1e-30
    return (weights * laplacian_power).sum() / ((weights * k_square**2).sum() + 1e-30) + 1e-30


@functools.partial(jax.jit, static_argnames="pixel_um")
def many_plane_tie(planes: Planes, defocus_um: Value, pixel_um: float, immersion_index: Value) -> Float[Array, "y x"]:
    """The OPL at the nominal focus, if no light crosses the border or the edge of a stop."""
    slope = immersion_index * _slope_weights(defocus_um)
    sink, intensity = jnp.tensordot(jnp.stack([slope, focus_weights(defocus_um)]), planes.light, 1, precision="highest")
    sink = jnp.where(planes.lit, sink - jnp.mean(sink, where=planes.lit), 0)
    opl_um = cosine.solve_poisson(-sink * pixel_um**2, jnp.maximum(jnp.where(planes.lit, intensity, 0), 0.03))

    k_square = jnp.asarray(sum((2 * np.pi * f / pixel_um) ** 2 for f in cosine.frequencies(sink.shape)))
    spectrum = cosine.transform(opl_um)
    noise = planes.noise**2 * (slope**2).sum() * planes.lit.sum().astype(float) / 4
    damping = noise / opl_power((k_square * spectrum) ** 2, k_square)
    return cosine.inverse(spectrum * k_square**2 / (k_square**2 + damping + 1e-20), sink.shape)


def focus_weights(defocus_um: Value) -> jax.Array:
    """What each plane adds to the image interpolated at zero defocus."""
    order = jnp.argsort(defocus_um)
    return jax.vmap(lambda one: jnp.interp(0.0, jnp.sort(defocus_um), one[order]))(jnp.eye(len(defocus_um)))


def _slope_weights(defocus_um: jax.Array) -> jax.Array:
    """The slope of a parabola through the planes, as near to zero defocus as they reach."""
    middle, reach = (defocus_um.max() + defocus_um.min()) / 2, (defocus_um.max() - defocus_um.min()) / 2
    powers = jnp.stack([(defocus_um - middle) / reach, ((defocus_um - middle) / reach) ** 2], axis=1)
    linear, square = jnp.linalg.pinv(powers - powers.mean(axis=0, keepdims=True), rtol=1e-3)
    return (linear + 2 * square * jnp.clip(-middle / reach, -1, 1)) / reach
