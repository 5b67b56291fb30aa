"""What every phantom has: a place in the field, a class and its truth."""

import abc
import dataclasses
import functools
from typing import Any, ClassVar

import equinox as eqx
import jax
import jax.flatten_util
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float

from qpmsim import InputError
from qpmsim.checks import MICROMETRES, Number, Text, Value
from qpmsim.control import fenced
from qpmsim.settings import setting
from qpmsim.specimens import FIELD_SHAPE, INDEX, Body, OplMap, Specimen
from qpmsim.tracing import is_traced
from qpmsim.units import MEDIUM_INDEX, REFRACTIVE_INCREMENT_UM3_PER_PG

Masks = dict[str, Bool[Array, "y x"]]

SEEDS = 2**24
SIZE_UM = Number(0.01, 200, MICROMETRES)
ANGLE_DEG = Number(-36000, 36000)
BUMP_HEIGHT = Number(0, 0.3, "it is a fraction: 7 % is 0.07")


def parse_seed(name: str, value: Any) -> Value:
    """A whole number, kept as a float so that `grad` accepts the phantom that holds it."""
    seed = Number(0, SEEDS)(name, value)
    if not is_traced(seed) and seed % 1:
        raise InputError(f"`{name}` must be a whole number, not {seed:g}")
    return seed


def parse_switch(name: str, value: Any) -> Value:
    """True or false, kept as a float so that both share compiled code."""
    switch = Number()(name, value * 1.0) if isinstance(value, bool | float | np.bool_ | jax.Array) else None
    if switch is None or not (is_traced(switch) or switch in (0, 1)):
        raise InputError(f"`{name}` must be true or false, not {value!r}")
    return switch


def seeded_normals(seed: Value, **shapes: tuple[int, ...]) -> dict[str, jax.Array]:
    """Standard normal arrays of these shapes, cut from a single draw because each draw is slow to compile."""
    flat, unflatten = jax.flatten_util.ravel_pytree({name: jnp.zeros(shape) for name, shape in shapes.items()})
    key = jax.random.key(jnp.asarray(seed).astype(jnp.uint32))
    return unflatten(jax.random.normal(key, flat.shape, jnp.float32).astype(flat.dtype))


class Truth(eqx.Module):
    """What is known of a phantom, on the pixels of its field."""

    opl_um: Float[Array, "y x"]
    masks: Masks
    """`cell`, and one for each kind of organelle. They overlap, as the organelles' shadows do."""
    dry_mass_pg: Value
    volume_um3: Value
    phantom: "Phantom"

    @property
    def label(self) -> str:
        return self.phantom.label

    @property
    def stage(self) -> str:
        return self.phantom.stage

    @property
    def parameters(self) -> dict[str, Any]:
        return {"kind": self.phantom.kind} | self.phantom.to_table()


class Phantom(Body):
    """A body that knows its truth. `docs/phantoms.md` describes each kind's settings."""

    kind: ClassVar[str]

    _: dataclasses.KW_ONLY
    medium_index: Value = setting(INDEX, MEDIUM_INDEX)
    shape: tuple[int, int] | None = setting(FIELD_SHAPE, None, static=True)
    centre_um: Value = setting(Number(shape=(2,)), (0.0, 0.0))
    label: str = setting(Text(), "", static=True)

    @property
    def stage(self) -> str:
        """Where in its cycle a cell is; empty for anything else."""
        return ""

    @property
    def compilable(self) -> "Phantom":
        """The same body without its label: that is text, so `jit` would compile anew for each."""
        return dataclasses.replace(self, label="") if self.label else self

    @abc.abstractmethod
    def masks(self, y_um: jax.Array, x_um: jax.Array, pitch_um: float) -> Masks: ...

    @abc.abstractmethod
    def amounts(self, pixel_um: float) -> tuple[Value, Value]:
        """The volume in µm³, and the integral of the index contrast over it."""

    def imaged_as(self, pixel_um: float) -> Specimen:
        return self.compilable

    def projected(self, pixel_um: float) -> OplMap:
        return Body.projected(self.compilable, pixel_um)

    def finely_projected(self, pixel_um: float, factor: int) -> OplMap:
        """The same field, on pixels that are `factor` times finer."""
        assert self.shape is not None
        return self.replace(shape=[side * factor for side in self.shape]).projected(pixel_um / factor)

    def truth(self, pixel_um: float, shape: tuple[int, int] | None = None) -> Truth:
        """On a field of `shape` pixels, by default the phantom's own."""
        framed = self if shape is None else self.replace(shape=shape)
        return Truth(*_truth(framed.compilable, pixel_um), phantom=self)


@functools.partial(jax.jit, static_argnames="pixel_um")
def _truth(phantom: Phantom, pixel_um: float) -> tuple[Any, ...]:
    def images(y_um: jax.Array, x_um: jax.Array, phantom: Phantom) -> tuple[jax.Array, Masks]:
        return phantom.totals(y_um, x_um, pixel_um)[0], phantom.masks(y_um, x_um, pixel_um)

    volume_um3, optical_volume_um3 = phantom.amounts(pixel_um)
    mass_pg = optical_volume_um3 / REFRACTIVE_INCREMENT_UM3_PER_PG
    return *fenced(images, *phantom.mesh_um(pixel_um), phantom), mass_pg, volume_um3
