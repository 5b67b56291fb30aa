"""What a microscope can image: thin maps, analytic bodies and measured index volumes."""

import abc
from typing import NamedTuple, TypeAlias

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from qpmsim.errors import InputError
from qpmsim.settings import MICROMETRES, Number, Settings, Value, setting
from qpmsim.tracing import array_module
from qpmsim.units import PIXEL_UM

MAX_SIDE_PX = 16384
INDEX = Number(1, 4, "it is a refractive index, not a difference of two")
FIELD_SHAPE = Number(1, MAX_SIDE_PX, shape=(2,), whole=True)


class OplMap(Settings):
    """A thin specimen: single-pass OPL at the pixel centres, with empty medium all around.

    One pass transmits `exp(-optical_depth)` of the intensity.
    """

    opl_um: Value = setting(Number(-100, 100, MICROMETRES, shape=(-1, -1)))
    pixel_um: float = setting(PIXEL_UM, static=True)
    optical_depth: Value = setting(Number(0, shape=(-1, -1)), None)

    def __check_init__(self) -> None:
        if self.optical_depth is not None and self.optical_depth.shape != self.opl_um.shape:
            raise InputError(f"`optical_depth` is {self.optical_depth.shape}, `opl_um` {self.opl_um.shape}")


class Slabs(NamedTuple):
    """A thick specimen cut across the light, which meets slab 0 first."""

    opl_um: Float[Array, "slab y x"]
    optical_depth: Float[Array, "slab y x"] | None
    z_um: Float[Array, " slab"]
    """The slabs' mid-planes, evenly spaced, downstream of the specimen's z = 0."""


class Extent(NamedTuple):
    """How large and how strong a thick specimen is. The plan is checked against it."""

    width_um: Value
    depth_um: Value
    index_contrast: Value


class Body(Settings):
    """A thick specimen with an analytic shape. Subclass it for a phantom of your own.

    `shape` is the field in camera pixels, and `centre_um` the body's (y, x) offset from its middle.
    """

    medium_index: eqx.AbstractVar[Value]
    shape: eqx.AbstractVar[tuple[int, int]]
    centre_um: eqx.AbstractVar[Value]

    @property
    @abc.abstractmethod
    def extent(self) -> Extent:
        """A box around the centre that holds the whole body."""

    @abc.abstractmethod
    def integrals(
        self, z_um: jax.Array, y_um: jax.Array, x_um: jax.Array, pitch_um: float
    ) -> tuple[jax.Array, jax.Array | None]:
        """OPL and optical depth from z = 0 to `z_um`, along lines at `(y_um, x_um)` from the centre.

        The coordinates broadcast. Edges are to be anti-aliased for samples `pitch_um` apart.
        """

    def slabs(self, count: int, y_um: jax.Array, x_um: jax.Array, pitch_um: float) -> Slabs:
        faces_um = jnp.linspace(-0.5, 0.5, count + 1) * self.extent.depth_um
        running = self.integrals(faces_um[:, None, None], y_um[None, :, None], x_um[None, None, :], pitch_um)
        opl_um, optical_depth = jax.tree.map(lambda total: jnp.diff(total, axis=0), running)
        return Slabs(opl_um, optical_depth, (faces_um[1:] + faces_um[:-1]) / 2)

    def projected(self, pixel_um: float) -> OplMap:
        """The body's true OPL over its field; as a specimen, its thin approximation."""
        y_um, x_um = (
            centred_axis_um(length, pixel_um) - self.centre_um[axis] for axis, length in enumerate(self.shape)
        )
        opl_um, optical_depth = jax.tree.map(lambda one: one[0], self.slabs(1, y_um, x_um, pixel_um)[:2])
        return OplMap(opl_um, pixel_um, optical_depth)


class IndexVolume(Settings):
    """A thick specimen sampled on voxels, `(z, y, x)`. Light runs along axis 0; z = 0 is the middle."""

    index: Value = setting(Number(0.5, 4, INDEX.hint, shape=(-1, -1, -1)))
    pixel_um: float = setting(PIXEL_UM, static=True)
    medium_index: Value = setting(INDEX)
    z_step_um: float | None = setting(PIXEL_UM, None, static=True)
    """The spacing along axis 0, where it differs from `pixel_um`."""
    absorption_per_um: Value = setting(Number(0, shape=(-1, -1, -1)), None)

    def __check_init__(self) -> None:
        if self.absorption_per_um is not None and self.absorption_per_um.shape != self.index.shape:
            raise InputError(f"`absorption_per_um` is {self.absorption_per_um.shape}, `index` {self.index.shape}")

    @property
    def depth_um(self) -> float:
        return self.index.shape[0] * (self.z_step_um or self.pixel_um)

    @property
    def extent(self) -> Extent:
        xp = array_module(self)
        contrast = xp.maximum(xp.max(self.index) - self.medium_index, self.medium_index - xp.min(self.index))
        return Extent(max(self.index.shape[1:]) * self.pixel_um, self.depth_um, contrast)

    def slabs(self, count: int) -> Slabs:
        """Equal slabs; a voxel that a face cuts is shared between the slabs on either side."""
        faces = jnp.linspace(0, self.index.shape[0], count + 1)
        layers = jnp.arange(self.index.shape[0], dtype=float)
        share = jnp.diff(jnp.clip(faces[:, None] - layers[None, :], 0, 1), axis=0)
        length_um = share * (self.z_step_um or self.pixel_um)
        opl_um, optical_depth = jax.tree.map(
            lambda per_um: jnp.tensordot(length_um, per_um, 1, precision="highest"),
            (self.index - self.medium_index, self.absorption_per_um),
        )
        return Slabs(opl_um, optical_depth, ((jnp.arange(count, dtype=float) + 0.5) / count - 0.5) * self.depth_um)

    def projected(self) -> OplMap:
        """The volume's OPL; as a specimen, its thin approximation."""
        opl_um, optical_depth = jax.tree.map(lambda one: one[0], self.slabs(1)[:2])
        return OplMap(opl_um, self.pixel_um, optical_depth)


Specimen: TypeAlias = OplMap | Body | IndexVolume


def centred_axis_um(length: int, pitch_um: float) -> jax.Array:
    """Sample positions with the origin at index `length // 2`."""
    return (jnp.arange(length, dtype=float) - length // 2) * pitch_um


def field_shape(specimen: Specimen, pixel_um: float) -> tuple[int, int]:
    """How many camera pixels of this size cover the specimen."""
    if isinstance(specimen, Body):
        return specimen.shape
    samples = specimen.opl_um.shape if isinstance(specimen, OplMap) else specimen.index.shape[1:]
    height, width = (max(1, round(length * specimen.pixel_um / pixel_um)) for length in samples)
    return height, width
