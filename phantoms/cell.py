"""A cell with a nucleus and organelles, from a floating sphere to a spread one."""

import math
from typing import ClassVar, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.special import ndtr

from phantoms.anatomy import Anatomy, Membrane, Organelles, fullness, taper
from phantoms.phantom import ANGLE_DEG, BUMP_HEIGHT, Masks, Phantom, parse_seed, seeded_normals
from phantoms.shapes import HARMONICS, Lump, mean_square, shadow_area_um2
from qpmsim.checks import MICROMETRES, Number, Value
from qpmsim.settings import setting
from qpmsim.specimens import INDEX, Extent


class Organelle(NamedTuple):
    most: int
    beads: int
    """How many bumps in a row make one."""
    width: float
    height: float
    """Of each bump, in units of the cell's `bump_width` and `bump_height`."""


ORGANELLES = {
    "nucleoli": Organelle(most=5, beads=1, width=2.0, height=1.0),
    "droplets": Organelle(most=24, beads=1, width=0.9, height=1.0),
    "mitochondria": Organelle(most=20, beads=5, width=0.65, height=0.3),
    "granules": Organelle(most=127, beads=1, width=1.3, height=0.5),
}
_KIND, _NUMBER, _BEAD = np.array(
    [(kind, *place) for kind, organelle in enumerate(ORGANELLES.values()) for place in np.ndindex(organelle[:2])]
).T

