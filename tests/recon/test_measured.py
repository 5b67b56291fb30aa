"""Other people's measurements."""

import numpy as np

from benchmarks import measured


def test_the_thick_cell_matches_its_off_axis_reference(shared):
    _, correlation, height = measured.through_focus_cell(shared / "data")
    assert correlation > 0.97
    assert abs(height - 1) < 0.1


def test_the_lens_has_no_print_through_without_its_steps(shared):
    assert measured.surface(shared / "data", "lens", method="fit-steps")[1].max() < 1.5


def test_the_mirror_has_no_print_through_without_its_steps(shared):
    opl_um, ripples_nm = measured.surface(shared / "data", "mirror", method="fit-steps")
    assert ripples_nm.max() < 2
    assert np.isfinite(opl_um[150:450, 240:540]).all()
    assert np.isnan(opl_um[:, :60]).all()


def test_the_cell_lines_are_segmented(shared):
    assert measured.f1(measured.segmentation(shared / "data")[0]) > 0.75
