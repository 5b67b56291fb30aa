"""The weights of cubic interpolation, for code that runs without JAX too."""

from qpmsim.checks import Value
from qpmsim.tracing import array_module


def cubic_weight(distance_px: Value) -> Value:
    """Keys' kernel with a = -1/2, which is exact for parabolas."""
    xp = array_module(distance_px)
    near, far = 1 + distance_px**2 * (1.5 * distance_px - 2.5), (1 - distance_px) * (distance_px - 2) ** 2 / 2
    return xp.where(distance_px < 1, near, xp.where(distance_px < 2, far, 0))
