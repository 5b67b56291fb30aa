"""Thick specimens against Lorenz-Mie theory, and volumes against analytic shapes."""

import numpy as np
import pytest

import qpmsim
from benchmarks import truth
from phantoms import Sphere
from tests.scopes import PIXEL_UM, bump, phase_shifting, thin, through_focus

SHAPE = (63, 80)


@pytest.mark.parametrize(
    ("changes", "sphere"),
    [
        ({"coherence": 0}, Sphere(14, 1.37, shape=SHAPE)),
        ({"coherence": 0}, Sphere(9, 1.31, shape=SHAPE, centre_um=(2.1, -11))),
        ({"coherence": 0}, Sphere(8, 1.36, shape=SHAPE, absorption_per_um=0.1)),
        ({"coherence": 0, "na": 0.7, "immersion_index": 1.335}, Sphere(6, 1.38, shape=SHAPE)),
        ({"coherence": 0}, Sphere(30, 1.35, shape=(127, 127))),
        ({"coherence": 0.4}, Sphere(10, 1.37, shape=SHAPE)),
    ],
)
def test_matches_mie(changes, sphere):
    scope = through_focus(**changes)
    assert truth.contrast_error(scope, scope.image(sphere), truth.mie(scope, sphere, points=150)) < 0.035


def test_projection_is_far_worse_than_multislice():
    scope, sphere = through_focus(coherence=0), Sphere(14, 1.37, shape=SHAPE)
    assert truth.contrast_error(scope, scope.image(sphere.projected(PIXEL_UM)), truth.mie(scope, sphere)) > 0.15


@pytest.mark.parametrize("scope", [through_focus(coherence=0), phase_shifting(coherence=0)])
def test_volume_agrees_with_the_analytic_shape(scope):
    z, y, x = np.ogrid[-19.5:20, -63:63, -80:80]
    radius_um = np.sqrt((0.2 * z) ** 2 + (0.15 * y - 1) ** 2 + (0.15 * x) ** 2)
    filled = np.clip((4 - radius_um) / 0.17 + 0.5, 0, 1)
    volume = qpmsim.IndexVolume(1.335 + 0.03 * filled, 0.15, 1.335, z_step_um=0.2, absorption_per_um=0.05 * filled)
    sphere = Sphere(8, 1.365, shape=SHAPE, centre_um=(1, 0), absorption_per_um=0.05)
    assert truth.contrast_error(scope, scope.image(volume), np.asarray(scope.image(sphere))) < 0.03


def test_reflection_crosses_the_specimen_and_then_its_mirror_image():
    layers = np.zeros((20, *SHAPE), np.float32)
    layers[2], layers[15] = bump(SHAPE, sigma_um=1, centre_um=(0, 1)), bump(SHAPE, sigma_um=1.5)
    index = 1.335 + layers / PIXEL_UM / 2
    mirror = phase_shifting(coherence=0, focus_um=1)
    straight = qpmsim.ThroughFocus(0.625, 0.45, PIXEL_UM, defocus_um=[1])
    reflected = mirror.field(qpmsim.IndexVolume(index, PIXEL_UM, 1.335))
    unfolded = straight.field(qpmsim.IndexVolume(np.concatenate([index, index[::-1]]), PIXEL_UM, 1.335))
    upside_down = mirror.field(qpmsim.IndexVolume(index[::-1], PIXEL_UM, 1.335))
    assert abs(reflected - unfolded).max() < 0.02 < 0.1 < abs(reflected - upside_down).max()


def test_a_layer_comes_into_focus_at_its_depth_scaled_by_the_indices():
    opl_um = bump(SHAPE, height_um=0.02, sigma_um=1.0)
    index = np.full((41, *SHAPE), 1.335, np.float32)
    index[40] += opl_um / PIXEL_UM
    scope = through_focus(coherence=0)
    deep = scope.replace(focus_um=20 * PIXEL_UM / 1.335).image(qpmsim.IndexVolume(index, PIXEL_UM, 1.335))
    assert truth.contrast_error(scope, deep, np.asarray(scope.image(thin(opl_um)))) < 0.03


def test_a_body_without_a_shape_takes_the_microscopes_field():
    assert through_focus(coherence=0, field_shape=SHAPE).image(Sphere(8, 1.36)).shape == (2, *SHAPE)
