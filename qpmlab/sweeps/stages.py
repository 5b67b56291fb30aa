"""The compiled stages of the chain. Sweeps through the same microscope share them."""

import dataclasses
import functools
from typing import Any

import jax

from phantoms import Phantom
from qpmlab.sweeps.axes import Changes
from qpmlab.sweeps.settings import changed
from qpmlab.sweeps.solvers import solver
from qpmsim import Microscope, Plan


@dataclasses.dataclass(frozen=True)
class Compiled:
    """A microscope that is compiled in, with some of its settings changed. It is known by its values."""

    scope: Microscope = dataclasses.field(compare=False)
    values: str
    changes: Changes
    plan: Plan

    def at(self, traced: dict[str, Any]) -> Microscope:
        """Its plan covers every point, so none is checked again."""
        return changed(self.scope, dict(self.changes) | traced | {"plan": self.plan, "guarded": False})


@functools.partial(jax.jit, static_argnames=("scope", "lanes"))
def on_sensor(phantom: Phantom, traced: dict[str, Any], key: jax.Array, scope: Compiled, lanes: int) -> Any:
    """The light at each of `lanes` settings, and the camera's key."""

    def of_lane(traced: dict[str, Any]) -> Any:
        light, camera_key = scope.at(traced).on_sensor(phantom, jax.random.wrap_key_data(key))
        return light, jax.random.key_data(camera_key)

    return jax.vmap(of_lane, out_axes=(0, None), axis_size=lanes)(traced)


@functools.partial(jax.jit, static_argnames=("scope", "options"))
def solved(frames: jax.Array, traced: dict[str, Any], scope: Compiled, options: Changes) -> jax.Array:
    return solver(**dict(options))(frames, scope.at(traced))
