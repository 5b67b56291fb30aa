import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats

from qpmsim import Camera

KEY, FLAT = jax.random.key(0), np.ones((500, 800), np.float32)


@pytest.mark.parametrize("photons", [0.1, 1, 7.9, 8.1, 30, 1000, 100_000])
def test_counts_are_poisson(photons):
    counts = np.asarray(Camera(photons).expose(FLAT, KEY), float).ravel()
    assert (counts == counts.round()).all()
    assert counts.mean() == pytest.approx(photons, abs=4 * np.sqrt(photons / counts.size))
    assert counts.var() == pytest.approx(photons, rel=0.02)
    values, frequencies = np.unique(counts, return_counts=True)
    assert abs(frequencies.cumsum() / counts.size - stats.poisson.cdf(values, photons)).max() < 0.003


def test_gain_offset_read_noise_and_rounding():
    camera = Camera(2000, read_noise_e=30, gain_e_per_count=4, offset_counts=100, bit_depth=12)
    counts = np.asarray(camera.expose(FLAT, KEY), float)
    assert (counts == counts.round()).all()
    assert counts.mean() == pytest.approx(600, abs=0.1)
    assert counts.var() == pytest.approx((2000 + 900) / 16 + 1 / 12, rel=0.01)


def test_saturation_and_darkness():
    assert (Camera(200, bit_depth=8).expose(5 * FLAT, KEY) == 255).all()
    assert (Camera(200, full_well_e=400, gain_e_per_count=2).expose(5 * FLAT, KEY) == 200).all()
    assert Camera(200, read_noise_e=3, bit_depth=8).expose(0 * FLAT, KEY).min() == 0
    assert (Camera(200).expose(0 * FLAT, KEY) == 0).all()


@pytest.mark.parametrize("photons", [0.1, 5, 3000])
def test_gradients_of_the_mean_and_the_variance(photons):
    camera = Camera(photons, bit_depth=14)

    def moments(light):
        counts = camera.expose(light * FLAT, KEY)
        return jnp.stack([counts.mean(), counts.var()])

    np.testing.assert_allclose(jax.jacrev(moments)(1.0), [photons, photons], rtol=0.03)


def test_gradient_is_finite_in_the_dark_and_zero_when_saturated():
    gradient = jax.grad(lambda light: Camera(200, bit_depth=8).expose(light, KEY).sum())(jnp.array([0.0, 5.0]))
    assert np.isfinite(gradient[0])
    assert gradient[1] == 0
