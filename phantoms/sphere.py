"""A homogeneous sphere."""

import jax
import jax.numpy as jnp

from qpmsim.settings import MICROMETRES, Number, Value, setting
from qpmsim.specimens import FIELD_SHAPE, INDEX, Body, Extent


class Sphere(Body):
    diameter_um: Value = setting(Number(0.01, 200, MICROMETRES))
    index: Value = setting(INDEX)
    medium_index: Value = setting(INDEX, 1.335)
    shape: tuple[int, int] | None = setting(FIELD_SHAPE, None, static=True)
    centre_um: Value = setting(Number(shape=(2,)), (0.0, 0.0))
    absorption_per_um: Value = setting(Number(0), 0.0)

    @property
    def extent(self) -> Extent:
        return Extent(self.diameter_um, self.diameter_um, abs(self.index - self.medium_index))

    def integrals(
        self, z_um: jax.Array, y_um: jax.Array, x_um: jax.Array, pitch_um: float
    ) -> tuple[jax.Array, jax.Array]:
        radius_um = self.diameter_um / 2
        off_axis = y_um**2 + x_um**2
        square = radius_um**2 - off_axis  # Of the half chord.
        # How far `square` varies each way across a pixel; the floor keeps the difference below precise.
        spread = pitch_um * jnp.sqrt(off_axis + (radius_um / 8) ** 2)
        outer, inner = (_chord_integral(square + side * spread, jnp.abs(z_um)) for side in (1, -1))
        inside_um = jnp.sign(z_um) * (outer - inner) / (2 * spread)
        return inside_um * (self.index - self.medium_index), inside_um * self.absorption_per_um


def _chord_integral(square: jax.Array, limit: jax.Array) -> jax.Array:
    """The antiderivative of `min(sqrt(square), limit)`. Its differences anti-alias, with a finite slope."""
    within = jnp.clip(square, 1e-12, jnp.maximum(limit**2, 1e-12))
    return 2 / 3 * within * jnp.sqrt(within) + limit * jnp.maximum(square - limit**2, 0)
