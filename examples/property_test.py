"""Your solver's claim as a Hypothesis test. Run it with `pytest examples/property_test.py`."""

import numpy as np
from hypothesis import given, settings

from phantoms import strategies as some


def four_step(frames, scope):
    """Plain NumPy, and no unwrapping: it is right only for cells that delay the light by less than half a wave."""
    first, second, third, fourth = np.asarray(frames, float)
    return np.arctan2(second - fourth, first - third) * scope.wavelength_um / (4 * np.pi)


thin_cells = some.cells(height_um=(2, 4), spread=(0.3, 0.7), index=(1.345, 1.355), bump_height=(0, 0.05))
scopes = some.microscopes("phase-shifting", focus_um=(-1, 1), camera=some.cameras(photons=(5000, 20_000)))


@settings(deadline=None, max_examples=30, derandomize=True)  # The first example compiles.
@given(thin_cells, scopes, some.keys())
def test_within_5_nm(cell, scope, key):
    error_um = four_step(scope.record(cell, key), scope) - cell.truth(scope.pixel_um).opl_um
    assert (error_um**2).mean() ** 0.5 < 0.005
