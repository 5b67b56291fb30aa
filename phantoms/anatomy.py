"""The geometry of a cell: a membrane, a nucleus within it, and organelles as bumps.

In the cell's own frame x is the long axis, and the slide lies at the largest z.
"""

from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from phantoms.phantom import Masks
from phantoms.shapes import HARMONICS, Bumps, Chord, Lump, mean_square
from qpmsim.checks import Value
from qpmsim.fastmath import smoothstep
from qpmsim.resample import turned
from qpmsim.tracing import array_module

LAMELLA = 0.08
"""The height of a fully spread cell's thin margin, as a share of its body's."""

_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(12)
_ANGLES = 2 * np.pi / 32 * np.outer(np.arange(HARMONICS), np.arange(32))


def _shells() -> tuple[np.ndarray, np.ndarray]:
    """The squared radii of a ball's cylindrical shells, and their shares of its volume."""
    half_chords = (_NODES + 1) / 2
    return 1 - half_chords**2, 1.5 * _WEIGHTS * half_chords**2


def taper(spread: Value) -> Value:
    """How steeply a cell falls from its body to its margin."""
    return spread * (3 + 9 * spread**2)


def _drop(spread: Value, radius_square: Value) -> Value:
    """The share of an ellipsoid's thickness that a spread cell lacks, where the outline has radius 1."""
    return (1 - LAMELLA) * (1 - array_module(spread, radius_square).exp(-taper(spread) * radius_square))


def fullness(spread: Value, furrow: Value = 0.0) -> Value:
    """A cell's volume over that of the ellipsoid with its footprint and height, or with each daughter's."""
    parted, (radii_square, shares) = array_module(furrow).minimum(furrow, 1), _shells()
    return (1 - (shares * _drop(spread, radii_square)).sum()) * (2 + 3 * parted - parted**3) / 2


class Membrane(NamedTuple):
    lump: Lump
    spread: Value
    furrow: Value
    """How far each of two mirrored halves has moved along x, in radii. From 1 on they are separate."""

    def folded(self, x_um: jax.Array) -> jax.Array:
        """Seen from the nearer daughter."""
        return jnp.where(self.furrow > 0, jnp.abs(x_um) - self.furrow * self.lump.radii_um[2], x_um)

    def column(self, y_um: jax.Array, x_um: jax.Array, pitch_um: float) -> tuple[Chord, jax.Array, jax.Array]:
        """The chord, its unit of length, and the z of its middle, which sinks as the cell flattens on the slide."""
        x_um, flattened = self.folded(x_um), smoothstep(self.spread / 0.3)
        chord, (half_um, across_um, along_um) = self.lump.chord(y_um, x_um, pitch_um), self.lump.radii_um
        area, (radii_square, shares) = mean_square(self.lump.outline), _shells()

        def drop(ruffled_square: Value, plain_square: Value) -> jax.Array:
            """The body of a spread cell is smooth: only its margin follows the outline."""
            return _drop(self.spread, ruffled_square + 0.9 * flattened * (plain_square / area - ruffled_square))

        # That smoothing takes a little volume, which a thicker margin gives back.
        rim_square = (
            jnp.tensordot(self.lump.outline, np.stack([np.cos(_ANGLES), np.sin(_ANGLES)]), precision="highest") ** 2
        )
        dropped = drop(radii_square[:, None], radii_square[:, None] * rim_square[None]) * rim_square[None] / area
        planned, smoothed = 1 - fullness(self.spread), (shares * dropped.mean(axis=1)).sum()
        easing = (jnp.abs(planned) + 1e-4) / (jnp.abs(smoothed) + 1e-4)
        plain_square = (y_um / across_um) ** 2 + (x_um / along_um) ** 2
        unit_um = half_um * (1 - easing * drop(jnp.minimum(1 - chord.square, 1), plain_square))
        return chord, unit_um, flattened * (half_um - unit_um * chord.half)

    def carry(self, points: Float[Array, "point 3"], reach: Value) -> jax.Array:
        """Take points of the unit ball to (share of the half chord, y, x), spread over `reach` of the footprint."""
        z, y, x = points.T
        level = z * jax.lax.rsqrt(1 - y**2 - x**2)
        # Each half of the ball stretches to fill a daughter.
        parted, room = jnp.minimum(self.furrow, 1), jnp.sqrt(jnp.maximum(0.75 - z**2 - y**2, 1e-6))
        side, x = jnp.sign(x), x + jnp.sign(x) * parted * (jnp.abs(x) - room)
        stretch = reach * self.lump.radius_toward(y, x)
        _, across_um, along_um = self.lump.radii_um
        return jnp.stack([level, y * stretch * across_um, (x * stretch + side * self.furrow) * along_um], axis=1)


