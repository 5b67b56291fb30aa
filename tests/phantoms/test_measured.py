import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import qpmsim
from benchmarks import realism, truth
from phantoms import Cell, from_measurement, strategies
from phantoms.features import measure
from qpmsim.files.maps import load_mask
from tests import scopes

PIXEL_UM, SHAPE = 0.3, (96, 96)


@pytest.fixture(scope="module")
def known():
    return Cell(13, height_um=6, elongation=1.4, ruffle=0.15, bump_height=0.14, shape=SHAPE).truth(PIXEL_UM)


@pytest.fixture(scope="module")
def cell(known):
    return from_measurement(qpmsim.OplMap(known.opl_um, PIXEL_UM), known.masks["cell"], None, shape=SHAPE)


def features(cell):
    known = cell.truth(PIXEL_UM)
    return measure(np.asarray(known.opl_um), np.asarray(known.masks["cell"]), PIXEL_UM)


def test_deblurring_recovers_the_specimen_from_an_independent_image(known):
    """A plane wave's field is its interferograms' first harmonic, which the reference Abbe sum gives."""
    scope = scopes.phase_shifting(coherence=0.8, na=0.3, visibility=1, field_shape=SHAPE)
    frames = truth.abbe(scope, np.asarray(known.opl_um), grid=192, points=300)
    blurred_um = np.angle((frames[0] - frames[2] + 1j * (frames[1] - frames[3])) * np.exp(-1.5j)) + 1.5
    blurred_um /= qpmsim.phase_per_um(0.625, 2)
    measured = qpmsim.OplMap(blurred_um, PIXEL_UM)
    errors_um = [
        np.std(
            from_measurement(measured, known.masks["cell"], source, shape=SHAPE).truth(PIXEL_UM).opl_um - known.opl_um
        )
        for source in (scope, None)
    ]
    assert errors_um[0] < 0.7 * errors_um[1]


@pytest.mark.parametrize("lifting", [{}, {"index": 1.365}])
def test_a_real_cell_is_reproduced_within_its_noise(shared, lifting):
    field = qpmsim.load_map(shared / "data/cell-lines/phase/field05.tif", **realism.READING)
    numbers = load_mask(shared / "data/cell-lines/masks/field05.tif", field.opl_um.shape)
    derived_nm, twice_blurred_nm, noise_nm = realism.reimaging_errors_nm(field, numbers, 4, **lifting)
    assert derived_nm < noise_nm < twice_blurred_nm / 3


def test_unchanged_it_is_the_map(known, cell):
    np.testing.assert_allclose(cell.truth(PIXEL_UM).opl_um, known.opl_um, atol=2e-3)
    np.testing.assert_array_equal(cell.truth(PIXEL_UM).masks["cell"], known.masks["cell"])


@given(st.data())
def test_every_change_keeps_the_stated_mass_and_area(cell, data):
    shaping = {"rotation_deg": (-180, 180), "size": (0.6, 1.1), "stretch": (0.8, 1.3), "warp": (0, 0.12)}
    filling = {"mass": (0.5, 2), "bump_gain": (0, 2), "bump_height": (0, 0.2), "seed": st.integers(0, 99)}
    changed = data.draw(strategies.varied(cell, **shaping, **filling))
    known, before = changed.truth(PIXEL_UM), cell.truth(PIXEL_UM)
    assert float(qpmsim.dry_mass_pg(known.opl_um, PIXEL_UM)) == pytest.approx(float(known.dry_mass_pg), rel=0.005)
    assert float(known.dry_mass_pg / before.dry_mass_pg) == pytest.approx(changed.mass, rel=1e-4)
    assert float(known.masks["cell"].sum() / before.masks["cell"].sum()) == pytest.approx(changed.size**2, rel=0.04)


def test_rotation_stretch_and_bumps_do_what_they_say(cell):
    upright, turned = (np.asarray(cell.replace(rotation_deg=angle).truth(PIXEL_UM).opl_um)[1:, 1:] for angle in (0, 90))
    np.testing.assert_allclose(turned, np.rot90(upright, -1), atol=1e-4)
    assert features(cell.replace(stretch=1.3)).eccentricity > features(cell).eccentricity + 0.05
    smooth = cell.replace(bump_gain=0)
    assert features(smooth).texture_um < 0.7 * features(cell).texture_um
    assert features(smooth.replace(bump_height=0.2)).texture_um > 1.5 * features(smooth).texture_um


def test_lifted_it_has_depth_and_the_same_projection(cell):
    lifted = cell.replace(index=1.36, adherent=False)
    slabs = np.asarray(lifted.slabs(8, *lifted.mesh_um(PIXEL_UM), PIXEL_UM).opl_um)
    np.testing.assert_allclose(slabs.sum(axis=0), cell.truth(PIXEL_UM).opl_um, atol=1e-5)
    assert lifted.extent.depth_um == pytest.approx(6, rel=0.15)
    assert slabs[3].sum() > 2 * slabs[0].sum() > 0
    assert np.isfinite(
        jax.tree.leaves(jax.grad(lambda size: cell.replace(size=size).projected(0.3).opl_um.std())(1.0))
    ).all()


def test_a_bad_mask_is_refused(known):
    measured = qpmsim.OplMap(known.opl_um, PIXEL_UM)
    with pytest.raises(qpmsim.InputError, match="must cover a cell"):
        from_measurement(measured, np.zeros(SHAPE), None)
    with pytest.raises(qpmsim.InputError, match="the mask is"):
        from_measurement(measured, np.ones((4, 4)), None)
