"""The two solids that phantoms are made of, with their line integrals averaged over a pixel."""

import math
from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
from jax.scipy.special import erf
from jaxtyping import Array, Float

from qpmsim.checks import Value
from qpmsim.fastmath import smoothstep
from qpmsim.optics.source import FWHM_IN_SIGMAS

HARMONICS = 9
"""Terms in the Fourier series of an outline, counting the constant."""


class Chord(NamedTuple):
    """Where lines along z cross a rounded solid, in units of its half height."""

    square: jax.Array
    """Of the half chord; negative outside."""
    swing: jax.Array
    """How far `square` varies each way across a pixel."""

    @classmethod
    def of_ellipsoid(cls, y: jax.Array, x: jax.Array, pitch: tuple[Value, Value], outline: Value = 1.0) -> Self:
        """`y`, `x` and the `pitch` along each are in units of the radii; `outline` scales the radius."""
        # The floor keeps the difference in `inside` precise.
        swing = jnp.sqrt((y * pitch[0]) ** 2 + (x * pitch[1]) ** 2 + pitch[0] * pitch[1] / 64)
        return cls(1 - (y**2 + x**2) / outline**2, swing / outline**2)

    def inside(self, z: Value) -> jax.Array:
        """The signed length within the solid, from its mid-plane to `z`."""
        reach = jnp.abs(z)

        def antiderivative(square: jax.Array) -> jax.Array:  # Of min(√square, reach). Its differences anti-alias.
            square = jnp.maximum(square, 1e-12)
            root = jnp.sqrt(square)
            return jnp.where(root < reach, 2 / 3 * square * root, reach * (square - reach**2 / 3))

        outer, inner = antiderivative(self.square + self.swing), antiderivative(self.square - self.swing)
        return jnp.sign(z) * (outer - inner) / (2 * self.swing)

    @property
    def half(self) -> jax.Array:
        return self.inside(2.0)


class Lump(NamedTuple):
    """An ellipsoid whose radius, seen from above, varies with the direction."""

    radii_um: Float[Array, "3"]
    """Along (z, y, x)."""
    outline: Float[Array, "2 harmonic"]
    """The cosine and sine terms of the factor on the radius."""

    @property
    def volume_um3(self) -> jax.Array:
        return 4 / 3 * math.pi * self.radii_um.prod() * mean_square(self.outline)

    def radius_toward(self, y: jax.Array, x: jax.Array) -> jax.Array:
        """The outline's factor, by Clenshaw's recurrence: arctangents and sines are slow."""
        inverse = jax.lax.rsqrt(y**2 + x**2 + 1e-12)
        cos, sin = x * inverse, y * inverse
        sums = []
        for terms in self.outline:
            last = before = jnp.zeros_like(cos)
            for order in range(HARMONICS - 1, 0, -1):
                last, before = terms[order] + 2 * cos * last - before, last
            sums.append((last, before))
        return self.outline[0, 0] + sums[0][0] * cos - sums[0][1] + sums[1][0] * sin

    def chord(self, y_um: jax.Array, x_um: jax.Array, pitch_um: float) -> Chord:
        y, x = y_um / self.radii_um[1], x_um / self.radii_um[2]
        pitch = pitch_um / self.radii_um[1], pitch_um / self.radii_um[2]
        return Chord.of_ellipsoid(y, x, pitch, self.radius_toward(y, x))


def mean_square(outline: jax.Array) -> jax.Array:
    """An outline's area over that of the unit circle."""
    return outline[0, 0] ** 2 + (outline[:, 1:] ** 2).sum() / 2


def shadow_area_um2(width_um: jax.Array) -> jax.Array:
    """The integral of a bump's shadow, for a peak of 1."""
    return 2 * math.pi * (width_um / FWHM_IN_SIGMAS) ** 2


class Bumps(NamedTuple):
    """Small soft bodies whose shadows are Gaussian. Those separate in y and x, so hundreds cost one matrix product."""

    centres_um: Float[Array, "bump 3"]
    width_um: Float[Array, " bump"]
    """Of the shadow, at half its height."""
    half_depth_um: Float[Array, " bump"]
    peak_um: Float[Array, " bump"]
    """The OPL through the middle."""

    @property
    def optical_volume_um3(self) -> jax.Array:
        return (self.peak_um * shadow_area_um2(self.width_um)).sum()

    def opl_um(self, z_um: Value, y_um: jax.Array, x_um: jax.Array, pitch_um: float) -> jax.Array:
        """From upstream of all of them to `z_um`."""
        depth_um = jnp.array(z_um, ndmin=y_um.ndim)[..., None] - _last(self.centres_um[:, 0], y_um)
        passed = smoothstep(0.5 + depth_um / _last(2 * self.half_depth_um, y_um))
        return self.shadows(passed * _last(self.peak_um, y_um), y_um, x_um, pitch_um)

    def shadows(self, peaks: Float[Array, "... bump"], y_um: jax.Array, x_um: jax.Array, pitch_um: float) -> jax.Array:
        """The sum of the shadows, had they these peaks."""
        scale_um = _last(self.width_um, y_um) * (math.sqrt(2) / FWHM_IN_SIGMAS)

        def pixel_mean(along_um: jax.Array, axis: int) -> jax.Array:
            offset_um = along_um[..., None] - _last(self.centres_um[:, axis], y_um)
            far, near = (erf((offset_um + side * pitch_um / 2) / scale_um) for side in (1, -1))
            return (far - near) * scale_um * (math.sqrt(math.pi) / 2 / pitch_um)

        return jnp.einsum("...k,...k->...", peaks * pixel_mean(y_um, 1), pixel_mean(x_um, 2), precision="highest")


def _last(values: jax.Array, mesh: jax.Array) -> jax.Array:
    """Along an axis of their own, after the mesh's."""
    return values.reshape(*[1] * mesh.ndim, -1)
