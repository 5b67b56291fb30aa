import math

import numpy as np
import pytest

import phantoms
import qpmsim
import recon
from benchmarks import recovery, truth
from recon.calibration.target import find_plate
from tests.scopes import FIELD, phase_shifting, through_focus

RNG = np.random.default_rng(0)


def exposed(light, photons=8000):
    """Through a camera with 6 electrons a count, 12 of read noise and an offset of 64."""
    return np.round((RNG.poisson(photons * light) + RNG.normal(0, 12, np.shape(light))) / 6 + 64)


def test_the_defocus_scale_on_the_mie_reference(shared):
    scale, error = recovery.defocus_scale(shared / "reference/mie-10um-coherent", 1.2)
    assert abs(scale - 1) < min(0.02, 4 * error)


def test_an_interferometers_focus_steps_and_aberrations_from_a_plate(tmp_path):
    lenses = phantoms.MicrolensArray(16.0, 80.0, 12.0, shape=(192, 192), centre_um=(2, -3))
    true = phase_shifting(focus_um=1.5, steps_deg=[0, 80, 175, 250], visibility=0.7)
    ideal = truth.abbe(
        true,
        np.asarray(lenses.projected(0.3).opl_um),
        points=60,
        grid=256,
        wavefront_um=lambda y, x: 0.03 * 6**0.5 * (x * x - y * y),
    )
    frames = recovery.counted(ideal[:, 48:-48, 48:-48], 20_000)
    found = recon.calibrate(frames, phase_shifting(), specimen=phantoms.MicrolensArray(16.0, 80.0))
    found.save(tmp_path / "fitted.toml")
    fitted = qpmsim.load_microscope(tmp_path / "fitted.toml")
    np.testing.assert_allclose(fitted.steps_deg, true.steps_deg, atol=0.5)
    assert (fitted.focus_um, fitted.visibility) == (pytest.approx(1.5, abs=0.3), pytest.approx(0.7, abs=0.02))
    assert found.estimates["aberrations_um.astigmatism_0"].value == pytest.approx(0.03, abs=0.008)


def test_a_plate_is_located():
    lenses = phantoms.MicrolensArray(16.0, 80.0, 12.0, shape=FIELD, centre_um=(2, -3))
    found, _ = find_plate(
        np.asarray(lenses.projected(0.3).opl_um), 0.3, lenses.replace(centre_um=(0, 0), rotation_deg=0)
    )
    assert np.std(found.projected(0.3).opl_um - lenses.projected(0.3).opl_um) < 0.01


def test_the_camera_from_flickering_empty_and_dark_frames():
    pattern, flicker = 1 + RNG.normal(0, 0.03, FIELD), RNG.normal(1, 0.03, (4, 2, 1, 1))
    empty, scope = exposed(pattern * flicker / flicker.mean()), through_focus()
    found = recon.calibrate(None, scope, empty=empty, dark=exposed(np.zeros((3, *FIELD))))
    camera = found.microscope.camera
    assert [camera.gain_e_per_count, camera.read_noise_e, camera.offset_counts, camera.photons] == pytest.approx(
        [6, 12, 64, 8000], rel=0.02
    )
    assert not found.undetermined
    assert recon.calibrate(empty, scope).undetermined == ["camera.read_noise_e", "camera.offset_counts"]


def test_spatial_and_temporal_phase_noise():
    scope = phase_shifting(camera={"photons": 1, "offset_counts": 64})
    phase = RNG.normal(0, 0.005 * qpmsim.phase_per_um(0.625, 2), FIELD) + np.arange(128) / 10
    light = 1 + 0.8 * np.cos(phase - np.radians(scope.steps_deg)[:, None, None])
    found = recon.calibrate(None, scope, empty=exposed(np.stack([light] * 6)))
    shot_um = math.sqrt(2 * (8000 + 12**2) / 4) / (0.8 * 8000) / qpmsim.phase_per_um(0.625, 2)
    assert found.noise[:2] == pytest.approx((math.hypot(0.005, shot_um), shot_um), rel=0.1)
    assert shot_um / 12 < found.noise.patch_um < shot_um / 5  # Levelling adds a little.
    assert found.microscope.camera.gain_e_per_count == pytest.approx(6, rel=0.03)


def test_frames_without_shot_noise_or_without_anything_are_refused():
    with pytest.raises(qpmsim.InputError, match="noise"):
        recon.calibrate(None, through_focus(), empty=np.ones((2, *FIELD)))
    with pytest.raises(qpmsim.InputError, match="bead"):
        recon.calibrate(None, through_focus())
