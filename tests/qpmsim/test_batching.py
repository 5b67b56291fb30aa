import numpy as np
import pytest

import qpmsim


@pytest.mark.parametrize("least_batch", [1, 4])
@pytest.mark.parametrize("count", [1, 3, 10])
def test_any_count_is_mapped_in_order_by_one_compilation(monkeypatch, least_batch, count):
    """A least batch above 1 is an accelerator's path."""
    monkeypatch.setattr("qpmsim.batching.least_batch", lambda: least_batch)
    traces = []

    def scaled(row, factor):
        traces.append(row.shape)
        return {"sum": row.sum() * factor}

    rows, run = np.arange(2.0 * count).reshape(count, 2), qpmsim.batched(scaled, 3)
    np.testing.assert_allclose(run(rows[:1], np.ones(1))["sum"], [1])
    np.testing.assert_allclose(run(rows, np.arange(count) + 0.5)["sum"], rows.sum(axis=1) * (np.arange(count) + 0.5))
    assert traces == [(2,)]
