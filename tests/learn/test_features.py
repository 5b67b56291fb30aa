import cv2
import jax
import numpy as np
import pytest
import scipy

import learn
import qpmsim
from learn.features.hog import per_cell
from learn.features.morphology import named_measures
from learn.features.normalised import GREY_LEVELS, hog_window, normalised_opl, statistics
from tests.dishes import sphere


def test_hog_is_opencvs():
    rng, (y, x) = np.random.default_rng(0), np.indices((49, 49))
    smooth = scipy.ndimage.gaussian_filter(rng.normal(128, 200, (40, 49, 49)), (0, 2, 2))
    plain = [0 * x, 255 * (x > 20), 255 * (y > 20), 2 * (x + y), 100 + x - y, rng.integers(100, 102, x.shape)]
    images = np.concatenate([smooth, rng.integers(0, 256, (40, 49, 49)), plain]).clip(0, 255).astype(np.uint8)
    theirs = cv2.HOGDescriptor((49, 49), (14, 14), (7, 7), (7, 7), 9, 1, -1, 0, 0.2, False)
    np.testing.assert_allclose(learn.hog(images), [theirs.compute(image) for image in images], atol=1e-3)


def test_hog_glyphs_lie_where_the_edge_does():
    image = np.zeros((49, 49), np.float32)
    image[10:, 28:] = 200
    cells = per_cell(learn.hog(image))
    assert cells[1, 5].argmax() == 4 and cells[5, 4].argmax() in (0, 8) and cells[5, 1].max() < 1e-5


def test_hog_has_a_gradient_on_flat_ground():
    assert np.isfinite(jax.jit(jax.grad(lambda image: learn.hog(image).sum()))(np.zeros((49, 49)))).all()
    with pytest.raises(qpmsim.InputError, match="49 x 49"):
        learn.hog(np.zeros((64, 64)))


def test_statistics_of_a_sphere():
    opl_um, mask = sphere(20, 0.1, contrast=0.03)
    assert np.median(normalised_opl(opl_um, mask, 0.1)[mask]) == pytest.approx(0.03, rel=0.002)
    # Over a disc, chord / diameter has the density 2t.
    expected = [0.03 * 2 / 3, 0.03 / 18**0.5, 0.03, -(8**0.5) / 5, -0.6]
    np.testing.assert_allclose(statistics(normalised_opl(opl_um, mask, 0.1, "diameter"), mask), expected, rtol=0.01)


@pytest.mark.parametrize("side", [25, 49, 120])
def test_resizing_keeps_the_gradient_a_pixel(side):
    ramp = np.pad(np.tile(1e-4 * np.arange(side), (side, 1)), 5)
    window = hog_window(ramp, np.pad(np.ones((side, side), bool), 5))
    np.testing.assert_allclose(np.diff(window[24, 8:-8]), 1e-4 * GREY_LEVELS, rtol=0.01)


def test_morphology_sees_neither_background_nor_orientation():
    opl_um, mask = sphere(12, bumps=0.1, noise_um=0.001)
    cluttered_um = np.where(mask, opl_um, np.random.default_rng(0).normal(0, 0.1, mask.shape)) + 0.03
    for pixel_um in (0.5, 0.7):
        usual = named_measures(learn.CellImage(opl_um, mask, 0.5), pixel_um)
        assert named_measures(learn.CellImage(cluttered_um, mask, 0.5), pixel_um) == pytest.approx(usual, abs=0.01)
    turned = named_measures(learn.CellImage(opl_um.T[::-1], mask.T[::-1], 0.5), 0.5)
    assert turned == pytest.approx(named_measures(learn.CellImage(opl_um, mask, 0.5), 0.5), abs=0.05)
    assert np.exp(turned["area"]) == pytest.approx(np.pi * 36, rel=0.02)
