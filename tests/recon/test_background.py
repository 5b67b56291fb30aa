"""The threshold and the background, on closed forms or against scikit-image."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from skimage.filters import threshold_triangle

import recon
from benchmarks import truth

SHAPE = (96, 125)
Y, X = np.indices(SHAPE)
NOISE = np.random.default_rng(0).normal(size=SHAPE)
CELLS = truth.cells(SHAPE, 0.5, 5)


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
