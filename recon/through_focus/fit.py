"""The OPL, absorption and focus that explain the frames through the full model of a thin specimen.

A linear estimate with a flat background is the start. Each round then sets the priors from the map so far, descends
on the stand-in model, and takes that model's error and a step in focus from the exact one.
"""

import functools
import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Complex, Float

from qpmsim import Plan
from qpmsim.checks import Value
from qpmsim.fastmath import phasor, power, scaled
from qpmsim.optics.fourier import fast_length
from qpmsim.optics.layout import source_for
from qpmsim.optics.pupil import Optics
from qpmsim.resample import blurred, half_mesh
from recon.minimise import minimise, shift_of_minimum
from recon.radial import looked_up, tabulated_radii
from recon.through_focus.flat_background import PINNED_PER_UM, WEAKEST, coarse_height, pins_for
from recon.through_focus.forward import Frames, Grid, StandIn, exact_frames
from recon.through_focus.placement import placement
from recon.through_focus.transfer import Transfer, weak_transfer

ROUNDS = 5
STEPS = 12
"""Gradients evaluated in a round."""
LEAST_LOSS_UM = 0.025
"""The amplitude loss allowed to any specimen, as an rms over a square micrometre. More is allowed if it shows."""
CURVATURE_COST = 28.0
"""In log-likelihood, for each unit of the OPL's Laplacian over a square micrometre. Being linear, it spares rims."""
SMOOTH_PER_UM = 0.012
"""Below this Laplacian the cost rises faster, so that smooth cells are left with little noise."""


class Fit(NamedTuple):
    opl_um: Float[Array, "y x"]
    linear_um: Float[Array, "y x"]
    """An estimate that assumes nothing about the specimen's sign."""
    focus_um: jax.Array
    """To add to the microscope's."""
    shifts_um: Float[Array, "plane 2"]
    """What registration had left."""
    misfit: jax.Array
    """The rms residual over the noise."""


class _Data(NamedTuple):
    light: Frames
    seen: Float[Array, "y x"]
    noise: jax.Array
    sign: Value


class _Weights(NamedTuple):
    """The roots of the weights on each kind of residual."""

    light: Frames
    height: Float[Array, "y x"]
    curvature: Float[Array, "y x"]
    loss: Float[Array, "fy half"]


class _State(NamedTuple):
    spectra: Complex[Array, "2 fy half"]
    """Of the OPL and of the amplitude loss."""
    focus_um: jax.Array
    shifts_um: Float[Array, "plane 2"]
    error: Frames
    """The exact model less the stand-in."""
    loss_power: jax.Array
    residual: jax.Array


@functools.partial(jax.jit, static_argnames=("pixel_um", "plan"))
def fit(
    light: Frames, trusted: jax.Array, noise: jax.Array, optics: Optics, sign: Value, pixel_um: float, plan: Plan
) -> Fit:
    """`sign` is that of the specimen on its flat background, or 0 if it has no such background."""
    # The specimen goes on beyond the border, where it is fitted too.
    margin_px = (1.25 * plan.blur_um * (1 + plan.coherence) + 6) / pixel_um
    height, width = trusted.shape
    source = source_for(plan, plan.blur_um, 0.12, 16)
    grid = Grid((fast_length(height + margin_px), fast_length(width + margin_px)), pixel_um, source)
    margins = (0, grid.shape[0] - height), (0, grid.shape[1] - width)
    seen = jnp.pad(trusted.astype(float), margins)
    light = jnp.pad(light, ((0, 0), *margins)) * seen[None]
    light /= light.sum(axis=(1, 2), keepdims=True) / seen.sum()
    lamp, coverage = jax.vmap(blurred, (0, None))(jnp.stack([light.mean(axis=0), seen]), (12 / pixel_um) ** 2)
    light = jnp.where(seen[None] > 0, light * (coverage / jnp.maximum(lamp, 1e-6))[None], 1)
    found = _solved(_Data(light, seen, noise, jnp.asarray(sign, float)), optics, grid, plan.blur_um)
    return found._replace(opl_um=found.opl_um[:height, :width], linear_um=found.linear_um[:height, :width])


