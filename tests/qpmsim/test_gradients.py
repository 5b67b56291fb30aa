"""Gradients against central differences, in float64 so that the differences mean something."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.flatten_util import ravel_pytree

import qpmsim
from phantoms import Sphere
from tests.scopes import CELLS, PIXEL_UM, bump, phase_shifting, thin, through_focus

OPTICS = {
    "wavelength_um": 0.55,
    "na": 0.3,
    "coherence": 0.3,
    "annulus": 0.2,
    "immersion_index": 1.1,
    "focus_um": 0.5,
    "aberrations_um": {"coma_x": 0.01, "spherical": 0.0},
}
SMALL = CELLS[10:50, 10:55]


def assert_gradient_matches(frames_of, values):
    with jax.enable_x64():
        point, unravel = ravel_pytree(jax.tree.map(lambda value: jnp.asarray(value, float), values))

        @jax.jit
        @jax.value_and_grad
        def loss(point):
            frames = frames_of(unravel(point))
            return (frames**2 * np.random.default_rng(0).random(frames.shape)).sum()

        steps = 1e-6 * np.eye(len(point))
        differences = [(loss(point + step)[0] - loss(point - step)[0]) / 2e-6 for step in steps]
        assert np.abs(differences).min() > 1e-4
        np.testing.assert_allclose(loss(point)[1], differences, rtol=2e-3)


def test_through_focus_settings_and_map():
    scope = through_focus(**OPTICS, bandwidth_um=0.02)
    texture = np.random.default_rng(1).normal(size=SMALL.shape)
    assert_gradient_matches(
        lambda v: scope.replace(**v[0]).image(thin(v[1] * SMALL + v[2] * texture, optical_depth=v[3] * SMALL)),
        (OPTICS | {"defocus_um": np.array([-3.0, 3.0]), "bandwidth_um": 0.02}, 1.0, 1e-3, 0.5),
    )


def test_phase_shifting_settings_and_sphere():
    scope = phase_shifting(**OPTICS).replace(tolerance=0.1)
    sphere = {"diameter_um": 7.0, "index": 1.36, "medium_index": 1.335, "absorption_per_um": 0.01}
    assert_gradient_matches(
        lambda v: scope.replace(**v[0]).image(Sphere(**v[1], centre_um=v[2], shape=(32, 40))),
        (OPTICS | {"steps_deg": np.array([0.0, 80, 200]), "visibility": 0.8}, sphere, np.array([0.3, -0.2])),
    )


def test_volume():
    scope, layers = through_focus(coherence=0), np.stack([SMALL, SMALL[::-1]]) / 10
    volume = qpmsim.IndexVolume(1.335 + layers, PIXEL_UM, 1.335, z_step_um=2.0)
    assert_gradient_matches(lambda v: scope.image(volume.replace(index=1.335 + v[:, None, None] * layers)), np.ones(2))


def test_flaws():
    scope = phase_shifting(coherence=0, flaws={})
    flaws = {"flicker": 0.02, "vignetting": 0.1, "drift_um": np.array([0.02, 0.01]), "curvature_per_mm": 1.0}
    flaws |= {
        "tilt_mrad": np.array([3.0, 1.0]),
        "step_error": 0.05,
        "step_jitter_deg": 2.0,
        "phase_noise_um": 0.005,
    }
    assert_gradient_matches(lambda v: scope.replace(flaws=v).record(thin(SMALL), jax.random.key(0)), flaws)


def is_finite(tree):
    return all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(tree))


def test_finite_at_zero_field():
    scope = through_focus()
    gradient = jax.jit(jax.grad(lambda specimen: (scope.image(specimen)[0] * CELLS).sum()))
    empty = gradient(thin(0 * CELLS, optical_depth=0 * CELLS))
    assert is_finite(empty)
    assert abs(empty.opl_um).max() > 0
    assert is_finite(gradient(thin(CELLS, optical_depth=np.full_like(CELLS, 300))))


def test_finite_with_a_rim_on_a_pixel_and_with_no_contrast():
    scope = through_focus(coherence=0)
    gradient = jax.jit(jax.grad(lambda scope, sphere: scope.image(sphere).var(), argnums=(0, 1)))
    assert is_finite(gradient(scope, Sphere(20 * PIXEL_UM, 1.36, shape=(40, 40))))
    assert is_finite(gradient(scope, Sphere(6, 1.335, shape=(40, 40))))


def test_forward_mode_agrees_with_reverse_mode():
    scope = through_focus()

    def loss(scale):
        return scope.image(thin(scale * CELLS)).var()

    assert jax.jit(jax.jacfwd(loss))(1.0) == pytest.approx(float(jax.jit(jax.grad(loss))(1.0)), rel=1e-3)


def test_a_sample_does_not_depend_on_its_batch():
    scope, batch = through_focus(), np.stack([CELLS, bump(CELLS.shape, height_um=0.01), 0 * CELLS])
    together = jax.jit(jax.vmap(lambda opl_um: scope.image(thin(opl_um))))(batch)
    np.testing.assert_allclose(together, [scope.image(thin(opl_um)) for opl_um in batch], atol=1e-5)
