import numpy as np
import pytest

import learn
import qpmsim
from learn.augmentation.imaging import through_any
from tests import scopes
from tests.dishes import dish, sphere

CELL = learn.CellImage(*sphere(12, bumps=0.1), 0.5)


def test_without_variation_a_copy_is_the_cell_turned():
    copy = learn.Augmenter(deformation=0, defocus_um=0, noise_um=0)(CELL, 0)
    for name in ("dry_mass_pg", "area_um2"):
        assert getattr(copy, name) == pytest.approx(getattr(CELL, name), rel=0.03)
    assert copy.opl_um.max() == pytest.approx(CELL.opl_um.max(), rel=0.03) and copy.derived


def test_copies_vary_about_the_cell_and_are_seeded():
    augmenter = learn.Augmenter(copies=24)
    copies = augmenter.copies_of(CELL)
    ratios = np.array([copy.dry_mass_pg for copy in copies]) / CELL.dry_mass_pg
    assert ratios.mean() == pytest.approx(1, abs=0.08) and 0.04 < ratios.std() < 0.15
    np.testing.assert_array_equal(augmenter.copies_of(CELL)[3].opl_um, copies[3].opl_um)
    assert learn.Augmenter(seed=1).copies_of(CELL)[3].dry_mass_pg != copies[3].dry_mass_pg


def test_defocus_is_talbots():
    """A weak grating's phase falls as the cosine of its defocus."""

    class Extreme:
        def uniform(self, low, high):
            return high if low else 1e-3

        def random(self):
            return 0.0

        standard_normal = np.random.default_rng(0).standard_normal

    grating_um = np.tile(0.005 * np.cos(2 * np.pi * np.arange(64) * 0.5 / 4), (64, 1))
    found_um = through_any(qpmsim.OplMap(grating_um, 0.5), 6.0, 0.0, Extreme())
    gain = (found_um * grating_um)[16:48, 16:48].sum() / (grating_um**2)[16:48, 16:48].sum()
    assert gain == pytest.approx(np.cos(np.pi * 0.6 * 6 / 4**2), abs=0.03)


def test_through_a_microscope():
    scope = scopes.phase_shifting(coherence=0, pixel_um=0.25, camera=qpmsim.Camera(photons=4000))
    copy = learn.Augmenter(deformation=0, defocus_um=1, scope=scope, method="n-step")(CELL, 0)
    assert copy.pixel_um == 0.25 and copy.dry_mass_pg == pytest.approx(CELL.dry_mass_pg, rel=0.05)
    assert np.median(copy.intensity) == pytest.approx(1, abs=0.1)


def test_a_set_grows_by_copies_in_their_groups_and_by_fitted_cells():
    cells = dish(("small", "large"), 4)
    more = learn.Augmenter(copies=2, fitted=8).expand(cells)
    assert more.description == "16 augmented and 16 fitted and 8 measured cells"
    assert more.groups[more.origins == "augmented"].tolist() == cells.groups.repeat(2).tolist()
    for label in ("small", "large"):
        real, new = (more[(more.labels == label) & (more.origins == origin)].cells for origin in ("measured", "fitted"))
        assert np.mean([c.dry_mass_pg for c in new]) == pytest.approx(np.mean([c.dry_mass_pg for c in real]), rel=0.15)


def test_it_makes_a_classifier_bear_noise():
    clean, test = dish(("small", "bumpy"), 8), dish(("small", "bumpy"), 10, seed=1)
    rng = np.random.default_rng(0)
    noisy = [learn.CellImage(c.opl_um + rng.normal(0, 0.012, c.mask.shape), c.mask, c.pixel_um) for c in test.cells]
    sets = clean, learn.Augmenter(defocus_um=0, deformation=0.3, noise_um=0.015).expand(clean)
    shifts = []
    for cells in sets:
        model = learn.classifier().fit(cells.cells, cells.labels)
        before, after = model.decision_function(test.cells), model.decision_function(noisy)
        shifts.append(abs(after - before).mean() / abs(before).mean())
    assert shifts[1] < shifts[0] / 2
