import jax
import numpy as np
import pytest
from hypothesis import given
from scipy import ndimage

import qpmsim
from phantoms import TimeLapse, load_population, strategies

PIXEL_UM = 0.35
CELL = TimeLapse(shape=(128, 128), seed=3)


def at(time_min, **changes):
    return CELL.replace(time_min=time_min, **changes).truth(PIXEL_UM)


@given(strategies.time_lapses())
def test_dry_mass_is_conserved(cell):
    now, first = (
        qpmsim.dry_mass_pg(each.truth(PIXEL_UM).opl_um, PIXEL_UM) for each in (cell, cell.replace(time_min=0))
    )
    assert float(now / first) == pytest.approx(1, abs=0.003)


def test_the_cell_retracts_and_swells():
    spread, round_ = at(0), at(15)
    assert round_.masks["cell"].sum() < 0.4 * spread.masks["cell"].sum()
    assert float(round_.volume_um3 / spread.volume_um3) == pytest.approx(1.2, abs=0.01)
    # The stated volume is that of the ball in the picture.
    diameter_um = 2 * PIXEL_UM * np.sqrt(float(round_.masks["cell"].sum()) / np.pi)
    assert float(round_.volume_um3) == pytest.approx(np.pi / 6 * diameter_um**3, rel=0.05)


def test_stages_come_in_order():
    stages = dict.fromkeys(CELL.replace(time_min=time_min).stage for time_min in range(33))
    assert list(stages) == ["interphase", "rounding", "prophase", "metaphase", "anaphase", "telophase", "daughters"]


def test_chromatin_condenses_aligns_and_separates():
    assert not at(0).masks["chromatin"].any()
    assert at(9).masks["chromatin"].any()
    assert at(9).masks["nucleus"].any()
    y, x = np.nonzero(at(16).masks["chromatin"])
    assert y.std() > 2.5 * x.std()
    assert not at(16).masks["nucleus"].any()
    parted = np.asarray(at(23).masks["chromatin"])
    assert not parted[:, 60:69].any()
    assert parted[:, :64].sum() == pytest.approx(parted[:, 64:].sum(), rel=0.25)


def test_a_figure_of_eight_parts_into_equal_daughters():
    heights = np.asarray(at(26).masks["cell"]).sum(axis=0)
    assert 0 < heights[64] < 0.8 * heights.max()
    daughters = at(33)
    numbers, count = ndimage.label(np.asarray(daughters.masks["cell"]))
    assert count == 2
    assert np.divide(*ndimage.sum(np.asarray(daughters.opl_um), numbers, [1, 2])) == pytest.approx(1, abs=0.03)


def test_time_is_continuous():
    maps = np.array([at(time_min).opl_um for time_min in np.arange(0, 40, 0.05)])
    steps = np.sqrt((np.diff(maps, axis=0) ** 2).sum(axis=(1, 2)))
    assert (steps < 1.5 * ndimage.median_filter(steps, 5) + 0.01 * steps.max()).all()


def test_gradient_in_time():
    def spread_of(time_min):
        return (CELL.replace(time_min=time_min).projected(PIXEL_UM).opl_um ** 2).sum()

    slope = jax.jit(jax.grad(spread_of))
    for time_min in (5.0, 24.0):
        expected = ((at(time_min + 0.02).opl_um ** 2).sum() - (at(time_min - 0.02).opl_um ** 2).sum()) / 0.04
        assert float(slope(time_min)) == pytest.approx(float(expected), rel=0.03)
    assert np.isfinite([slope(time_min) for time_min in (0.0, 15.0, 40.0)]).all()


def test_the_twin_takes_hours_and_never_divides():
    first, soon, late = (at(time_min, divides=False) for time_min in (0, 30, 600))
    assert soon.masks["cell"].sum() > 0.85 * first.masks["cell"].sum() > 2 * late.masks["cell"].sum()
    assert ndimage.label(np.asarray(late.masks["cell"]))[1] == 1
    assert (late.stage, late.masks["nucleus"].any(), late.masks["chromatin"].any()) == ("rounding", True, False)


def test_the_classes_overlap_in_mass_and_outline():
    def measures(name):
        population = load_population(name)
        cells = [population.sample(jax.random.key(seed)) for seed in range(200)]
        return np.array([[cell.amounts()[1], cell.form.diameter_um] for cell in cells])

    larger = (measures("dividing")[:, None] > measures("rounding")[None]).mean(axis=(0, 1))
    assert ((larger > 0.1) & (larger < 0.9)).all()
