"""What an acquisition can tell at best, and choosing its settings by gradient."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import jax
import jax.flatten_util
import jax.numpy as jnp
import numpy as np
import scipy

import phantoms
from qpmlab.sweeps.settings import changed, find_setting, is_static, known_settings, value_at
from qpmlab.sweeps.solvers import solver
from qpmsim import InputError, Microscope, Plan
from qpmsim.checks import Number, Value
from qpmsim.progress import progress
from qpmsim.units import REFRACTIVE_INCREMENT_UM3_PER_PG

DRAWS, FRESH_DRAWS = 3, 12
"""Of noise: to descend on, and to judge the outcome."""


class Bound(NamedTuple):
    """Standard deviations."""

    dry_mass_pg: Value
    radius_um: Value
    index: Value  # pyright: ignore[reportIncompatibleMethodOverride]


class Design(NamedTuple):
    scope: Microscope
    before: float
    after: float
    """The bound, or the solver's rms error in micrometres, on noise that the search did not see."""


def cramer_rao(scope: Microscope, sphere: phantoms.Sphere, photons: Value = None) -> Bound:
    """The least scatter of any unbiased estimate from one recording, when a sphere's size and index are both unknown.

    `photons` is a pixel's budget over all the frames; by default the camera's, with its read noise.
    It works under `jit` and `grad`.
    """
    if not isinstance(sphere, phantoms.Sphere) or sphere.inclusions is not None:
        raise InputError("the bound is for a plain sphere")
    if photons is None and scope.camera is None:
        raise InputError("the bound needs `photons`, or a microscope with a [camera]")
    each = (
        scope.camera.photons
        if photons is None and scope.camera
        else Number(1e-3)("photons", photons) / scope.frame_count
    )
    return _bound(scope.planned_for(sphere), sphere, each, 0.0 if scope.camera is None else scope.camera.read_noise_e)


@jax.jit
def _bound(scope: Microscope, sphere: phantoms.Sphere, photons: Value, read_noise_e: Value) -> Bound:
    contrast = sphere.index - sphere.medium_index

    def frames(logs: jax.Array) -> jax.Array:
        """At factors on the mass and the radius, whose effects are unlike enough for single precision."""
        index = sphere.medium_index + contrast * jnp.exp(logs[0] - 3 * logs[1])
        return scope.image(sphere.replace(diameter_um=sphere.diameter_um * jnp.exp(logs[1]), index=index)).ravel()

    light, slopes = jax.vmap(lambda way: jax.jvp(frames, (jnp.zeros(2),), (way,)), out_axes=(None, 0))(jnp.eye(2))
    weights = photons**2 / (photons * jnp.maximum(light, 1e-3) + read_noise_e**2)
    covariance = jnp.linalg.inv(jnp.matmul(slopes * weights[None], slopes.T, precision="highest"))
    mass_pg = math.pi / 6 * sphere.diameter_um**3 * contrast / REFRACTIVE_INCREMENT_UM3_PER_PG
    ways = jnp.array([[mass_pg, 0], [0, sphere.diameter_um / 2], [contrast, -3 * contrast]])
    return Bound(*jnp.sqrt(jnp.einsum("ai,ij,aj->a", ways, covariance, ways, precision="highest")))


def optimise(
    scope: Microscope,
    phantom: phantoms.Phantom,
    vary: Mapping[str, Sequence[float]],
    objective: str | Callable[..., Any] = "dry_mass_pg",
    *,
    steps: int = 30,
    seed: int = 0,
    verbose: bool = False,
) -> Design:
    """The microscope with each setting in `vary` at its best between two bounds. The frames and their light stay.

    The `objective` is a field of `Bound`, or a solver whose error is to be least: a built-in one's name, or a function
    of frames and a microscope that JAX can differentiate. The search is local, from the microscope as it is.
    """
    if scope.camera is None:
        raise InputError("a design is for a photon budget, so the microscope needs a [camera]")
    known = known_settings(phantom, scope, ())
    bounds = {_designable(name, known): np.sort(Number(shape=(2,))(name, ends)) for name, ends in vary.items()}
    if not bounds or any(low == high for low, high in bounds.values()):
        raise InputError("give a setting to vary, with two different bounds")
    starts = {path: np.asarray(_current(scope, path), float) for path in bounds}
    shares, unflatten = jax.flatten_util.ravel_pytree(
        {path: (starts[path] - low) / (high - low) for path, (low, high) in bounds.items()}
    )

    def values(shares: Value) -> dict[str, Value]:
        return {path: bounds[path][0] + share * np.ptp(bounds[path]) for path, share in unflatten(shares).items()}

    planned = scope.replace(plan=Plan.tight())
    for end in (0, 1):
        extreme = changed(planned, {path: np.full_like(starts[path], ends[end]) for path, ends in bounds.items()})
        planned = planned.replace(plan=extreme.planned_for(phantom).plan)
    error = _error_of(objective, phantom)
    slope = jax.jit(jax.value_and_grad(lambda shares, key: jnp.log(error(changed(planned, values(shares)), key))))
    keys = jax.random.split(jax.random.key(seed), DRAWS + FRESH_DRAWS)
    drawn, fresh = (keys[:1], keys[:1]) if objective in Bound._fields else (keys[:DRAWS], keys[DRAWS:])

    def mean_over(keys: jax.Array, shares: np.ndarray) -> tuple[float, np.ndarray]:
        found = [slope(np.asarray(shares, np.float32), key) for key in keys]
        return float(np.mean([each[0] for each in found])), np.mean([each[1] for each in found], axis=0, dtype=float)

    with progress(steps := int(Number(1, 10_000, whole=True)("steps", steps)), 0, "steps at most", verbose) as reach:
        taken = iter(range(1, steps + 1))
        best = scipy.optimize.minimize(
            lambda shares: mean_over(drawn, shares),
            np.clip(shares, 0, 1),
            jac=True,
            method="L-BFGS-B",
            bounds=[(0, 1)] * len(shares),
            callback=lambda _: reach(next(taken, steps)),
            options={"maxiter": steps, "maxfun": 2 * steps, "ftol": 1e-4},
        ).x
    before, after = (math.exp(mean_over(fresh, np.asarray(each))[0]) for each in (shares, best))
    if not np.isfinite([before, after]).all():
        raise InputError(
            "the objective is not finite here, so the frames tell nothing of it; start from other settings"
        )
    return Design(
        changed(scope, {path: np.asarray(each, float).round(4) for path, each in values(best).items()}), before, after
    )


def _designable(name: str, known: Mapping[str, Any]) -> str:
    setting = find_setting(name, known)
    if setting.owner != "microscope" or setting.stage != "optics" or is_static(setting.path):
        raise InputError(f"`{name}` cannot be designed; vary the optics, such as defocus_um, coherence or steps_deg")
    return setting.path


def _current(scope: Microscope, path: str) -> Value:
    return value_at(scope, path) if "." in path else getattr(scope, path)


def _error_of(objective: str | Callable[..., Any], phantom: Any) -> Callable[[Microscope, jax.Array], jax.Array]:
    if objective in Bound._fields:
        return lambda scope, key: getattr(cramer_rao(scope, phantom), str(objective))
    solve = solver(objective)

    def rmse_um(scope: Microscope, key: jax.Array) -> jax.Array:
        opl_um = solve(scope.record(phantom, key), scope)
        true_um = phantom.truth(scope.pixel_um, opl_um.shape).opl_um
        return jnp.sqrt(jnp.mean((jnp.where(jnp.isnan(opl_um), 0, opl_um) - true_um) ** 2))

    return rmse_um
