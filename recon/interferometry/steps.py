"""The phase steps and the lamp's gain in each frame, from the frames themselves.

Frame k is `gain_k · (a + Re(c · exp(-i · step_k)))`. With the right steps and gains, and only with those, three things
hold whatever the phase: `a` and `c` explain every frame; `a` is the mean of the two arms' intensities, of which `|c|`
gives one; and `a` is as smooth as the lamp. None of them needs the phase to cover a whole fringe.
Where fringes are many, a fourth helps against speckle: every phase is as common as any other.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from qpmsim.checks import Value
from qpmsim.tracing import array_module, is_traced, product
from recon.interferometry.samples import SAMPLES, Samples, sampled

INDEPENDENT_SAMPLES = 400
"""How many the samples count for against the priors: their errors are not all noise."""
ITERATIONS = 24
_TRUST = np.array([[1], [0.5]])
"""Defocus brightens a cell, so the third condition holds less well than the second."""


class Steps(NamedTuple):
    steps_deg: Float[Array, " frame"]
    gains: Float[Array, " frame"]
    """With a mean of 1."""


def fit_steps(frames: Float[Array, "frame y x"], nominal_deg: Value = None) -> Steps:
    """Nominal steps are kept, with equal gains, unless the frames clearly contradict them.

    Without nominal ones the first step is zero, and the sign of all is arbitrary. The result has no gradient.
    """
    samples = sampled(frames)
    if nominal_deg is None:
        return _without_nominal(samples)
    dtype = samples.light.dtype
    nominal = Steps(array_module(nominal_deg).asarray(nominal_deg, dtype), np.ones(len(frames), dtype))  # pyright: ignore[reportArgumentType]
    doubtful = _is_doubtful(samples, nominal.steps_deg)
    if is_traced(doubtful):
        return jax.lax.cond(doubtful, _from_nominal, lambda _, kept: kept, samples, nominal)
    return _from_nominal(samples, nominal) if doubtful else nominal  # Right steps compile no search.


def _is_doubtful(samples: Samples, nominal_deg: Value) -> Value:
    """Whether other steps could meet the first condition better. Three frames always meet it."""
    if len(nominal_deg) == 3:
        return True
    # Scaled to equal shot noise, the frames have no direction in which steps could be bent to suit it.
    xp = array_module(samples, nominal_deg)
    scale = 1 / xp.sqrt(xp.maximum(samples.light.mean(axis=1), 0) + 0.05)
    variances, condensed = _condensed(samples.light * scale[:, None])
    design = _design(xp.concatenate([xp.radians(nominal_deg), xp.log(scale)]))
    left = ((condensed - product(design.T, _regressed(design, condensed.T))) ** 2).sum()
    noise = xp.maximum(variances[:-3].mean(), 0) + 1e-6
    # A field of one phase cannot show steps, and one of few phases shows them poorly.
    margin = xp.where(variances[-3] > 5 * noise, 1.15, 4)
    return (variances[-2] > 20 * noise) & (left > margin * noise * (len(variances) - 3))


@jax.jit
def _from_nominal(samples: Samples, nominal: Steps) -> Steps:
    start = jnp.radians(jax.lax.stop_gradient(nominal.steps_deg))
    found, (before, after) = _search(samples, start[None], 0.25)
    fitted = _as_steps(found, found[: len(start)] - found[0] + start[0])
    if len(start) > 3:
        return fitted
    # Only the first condition is exact, so the second must be far better met.
    return jax.tree.map(lambda new, old: jnp.where(after[1] < 0.4 * before[1], new, old), fitted, nominal)


@jax.jit
def _without_nominal(samples: Samples) -> Steps:
    count = len(samples.light)
    rough, even = (
        _from_ellipse(samples.light),
        jnp.asarray(np.radians([360 / count, 55, 100])[:, None] * np.arange(count)),
    )
    starts = jnp.concatenate([jnp.stack([rough, even[0][jnp.argsort(jnp.argsort(rough))]]), even])
    found = _search(samples, starts, 10.0)[0]
    turns = jnp.diff(found[:count], prepend=found[0]) / (2 * jnp.pi)
    return _as_steps(found, 2 * jnp.pi * jnp.cumsum(turns - jnp.round(turns)))


def _search(samples: Samples, starts: Float[Array, "start frame"], doubt: float) -> tuple[jax.Array, jax.Array]:
    """The best descent from the starts, or one more from its steps with equal gains, if that is nearly as good.

    Defocus mimics a pattern of gains, so they are not fitted without need.
    """
    count = starts.shape[1]

    def attempt(best: tuple[jax.Array, jax.Array], task: tuple[jax.Array, jax.Array]) -> tuple[tuple, jax.Array]:
        start, tied = task
        found, (before, after) = _descend(
            samples, jnp.where(tied, best[0][:count], start), doubt, jnp.where(tied, 1e-4, 0.25)
        )
        # Steps that collapse onto one line can fit well, but give no phase.
        after *= jnp.where(jnp.abs(jnp.exp(2j * found[:count]).mean()) > 0.995, 10.0, 1.0)
        losses = jnp.log(after / best[1])
        # Out of focus the third condition fails whatever the steps, and then has no say.
        allowed = jnp.array([0.05, 0.3, jnp.where(best[1][2] > 3 * best[1][1], jnp.inf, 0.3)])
        as_good = (losses < allowed).all() & ~samples.moments.any()
        better = jnp.where(tied, as_good, losses @ jnp.array([count - 3.0, 1, 1]) < 0)
        return jax.tree.map(lambda new, old: jnp.where(better, new, old), (found, after), best), before

    tasks = jnp.concatenate([starts, starts[:1]]), jnp.arange(len(starts) + 1) == len(starts)
    (found, after), before = jax.lax.scan(attempt, (jnp.pad(starts[0], (0, count)), jnp.full(3, 1e9)), tasks)
    return found, jnp.stack([before[0], after])


def _as_steps(found: jax.Array, radians: jax.Array) -> Steps:
    gains = jnp.exp(found[len(radians) :])
    return Steps(jnp.degrees(radians), gains / gains.mean())


def _solve(matrix: jax.Array, right: jax.Array) -> jax.Array:
    """For normal equations, which may be singular."""
    xp = array_module(matrix, right)
    return xp.linalg.solve(matrix + xp.diag(1e-6 * xp.diag(matrix) + 1e-12), right)


def _regressed(terms: jax.Array, values: jax.Array) -> jax.Array:
    return _solve(product(terms, terms.T), product(terms, values.T))


def _from_ellipse(light: jax.Array) -> jax.Array:
    """Rough steps in any order: the pixels lie on an ellipse, around which they go with their phase."""
    pattern = light / light.mean(axis=0, keepdims=True)
    pattern -= pattern.mean(axis=1, keepdims=True)
    variances, axes = jnp.linalg.eigh(product(pattern, pattern.T) / SAMPLES)
    points = product(axes[:, -2:].T, pattern) / jnp.sqrt(variances[-2:, None] + 1e-12)
    centre = _regressed(jnp.concatenate([2 * points, jnp.ones((1, SAMPLES))]), (points**2).sum(axis=0))[:2]
    phase = jnp.arctan2(*(points - centre[:, None]))
    _, cosine, sine = _regressed(jnp.stack([jnp.ones_like(phase), jnp.cos(phase), jnp.sin(phase)]), light)
    return jnp.arctan2(sine, cosine)


def _design(values: jax.Array) -> Float[Array, "3 frame"]:
    xp = array_module(values)
    steps, log_gains = xp.split(values, 2)
    return xp.exp(log_gains)[None] * xp.stack([xp.ones_like(steps), xp.cos(steps), xp.sin(steps)])


def _condensed(light: jax.Array) -> tuple[jax.Array, jax.Array]:
    """The variances along the principal axes, and as few columns as frames that any fit misses as much as `light`."""
    xp = array_module(light)
    variances, axes = xp.linalg.eigh(product(light, light.T) / SAMPLES)
    return variances, axes * xp.sqrt(xp.maximum(variances, 0))[None]


def _distances(values: jax.Array, samples: Samples, weights: jax.Array) -> tuple[jax.Array, ...]:
    """How far the frames are from the first condition, each sample from the next two, and each region from the last.

    All are distances in the frames' own units, so that no choice of steps can shrink the noise.
    """
    design = _design(values)
    covariance = _solve(product(design, design.T), jnp.eye(3))
    fitting = product(covariance, design)
    mean, real, imaginary = product(fitting, samples.light)
    condensed = _condensed(samples.light)[1]
    unexplained = condensed - product(design.T, product(fitting, condensed))

    weighted = samples.lamp_terms * weights[1][None]
    lamp = product(_regressed(weighted, mean * weights[1]), samples.lamp_terms)
    beat, arm = (real**2 + imaginary**2) / lamp, mean - lamp / 2
    # Out of focus, the source's waves cast displaced images, whose mean loses contrast where the field changes.
    blur = (product(fitting[None, 1:], samples.slopes) ** 2).sum(axis=(0, 1)) / lamp
    balance, blurring = _regressed(jnp.stack([beat, blur]) * weights[:1], arm * weights[0])
    normal = jnp.stack([jnp.ones_like(mean), -2 * balance * real / lamp, -2 * balance * imaginary / lamp])
    reach = jnp.sqrt((normal * product(covariance, normal)).sum(axis=0))
    distances = jnp.stack(
        [(arm - balance * beat - blurring * blur) / reach, (mean - lamp) / jnp.sqrt(covariance[0, 0])]
    )

    to_field = jax.scipy.linalg.block_diag(jnp.ones((1, 1)), fitting[1:])[None]
    (ones, reals, imaginaries), (_, rr, ri), (_, _, ii) = product(
        product(to_field, samples.moments), to_field.mT
    ).transpose(1, 2, 0)
    first, second = jax.lax.rsqrt(ones * (rr + ii) + 1e-9), 1 / (rr + ii + 1e-9)
    return unexplained, distances, jnp.stack([first * reals, first * imaginaries, second * (rr - ii), second * 2 * ri])


def _weighted_rows(slopes: jax.Array, misses: jax.Array, weights: jax.Array) -> jax.Array:
    rows = jnp.concatenate([slopes, misses[..., None]], axis=-1) * jnp.broadcast_to(weights, misses.shape)[..., None]
    return rows.reshape(misses.size, -1)


def _descend(samples: Samples, steps: jax.Array, doubt: float, gain_doubt: jax.Array) -> tuple[jax.Array, jax.Array]:
    """Robust Gauss-Newton from steps known to within `doubt` radians, and equal gains to within `gain_doubt`.

    Gives the steps and log gains, and the three conditions' scatter at first and at last.
    """
    count = len(steps)
    start = jnp.pad(steps, (0, count))
    prior = jnp.repeat(jnp.array([doubt, gain_doubt]), count) ** -2.0

    def advance(state: tuple[jax.Array, jax.Array, jax.Array], moving: jax.Array) -> tuple[tuple, jax.Array]:
        values, weights, scales = state
        slopes, misses = jax.jacfwd(lambda at: (_distances(at, samples, weights),) * 2, has_aux=True)(values)
        unexplained, distances, harmonics = misses
        noise = jnp.sqrt((unexplained**2).sum() / max(count - 3, 1)) + 1e-3
        # The scale at which a third of a Cauchy weight is lost on average: a robust one that needs no sorting.
        for _ in range(3):
            lost = (distances**2 / (distances**2 + scales[:, None] ** 2)).mean(axis=1)
            scales = jnp.maximum(scales * jnp.sqrt(3 * lost), 1e-3)
        weights = jax.lax.rsqrt(1 + (distances / (2 * scales[:, None])) ** 2)
        factors = (
            INDEPENDENT_SAMPLES**0.5 / noise,
            (INDEPENDENT_SAMPLES / SAMPLES) ** 0.5 * weights * _TRUST / scales[:, None],
            1 / (0.003 + harmonics.std(axis=1).max() + 0.2 * jnp.abs(harmonics).mean()),
        )
        rows = jnp.concatenate(list(map(_weighted_rows, slopes, misses, factors)))
        normal = product(rows[:, :-1].T, rows)
        step = -jnp.nan_to_num(_solve(normal[:, :-1] + jnp.diag(prior), normal[:, -1] + prior * (values - start)))
        step *= moving * jnp.minimum(1, 0.3 / (jnp.abs(step).max() + 1e-9))
        return (values + step, weights, scales), jnp.append(noise, scales)

    # The first few passes only settle the weights, which gives the scatter that the start leaves.
    moving = jnp.arange(ITERATIONS + 3) >= 3
    state = start, jnp.ones((2, SAMPLES)), jnp.full(2, 0.03)
    (values, _, _), scatter = jax.lax.scan(advance, state, moving.astype(float))
    return values, scatter[np.array([3, -1])]
