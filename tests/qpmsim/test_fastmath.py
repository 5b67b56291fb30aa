import jax
import numpy as np
import pytest

from qpmsim.fastmath import angle, phasor, sinc
from qpmsim.tracing import ascending

TURNS = np.linspace(-300, 300, 100_003, dtype=np.float32)
EXACT = np.exp(2j * np.pi * TURNS.astype(float))


def test_phasor_is_accurate_over_many_turns():
    assert abs(np.asarray(phasor(TURNS)) - EXACT).max() < 1e-6


def test_sinc():
    x = np.float32([0, 1e-5, 1e-3, -0.4, 1, 3.7])
    np.testing.assert_allclose(sinc(x), np.sinc(x), atol=1e-6)


def test_phasor_derivative():
    _, slope = jax.jvp(phasor, (TURNS,), (np.ones_like(TURNS),))
    assert abs(np.asarray(slope) - 2j * np.pi * EXACT).max() < 1e-5


def test_angle_and_its_gradient():
    turns = np.linspace(-0.499, 0.499, 2001, dtype=np.float32)
    np.testing.assert_allclose(angle(3 * phasor(turns)), 2 * np.pi * turns, atol=2e-6)
    np.testing.assert_allclose(jax.vmap(jax.grad(lambda turn: angle(3 * phasor(turn))))(turns), 2 * np.pi, rtol=1e-5)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_sorting_by_bits_is_numpys_order(dtype):
    odd = [np.nan, -np.nan, np.inf, -np.inf, 0, -1e-30, 1e-30]
    values = np.append(odd, np.random.default_rng(0).standard_normal(200)).astype(dtype)
    with jax.enable_x64(dtype == np.float64):
        np.testing.assert_array_equal(jax.jit(ascending)(values), np.sort(values), strict=True)
