import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from skimage.restoration import unwrap_phase

import recon
from benchmarks.solvers import steep_cells, wrong_pixels
from tests.scopes import bump

SHAPE = (96, 125)
Y, X = np.indices(SHAPE)
NOISE = np.random.default_rng(0).normal(size=SHAPE)
METHODS = ["guided", "goldstein", "least-squares"]


def wrap(phase):
    return np.angle(np.exp(1j * phase)).astype(np.float32)


@given(st.floats(-40, 40), st.floats(-1, 1), st.sampled_from(METHODS))
def test_smooth_phase(height, tilt, method):
    phase = bump(SHAPE, 1, height, 15) + tilt * X
    turns = (recon.unwrap(wrap(phase), method) - phase) / (2 * np.pi)
    assert np.abs(turns - np.round(turns[0, 0])).max() < 2e-3


@pytest.mark.parametrize("method", METHODS)
def test_gaps_are_gone_around(method):
    phase = bump(SHAPE, 1, 30, 20) + 0.4 * X
    gaps = (np.hypot(Y - 30, X - 30) < 12) | ((Y > 40) & (abs(X - 82) < 3)) | (NOISE > 2.5)
    for wrapped in (np.where(gaps, np.nan, wrap(phase)), np.ma.array(wrap(phase + 9 * NOISE * gaps), mask=gaps)):
        error = np.asarray(recon.unwrap(wrapped, method)) - phase
        np.testing.assert_array_equal(np.isnan(error), gaps)
        assert np.nanstd(error) < (0.3 if method == "least-squares" else 1e-4)
    assert np.isnan(recon.unwrap(np.full(SHAPE, np.nan, np.float32), method)).all()


@pytest.mark.parametrize("method", METHODS[:2])
def test_cuts_stay_within_a_patch_of_noise(method):
    phase, radius = bump(SHAPE, 1, 30, 20) + 0.4 * X, np.hypot(Y - 30, X - 30)
    error = np.asarray(recon.unwrap(wrap(phase + 5 * NOISE * (radius < 8)), method)) - phase
    assert error[radius > 10].std() < 1e-4


@pytest.mark.parametrize("method", METHODS[:2])
def test_a_lone_residue_is_cut_to_the_nearest_border(method):
    unwrapped = np.asarray(recon.unwrap(wrap(np.arctan2(Y - 80.5, X - 60.5) + 1), method))
    jumps = sum(np.sum(abs(np.diff(unwrapped, axis=axis)) > np.pi) for axis in (0, 1))
    assert jumps == 15 if method == "goldstein" else 15 <= jumps < 250


@pytest.mark.parametrize("noise_rad", [0.2, 0.5, 0.8])
def test_no_more_wrong_pixels_than_scikit_image(noise_rad):
    cases = [steep_cells(SHAPE, 2, noise_rad, seed) for seed in range(12)]
    ours, theirs = (
        sum(wrong_pixels(solve(wrapped), phase) for phase, wrapped in cases)
        for solve in (recon.unwrap, lambda wrapped: unwrap_phase(wrapped, rng=0))
    )
    assert ours <= theirs


def test_pure_noise_stays_congruent():
    for method in METHODS[:2]:
        np.testing.assert_allclose(wrap(recon.unwrap(wrap(9 * NOISE), method) - 9 * NOISE), 0, atol=1e-4)


def test_batches_and_gradients():
    batch = wrap(np.stack([0.5 * X, 0.5 * X + 2 * NOISE]))
    np.testing.assert_allclose(jax.vmap(recon.unwrap)(batch), [recon.unwrap(one) for one in batch], atol=1e-5)
    np.testing.assert_array_equal(jax.grad(lambda phase: recon.unwrap(phase).sum())(batch[1]), 1)
    gradient = jax.grad(lambda phase: np.array([1, -1]) @ recon.unwrap(phase, "least-squares")[[10, 50], [10, 90]])
    np.testing.assert_allclose(gradient(batch[0])[[10, 50, 30], [10, 90, 30]], [1, -1, 0], atol=1e-3)
