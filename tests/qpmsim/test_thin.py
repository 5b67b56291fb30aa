"""Thin specimens against a dense Abbe sum and closed forms."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import qpmsim
from benchmarks import truth
from tests.scopes import CELLS, PIXEL_UM, bump, phase_shifting, thin, through_focus

SCOPES = {
    "plane wave": through_focus(coherence=0),
    "nearly coherent": through_focus(coherence=0.1),
    "Köhler": through_focus(),
    "full condenser": through_focus(coherence=1),
    "annulus": through_focus(coherence=0.7, annulus=0.6),
    "far out of focus": through_focus(coherence=0.3, defocus_um=[-20, 2, 5, 9, 14]),
    "oil": through_focus(na=0.7, immersion_index=1.515, coherence=0.1, focus_um=1),
    "LED": through_focus(coherence=0, bandwidth_um=0.08),
    "mirror": phase_shifting(focus_um=-3),
    "mirror, white LED": phase_shifting(coherence=0.1, bandwidth_um=0.06),
}


@pytest.mark.parametrize("name", SCOPES)
def test_matches_abbe(name):
    scope = SCOPES[name]
    points = 30 if scope.bandwidth_um else 2500 if scope.coherence == 1 else 600
    ideal = truth.abbe(scope, CELLS, points=points, grid=360 if scope.coherence else 800)
    assert truth.contrast_error(scope, scope.image(thin()), ideal) < 0.015


def test_tolerance_buys_accuracy():
    scope = through_focus()
    ideal = truth.abbe(scope, CELLS, points=1500, grid=320)
    loose, tight = (
        truth.contrast_error(scope, scope.replace(tolerance=tolerance).image(thin()), ideal)
        for tolerance in (0.05, 0.002)
    )
    assert tight < 0.003 < 0.008 < loose < 0.06


def test_aberrations_match_their_textbook_polynomials():
    scope = through_focus(aberrations_um={"coma_x": 0.04, "astigmatism_45": -0.05, "spherical": 0.03, "noll_9": 0.02})

    def wavefront_um(y, x):
        r, angle = np.hypot(y, x), np.arctan2(y, x)
        return (
            0.04 * 8**0.5 * (3 * r**3 - 2 * r) * np.cos(angle)
            - 0.05 * 6**0.5 * r**2 * np.sin(2 * angle)
            + 0.03 * 5**0.5 * (6 * r**4 - 6 * r**2 + 1)
            + 0.02 * 8**0.5 * r**3 * np.sin(3 * angle)
        )

    assert truth.contrast_error(scope, scope.image(thin()), truth.abbe(scope, CELLS, wavefront_um=wavefront_um)) < 0.015


@pytest.mark.parametrize("scope", [through_focus(), phase_shifting()])
def test_absorption(scope):
    ideal = truth.abbe(scope, CELLS, optical_depth=3 * CELLS)
    assert truth.contrast_error(scope, scope.image(thin(optical_depth=3 * CELLS)), ideal) < 0.015


@pytest.mark.parametrize("make", [through_focus, phase_shifting])
@pytest.mark.parametrize("stride", [1, 4])
def test_undersampling_camera(make, stride):
    """A map as coarse as the camera is refined first; a finer one is used as it is."""
    scope, fine_um = (
        make(pixel_um=1.0),
        bump((128, 160), 0.25, height_um=0.6, sigma_um=1.6, centre_um=(1.3, -4)),
    )
    frames = scope.image(qpmsim.OplMap(fine_um[::stride, ::stride], 0.25 * stride))
    assert truth.contrast_error(scope, frames, truth.abbe(scope, fine_um, stride=4, grid=256, points=300)) < 0.015


def test_map_at_an_unrelated_pixel_size():
    scope = through_focus()
    other = qpmsim.OplMap(bump((111, 141), 0.17, centre_um=(2, -3)), 0.17)
    assert truth.contrast_error(scope, scope.image(other), truth.abbe(scope, bump((63, 80), centre_um=(2, -3)))) < 0.015


def test_slope_too_steep_for_its_pixels_does_not_alias():
    scope = phase_shifting(coherence=0, na=0.1, pixel_um=1.0)
    fine_um = bump((256, 256), 0.25, height_um=4.0, sigma_um=7.0)
    frames = scope.image(qpmsim.OplMap(fine_um[::4, ::4], 1.0))
    assert truth.contrast_error(scope, frames, truth.abbe(scope, fine_um, stride=4, grid=2048)) < 0.015


def test_weak_grating_follows_the_closed_form():
    scope, frequency, height_um = through_focus(coherence=0), 0.25, 1e-3
    wave = np.cos(2 * np.pi * frequency * np.arange(256) * PIXEL_UM) * np.ones((256, 1))
    lag = 1 / 0.55 - np.sqrt(1 / 0.55**2 - frequency**2)
    expected = 2 * (2 * np.pi * height_um / 0.55) * np.sin(2 * np.pi * scope.defocus_um * lag)[:, None] * wave[0]
    contrast = scope.image(thin(height_um * wave))[:, 128] - 1
    np.testing.assert_allclose(contrast[:, 100:156], expected[:, 100:156], atol=0.01 * expected.max())


def test_cell_is_bright_at_positive_defocus():
    before, after = through_focus().image(thin(bump(CELLS.shape)))[:, 31, 40]
    assert before < 0.95 < 1.05 < after


def test_empty_field_is_exact():
    empty = thin(np.zeros_like(CELLS))
    np.testing.assert_allclose(through_focus().image(empty), 1, atol=1e-6)
    np.testing.assert_allclose(phase_shifting().image(empty)[:, 0, 0], [1.8, 1, 0.2, 1], atol=1e-6)


def test_nothing_wraps_around():
    frames = through_focus(defocus_um=[-8, 8]).image(thin(bump(CELLS.shape, sigma_um=1, centre_um=(0, -11))))
    assert abs(frames[:, :, -10:] - 1).max() < 0.005 * abs(frames - 1).max()


@given(st.floats(0.01, 0.4), st.floats(1, 2), st.floats(-2, 2))
def test_wide_phase_objects_conserve_light(height_um, sigma_um, focus_um):
    scope = through_focus().replace(focus_um=focus_um)
    contrast = scope.image(thin(bump(CELLS.shape, height_um=height_um * sigma_um / 4, sigma_um=sigma_um))) - 1
    assert abs(contrast.sum()) < 0.02 * abs(contrast).sum()


@given(st.integers(-8, 8), st.integers(-12, 12))
def test_image_moves_with_the_specimen(down, across):
    scope, opl_um = through_focus(), bump(CELLS.shape, sigma_um=1.0)
    moved = scope.image(thin(np.roll(opl_um, (down, across), (0, 1))))
    np.testing.assert_allclose(moved, np.roll(scope.image(thin(opl_um)), (down, across), (1, 2)), atol=2e-3)


@pytest.mark.parametrize("shape", [(1, 1), (3, 37)])
def test_tiny_fields(shape):
    scope, opl_um = through_focus(), np.full(shape, 0.1, np.float32)
    assert truth.contrast_error(scope, scope.image(thin(opl_um)), truth.abbe(scope, opl_um, grid=240)) < 0.03
