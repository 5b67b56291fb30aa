import numpy as np
import pytest
from scipy import ndimage

import qpmsim
from benchmarks import realism
from phantoms import fit_population, fit_sphere
from phantoms.features import measure, measure_field


def chord_um(y, x, diameter_um):
    return np.sqrt(np.maximum(diameter_um**2 - 4 * (y**2 + x**2), 0))


def test_a_sphere_and_its_inclusions_are_recovered():
    y, x = (np.indices((300, 330)) - np.reshape([151, 166], (2, 1, 1))) * 0.2 / 3
    y, x = y - 0.7, x + 1.1
    fine_um = 0.024 * chord_um(y, x, 13) + 0.02 * chord_um(y - 2, x - 2, 3) - 0.007 * chord_um(y + 1, x + 1.5, 6)
    opl_um = ndimage.gaussian_filter(fine_um, 6)[1::3, 1::3] + np.random.default_rng(0).normal(0.01, 0.002, (100, 110))
    fit = fit_sphere(qpmsim.OplMap(opl_um, 0.2), inclusions=2)
    sphere = fit.sphere
    np.testing.assert_allclose([sphere.diameter_um, *sphere.centre_um, fit.blur_um], [13, 0.7, -1.1, 0.4], atol=0.03)
    assert (sphere.index, fit.rms_um) == pytest.approx((1.359, 0.002), abs=2e-4)
    found = np.array(sorted(sphere.inclusions[:, 1:].tolist()))
    np.testing.assert_allclose(found, [[-1, -1.5, 6, -0.007], [2, 2, 3, 0.02]], rtol=0.06)


def test_the_measured_hl60_cell(shared):
    measured = qpmsim.load_map(shared / "data/hl60/series.h5", frame=0)
    fit = fit_sphere(measured)
    assert float(qpmsim.dry_mass_pg(measured.opl_um, measured.pixel_um)) == pytest.approx(194, rel=0.01)
    assert float(fit.sphere.truth(measured.pixel_um).dry_mass_pg) == pytest.approx(194, rel=0.03)
    assert fit.rms_um < 0.005
    nucleus = max(fit.sphere.inclusions.tolist(), key=lambda row: row[3])
    assert nucleus[4] < 0  # As tomography of this cell shows.


def test_an_empty_map_is_refused():
    with pytest.raises(qpmsim.InputError, match="no cell"):
        fit_sphere(qpmsim.OplMap(np.zeros((32, 32)), 0.2))


def test_features_of_an_ellipse():
    y, x = (np.indices((200, 200)) - 100) * 0.2
    mask = (y / 6) ** 2 + (x / 10) ** 2 < 1
    found = measure(0.09 * mask, mask, 0.2)
    np.testing.assert_allclose(found[:4], [60 * np.pi, 30 * np.pi, 0.09, 0.8], rtol=0.01)
    assert not list(measure_field(0.09 * mask[:, 80:], mask[:, 80:].astype(int), 0.2))


def test_a_fitted_population_matches_fields_that_it_never_saw(shared):
    left_out = ["field01", "field04", "field07", "field10"]
    unseen, _, seen = realism.held_out(shared / "data/cell-lines/fields.csv", "A2780", left_out, samples=300)
    assert unseen.max() < 0.2
    assert seen.max() < 0.12


def test_several_labels_need_a_choice(shared):
    with pytest.raises(qpmsim.InputError, match="A2780, PC3, PNT1A"):
        fit_population(shared / "data/cell-lines/fields.csv", **realism.READING)
