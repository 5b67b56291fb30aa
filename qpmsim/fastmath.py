"""Elementwise maths that XLA runs slowly on a CPU."""

import functools
from collections.abc import Iterable

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike


def _polynomial_in_square(values_at: np.ufunc, scale: float) -> list[float]:
    """Coefficients, highest first, of `values_at(scale · t)` as a polynomial in t² for |t| ≤ 1/2."""
    fit = np.polynomial.Chebyshev.interpolate(lambda square: values_at(scale * np.sqrt(square)), 6, [0, 0.25])
    return fit.convert(kind=np.polynomial.Polynomial).coef[::-1].tolist()


_COSINE = _polynomial_in_square(np.cos, 2 * np.pi)
_SINC = _polynomial_in_square(np.sinc, 2.0)  # pyright: ignore[reportArgumentType]


def _horner(coefficients: list[float], x: jax.Array) -> jax.Array:
    total = jnp.full_like(x, coefficients[0])
    for coefficient in coefficients[1:]:
        total = total * x + coefficient
    return total


@jax.custom_jvp
def phasor(turns: ArrayLike) -> jax.Array:
    """`exp(2πi · turns)`; in float32 by a polynomial that vectorises, within 1e-6."""
    turns = jnp.asarray(turns)
    if turns.dtype != jnp.float32:
        return jnp.exp(2j * jnp.pi * turns)
    fraction = turns - jax.lax.round(turns, jax.lax.RoundingMethod.TO_NEAREST_EVEN)
    square = fraction * fraction
    return jax.lax.complex(_horner(_COSINE, square), 2 * jnp.pi * fraction * _horner(_SINC, square))


@phasor.defjvp
def _phasor_jvp(primals: tuple[jax.Array], tangents: tuple[jax.Array]) -> tuple[jax.Array, jax.Array]:
    value, angle = phasor(primals[0]), 2 * jnp.pi * tangents[0]
    return value, jax.lax.complex(-value.imag * angle, value.real * angle)


_ARCTANGENT = (
    np.polynomial.Chebyshev.interpolate(lambda square: np.arctan(np.sqrt(square)) / np.sqrt(square), 7, [0, 1])
    .convert(kind=np.polynomial.Polynomial)
    .coef[::-1]
    .tolist()
)


@jax.custom_jvp
def angle(field: jax.Array) -> jax.Array:
    """The argument of a complex field; in float32 by a polynomial that vectorises, within 1e-6."""
    if field.dtype != jnp.complex64:
        return jnp.angle(field)
    along, across = jnp.abs(field.real), jnp.abs(field.imag)
    tangent = jnp.minimum(along, across) / jnp.maximum(jnp.maximum(along, across), 1e-30)
    octant = tangent * _horner(_ARCTANGENT, tangent * tangent)
    quadrant = jnp.where(across > along, jnp.pi / 2 - octant, octant)
    half = jnp.where(field.real < 0, jnp.pi - quadrant, quadrant)
    return jnp.where(field.imag < 0, -half, half)


@angle.defjvp
def _angle_jvp(primals: tuple[jax.Array], tangents: tuple[jax.Array]) -> tuple[jax.Array, jax.Array]:
    (field,), (change,) = primals, tangents
    return angle(field), (field.real * change.imag - field.imag * change.real) / (power(field) + 1e-30)


def sinc(x: jax.Array) -> jax.Array:
    """`sin(πx) / πx`."""
    tiny = jnp.abs(x) < 1e-4
    return jnp.where(tiny, 1, phasor(x / 2).imag / (jnp.pi * jnp.where(tiny, 1, x)))


def power(field: jax.Array) -> jax.Array:
    """`|field|²` without the square root, whose gradient is not finite at zero."""
    return field.real**2 + field.imag**2


def scaled(field: jax.Array, factor: ArrayLike) -> jax.Array:
    """Complex times real, without promoting the factor to complex."""
    return jax.lax.complex(field.real * factor, field.imag * factor)


def smoothstep(x: jax.Array) -> jax.Array:
    """0 below 0, 1 above 1, and a continuous slope throughout."""
    x = jnp.clip(x, 0, 1)
    return x * x * (3 - 2 * x)


def mixed(shares: jax.Array, images: Iterable[jax.Array]) -> jax.Array:
    """`Σ share · image` term by term, which fuses with what is around it."""
    return functools.reduce(jnp.add, (share * image for share, image in zip(shares, images, strict=True)))
