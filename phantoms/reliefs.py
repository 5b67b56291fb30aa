"""Objects of one material that stand on the slide: the test objects of Ozaki et al., and calibration plates."""

import abc
import dataclasses
from typing import ClassVar

import jax
import jax.numpy as jnp
import numpy as np

from phantoms.phantom import ANGLE_DEG, BUMP_HEIGHT, SIZE_UM, Masks, Phantom
from phantoms.shapes import Chord
from qpmsim import InputError
from qpmsim.checks import MICROMETRES, Number, Value
from qpmsim.fastmath import phasor
from qpmsim.resample import turned
from qpmsim.settings import setting
from qpmsim.specimens import INDEX, Extent, OplMap, centred_mesh_um
from qpmsim.tracing import is_traced

BUMPS_A_SIDE = 7
_BUMP_PITCH = 0.2
"""In radii. The corner bumps then just fit on the disc."""
TARGET_GROUPS = 8


class Relief(Phantom):
    _: dataclasses.KW_ONLY
    index: Value = setting(INDEX, 1.36)

    @abc.abstractmethod
    def thickness_um(self, y_um: jax.Array, x_um: jax.Array, pitch_um: Value) -> jax.Array: ...

    def integrals(self, z_um: jax.Array, y_um: jax.Array, x_um: jax.Array, pitch_um: float) -> tuple[jax.Array, None]:
        beyond_um = jnp.clip(self.floor_um - z_um, 0, self.thickness_um(y_um, x_um, pitch_um))
        return (self.medium_index - self.index) * beyond_um, None

    def amounts(self, pixel_um: float) -> tuple[Value, Value]:
        """Within the field for a plate, and otherwise of the whole."""
        pitch_um = pixel_um if self.fills_field else self.extent.width_um / 250
        mesh_um = self.mesh_um(pixel_um) if self.fills_field else centred_mesh_um((256, 256), pitch_um)
        volume_um3 = self.thickness_um(*mesh_um, pitch_um).sum() * pitch_um**2
        return volume_um3, volume_um3 * (self.index - self.medium_index)


class Bumpy(Relief):
    """A lattice of 7x7 bumps adds up to `bump_height` of the thickness beneath it."""

    diameter_um: Value = setting(SIZE_UM, 14.0)
    height_um: Value = setting(SIZE_UM, 7.0)
    bump_height: Value = setting(BUMP_HEIGHT, 0.0)
    elongation: Value = setting(Number(1, 10, "it is the long axis over the short"), 1.0)
    rotation_deg: Value = setting(ANGLE_DEG, 0.0)

    @abc.abstractmethod
    def _profile(self, chord: Chord) -> jax.Array: ...

    @property
    def extent(self) -> Extent:
        width_um, depth_um = self.diameter_um * self.elongation**0.5, self.height_um * (1 + self.bump_height)
        return Extent(width_um, depth_um, abs(self.index - self.medium_index))

    def thickness_um(self, y_um: jax.Array, x_um: jax.Array, pitch_um: Value) -> jax.Array:
        chord, bumps = self._plan_view(y_um, x_um, pitch_um)
        return self.height_um * self._profile(chord) * (1 + self.bump_height * bumps)

    def masks(self, y_um: jax.Array, x_um: jax.Array, pitch_um: float) -> Masks:
        chord, bumps = self._plan_view(y_um, x_um, pitch_um)
        return {"cell": chord.square > 0, "bumps": (bumps > 0.5) & (self.bump_height > 0)}

    def _plan_view(self, y_um: jax.Array, x_um: jax.Array, pitch_um: Value) -> tuple[Chord, jax.Array]:
        across_um, along_um = (self.diameter_um / 2 * self.elongation**power for power in (-0.5, 0.5))
        y_um, x_um = turned(y_um, x_um, -self.rotation_deg)
        y, x = y_um / across_um, x_um / along_um
        rows, columns = (
            jnp.where(jnp.abs(place) < BUMPS_A_SIDE / 2, (1 + phasor(place).real) / 2, 0)
            for place in (y / _BUMP_PITCH, x / _BUMP_PITCH)
        )
        return Chord.of_ellipsoid(y, x, (pitch_um / across_um, pitch_um / along_um)), rows * columns


