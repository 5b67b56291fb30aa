"""The flipping module, which puts two defocused images side by side on one sensor."""

import functools

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from qpmsim.checks import MICROMETRES, Number, Value
from qpmsim.errors import InputError
from qpmsim.resample import moved_back, sample_at, turned
from qpmsim.settings import Settings, setting
from qpmsim.specimens import centred_mesh_um


class FlippingModule(Settings):
    """The first plane fills the left half. The second is turned, shifted, and mirrored into the right half."""

    shift_um: Value = setting(Number(-50, 50, MICROMETRES, shape=(2,)), (0.0, 0.0))
    rotation_deg: Value = setting(Number(-10, 10), 0.0)
    """About the middle of the field, from +x toward +y."""

    def join(self, planes: Float[Array, "2 y x"], pixel_um: float) -> Float[Array, "1 y 2*x"]:
        y, x = centred_mesh_um(planes.shape[1:], 1.0)
        shift = self.shift_um / pixel_um
        y, x = turned(y - shift[0], x - shift[1], -self.rotation_deg)
        moved = sample_at(planes[1], y + planes.shape[1] // 2, x + planes.shape[2] // 2)
        return jnp.concatenate([planes[0], moved[:, ::-1]], axis=1)[None]

    @functools.partial(jax.jit, static_argnames="pixel_um")
    def split(self, sensor: Float[Array, "1 y 2*x"], pixel_um: float) -> Float[Array, "2 y x"]:
        """Undo `join`. The second plane is NaN where it missed the sensor."""
        if sensor.shape[0] != 1 or sensor.shape[2] % 2:
            raise InputError(
                f"with [flipping] a recording is one frame of even width, but this is {sensor.shape[0]} "
                f"of width {sensor.shape[2]}"
            )
        first, mirrored = jnp.split(sensor[0], 2, axis=1)
        return jnp.stack([first, moved_back(mirrored[:, ::-1], self.shift_um / pixel_um, self.rotation_deg)])
