"""What a microscope can image: thin maps, analytic bodies and measured index volumes."""

import abc
import functools
from collections.abc import Callable
from typing import ClassVar, NamedTuple, Self, TypeAlias

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from qpmsim.checks import MICROMETRES, Number, Value
from qpmsim.control import fenced
from qpmsim.errors import InputError
from qpmsim.limits import MAX_SIDE_PX
from qpmsim.settings import Settings, setting
from qpmsim.tracing import array_module
from qpmsim.units import PIXEL_UM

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

    def mapped(self, change: Callable[[jax.Array], jax.Array]) -> Self:
        """With the same change made to the OPL and to the optical depth."""
        optical_depth = None if self.optical_depth is None else change(self.optical_depth)
        return self._replace(opl_um=change(self.opl_um), optical_depth=optical_depth)


class Extent(NamedTuple):
    """How large and how strong a thick specimen is. The plan is checked against it."""

    width_um: Value
    depth_um: Value
    index_contrast: Value


class Body(Settings):
    """A thick specimen with an analytic shape. Subclass it for a phantom of your own.

    `shape` is the field in camera pixels; without one it is the microscope's `field_shape`.
    `centre_um` is the body's (y, x) offset from the middle of that field.
    """

    medium_index: eqx.AbstractVar[Value]
    shape: eqx.AbstractVar[tuple[int, int] | None]
    centre_um: eqx.AbstractVar[Value]

    fills_field: ClassVar[bool] = False
    """Set where the body has no width of its own, but runs on past the field's border."""

    @property
    @abc.abstractmethod
    def extent(self) -> Extent:
        """A box around the centre that holds the whole body."""

    @property
    def floor_um(self) -> Value:
        """The z of the box's downstream face, on which the body rests."""
        return self.extent.depth_um / 2

    @abc.abstractmethod
    def integrals(
        self, z_um: jax.Array, y_um: jax.Array, x_um: jax.Array, pitch_um: float
    ) -> tuple[jax.Array, jax.Array | None]:
        """OPL and optical depth from any fixed start to `z_um`, along lines at `(y_um, x_um)` from the centre.

        The coordinates are the three axes of a regular mesh, and broadcast.
        Edges are to be anti-aliased for samples `pitch_um` apart.
        """

    def imaged_as(self, pixel_um: float) -> "Specimen":
        """What a microscope takes in the body's place. A flat body can give a map."""
        return self

    def slabs(self, count: int, y_um: jax.Array, x_um: jax.Array, pitch_um: float) -> Slabs:
        faces_um = self.floor_um + jnp.linspace(-1, 0, count + 1) * self.extent.depth_um
        running = fenced(
            lambda z, y, x, body: body.integrals(z[:, None, None], y[None], x[None], pitch_um),
            faces_um,
            y_um,
            x_um,
            self,
        )
        opl_um, optical_depth = jax.tree.map(lambda total: jnp.diff(total, axis=0), running)
        return Slabs(opl_um, optical_depth, (faces_um[1:] + faces_um[:-1]) / 2)

    def projected(self, pixel_um: float) -> OplMap:
        """The body's true OPL over its field; as a specimen, its thin approximation."""
        opl_um, optical_depth = self._projection(pixel_um)
        return OplMap(opl_um, pixel_um, optical_depth)

    def mesh_um(self, pixel_um: float) -> tuple[jax.Array, jax.Array]:
        """A column of y and a row of x: the field's pixels, from the body's centre."""
        y_um, x_um = centred_mesh_um(field_shape(self, pixel_um), pixel_um)
        return y_um - self.centre_um[0], x_um - self.centre_um[1]

    def totals(self, y_um: jax.Array, x_um: jax.Array, pitch_um: float) -> tuple[jax.Array, jax.Array | None]:
        """OPL and optical depth through the whole body."""
        return jax.tree.map(lambda one: one[0], self.slabs(1, y_um, x_um, pitch_um)[:2])

    @functools.partial(jax.jit, static_argnames="pixel_um")
    def _projection(self, pixel_um: float) -> tuple[jax.Array, jax.Array | None]:
        return fenced(lambda y, x, body: body.totals(y, x, pixel_um), *self.mesh_um(pixel_um), self)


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
    def floor_um(self) -> float:
        return self.depth_um / 2

    @property
    def extent(self) -> Extent:
        xp = array_module(self)
        contrast = xp.maximum(xp.max(self.index) - self.medium_index, self.medium_index - xp.min(self.index))
        return Extent(max(self.index.shape[1:]) * self.pixel_um, self.depth_um, contrast)

    def slabs(self, count: int) -> Slabs:
        """Each voxel is shared between the two nearest mid-planes, so that it keeps its own depth."""
        layers = self.index.shape[0]
        position = (np.arange(layers * 8) + 0.5) / (layers * 8) * count - 0.5  # Eight points in a voxel.
        below = np.clip(np.floor(position), 0, max(count - 2, 0))
        beyond = position - below if count > 1 else 0.0
        slab = np.arange(count)[:, None]
        share = (slab == below) * (1 - beyond) + (slab == below + 1) * beyond
        length_um = share.reshape(count, layers, 8).mean(axis=-1) * (self.z_step_um or self.pixel_um)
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


def centred_mesh_um(shape: tuple[int, ...], pitch_um: float) -> tuple[jax.Array, jax.Array]:
    """A column of y and a row of x, with the origin at pixel `(ny // 2, nx // 2)`."""
    y_um, x_um = ((jnp.arange(side, dtype=float) - side // 2) * pitch_um for side in shape)
    return y_um[:, None], x_um[None, :]


def field_shape(specimen: Specimen, pixel_um: float) -> tuple[int, int]:
    """How many camera pixels of this size cover the specimen."""
    if isinstance(specimen, Body):
        if specimen.shape is None:
            raise InputError("the body needs a `shape`: its field, in pixels")
        return specimen.shape
    samples = specimen.opl_um.shape if isinstance(specimen, OplMap) else specimen.index.shape[1:]
    height, width = (max(1, round(length * specimen.pixel_um / pixel_um)) for length in samples)
    return height, width