class TopHat(Bumpy):
    kind: ClassVar[str] = "top-hat"

    def _profile(self, chord: Chord) -> jax.Array:
        return jnp.clip(0.5 + chord.square / (2 * chord.swing), 0, 1)


class HemiEllipsoid(Bumpy):
    kind: ClassVar[str] = "hemi-ellipsoid"

    def _profile(self, chord: Chord) -> jax.Array:
        return chord.half


class Plate(Relief):
    """So flat that it is imaged as thin, from a map fine enough for its edges."""

    fills_field: ClassVar[bool] = True

    def imaged_as(self, pixel_um: float) -> OplMap:
        return self.finely_projected(pixel_um, 3)

    def masks(self, y_um: jax.Array, x_um: jax.Array, pitch_um: float) -> Masks:
        return {"cell": self.thickness_um(y_um, x_um, pitch_um / 16) > self.extent.depth_um / 1000}


class MicrolensArray(Plate):
    """Round plano-convex lenses on a square lattice, one of them at the centre."""

    kind: ClassVar[str] = "microlens-array"

    pitch_um: Value = setting(Number(1, 5000, MICROMETRES), 250.0)
    curvature_radius_um: Value = setting(Number(1, 1e6, MICROMETRES), 2000.0)
    rotation_deg: Value = setting(ANGLE_DEG, 0.0)
    _: dataclasses.KW_ONLY
    index: Value = setting(INDEX, 1.46)
    medium_index: Value = setting(INDEX, 1.0)

    def __check_init__(self) -> None:
        if not is_traced(self) and self.curvature_radius_um < self.pitch_um:
            raise InputError("`curvature_radius_um` is below `pitch_um`: such lenses are too steep to be thin")

    def _sag_um(self, radius_square: Value) -> Value:
        return radius_square / (self.curvature_radius_um + (self.curvature_radius_um**2 - radius_square) ** 0.5)

    @property
    def extent(self) -> Extent:
        return Extent(np.inf, self._sag_um(self.pitch_um**2 / 4), abs(self.index - self.medium_index))

    def thickness_um(self, y_um: jax.Array, x_um: jax.Array, pitch_um: Value) -> jax.Array:
        y, x = (along_um / self.pitch_um for along_um in turned(y_um, x_um, -self.rotation_deg))
        radius_square = ((y - jnp.round(y)) ** 2 + (x - jnp.round(x)) ** 2) * self.pitch_um**2
        return jnp.maximum(self.extent.depth_um - self._sag_um(radius_square), 0)


class PhaseTarget(Plate):
    """Eight groups of three upright and three level bars. From left to right the period falls by √2 a group."""

    kind: ClassVar[str] = "phase-target"

    period_um: Value = setting(SIZE_UM, 4.0)
    height_um: Value = setting(Number(0.001, 5, MICROMETRES), 0.1)
    _: dataclasses.KW_ONLY
    index: Value = setting(INDEX, 1.52)
    medium_index: Value = setting(INDEX, 1.0)

    @property
    def extent(self) -> Extent:
        return Extent(np.inf, self.height_um, abs(self.index - self.medium_index))

    def thickness_um(self, y_um: jax.Array, x_um: jax.Array, pitch_um: Value) -> jax.Array:
        def covered(along_um: jax.Array, middles: np.ndarray, widths: np.ndarray) -> jax.Array:
            near, far = (
                jnp.expand_dims(self.period_um * (middles + side * widths / 2), range(along_um.ndim))
                for side in (-1, 1)
            )
            low, high = (jnp.clip(along_um[..., None] + side * pitch_um / 2, near, far) for side in (-1, 1))
            return (high - low) / pitch_um

        y, x, heights, widths = _bars()
        return self.height_um * jnp.einsum(
            "...k,...k->...", covered(y_um, y, heights), covered(x_um, x, widths), precision="highest"
        )


def _bars() -> np.ndarray:
    """Rows of y, x, height and width, in units of the coarsest period."""
    periods = 0.5 ** (np.arange(TARGET_GROUPS) / 2)
    middles = np.cumsum(3.5 * periods) - 1.75 * (periods + periods.sum())
    bars = []
    for period, middle in zip(periods, middles, strict=True):
        for offset in (-period, 0, period):
            bars += [
                (-1.75, middle + offset, 2.5 * period, period / 2),
                (1.75 + offset, middle, period / 2, 2.5 * period),
            ]
    return np.array(bars).T
