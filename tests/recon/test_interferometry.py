"""Interferograms whose steps, focus and thickness are not what the microscope file says."""

import jax
import numpy as np
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st

import phantoms
import qpmsim
import recon
from benchmarks import truth
from benchmarks.recovery import counted
from tests.scopes import FIELD, bump, phase_shifting

Y, X = np.indices(FIELD) / 128
SCOPE, PER_UM = phase_shifting(), qpmsim.phase_per_um(0.625, 2)
DOME = bump(FIELD, height_um=0.1, sigma_um=3.5)  # A third of a fringe.


def formula(phase, steps_deg, gains=1.0):
    return np.reshape(gains, (-1, 1, 1)) * (1 + 0.8 * np.cos(phase - np.radians(steps_deg)[:, None, None]))


def rms_nm(result, opl_um):
    return 1e3 * np.sqrt(np.mean((np.asarray(result.opl_um) - opl_um) ** 2))


def mass_error(result, opl_um):
    return float(result.opl_um.sum() / opl_um.sum()) - 1


@given(st.lists(st.floats(-25, 25), min_size=5, max_size=5), st.sampled_from([-1, 1]))
def test_any_known_steps(errors_deg, direction):
    steps_deg, phase = direction * np.arange(5) * 70 + errors_deg, 12 * X - 6 * Y
    np.testing.assert_allclose(
        recon.fringe_field(formula(phase, steps_deg), steps_deg), 0.8 * np.exp(1j * phase), atol=1e-5
    )


@pytest.mark.parametrize("direction", [1, -1])
def test_hariharan_cancels_a_common_error_of_the_steps(direction):
    nominal, tilt = direction * 90 * np.arange(5), 15 * X
    frames, scope = formula(PER_UM * DOME + tilt, 1.1 * nominal), SCOPE.replace(steps_deg=nominal)
    errors_nm = [rms_nm(recon.reconstruct(frames, scope, method=method), DOME) for method in ("hariharan", "n-step")]
    assert errors_nm[0] < 0.5 * errors_nm[1] > 0.25


@given(
    st.lists(st.integers(55, 120), min_size=4, max_size=4),
    st.lists(st.sampled_from([1, 0.93, 1.05]), min_size=4, max_size=4),
    st.sampled_from([0, 1.5, 30]),
    st.sampled_from([1, -1]),
)
def test_unknown_steps_and_gains_are_found_and_cells_made_positive(gaps_deg, gains, tilt, direction):
    steps_deg = direction * np.cumsum(gaps_deg)
    frames = counted(formula(PER_UM * DOME + tilt * X, steps_deg, gains), 8000)
    found = recon.reconstruct(frames, SCOPE.replace(steps_deg=None))
    assert rms_nm(found, DOME) < 1.5
    np.testing.assert_allclose(found.diagnostics["steps_deg"], steps_deg - steps_deg[0], atol=3)
    np.testing.assert_allclose(found.diagnostics["gains"], gains / np.mean(gains), atol=0.02)
    assert found.diagnostics["sign_assumed"]


def test_wrong_steps_are_corrected_and_right_ones_kept():
    phase = PER_UM * DOME + 4 * X
    wrong = counted(formula(phase, 1.15 * SCOPE.steps_deg, [1, 0.95, 1.03, 1]), 8000)
    assert (
        rms_nm(recon.reconstruct(wrong, SCOPE), DOME)
        < 0.8
        < 2
        < rms_nm(recon.reconstruct(wrong, SCOPE, method="n-step"), DOME)
    )
    for right in (phase, 0 * phase):
        kept = recon.fit_steps(counted(formula(right, SCOPE.steps_deg), 8000), SCOPE.steps_deg)
        np.testing.assert_array_equal(kept.steps_deg, SCOPE.steps_deg)


def test_refocusing_undoes_an_independent_models_defocus():
    def field(focus_um):
        frames = truth.abbe(SCOPE.replace(focus_um=focus_um), opl_um, points=60)
        return recon.fringe_field(frames, SCOPE.steps_deg) / 0.8

    opl_um = bump(FIELD, height_um=0.15, sigma_um=1.2)
    sharp, blurred = field(0), field(4)
    assert abs(recon.refocus(blurred, SCOPE, 4.0) - sharp).max() < 0.05 < 0.3 < abs(blurred - sharp).max()


