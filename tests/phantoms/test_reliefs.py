import numpy as np
import pytest
from scipy import ndimage

import qpmsim
import recon
from phantoms import HemiEllipsoid, MicrolensArray, PhaseTarget, TopHat, bead, load_phantom
from tests import scopes

SHAPE = (127, 140)


def test_top_hat_has_49_bumps_of_the_stated_height():
    flat, bumpy = (TopHat(bump_height=height, shape=SHAPE).truth(0.14) for height in (0, 0.14))
    assert np.ptp(flat.opl_um[30:97, 37:104]) < 1e-6
    assert float(bumpy.opl_um.max() / flat.opl_um.max()) == pytest.approx(1.14, abs=1e-3)
    assert ndimage.label(np.asarray(bumpy.masks["bumps"]))[1] == 49
    assert float(flat.volume_um3) == pytest.approx(np.pi * 49 * 7, rel=1e-3)


@pytest.mark.parametrize("angle", [0, 17, 45, 200])
def test_hemi_ellipsoid_keeps_its_mass_and_turns(angle):
    known = HemiEllipsoid(elongation=1.5, rotation_deg=angle, shape=SHAPE).truth(0.14)
    assert float(qpmsim.dry_mass_pg(known.opl_um, 0.14)) == pytest.approx(2 / 3 * np.pi * 343 * 0.025 / 0.18, rel=2e-3)
    (y, x) = np.linalg.eigh(np.cov(np.nonzero(np.asarray(known.masks["cell"]))))[1][:, 1]
    assert np.sin(np.arctan2(y, x) - np.radians(angle)) == pytest.approx(0, abs=0.01)


def test_microlenses_have_their_sag_and_pitch_and_can_be_measured():
    lenses = MicrolensArray(shape=(128, 128), curvature_radius_um=8000)
    opl_um = np.asarray(lenses.projected(2.5).opl_um)
    assert opl_um[64, 64] == pytest.approx(0.46 * (8000 - np.sqrt(8000**2 - 125**2)), rel=1e-4)
    np.testing.assert_allclose(opl_um[:, 100:], opl_um[:, :28], atol=1e-5)
    scope = scopes.phase_shifting(pixel_um=2.5, na=0.1, coherence=0)
    found_um = np.asarray(recon.reconstruct(scope.image(lenses), scope, background="none", method="n-step").opl_um)
    assert np.std((found_um - opl_um)[20:-20, 20:-20]) < 0.003


def test_target_bars_are_resolved_only_down_to_the_cutoff():
    target = PhaseTarget(period_um=4, shape=(100, 180))
    bars_um2 = 6 * 2.5 * 0.5 * 16 * sum(0.5**group for group in range(8))
    assert float(target.truth(0.25).volume_um3) == pytest.approx(0.1 * bars_um2, rel=1e-3)
    scope = scopes.through_focus(pixel_um=0.25, coherence=0, defocus_um=[0])
    row = np.angle(scope.field(target)[0, 22])
    groups_um = 4 * 0.5 ** (np.arange(8) / 2)
    middles_um = np.cumsum(3.5 * groups_um) - 1.75 * (groups_um + groups_um.sum())
    bar, gap = (np.interp(middles_um + shift, (np.arange(180) - 90) * 0.25, row) for shift in (0, groups_um / 2))
    resolved = (bar - gap) > 0.5 * 2 * np.pi * 0.052 / 0.55
    assert resolved.tolist() == (groups_um > 0.55 / 0.4).tolist()


def test_beads_and_files(tmp_path):
    assert (bead("pmma", 5).index, bead("pmma", 5).label) == (1.49, "pmma")
    with pytest.raises(qpmsim.InputError, match="polystyrene"):
        bead("polystyrol", 5)
    (tmp_path / "p.toml").write_text('kind = "top-hat"\nbump_height = 0.071')
    assert load_phantom(tmp_path / "p.toml").bump_height == 0.071