class Organelles(NamedTuple):
    """Bumps that do not yet know how thick the cell is."""

    places: Float[Array, "bump 3"]
    """The z as a share of the half chord, then y and x in micrometres."""
    width_um: Float[Array, " bump"]
    peak_um: Float[Array, " bump"]
    names: np.ndarray
    """What each is part of."""

    def joined(self, other: Self) -> Self:
        arrays = (jnp.concatenate(pair) for pair in zip(self[:3], other[:3], strict=True))
        return self._make([*arrays, np.concatenate([self.names, other.names])])


class Anatomy(NamedTuple):
    membrane: Membrane
    nucleus: Lump
    nucleus_at_um: Float[Array, "2"]
    nucleus_contrast: Value
    organelles: Organelles
    optical_volume_um3: Value
    """Of the whole cell. The cytoplasm has what the other parts leave."""
    rotation_deg: Value

    def opl_um(self, z_um: Value, y_um: jax.Array, x_um: jax.Array, pitch_um: float) -> jax.Array:
        """From upstream of the cell to `z_um`."""
        membrane, bumps, own_um = self.membrane, self._bumps(), turned(y_um, x_um, -self.rotation_deg)
        # Averaging over a pixel smears a rim past the cell's top and bottom, which must not cut it off.
        z_um = jnp.where(jnp.abs(z_um) > 0.9999 * membrane.lump.radii_um[0], 1e3 * z_um, z_um)
        nuclei_um3 = jnp.where(membrane.furrow > 0, 2, 1) * self.nucleus.volume_um3
        left_um3 = self.optical_volume_um3 - bumps.optical_volume_um3 - nuclei_um3 * self.nucleus_contrast
        cytoplasm_contrast = left_um3 / (membrane.lump.volume_um3 * fullness(membrane.spread, membrane.furrow))
        chord, unit_um, middle_um = membrane.column(*own_um, pitch_um)

        def through_um(chord: Chord, unit_um: jax.Array) -> jax.Array:
            return unit_um * (chord.half + chord.inside((z_um - middle_um) / unit_um))

        return (
            cytoplasm_contrast * through_um(chord, unit_um)
            + self.nucleus_contrast * through_um(self._nucleus_chord(*own_um, pitch_um), self.nucleus.radii_um[0])
            + bumps.opl_um(z_um, y_um, x_um, pitch_um)
        )

    def masks(self, y_um: jax.Array, x_um: jax.Array, pitch_um: float) -> Masks:
        """A bump's mask ends at half its height, and one that has faded to a third of the tallest has none."""
        own_um, bumps = turned(y_um, x_um, -self.rotation_deg), self._bumps()
        cell = self.membrane.column(*own_um, pitch_um)[0].square > 0
        nucleus = (self._nucleus_chord(*own_um, pitch_um).square > 0) & (self.nucleus.radii_um[1] > 0.01)
        names = [str(name) for name in dict.fromkeys(self.organelles.names) if name != "granules"]
        peaks_um = jnp.where(np.array(names)[:, None] == self.organelles.names, self.organelles.peak_um[None], 0)
        present = jnp.abs(peaks_um) > jnp.maximum(jnp.abs(peaks_um).max(axis=1, keepdims=True) / 3, 1e-5)
        shadows = bumps.shadows(present[:, None, None].astype(float), y_um[None], x_um[None], pitch_um)
        parts = {"nucleus": nucleus} | dict(zip(names, shadows > 0.5, strict=True))
        return {"cell": cell} | {name: cell & mask for name, mask in parts.items()}

    def _nucleus_chord(self, y_um: jax.Array, x_um: jax.Array, pitch_um: float) -> Chord:
        at_y, at_x = self.nucleus_at_um
        return self.nucleus.chord(y_um - at_y, self.membrane.folded(x_um) - at_x, pitch_um)

    def _bumps(self) -> Bumps:
        """The organelles in the field's frame, flattened where the cell is too thin for them."""
        (level, y_um, x_um), width_um = self.organelles.places.T, self.organelles.width_um
        chord, unit_um, middle_um = self.membrane.column(y_um, x_um, 0.1)
        half_um = unit_um * chord.half + 1e-3
        half_depth_um = width_um * jnp.tanh(half_um / width_um)
        z_um = middle_um + jnp.clip(level * half_um, half_depth_um - half_um, half_um - half_depth_um)
        centres_um = jnp.stack([z_um, *turned(y_um, x_um, self.rotation_deg)], axis=1)
        return Bumps(centres_um, width_um, half_depth_um, self.organelles.peak_um * half_depth_um / width_um)
