"""Spheres: plain, with inclusions, and as calibration beads."""

import dataclasses
import math
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np

from phantoms.phantom import SIZE_UM, Masks, Phantom
from phantoms.shapes import Chord
from qpmsim import InputError
from qpmsim.checks import Number, Value, refuse_unknown
from qpmsim.control import sum_over
from qpmsim.settings import setting
from qpmsim.specimens import INDEX, Extent
from qpmsim.tracing import array_module, is_traced

BEAD_INDICES = {"silica": 1.46, "pmma": 1.49, "polystyrene": 1.59}


class Sphere(Phantom):
    kind: ClassVar[str] = "sphere"

    diameter_um: Value = setting(SIZE_UM)
    index: Value = setting(INDEX)
    _: dataclasses.KW_ONLY
    absorption_per_um: Value = setting(Number(0), 0.0)
    inclusions: Value = setting(Number(shape=(-1, 5)), None)
    """A row for each sphere within: z, y, x and diameter in micrometres, and what it adds to the index."""

    def __check_init__(self) -> None:
        if self.inclusions is None or is_traced(self.inclusions, self.diameter_um):
            return
        rows = np.asarray(self.inclusions)
        reach_um = np.linalg.norm(rows[:, :3], axis=1) + rows[:, 3] / 2
        if rows[:, 3].min() <= 0 or reach_um.max() > 1.001 * self.diameter_um / 2:
            raise InputError("each row of `inclusions` must be a sphere inside this one: z, y, x, diameter, contrast")

    @property
    def extent(self) -> Extent:
        contrast = abs(self.index - self.medium_index)
        if self.inclusions is not None:
            xp = array_module(self)
            contrast += xp.abs(xp.asarray(self.inclusions)[:, 4]).max()
        return Extent(self.diameter_um, self.diameter_um, contrast)

    def integrals(
        self, z_um: jax.Array, y_um: jax.Array, x_um: jax.Array, pitch_um: float
    ) -> tuple[jax.Array, jax.Array]:
        def of_inclusion(row: jax.Array) -> jax.Array:
            return row[4] * _inside_um(z_um - row[0], y_um - row[1], x_um - row[2], pitch_um, row[3])

        inside_um = _inside_um(z_um, y_um, x_um, pitch_um, self.diameter_um)
        opl_um = inside_um * (self.index - self.medium_index)
        if self.inclusions is not None:
            opl_um += sum_over(of_inclusion, jnp.asarray(self.inclusions, float))
        return opl_um, inside_um * self.absorption_per_um

    def masks(self, y_um: jax.Array, x_um: jax.Array, pitch_um: float) -> Masks:
        masks = {"cell": y_um**2 + x_um**2 < self.diameter_um**2 / 4}
        if self.inclusions is not None:
            _, y, x, diameter_um, _ = jnp.asarray(self.inclusions, float).T[:, :, None, None]
            masks["inclusions"] = ((y_um[None] - y) ** 2 + (x_um[None] - x) ** 2 < diameter_um**2 / 4).any(axis=0)
        return masks

    def amounts(self, pixel_um: float) -> tuple[Value, Value]:
        within = 0.0 if self.inclusions is None else (self.inclusions[:, 3] ** 3 * self.inclusions[:, 4]).sum()
        volume_um3 = math.pi / 6 * self.diameter_um**3
        return volume_um3, volume_um3 * (self.index - self.medium_index) + math.pi / 6 * within


def _inside_um(z_um: jax.Array, y_um: jax.Array, x_um: jax.Array, pitch_um: float, diameter_um: Value) -> jax.Array:
    radius_um = diameter_um / 2
    chord = Chord.of_ellipsoid(y_um / radius_um, x_um / radius_um, (pitch_um / radius_um,) * 2)
    return radius_um * chord.inside(z_um / radius_um)


def bead(material: str, diameter_um: Value, **settings: Any) -> Sphere:
    """A calibration bead with its material's nominal index in green light."""
    refuse_unknown([material], BEAD_INDICES, "material")
    return Sphere(diameter_um, BEAD_INDICES[material], **settings).replace(label=settings.get("label", material))