_ORDERS = np.arange(HARMONICS)
_RUFFLES = np.where(_ORDERS >= 2, np.maximum(_ORDERS, 3) ** -1.6, 0)
_CRINKLES = (_ORDERS >= 4) * 1.0
# For one to four lobes, the cosine series of as many smooth notches of depth 1.
_NOTCHES = [
    np.fft.rfft(np.cos(lobes * np.arange(32) * np.pi / 32) ** (2 * (8 // lobes))).real[:HARMONICS] / 16
    for lobes in range(1, 5)
] * np.where(_ORDERS == 0, 0.5, 1)


class Form(NamedTuple):
    """The settings that change as a cell lives."""

    diameter_um: Value
    height_um: Value
    elongation: Value
    spread: Value
    ruffle: Value
    furrow: Value = 0.0

    @property
    def volume_um3(self) -> Value:
        return math.pi / 6 * self.diameter_um**2 * self.height_um * fullness(self.spread, self.furrow)


class Cell(Phantom):
    kind: ClassVar[str] = "cell"

    diameter_um: Value = setting(Number(1, 200, MICROMETRES), 14.0)
    """Of the circle with the footprint's area."""
    index: Value = setting(INDEX, 1.36)
    """The mean over the cell, so organelles move dry mass about but add none."""
    height_um: Value = setting(Number(0.1, 200, MICROMETRES), None)
    elongation: Value = setting(Number(1, 10, "it is the long axis over the short"), 1.0)
    rotation_deg: Value = setting(ANGLE_DEG, 0.0)
    spread: Value = setting(Number(-0.15, 1), 0.0)
    ruffle: Value = setting(Number(0, 0.6), 0.0)
    nucleus_size: Value = setting(Number(0, 0.9, "it is a share of the cell body's diameter"), 0.6)
    nucleus_contrast: Value = setting(Number(-0.1, 0.1, "it is the nucleus's index less the cytoplasm's"), -0.004)
    nucleus_offset: Value = setting(Number(0, 1), 0.3)
    nucleus_lobes: Value = setting(Number(1, 4), 1.0)
    nucleus_indent: Value = setting(Number(0, 0.6), 0.0)
    nucleus_bumpiness: Value = setting(Number(0, 0.3), 0.0)
    nucleoli: Value = setting(Number(0, ORGANELLES["nucleoli"].most), 2.0)
    droplets: Value = setting(Number(0, ORGANELLES["droplets"].most), 8.0)
    mitochondria: Value = setting(Number(0, ORGANELLES["mitochondria"].most), 12.0)
    granules: Value = setting(Number(0, ORGANELLES["granules"].most), 100.0)
    bump_height: Value = setting(BUMP_HEIGHT, 0.07)
    bump_width: Value = setting(Number(0.02, 0.12, "it is a share of the cell's diameter"), 0.06)
    seed: Value = setting(parse_seed, 0)

    @property
    def stage(self) -> str:
        return "interphase"

    @property
    def form(self) -> Form:
        return self._given_form

    @property
    def _given_form(self) -> Form:
        height_um = self.height_um
        if height_um is None:
            height_um = self.diameter_um / self.elongation**0.5 / (1 + 6 * self.spread * (self.spread > 0))
        return Form(self.diameter_um, height_um, self.elongation, self.spread, self.ruffle)

    @property
    def extent(self) -> Extent:
        form = self.form
        width_um = form.diameter_um * form.elongation**0.5 * (1 + form.ruffle + form.furrow)
        return Extent(width_um, form.height_um, abs(self.index - self.medium_index) + abs(self.nucleus_contrast))

    def amounts(self, pixel_um: float = 0.0) -> tuple[Value, Value]:
        return self.form.volume_um3, self._given_form.volume_um3 * (self.index - self.medium_index)

    def integrals(self, z_um: jax.Array, y_um: jax.Array, x_um: jax.Array, pitch_um: float) -> tuple[jax.Array, None]:
        return self.anatomy().opl_um(z_um, y_um, x_um, pitch_um), None

    def totals(self, y_um: jax.Array, x_um: jax.Array, pitch_um: float) -> tuple[jax.Array, None]:
        return self.anatomy().opl_um(1e3, y_um, x_um, pitch_um), None

    def masks(self, y_um: jax.Array, x_um: jax.Array, pitch_um: float) -> Masks:
        return self.anatomy().masks(y_um, x_um, pitch_um)

    def anatomy(self) -> Anatomy:
        return self._anatomy(self._chance())

    def _chance(self, **more: tuple[int, ...]) -> dict[str, jax.Array]:
        organelles = sum(organelle.most for organelle in ORGANELLES.values())
        return seeded_normals(self.seed, outlines=(2, 2, HARMONICS), offset=(2,), organelles=(organelles, 8), **more)

    def _anatomy(self, chance: dict[str, jax.Array]) -> Anatomy:
        form, circle = self.form, np.eye(2, HARMONICS) * [[1], [0]]
        outline = circle + form.ruffle * _within_one(chance["outlines"][0], _RUFFLES)
        axes = jnp.stack([form.elongation**-0.5, form.elongation**0.5]) / jnp.sqrt(mean_square(outline))
        radii_um = jnp.concatenate([jnp.reshape(form.height_um, 1), form.diameter_um * axes]) / 2
        membrane = Membrane(Lump(radii_um, outline), form.spread, form.furrow)

        # The body is the part of a spread cell that is thick enough for a nucleus.
        body = jax.lax.rsqrt(1 + 0.75 * jnp.maximum(taper(form.spread), 0))
        room_um = radii_um * jnp.stack([1.0, body, body]) * (1 - 0.7 * form.ruffle * jnp.array([0.0, 1, 1]))
        lobing = jnp.maximum(1 - jnp.abs(self.nucleus_lobes - jnp.arange(1.0, 5)), 0)
        notches = (lobing[:, None] * np.array(_NOTCHES)).sum(axis=0)
        crinkles = _within_one(chance["outlines"][1], _CRINKLES) - circle / 2
        nucleus = Lump(
            room_um * jnp.maximum(self.nucleus_size, 1e-4) * jnp.stack([1.0, 1.0, form.elongation**-0.3]),
            (circle + self.nucleus_bumpiness * crinkles).at[0].add(-self.nucleus_indent * notches),
        )
        at_um = room_um[1:] * self.nucleus_offset * (0.95 - self.nucleus_size) * unit(chance["offset"])

        organelles = self._organelles(chance["organelles"], membrane, jnp.minimum(1.5 * body, 1), nucleus, at_um)
        return Anatomy(
            membrane, nucleus, at_um, self.nucleus_contrast, organelles, self.amounts()[1], self.rotation_deg
        )

    def _organelles(
        self, chance: jax.Array, membrane: Membrane, reach: Value, nucleus: Lump, nucleus_at_um: jax.Array
    ) -> Organelles:
        """All kinds are placed at once, a row for each bump, because that compiles several times faster."""
        names = np.array(list(ORGANELLES))[_KIND]
        _, beads, width, height = np.array(list(ORGANELLES.values()))[_KIND].T
        chance, granule, nucleolus = chance[np.cumsum(_BEAD == 0) - 1], names == "granules", names == "nucleoli"
        direction, heading, strength = unit(chance[:, :3]), unit(chance[:, 3:6]), jnp.tanh(chance[:, 6])

        inner = jnp.where(granule | nucleolus, 0, jnp.minimum(self.nucleus_size, 0.8))
        radius = jnp.cbrt(inner**3 + ndtr(chance[:, 7]) * (0.85**3 - inner**3))
        # Beads run along the shell that they start on, so a row of them stays in the cytoplasm.
        steps = 1.7 * (_BEAD - beads // 2) * width * self.bump_width / radius
        points = unit(direction + steps[:, None] * heading) * radius[:, None]
        core = 0.75 * (1 - self.nucleus_indent) * nucleus.radii_um.at[0].set(self.nucleus_size)
        in_nucleus = points * core[None] + jnp.pad(nucleus_at_um, (1, 0))[None]
        places = jnp.where(nucleolus[:, None], in_nucleus, membrane.carry(points, reach))

        nucleoli = self.nucleoli * jnp.minimum(self.nucleus_size / 0.2, 1)
        counts = jnp.stack([nucleoli, self.droplets, self.mitochondria, self.granules])
        present = jnp.clip(counts[np.array(_KIND)] - _NUMBER.astype(float), 0, 1)
        height = height * present * jnp.where(granule, 0.4 + 0.9 * strength, 1)  # A third of granules are hollows.
        width_um = width * self.bump_width * (1 + 0.3 * heading[:, 0]) * self._sphere_um
        peak_um = height * self.bump_height * self._sphere_um * (self.index - self.medium_index)
        # However tall and wide they are, the bumps leave the cytoplasm half of the mass.
        taken = (peak_um * shadow_area_um2(width_um)).sum() / (self.amounts()[1] + 1e-20)
        peak_um /= jnp.maximum(2 * taken, 1)
        return Organelles(places, width_um, peak_um, names)

    @property
    def _sphere_um(self) -> Value:
        """The diameter of the cell as a sphere. Organelles scale with it, so they stay the same as it rounds up."""
        return (6 / math.pi * self._given_form.volume_um3) ** (1 / 3)


def unit(vectors: jax.Array) -> jax.Array:
    return vectors * jax.lax.rsqrt((vectors**2).sum(axis=-1, keepdims=True))


def _within_one(normals: jax.Array, weights: np.ndarray) -> jax.Array:
    """The terms of a random Fourier series that stays within ±1."""
    terms = normals * weights[None]
    return terms / jnp.sqrt((terms**2).sum(axis=0)).sum()