def test_each_cell_gets_its_own_focus():
    cells = [bump(FIELD, height_um=0.15, sigma_um=1.8, centre_um=(at, at)) for at in (-10, 10)]
    left, right = (
        truth.abbe(SCOPE.replace(focus_um=z), cell, points=40) for z, cell in zip((2, -2), cells, strict=True)
    )
    found = recon.reconstruct(np.where(Y + X < 1, left, right), SCOPE)
    np.testing.assert_allclose(found.diagnostics["local_focus_um"][[31, 97], [31, 97]], [2, -2], atol=0.5)
    assert abs(mass_error(found, sum(cells))) < 0.01


@pytest.mark.parametrize(("diameter_um", "focus_um"), [(8, -3), (14, 0), (20, 3)])
def test_round_cells_are_weighed_within_4_percent_and_thin_ones_do_not_suffer(diameter_um, focus_um):
    cell = phantoms.Sphere(diameter_um, 1.362, shape=FIELD)
    flat, true = cell.projected(SCOPE.pixel_um), SCOPE.replace(focus_um=focus_um)
    thick, thin = (recon.reconstruct(counted(true.image(each), 8000), SCOPE) for each in (cell, flat))
    assert abs(mass_error(thick, flat.opl_um)) < 0.04
    assert abs(mass_error(thin, flat.opl_um)) < 0.015
    assert thick.diagnostics["height_um"][64, 64 + round(diameter_um / 0.6)] == pytest.approx(diameter_um / 2, rel=0.3)
    assert thin.diagnostics["focus_um"] == pytest.approx(focus_um, abs=0.4)


def test_a_rim_that_slips_a_whole_turn_is_restored():
    cell = phantoms.Sphere(20, 1.374, shape=FIELD).projected(SCOPE.pixel_um)
    frames, volume = SCOPE.image(cell), cell.opl_um
    assert mass_error(recon.reconstruct(frames, SCOPE, method="n-step", sign="any"), volume) < -0.4
    assert abs(mass_error(recon.reconstruct(frames, SCOPE), volume)) < 0.1


def test_the_reference_sphere_with_neither_steps_nor_focus(shared):
    folder = shared / "reference/sphere-on-mirror"
    scope = qpmsim.load_microscope(folder / "scope.toml").replace(steps_deg=None, focus_um=0.0)
    opl_um = phantoms.load_phantom(folder / "phantom.toml").projected(scope.pixel_um).opl_um
    found = recon.reconstruct(tifffile.imread(folder / "ideal.tif"), scope)
    assert abs(mass_error(found, opl_um)) < 0.03
    assert found.diagnostics["focus_um"] == pytest.approx(2, abs=0.7)


def test_an_empty_recording_removes_the_fixed_pattern():
    pattern = np.random.default_rng(0).normal(0, 0.2, FIELD) + 20 * Y
    frames, empty = (
        counted(formula(pattern + phase, SCOPE.steps_deg), 50_000, seed)
        for seed, phase in enumerate([PER_UM * DOME, 0])
    )
    assert (
        rms_nm(recon.reconstruct(frames, SCOPE, empty=empty), DOME)
        < 1
        < 8
        < rms_nm(recon.reconstruct(frames, SCOPE), DOME)
    )


def test_the_default_batches_and_has_the_right_gradient():
    def mass_pg(scale):
        frames = 1 + 0.8 * jax.numpy.cos(scale * PER_UM * DOME[None] - np.radians(SCOPE.steps_deg)[:, None, None])
        return qpmsim.dry_mass_pg(recon.reconstruct(frames, SCOPE).opl_um, 0.3)

    masses, slopes = jax.jit(jax.vmap(jax.value_and_grad(mass_pg)))(np.float32([1, 3]))
    np.testing.assert_allclose([masses / np.array([1, 3]), slopes], qpmsim.dry_mass_pg(DOME, 0.3), rtol=0.03)