@functools.partial(jax.custom_jvp, nondiff_argnums=(2, 3))
def _solved(data: _Data, optics: Optics, grid: Grid, blur_um: float) -> Fit:
    return _solve(data, optics, grid, blur_um)[0]


@_solved.defjvp
def _solved_jvp(grid: Grid, blur_um: float, primals: tuple, tangents: tuple) -> tuple[Fit, Fit]:
    """How the last round's minimum moves, with its weights and the focus held."""
    data, optics = primals
    found, state, weights, kept = _solve(data, optics, grid, blur_um)
    model, size = StandIn.of(optics.refocused(state.focus_um), grid), 2 * state.spectra.size

    def residuals(step: jax.Array, data: _Data, optics: Optics) -> list[jax.Array]:
        spectra = state.spectra + _whitened(step, model, weights, state.residual, grid)
        return _residuals(spectra, StandIn.of(optics.refocused(state.focus_um), grid), state, data, weights, grid)

    disturbance = jax.jvp(functools.partial(residuals, jnp.zeros(size)), primals, tangents)[1]
    step = shift_of_minimum(lambda step: residuals(step, data, optics), size, disturbance)
    change_um = kept * grid.image(_whitened(step, model, weights, state.residual, grid)[0])
    return found, jax.tree.map(jnp.zeros_like, found)._replace(opl_um=change_um)


def _solve(data: _Data, optics: Optics, grid: Grid, blur_um: float) -> tuple[Fit, _State, _Weights, jax.Array]:
    state, linear_um, surely_empty = _start(data, optics, grid, blur_um)

    def improve(state: _State, _: None) -> tuple[_State, tuple[_Weights, jax.Array]]:
        model = StandIn.of(optics.refocused(state.focus_um), grid)
        weights, empty = _weights(state, data, optics, surely_empty, grid)

        def stepped(step: jax.Array) -> jax.Array:
            return state.spectra + _whitened(step, model, weights, state.residual, grid)

        step = minimise(
            lambda step: _residuals(stepped(step), model, state, data, weights, grid), 2 * state.spectra.size, STEPS
        )
        return _checked(state._replace(spectra=stepped(step)), model, data, optics, grid), (weights, empty)

    state, history = jax.lax.scan(improve, state, length=ROUNDS)
    weights, empty = jax.tree.map(lambda rounds: rounds[-1], history)
    # Far from any cell, what the pins have left is noise.
    kept = 1 - _far_from_cells(empty, grid)
    found = Fit(
        kept * grid.image(state.spectra[0]), linear_um, state.focus_um, state.shifts_um, state.residual / data.noise
    )
    return found, state, weights, kept


def _start(data: _Data, optics: Optics, grid: Grid, blur_um: float) -> tuple[_State, jax.Array, jax.Array]:
    """Also the linear estimate, and the background that later rounds may not give up."""
    transfer = Transfer(
        *looked_up(jnp.stack(weak_transfer(optics, tabulated_radii(optics))), optics, grid.radius_per_um)
    )
    contrast = jnp.fft.rfft2(data.light - 1)
    filters = transfer.without_loss((data.noise * grid.pixel_um / LEAST_LOSS_UM) ** 2 / _loss_spectrum(grid))
    matched, gain = scaled(contrast, filters).sum(axis=0), (filters * transfer.opl).sum(axis=0)
    k_square = (2 * jnp.pi * grid.radius_per_um) ** 2
    laplacian = scaled(matched, k_square / (gain + 1e-3 * _leverage(optics) * k_square**2 + 1e-20))

    sign, noise = jnp.where(data.sign < 0, -1.0, 1.0), _laplacian_noise(data.noise, optics, grid, 0.0007)
    contrast_square = ((data.light - 1) ** 2).mean(axis=0).sum() / data.seen.sum()
    least_um = 0.001 + 0.06 * jnp.minimum(contrast_square, 0.1)  # The linear model's own error.
    flat, first, kept = coarse_height(
        scaled(laplacian, sign), data.seen, noise, least_um, jnp.abs(data.sign), grid, blur_um
    )
    flat_um, first_um = grid.image(jnp.stack([flat, first]))
    empty = jnp.abs(data.sign) * pins_for(flat_um, data.seen, noise, grid.pixel_um, 1.0, 2 * least_um, 1.0).empty
    surely_empty = _far_from_cells(empty, grid)

    detail = scaled(matched, (1 - kept) ** 2 / (gain + k_square * (100 * data.noise * grid.pixel_um) ** 2 + 1e-9))
    unexplained = contrast - scaled(matched[None], transfer.opl / (gain + 1e-9)[None])
    loss = scaled(scaled(unexplained, transfer.loss).sum(axis=0), 1 / ((transfer.loss**2).sum(axis=0) + 1e-3))
    spectra = jnp.stack([scaled(flat, sign) + detail, 0 * flat])
    residual = jnp.maximum(data.noise, 0.2 * jnp.sqrt(contrast_square))
    state = _State(
        spectra, jnp.zeros(()), jnp.zeros((len(data.light), 2)), 0 * data.light, _loss_power(loss, data, grid), residual
    )
    return state, sign * first_um, surely_empty


