"""Specimens derived from a measured cell."""

import math
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
from jax.scipy.special import ndtr

from phantoms.phantom import ANGLE_DEG, BUMP_HEIGHT, Masks, Phantom, parse_seed, parse_switch, seeded_normals
from phantoms.shapes import Bumps
from qpmsim import InputError
from qpmsim.checks import Number, Value
from qpmsim.fastmath import phasor
from qpmsim.resample import blurred, sample_at, turned
from qpmsim.settings import setting
from qpmsim.specimens import INDEX, Extent, Specimen, centred_mesh_um
from qpmsim.tracing import array_module, is_traced
from qpmsim.units import PIXEL_UM

ADDED_BUMPS = 24
_MAP = Number(shape=(-1, -1))


class MeasuredCell(Phantom):
    """`from_measurement` makes one. Its three maps are square, with the cell inside their inscribed circle."""

    kind: ClassVar[str] = "measured"

    smooth_um: Value = setting(_MAP)
    bumps_um: Value = setting(_MAP)
    """The OPL is the sum of these two."""
    depth_inside_um: Value = setting(_MAP)
    """The distance from the mask's edge; negative outside."""
    pixel_um: float = setting(PIXEL_UM, static=True)
    rotation_deg: Value = setting(ANGLE_DEG, 0.0)
    size: Value = setting(Number(0.1, 10, "it is a factor"), 1.0)
    mass: Value = setting(Number(0.001, 1000, "it is a factor"), 1.0)
    stretch: Value = setting(Number(0.2, 5, "it is a factor"), 1.0)
    warp: Value = setting(Number(0, 0.3, "it is a share of the cell's radius"), 0.0)
    bump_gain: Value = setting(Number(0, 5), 1.0)
    bump_height: Value = setting(BUMP_HEIGHT, 0.0)
    seed: Value = setting(parse_seed, 0)
    index: Value = setting(INDEX, None)
    """With a mean index the cell is as thick as its OPL then implies. Without one it is thin."""
    adherent: Value = setting(parse_switch, True)

    def __check_init__(self) -> None:
        if self.index is not None and not is_traced(self) and self.index < self.medium_index + 0.005:
            raise InputError("`index` must exceed `medium_index` by at least 0.005 to give the cell a thickness")

    @property
    def _contrast(self) -> Value:
        return math.nan if self.index is None else self.index - self.medium_index

    @property
    def _radius_um(self) -> float:
        return len(self.smooth_um) * self.pixel_um / 2

    @property
    def extent(self) -> Extent:
        xp = array_module(self)
        longest = xp.maximum(self.stretch, 1 / self.stretch) ** 0.5
        peak_um = xp.max(xp.asarray(self.smooth_um)) * self.mass / self.size**2
        width_um = 2 * self._radius_um * self.size * longest * (1 + 1.5 * self.warp)
        return (
            Extent(width_um, 0.0, 0.0)
            if self.index is None
            else Extent(width_um, peak_um / self._contrast, self._contrast)
        )

    def imaged_as(self, pixel_um: float) -> Specimen:
        if self.index is not None:
            return self.compilable
        return self.finely_projected(pixel_um, math.ceil(pixel_um / self.pixel_um - 0.01))

    def to_table(self) -> dict[str, Any]:
        """The settings, without the maps."""
        return {name: value for name, value in super().to_table().items() if jnp.ndim(getattr(self, name)) < 2}

    def amounts(self, pixel_um: float) -> tuple[Value, Value]:
        optical_volume_um3 = self.mass * self.smooth_um.sum() * self.pixel_um**2
        return optical_volume_um3 / self._contrast, optical_volume_um3

    def totals(self, y_um: jax.Array, x_um: jax.Array, pitch_um: float) -> tuple[jax.Array, None]:
        opl_um = self.smooth_um + self.bump_gain * self.bumps_um + self._added_bumps_um()
        return self._placed(opl_um, y_um, x_um, pitch_um) * (self.mass / self.size**2), None

    def integrals(self, z_um: jax.Array, y_um: jax.Array, x_um: jax.Array, pitch_um: float) -> tuple[jax.Array, None]:
        """The smooth part sets the thickness, and the bumps make a column denser."""
        if self.index is None:  # A thin cell lies on the slide.
            return jnp.where(z_um > -1e-4, self.totals(y_um, x_um, pitch_um)[0], 0), None
        depth_um = self.extent.depth_um
        relative = self._placed(self.smooth_um / self.smooth_um.max(), y_um, x_um, pitch_um)
        thickness_um = depth_um * jnp.clip(relative, 0.01, 1)
        middle_um = self.adherent * (depth_um - thickness_um) / 2
        return self.totals(y_um, x_um, pitch_um)[0] * jnp.clip(0.5 + (z_um - middle_um) / thickness_um, 0, 1), None

    def masks(self, y_um: jax.Array, x_um: jax.Array, pitch_um: float) -> Masks:
        return {"cell": self._placed(self.depth_inside_um, y_um, x_um, 0.0) > 0}

    def _chance(self) -> dict[str, jax.Array]:
        return jax.tree.map(ndtr, seeded_normals(self.seed, waves=(2, 2), bumps=(2, ADDED_BUMPS)))

    def _placed(self, image: jax.Array, y_um: jax.Array, x_um: jax.Array, pitch_um: float) -> jax.Array:
        """One of the maps on the field's mesh. Stretching and both shears keep areas, and so dry mass."""
        y, x = (along_um / (self.size * self._radius_um) for along_um in turned(y_um, x_um, -self.rotation_deg))
        y, x = y * self.stretch**0.5, x / self.stretch**0.5
        (phase_y, phase_x), (pace_y, pace_x) = self._chance()["waves"]
        y += self.warp * phasor(phase_y + (0.4 + 0.4 * pace_y) * x).real
        x += self.warp * phasor(phase_x + (0.4 + 0.4 * pace_x) * y).real
        # Samples coarser than the map's own stand for the mean over a pixel.
        coarser = jnp.maximum((pitch_um / self.size / self.pixel_um) ** 2 - 1, 0)
        side = len(image)
        values = sample_at(blurred(image, coarser / 12), y * (side / 2) + side // 2, x * (side / 2) + side // 2)
        return jnp.where(y**2 + x**2 < 1, values, 0)

    def _added_bumps_um(self) -> jax.Array:
        """Like a `Cell`'s droplets, more of them where the cell is thick. They take their mass from the rest."""
        smooth_um, side = jnp.asarray(self.smooth_um), len(self.smooth_um)
        radius_um = jnp.sqrt((self.depth_inside_um > 0).sum().astype(float) / jnp.pi) * self.pixel_um
        running = jnp.cumsum(jnp.where(self.depth_inside_um > 0.3 * self.depth_inside_um.max(), smooth_um, 0).ravel())
        place, size = self._chance()["bumps"]
        pixels = jnp.divmod(jnp.searchsorted(running, place * running[-1]), side)
        centres_um = (jnp.stack([pixels[0], *pixels], axis=1) - side // 2).astype(float) * self.pixel_um
        width_um = (0.1 + 0.08 * size) * radius_um
        bumps = Bumps(centres_um, width_um, width_um, jnp.full(ADDED_BUMPS, self.bump_height * smooth_um.max()))
        added_um = bumps.shadows(
            bumps.peak_um[None, None], *centred_mesh_um((side, side), self.pixel_um), self.pixel_um
        )
        return added_um - smooth_um * added_um.sum() / smooth_um.sum()
