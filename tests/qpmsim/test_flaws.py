import jax
import numpy as np
import pytest

import qpmsim
import recon
from benchmarks import truth
from tests.scopes import CELLS, PIXEL_UM, bump, phase_shifting, thin, through_focus

KEY, EMPTY = jax.random.key(0), thin(np.zeros_like(CELLS))
Y_UM, X_UM = (np.indices(CELLS.shape) - np.array([31, 40])[:, None, None]) * PIXEL_UM


def interferograms(specimen=EMPTY, key=KEY, steps_deg=(0, 90, 180, 270), **flaws):
    return np.asarray(phase_shifting(coherence=0, steps_deg=steps_deg, flaws=flaws).record(specimen, key))


def phase(frames):
    return np.arctan2(frames[1] - frames[3], frames[0] - frames[2])


def test_default_flaws_change_nothing():
    scope = phase_shifting(coherence=0, flaws={})
    np.testing.assert_allclose(scope.record(thin(), KEY), scope.image(thin()), atol=1e-5)


def test_curved_and_tilted_reference():
    path_um = 1e-3 * (2 * (Y_UM**2 + X_UM**2) / 2 + 5 * Y_UM - 3 * X_UM)
    found = phase(interferograms(curvature_per_mm=2, tilt_mrad=(5, -3)))
    np.testing.assert_allclose(np.exp(1j * found), np.exp(2j * np.pi * path_um / 0.625), atol=1e-4)


def test_step_error():
    expected = 1 + 0.8 * np.cos(np.radians([0, 99, 198, 297]))
    np.testing.assert_allclose(interferograms(step_error=0.1)[:, 5, 5], expected, atol=1e-5)


def test_step_jitter_and_flicker_have_their_stated_size():
    keys = jax.random.split(KEY, 100)
    jittered = np.array([interferograms(key=key, steps_deg=[90] * 4, step_jitter_deg=3)[:, 0, 0] for key in keys])
    assert np.degrees(np.arccos((jittered - 1) / 0.8)).std() == pytest.approx(3, rel=0.12)
    flickered = np.array([interferograms(key=key, steps_deg=[90] * 4, flicker=0.02)[:, 0, 0] for key in keys])
    assert flickered.std() == pytest.approx(0.02, rel=0.12)


def test_vignetting():
    frame = interferograms(vignetting=0.3)[1]
    assert (frame[31, 40], frame[0, 0]) == pytest.approx((1, 0.7), abs=1e-5)


def test_phase_noise_is_a_fixed_pattern():
    first, second = (phase(interferograms(key=jax.random.key(seed), phase_noise_um=0.005)) for seed in (1, 2))
    np.testing.assert_array_equal(first, second)
    assert first.std() * 0.625 / (4 * np.pi) == pytest.approx(0.005, rel=0.15)


def test_drift_moves_each_frame_further():
    scope = through_focus(coherence=0, defocus_um=[3, 3, 3], flaws={"drift_um": (0.13, -0.4)})
    frames = scope.record(thin(bump(CELLS.shape, sigma_um=1.5)), KEY)
    for index, frame in enumerate(frames):
        moved = thin(bump(CELLS.shape, sigma_um=1.5, centre_um=(0.13 * index, -0.4 * index)))
        np.testing.assert_allclose(frame, scope.image(moved)[0], atol=1e-3)


def test_pixel_aperture_averages_the_light_over_the_pixel():
    opl_um, fine = truth.cells((120, 120), 0.2, 2), through_focus(coherence=0, pixel_um=0.2)
    coarse = fine.replace(pixel_um=1.0, camera=qpmsim.Camera(1e9, aperture=1))
    averaged = np.asarray(fine.image(qpmsim.OplMap(opl_um, 0.2)))[:, 3:-2, 3:-2].reshape(2, 23, 5, 23, 5).mean((2, 4))
    recorded = coarse.record(qpmsim.OplMap(opl_um, 0.2), KEY)[:, 1:, 1:] / 1e9
    assert truth.contrast_error(fine, recorded, averaged) < 0.03


def test_flipping_module():
    scope = through_focus(coherence=0, flipping={"shift_um": (0.4, -0.2), "rotation_deg": 3})
    specimen = thin(bump(CELLS.shape, sigma_um=1.2, centre_um=(0, 5)))
    sensor, planes = scope.record(specimen, KEY), scope.image(specimen)
    centre_um = 0.4 + 5 * np.sin(np.radians(3)), -0.2 + 5 * np.cos(np.radians(3))
    moved = scope.image(thin(bump(CELLS.shape, sigma_um=1.2, centre_um=centre_um)))
    np.testing.assert_allclose(sensor, np.hstack([planes[0], moved[1, :, ::-1]])[None], atol=5e-3)
    split = np.asarray(scope.flipping.split(sensor, PIXEL_UM))
    np.testing.assert_allclose(np.where(np.isnan(split), planes, split), planes, atol=0.01)
    assert np.isnan(split[1, -1, -1])
    assert not np.isnan(split[:, 4:-4, 4:-4]).any()


def test_first_preset_has_the_papers_frames_and_noise():
    scope = qpmsim.load_microscope("ozaki2019")
    frames = np.asarray(scope.record(qpmsim.OplMap(np.zeros(scope.field_shape), scope.pixel_um), KEY))
    assert frames.shape == (4, 964, 1292)
    assert (frames == frames.round()).all()
    assert 2047 < frames.max() < 4095
    assert np.std(recon.reconstruct(frames, scope, method="n-step").opl_um) == pytest.approx(0.005, rel=0.03)