def _far_from_cells(empty: jax.Array, grid: Grid) -> jax.Array:
    return jnp.clip(blurred(empty, (1.5 / grid.pixel_um) ** 2), 0, 1) ** 4


def _leverage(optics: Optics) -> jax.Array:
    """The squared contrast, over all planes, for a unit of the OPL's Laplacian."""
    return len(optics.planes_um) * optics.planes_um.var() / optics.immersion_index**2


def _laplacian_noise(noise: jax.Array, optics: Optics, grid: Grid, least: float) -> jax.Array:
    return jnp.sqrt((noise * grid.pixel_um) ** 2 / _leverage(optics) + least**2)


def _loss_spectrum(grid: Grid) -> jax.Array:
    """Absorption is free where it could be the lamp's unevenness, and unlikely in fine detail."""
    return (1 + (0.1 / (grid.radius_per_um + 1e-3)) ** 2) ** 2 / (1 + (grid.radius_per_um / 0.25) ** 2)


def _loss_power(loss: jax.Array, data: _Data, grid: Grid) -> jax.Array:
    """The variance a pixel to allow next, from what the loss has at the scale of cells."""
    band = ((grid.radius_per_um > 0.03) & (grid.radius_per_um < 0.12)).astype(float)
    found = (band * power(loss) / _loss_spectrum(grid)).sum() / (band.sum() + 1) / data.seen.sum()
    return (LEAST_LOSS_UM / grid.pixel_um) ** 2 + found


def _laplacian(image: jax.Array) -> jax.Array:
    return sum(jnp.roll(image, shift, axis) for shift in (-1, 1) for axis in (0, 1)) - 4 * image


def _weights(
    state: _State, data: _Data, optics: Optics, surely_empty: jax.Array, grid: Grid
) -> tuple[_Weights, jax.Array]:
    opl_um, pixel_um = grid.image(state.spectra[0]), grid.pixel_um
    noise = _laplacian_noise(state.residual, optics, grid, 0.00035)
    pins = pins_for(data.sign * opl_um, data.seen, noise, pixel_um, 0.5, 0.001, 0.5)
    empty = jnp.abs(data.sign) * jnp.maximum(pins.empty, surely_empty)
    height = PINNED_PER_UM**4 / noise**2 * empty * (0.3 + 0.7 * data.seen) + WEAKEST
    curvature = jnp.sqrt(jnp.maximum(blurred(_laplacian(opl_um) ** 2, 2.0**2), 0) / pixel_um**4 + 0.002**2)
    weights = _Weights(
        light=data.seen[None] * jax.lax.rsqrt(jnp.maximum(data.light, 0.3)) / state.residual,
        height=jnp.sqrt(height) * pixel_um,
        curvature=jnp.sqrt(CURVATURE_COST / curvature * (1 + SMOOTH_PER_UM / curvature)) / pixel_um,
        loss=jax.lax.rsqrt(state.loss_power * _loss_spectrum(grid)),
    )
    return weights, empty


