"""A solver's claim as a Hypothesis test. Run it with `pytest examples/property_test.py`."""

from hypothesis import given, settings

import recon
from phantoms import strategies as some

spread_cells = some.cells(height_um=(2, 5), spread=(0.3, 0.7), index=(1.345, 1.36), bump_height=(0, 0.07))
scopes = some.microscopes("phase-shifting", focus_um=(-1, 1), camera=some.cameras(photons=(5000, 20_000)))


@settings(deadline=None, max_examples=30, derandomize=True)  # The first example compiles.
@given(spread_cells, scopes, some.keys())
def test_within_5_nm(cell, scope, key):
    error_um = recon.reconstruct(scope.record(cell, key), scope).opl_um - cell.truth(scope.pixel_um).opl_um
    assert (error_um**2).mean() ** 0.5 < 0.005
