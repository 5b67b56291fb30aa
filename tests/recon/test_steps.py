"""Each step of the way back, on closed forms or against scikit-image."""

import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from skimage.filters import threshold_triangle

import recon
from benchmarks import truth
from tests.scopes import bump

SHAPE = (96, 125)
Y, X = np.indices(SHAPE)
NOISE = np.random.default_rng(0).normal(size=SHAPE)
CELLS = truth.cells(SHAPE, 0.5, 5)


def wrap(phase):
    return np.angle(np.exp(1j * phase))


@given(st.lists(st.floats(-25, 25), min_size=5, max_size=5), st.sampled_from([-1, 1]))
def test_any_known_steps(errors_deg, direction):
    steps_deg, phase = direction * np.arange(5) * 70 + errors_deg, 0.1 * X - 0.05 * Y
    frames = 100 + 60 * np.cos(phase - np.radians(steps_deg)[:, None, None])
    np.testing.assert_allclose(recon.fringe_field(frames, steps_deg), 60 * np.exp(1j * phase), atol=1e-3)


@given(st.floats(-40, 40), st.floats(-1, 1))
def test_unwrap_smooth_phase(height, tilt):
    phase = bump(SHAPE, 1, height, 15) + tilt * X
    assert np.ptp(recon.unwrap(wrap(phase)) - phase) < 1e-3


def test_unwrap_goes_around_noise_and_gaps():
    phase = bump(SHAPE, 1, 30, 20) + 0.4 * X
    wrapped = wrap(phase + 5 * NOISE * (np.hypot(Y - 30, X - 30) < 8))
    wrapped[60:, 80:84] = np.nan
    error = np.asarray(recon.unwrap(wrapped)) - phase
    assert (np.isnan(error) == np.isnan(wrapped)).all()
    assert np.nanstd(error[np.hypot(Y - 30, X - 30) > 10]) < 1e-4
    assert np.isnan(recon.unwrap(np.full(SHAPE, np.nan))).all()


def test_unwrap_batches_and_passes_gradients():
    batch = np.float32([wrap(0.5 * X), wrap(0.5 * X + 2 * NOISE)])
    np.testing.assert_allclose(jax.vmap(recon.unwrap)(batch), [recon.unwrap(one) for one in batch], atol=1e-5)
    np.testing.assert_array_equal(jax.grad(lambda phase: recon.unwrap(phase).sum())(batch[1]), 1)


@given(st.floats(0.002, 0.02))
def test_triangle_threshold_agrees_with_scikit_image(noise_um):
    image = np.float32(CELLS + noise_um * NOISE)
    assert recon.triangle_threshold(image) == pytest.approx(
        threshold_triangle(image), abs=1.5 * float(np.ptp(image)) / 256
    )


def test_segment_finds_the_cells():
    mask = np.asarray(recon.segment(CELLS + 0.005 * NOISE))
    assert (mask & (CELLS > 0)).sum() / (mask | (CELLS > 0)).sum() > 0.95


@pytest.mark.parametrize(("model", "limit_um"), [("paraboloid", 3e-4), ("two-pass", 3e-3)])
def test_background_is_fitted_around_the_cells(model, limit_um):
    cells = CELLS + 0.003 * NOISE
    curved = cells + 0.4 + 1e-4 * (X - 50) ** 2 - 5e-5 * X * Y + 0.003 * Y
    curved[:5, :9] = np.nan
    error = np.asarray(recon.remove_background(curved, 0.5, model)) - cells
    assert np.isnan(error).sum() == 45
    assert np.sqrt(np.nanmean(error**2)) < limit_um


@pytest.mark.parametrize(("contrast", "radius_um"), [(0.05, 8), (-0.05, 8), (0.05, 11.5)])
def test_background_of_one_large_cell_or_a_pit(contrast, radius_um):
    cell = contrast * np.sqrt(np.maximum(radius_um**2 - ((Y - 48) ** 2 + (X - 62) ** 2) / 16, 0))
    cell += 0.005 * NOISE
    assert abs(recon.remove_background(cell + 0.1 + 1e-4 * (X - 50) ** 2, 0.25) - cell).max() < 3e-3


def test_background_of_a_flat_map():
    np.testing.assert_allclose(recon.remove_background(np.ones(SHAPE), 0.5), 0, atol=1e-6)


def test_tie_inverts_the_equation_in_uneven_light():
    opl_um, intensity = (
        bump(SHAPE, 0.5, 0.3, 4.0).astype(float),
        1 - bump(SHAPE, 0.5, 0.5, 6.0, centre_um=(2, 0)),
    )
    flux = [intensity * slope for slope in np.gradient(opl_um, 0.5)]
    change = -(np.gradient(flux[0], 0.5, axis=0) + np.gradient(flux[1], 0.5, axis=1)) / 1.33
    frames = np.stack([1.1 * (intensity + 0.5 * change), intensity - 0.5 * change])
    found_um = recon.two_plane_tie(frames, np.array([0.5, -0.5]), 0.5, 1.33)
    assert abs(found_um - (opl_um - opl_um.mean())).max() < 0.03 * 0.3