def _whitened(step: jax.Array, model: StandIn, weights: _Weights, noise: jax.Array, grid: Grid) -> jax.Array:
    """A change of the spectra, from coordinates in which a weak specimen's Hessian would be the identity."""
    opl, loss = model.transfer
    fy, fx = (jnp.asarray(4 * np.sin(np.pi * f) ** 2) for f in half_mesh(grid.shape))
    prior = (weights.height**2).mean() + (weights.curvature**2).mean() * (fy + fx) ** 2
    for_loss = (loss**2).sum(axis=0) / noise**2 + weights.loss**2
    mimicked = (opl * loss).sum(axis=0) / noise**2 / for_loss
    for_opl = (opl**2).sum(axis=0) / noise**2 + 0.15 * prior - mimicked**2 * for_loss
    parts = step.reshape(2, 2, *for_opl.shape) * math.sqrt(math.prod(grid.shape) / 2)
    of_opl = parts[:, 0] * jax.lax.rsqrt(for_opl)[None]
    of_loss = parts[:, 1] * jax.lax.rsqrt(for_loss)[None] - of_opl * mimicked[None]
    return jax.lax.complex(*jnp.stack([of_opl, of_loss], axis=1))


def _mismatch(frames: Frames, data: _Data) -> Frames:
    """Less its mean in each plane, which is the lamp's."""
    mismatch = (frames - data.light) * data.seen[None]
    return mismatch - data.seen[None] * mismatch.sum(axis=(1, 2), keepdims=True) / data.seen.sum()


def _residuals(
    spectra: jax.Array, model: StandIn, state: _State, data: _Data, weights: _Weights, grid: Grid
) -> list[jax.Array]:
    maps, loss = grid.image(spectra), scaled(spectra[1], weights.loss * math.sqrt(2 / math.prod(grid.shape)))
    mismatch = _mismatch(model.frames(maps, spectra, grid) + state.error, data)
    return [
        weights.light * mismatch,
        weights.height * maps[0],
        weights.curvature * _laplacian(maps[0]),
        loss.real,
        loss.imag,
    ]


def _checked(state: _State, model: StandIn, data: _Data, optics: Optics, grid: Grid) -> _State:
    """The state with what the exact model says of its map: the stand-in's error, and where the planes really lie."""
    maps, nudge_um = grid.image(state.spectra), 0.1
    fy, fx = (jnp.asarray(f)[None] for f in half_mesh(grid.shape, grid.pixel_um))

    def exact_at(focus_um: jax.Array) -> jax.Array:
        return jnp.fft.rfft2(exact_frames(maps[0], optics.refocused(focus_um), grid))

    def shifted(spectra: jax.Array, by_um: jax.Array) -> Frames:
        return grid.image(spectra * phasor(-by_um[:, :1, None] * fy) * phasor(-by_um[:, 1:, None] * fx))

    def stand_in(kept: jax.Array) -> Frames:
        return model.frames(maps * kept[:, None, None], scaled(state.spectra, kept[:, None, None]), grid)

    exact, nudged = jax.lax.map(exact_at, state.focus_um + jnp.array([0, nudge_um]))
    left = jnp.fft.rfft2(-_mismatch(shifted(exact, state.shifts_um), data))
    by_focus = jnp.fft.rfft2(grid.image(nudged - exact) * data.seen[None] / nudge_um)
    by_loss = scaled(state.spectra[:1], model.transfer.loss)
    by_shift = jnp.stack([exact * (-2j * jnp.pi * f) for f in (fy, fx)])
    focus_um, shifts_um = placement(left, by_focus, by_loss, by_shift, model, grid)

    clear, absorbing = jax.lax.map(stand_in, jnp.array([[1.0, 0], [1, 1]]))
    error = shifted(exact, state.shifts_um + shifts_um) - clear
    residual = jnp.sqrt((_mismatch(absorbing + error, data) ** 2).mean(axis=0).sum() / data.seen.sum())
    return state._replace(
        focus_um=state.focus_um + focus_um,
        shifts_um=state.shifts_um + shifts_um,
        error=error,
        loss_power=_loss_power(state.spectra[1], data, grid),
        residual=jnp.maximum(residual, data.noise),
    )
