"""A spread cell through time: it rounds up, and divides or does not."""

from collections.abc import Callable
from typing import ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.special import ndtr

from phantoms.anatomy import Anatomy, Organelles
from phantoms.cell import Cell, Form, unit
from phantoms.phantom import parse_switch
from phantoms.shapes import shadow_area_um2
from qpmsim.checks import MICROMETRES, Number, Value
from qpmsim.settings import setting

CHROMOSOMES, BEADS = 23, 5
STAGES = {
    "interphase": 0.0,
    "rounding": 0.03,
    "prophase": 0.2,
    "metaphase": 0.42,
    "anaphase": 0.6,
    "telophase": 0.77,
    "daughters": 1.0,
}
"""When each begins, as a share of the duration."""


def _rise(share: Value) -> Value:
    """`smoothstep` that keeps a plain value plain, as the extent must be."""
    share = jnp.clip(share, 0, 1) if isinstance(share, jax.Array) else min(max(share, 0.0), 1.0)
    return share * share * (3 - 2 * share)


class TimeLapse(Cell):
    """The settings of `Cell` describe time zero. The dry mass never changes."""

    kind: ClassVar[str] = "time-lapse"

    diameter_um: Value = setting(Number(1, 200, MICROMETRES), 28.0)
    height_um: Value = setting(Number(0.1, 200, MICROMETRES), 9.0)
    elongation: Value = setting(Number(1, 10), 1.5)
    spread: Value = setting(Number(-0.15, 1), 0.45)
    ruffle: Value = setting(Number(0, 0.6), 0.3)
    time_min: Value = setting(Number(0, 10_000), 0.0)
    divides: Value = setting(parse_switch, True)
    duration_min: Value = setting(Number(1, 10_000), None)
    """Until there are two daughters (30 by default), or until a cell that does not divide is round (180)."""
    swelling: Value = setting(Number(0, 0.5, "it is a fraction: 20 % is 0.2"), 0.2)
    """The gain in volume of a dividing cell."""
    chromatin: Value = setting(Number(0, 0.15, "it is a share of the dry mass"), 0.025)

    @property
    def progress(self) -> Value:
        usual_min = 180 - 150 * self.divides
        return self.time_min / (usual_min if self.duration_min is None else self.duration_min)

    @property
    def stage(self) -> str:
        reached = [name for name, start in STAGES.items() if self.progress >= start]
        return reached[-1] if self.divides else reached[:2][-1]

    @property
    def _during(self) -> Callable[[float, float], Value]:
        """Gives a smooth rise from 0 to 1 over part of a division; 0 in a cell that does not divide."""
        progress = self.divides * self.progress
        return lambda start, end: _rise((progress - start) / (end - start))

    @property
    def form(self) -> Form:
        first, during = self._given_form, self._during
        rounded = during(0, 0.36) + (1 - self.divides) * _rise(self.progress)
        volume_um3 = first.volume_um3 * (1 + self.swelling * (during(0.05, 0.45) - 0.7 * during(0.75, 1.2)))
        ball = Form(
            diameter_um=1.0,
            height_um=1.0,
            elongation=1.04 + 0.16 * (during(0.6, 0.76) - during(0.76, 1)),
            spread=0.0,
            ruffle=0.1 * first.ruffle * (1 - during(0.58, 0.68)),
            furrow=0.55 * during(0.68, 0.86) + 0.5 * during(0.78, 1.05),
        )
        ball = ball._replace(diameter_um=(volume_um3 / ball.volume_um3 * ball.elongation**0.5) ** (1 / 3))
        now = Form(*(before + rounded * (after - before) for before, after in zip(first, ball, strict=True)))
        return now._replace(height_um=now.height_um * volume_um3 / now.volume_um3)

    def anatomy(self) -> Anatomy:
        chance, during = self._chance(chromosomes=(CHROMOSOMES, 8)), self._during
        anatomy = self._anatomy(chance)
        organelles = anatomy.organelles
        kept = 1 - (organelles.names == "nucleoli") * during(0.15, 0.27)
        organelles = organelles._replace(peak_um=organelles.peak_um * kept)
        # The envelope breaks down after prophase, and new nuclei grow once the furrow is deep.
        intact, regrown = 1 - during(0.28, 0.38), during(0.88, 1.1)
        size = jnp.where(intact > 0, 1, 1e-4 + 0.85 * regrown)
        return anatomy._replace(
            nucleus=anatomy.nucleus._replace(radii_um=anatomy.nucleus.radii_um * size),
            nucleus_at_um=anatomy.nucleus_at_um * intact,
            nucleus_contrast=anatomy.nucleus_contrast * (intact + regrown),
            organelles=organelles.joined(self._chromatin(chance["chromosomes"], anatomy)),
        )

    def _chromatin(self, chance: jax.Array, anatomy: Anatomy) -> Organelles:
        """Each chromosome is two sister rows of beads, on the axes (sister, chromosome, bead, zyx)."""
        radius_um, (half_height_um, _, half_length_um) = self._sphere_um / 2, anatomy.membrane.lump.radii_um
        during = self._during
        aligned, parted, packed = during(0.3, 0.46), during(0.6, 0.76), during(0.74, 0.92)

        def vector(z: Value, y: Value, x: Value) -> jax.Array:
            return jnp.array([z, y, x], float).reshape(1, 1, 1, 3)

        start = (unit(chance[:, :3]) * jnp.cbrt(ndtr(chance[:, 6:7])))[None, :, None]
        arm_um = (unit(chance[:, 3:6]) * 0.2 * radius_um * (1 + 0.3 * jnp.tanh(chance[:, 7:])))[None, :, None]
        along = jnp.linspace(-1, 1, BEADS).reshape(1, 1, -1, 1)
        sister = jnp.array([-1.0, 1.0]).reshape(2, 1, 1, 1)

        # In prophase the threads fill the nucleus. Then their middles gather on a disc across the long axis.
        in_nucleus_um = vector(0, *anatomy.nucleus_at_um) + 0.85 * start * vector(*anatomy.nucleus.radii_um)
        plate = 0.62 - 0.1 * parted - 0.22 * packed
        on_plate_um = start * radius_um * vector(plate, plate, 0.1 + 0.08 * packed)
        # Sisters are pulled apart by their middles, so their arms trail.
        pole = anatomy.membrane.furrow + 0.02 + 0.42 * parted * (1 - packed) + 0.05 * packed
        pulled_um = pole * half_length_um - 0.2 * radius_um * (jnp.abs(along) - 0.5) * parted * (1 - packed)
        places_um = in_nucleus_um + aligned * (on_plate_um - in_nucleus_um) + sister * pulled_um * vector(0, 0, 1)
        places_um += along * arm_um * vector(1, 1 - 0.5 * parted, (1 - 0.2 * aligned) * (1 - parted))
        places = (places_um / vector(half_height_um, 1, 1)).reshape(-1, 3)

        condensed = during(0.12, 0.3) - during(0.92, 1.4)
        width_um = jnp.full(len(places), radius_um * (0.22 - 0.11 * condensed))
        each_um3 = self.chromatin * condensed * anatomy.optical_volume_um3 / len(places)
        return Organelles(places, width_um, each_um3 / shadow_area_um2(width_um), np.full(len(places), "chromatin"))
