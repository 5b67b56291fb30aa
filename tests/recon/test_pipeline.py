import jax
import numpy as np
import pytest

import qpmsim
import recon
from benchmarks import accuracy, truth
from tests.scopes import CELLS, bump, phase_shifting, thin, through_focus

OPL_UM, KEY = bump((96, 125), height_um=0.4, sigma_um=2.5), jax.random.key(0)
CAMERA = qpmsim.Camera(50_000, gain_e_per_count=2, offset_counts=5000)


def rms_nm(result):
    return 1e3 * np.sqrt(np.mean((np.asarray(result.opl_um) - OPL_UM) ** 2))


def test_reference_interferograms(shared):
    error_nm, mass_error = accuracy.reconstruction_errors(shared / "reference/phase-shifting-cells")
    assert error_nm < 3
    assert abs(mass_error) < 0.01


@pytest.mark.parametrize(("name", "textbook_nm"), [("frames.tif", 3.9), ("frames_dim.tif", 9.2)])
def test_reference_through_focus(shared, name, textbook_nm):
    assert accuracy.reconstruction_errors(shared / "reference/through-focus-cells", name)[0] < textbook_nm


def test_measured_mirror_cycles_agree(shared):
    first, second = accuracy.mirror_cycles(shared)
    assert np.isfinite(first[150:450, 240:540]).all()
    assert np.isnan(first[:, :60]).all()
    assert np.nanstd(first - second) < 0.008 < 0.15 < np.nanstd(first)


def test_measured_cell_is_positive(shared):
    _, correlation, height = accuracy.through_focus_cell(shared)
    assert correlation > 0.8
    assert height > 0.5


@pytest.mark.parametrize("scope", [phase_shifting(), through_focus(defocus_um=[2, 0, -2], immersion_index=1.33)])
def test_frames_from_an_independent_model(scope):
    assert rms_nm(recon.reconstruct(truth.abbe(scope, OPL_UM, points=40), scope)) < 2


def test_offset_and_flipping_are_undone_and_ideal_frames_are_left_alone():
    scope = through_focus(coherence=0, camera=CAMERA, flipping={"shift_um": (0.4, 0.3), "rotation_deg": 1})
    assert rms_nm(recon.reconstruct(scope.record(thin(OPL_UM), KEY), scope)) < 3
    assert rms_nm(recon.reconstruct(scope.image(thin(OPL_UM)), scope)) < 3


def test_empty_recording_removes_the_fixed_pattern():
    scope = phase_shifting(coherence=0, camera=CAMERA, flaws={"phase_noise_um": 0.01, "tilt_mrad": (40, 0)})
    frames, empty = scope.record(thin(OPL_UM), KEY), scope.record(thin(0 * OPL_UM), jax.random.key(1))
    assert rms_nm(recon.reconstruct(frames, scope, empty=empty)) < 1 < 8 < rms_nm(recon.reconstruct(frames, scope))


@pytest.mark.parametrize("scope", [phase_shifting(coherence=0), through_focus(coherence=0)])
def test_differentiable_from_specimen_to_dry_mass(scope):
    def mass_pg(scale):
        return qpmsim.dry_mass_pg(recon.reconstruct(scope.image(thin(scale * OPL_UM)), scope).opl_um, 0.3)

    assert jax.jit(jax.grad(mass_pg))(1.0) == pytest.approx(OPL_UM.sum() * 0.3**2 / 0.18, rel=0.05)


@pytest.mark.parametrize("scope", [phase_shifting(coherence=0), through_focus(coherence=0)])
def test_dark_and_missing_pixels_are_nan(scope):
    frames = np.array(scope.image(thin(OPL_UM)))
    frames[:, :, :20], frames[0, 80, 100] = 0, np.nan
    opl_um = np.asarray(recon.reconstruct(frames, scope).opl_um)
    assert np.isnan(opl_um[:, :12]).all()
    assert np.isnan(opl_um[:, 28:]).sum() == 1
    assert opl_um[48, 62] == pytest.approx(0.4, rel=0.1)


NOISE = np.random.default_rng(0).poisson(1000, (4, *CELLS.shape))


@pytest.mark.parametrize(
    ("frames", "scope", "options", "message"),
    [
        (NOISE[:3], phase_shifting(), {}, "is 3, but `steps_deg` lists 4"),
        (NOISE, through_focus(), {}, "is 4, but `defocus_um` lists 2"),
        (NOISE, phase_shifting(), {}, "no fringes"),
        (0 * NOISE + 7, phase_shifting(), {}, "no fringes"),
        (0 * NOISE[:2], through_focus(), {}, "no light"),
        (NOISE, phase_shifting(steps_deg=None), {}, "`steps_deg` is missing"),
        (NOISE, phase_shifting(steps_deg=[0, 1.57, 3.14, 4.71]), {}, "in degrees"),
        (NOISE, phase_shifting(), {"method": "tie"}, "n-step"),
        (NOISE, phase_shifting(), {"background": "parabola"}, "did you mean `paraboloid`"),
        (NOISE[:2], through_focus(defocus_um=[2, 2]), {}, "different planes"),
        (NOISE[:2], through_focus(), {"planes": (0, 2)}, "out of range"),
        (NOISE[:2], through_focus(), {"empty": NOISE[0, 1:]}, "empty frames"),
        (NOISE[0], through_focus(), {}, r"\(frame, y, x\)"),
    ],
)
def test_unusable_input_names_the_cause(frames, scope, options, message):
    with pytest.raises(qpmsim.InputError, match=message):
        recon.reconstruct(frames, scope, **options)
