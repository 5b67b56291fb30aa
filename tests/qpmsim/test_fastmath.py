import jax
import numpy as np

from qpmsim.fastmath import phasor, sinc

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
