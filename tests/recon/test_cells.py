import numpy as np
import pytest

import qpmsim
import recon

PIXEL_UM, SHAPE = 0.4, (150, 200)
Y_UM, X_UM = np.indices(SHAPE) * PIXEL_UM
NOISE_UM = np.random.default_rng(0).normal(0, 0.003, SHAPE)


def spheres(*placed, contrast=0.025):
    """Each is y, x and diameter."""
    return sum(
        2 * contrast * np.sqrt(np.maximum(d**2 / 4 - (Y_UM - y) ** 2 - (X_UM - x) ** 2, 0)) for y, x, d in placed
    )


def test_a_sphere_is_measured_as_its_closed_form():
    table = recon.find_cells(spheres((25, 41, 14)) + NOISE_UM, PIXEL_UM).table
    expected = {
        "y_um": 25,
        "x_um": 41,
        "diameter_um": 14,
        "area_um2": np.pi * 49,
        "max_opl_um": 0.35,
        "mean_opl_um": 0.35 * 2 / 3,
        "dry_mass_pg": np.pi / 6 * 14**3 * 0.025 / 0.18,
    }
    for name, value in expected.items():
        assert table[name] == pytest.approx([value], rel=0.01 if name == "dry_mass_pg" else 0.05), name
    assert table["std_opl_um"] == pytest.approx([0.35 / 18**0.5], rel=0.1)


def test_touching_cells_are_split_and_the_papers_threshold_leaves_them_joined():
    opl_um = spheres((20, 20, 12), (20, 31, 12), (28, 25.5, 7), (45, 60, 10)) + NOISE_UM
    assert recon.find_cells(opl_um, PIXEL_UM).table["diameter_um"] == pytest.approx([12, 12, 7, 10], abs=0.8)
    assert len(recon.find_cells(opl_um, PIXEL_UM, "triangle").table["cell"]) == 2


def test_cells_at_the_border_or_at_a_stop_are_flagged_and_a_missing_pixel_is_not():
    opl_um = spheres((2, 20, 10), (20, 40, 10), (40, 68, 10)) + NOISE_UM
    opl_um[:, 178:], opl_um[50, 100] = np.nan, np.nan
    assert recon.find_cells(opl_um, PIXEL_UM).table["border"].tolist() == [True, False, True]


@pytest.mark.parametrize("method", ["watershed", "triangle"])
def test_a_map_that_is_not_level_is_levelled(method):
    opl_um = spheres((25, 41, 14)) + NOISE_UM
    level, tilted = (recon.find_cells(opl_um + slope * (X_UM + 30), PIXEL_UM, method) for slope in (0, 0.001))
    assert (level.levelled, tilted.levelled) == (False, True)
    assert tilted.table["dry_mass_pg"] == pytest.approx(level.table["dry_mass_pg"], rel=0.01)


@pytest.mark.parametrize("opl_um", [NOISE_UM, 0 * NOISE_UM, np.nan * NOISE_UM])
def test_an_empty_map_has_no_cells(opl_um):
    found = recon.find_cells(opl_um, PIXEL_UM)
    assert not found.labels.any()
    assert len(recon.Tracker().link(found.table)["track"]) == 0


def test_an_unknown_method_is_refused():
    with pytest.raises(qpmsim.InputError, match="triangle"):
        recon.find_cells(NOISE_UM, PIXEL_UM, "triangel")


def test_tracks_follow_a_division_a_passing_neighbour_and_a_missed_time_point():
    daughter_um = 14 / 2 ** (1 / 3)
    mother = [
        [(20, 30, 14)],
        [(21, 30, 14)],
        *([(21, 30 - gap, daughter_um), (21, 30 + gap, daughter_um)] for gap in (6, 8, 9)),
    ]
    passing = [[(36, 10 + 6 * time, 9)] for time in range(5)]
    blinking = [[(48, 65, 8)] * (time != 2) for time in range(5)]
    tracker = recon.Tracker()
    tables = [
        tracker.link(recon.find_cells(spheres(*a, *b, *c) + NOISE_UM, PIXEL_UM).table)
        for a, b, c in zip(mother, passing, blinking, strict=True)
    ]
    assert [sorted(table["track"]) for table in tables] == [[1, 2, 3], [1, 2, 3], [2, 4, 5], [2, 3, 4, 5], [2, 3, 4, 5]]
    assert dict(zip(tables[-1]["track"], tables[-1]["parent"], strict=True)) == {2: 0, 3: 0, 4: 1, 5: 1}
    assert tables[-1]["x_um"][tables[-1]["track"] == 2] == pytest.approx([34], abs=0.3)
