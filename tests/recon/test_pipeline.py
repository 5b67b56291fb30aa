"""What `reconstruct` does for every method: its checks, its errors, and pixels without signal."""

import numpy as np
import pytest
import tifffile

import qpmsim
import recon
from benchmarks import truth
from benchmarks.recovery import counted
from tests.scopes import FIELD, bump, phase_shifting, through_focus

OPL_UM = bump(FIELD, height_um=0.4, sigma_um=2.5)
BOTH = [phase_shifting(), through_focus()]
FRINGES, DEFOCUSED = (truth.abbe(scope, OPL_UM, points=24, grid=192).astype(np.float32) for scope in BOTH)
PAIRS = [(BOTH[0], FRINGES), (BOTH[1], DEFOCUSED)]


def test_reference_interferograms(shared):
    folder = shared / "reference/phase-shifting-cells"
    true_um, scope = tifffile.imread(folder / "opl_um.tif"), qpmsim.load_microscope(folder / "scope.toml")
    opl_um = recon.reconstruct(tifffile.imread(folder / "frames.tif"), scope.replace(steps_deg=None)).opl_um
    assert np.sqrt(np.mean((opl_um - true_um) ** 2)) < 0.003
    assert opl_um.sum() == pytest.approx(true_um.sum(), rel=0.01)


@pytest.mark.parametrize(("scope", "ideal"), PAIRS)
def test_an_offset_is_removed_from_counts_but_not_from_ideal_frames(scope, ideal):
    scope = scope.replace(camera={"photons": 20_000, "offset_counts": 5000})
    for frames in (ideal, counted(ideal, 20_000) + 5000):
        assert np.sqrt(np.mean((recon.reconstruct(frames, scope).opl_um - OPL_UM) ** 2)) < 0.002


@pytest.mark.parametrize(("scope", "ideal"), PAIRS)
def test_dark_and_missing_pixels_are_nan(scope, ideal):
    frames = ideal.copy()
    frames[:, :, :20], frames[0, 100, 100] = 0, np.nan
    opl_um = np.asarray(recon.reconstruct(frames, scope).opl_um)
    assert np.isnan(opl_um[:, :12]).all()
    assert np.isnan(opl_um[:, 28:]).sum() == 1
    assert opl_um[64, 64] == pytest.approx(0.4, rel=0.05)


def test_an_empty_field_is_flat():
    for scope, level in zip(BOTH, (FRINGES[:, :1, :1], DEFOCUSED[:, :1, :1]), strict=True):
        for seed in range(5):
            assert recon.reconstruct(counted(level * np.ones(FIELD), 3000, seed), scope).opl_um.std() < 0.002


NOISE = counted(np.ones((4, *FIELD)), 1000)


@pytest.mark.parametrize(
    ("frames", "scope", "options", "message"),
    [
        (NOISE[:3], phase_shifting(), {}, "is 3, but `steps_deg` lists 4"),
        (NOISE, through_focus(), {}, "is 4, but `defocus_um` lists 2"),
        (NOISE[:2], phase_shifting(steps_deg=None), {}, "at least 3"),
        (NOISE, phase_shifting(), {}, "no fringes"),
        (NOISE, phase_shifting(steps_deg=None), {}, "no fringes"),
        (0 * NOISE + 7, phase_shifting(), {}, "no fringes"),
        (counted(FRINGES[[0, 0, 0, 0]], 3000), phase_shifting(), {}, "no fringes"),
        (counted(FRINGES[[0, 0, 0, 0]], 3000), phase_shifting(steps_deg=None), {}, "no fringes"),
        (np.minimum(counted(FRINGES, 3000), 4095), phase_shifting(), {}, "saturated"),
        (np.minimum(counted(DEFOCUSED, 3000), 3010), through_focus(), {}, "saturated"),
        (DEFOCUSED, through_focus(coherence=1), {}, "close the condenser"),
        (
            np.minimum(counted(FRINGES, 3000), 5000) + NOISE - 1000,
            phase_shifting(camera={"photons": 3000, "full_well_e": 5000, "read_noise_e": 32}),
            {},
            "saturated",
        ),
        (0 * NOISE[:2], through_focus(), {}, "no light"),
        (counted(DEFOCUSED, 3000)[[0, 0]], through_focus(), {}, "frames are equal"),
        (counted(DEFOCUSED[[0, 0]], 3000), through_focus(), {}, "frames are equal"),
        (FRINGES, phase_shifting(steps_deg=[0, -90, -180, -270]), {}, "pits: reverse the signs of `steps_deg`"),
        (DEFOCUSED[::-1], through_focus(), {}, "pits: reverse the signs of `defocus_um`.*--sign negative"),
        (DEFOCUSED, through_focus(), {"sign": "negative", "method": "tie"}, "bumps"),
        (NOISE, phase_shifting(steps_deg=None), {"method": "n-step"}, "`steps_deg` is missing"),
        (NOISE, phase_shifting(steps_deg=[0, 1.57, 3.14, 4.71]), {}, "in degrees"),
        (FRINGES, phase_shifting(), {"method": "hariharan"}, "five"),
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
