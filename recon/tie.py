"""The transport-of-intensity equation (TIE) between two planes, solved by FFT."""

import functools

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from qpmsim.fastmath import power
from qpmsim.settings import Value
from recon.filters import neighbourhood_mean, to_pixels, typical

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
    """Solve `∇·(I ∇OPL) = -n ∂I/∂z` on a periodic field. The OPL has zero mean, and is NaN where it is dark.

    Structure with periods beyond `cutoff_um` is damped, since noise swamps it. By default that period
    is where the noise, measured in the frames, equals the signal.
    """
    finite = jnp.isfinite(frames).all(axis=0)
    frames = jnp.where(finite[None], frames, 0).astype(float)
    surroundings = neighbourhood_mean(jax.lax.stop_gradient(frames.sum(axis=0)))
    lit = finite & to_pixels(surroundings > 0.1 * typical(surroundings, 0.9), finite.shape)
    # Defocus conserves light, so a difference in the totals is the lamp's.
    frames = frames / jnp.mean(frames, axis=(1, 2), where=lit[None], keepdims=True)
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
    """The Wiener term for white noise in the frames and a flat spectrum of the OPL."""
    # A geometric mean ignores peaks; for exponentially distributed power it falls short by Euler's constant.
    finest = jnp.where(k_square > 0.6 * k_square.max(), jnp.log(power(spectrum) + 1e-20), 0)
    noise = jnp.exp(finest.sum() / (k_square > 0.6 * k_square.max()).sum() + jnp.euler_gamma)
    scale = k_square / (2 * jnp.pi / CELL_SCALE_UM) ** 2
    weights = (scale**2 * jnp.exp(-2 * scale)).at[0, 0].set(0) + 1e-30
    return noise * weights.sum() / ((weights * power(spectrum) / k_square**2).sum() + 1e-30)
