import math
import runpy
from pathlib import Path

import jax
import numpy as np
import pytest
import scipy

import qpmlab
import qpmsim
from qpmsim.files.toml import write_table
from tests import scopes


def scatter(scope, sphere, trials=150):
    """Of maximum-likelihood fits, by SciPy with its own finite differences, to NumPy's Poisson draws."""
    rng, photons, found = np.random.default_rng(0), scope.camera.photons, []
    image = jax.jit(lambda at: scope.image(sphere.replace(diameter_um=at[0], index=1.335 + at[1] / 1000)).ravel())
    start = np.array([sphere.diameter_um, 1000 * (sphere.index - 1.335)])
    for counts in rng.poisson(photons * np.asarray(image(start), float), (trials, image(start).size)):
        fit = scipy.optimize.least_squares(
            lambda at, counts=counts: np.sqrt(photons * np.asarray(image(at), float) + 0.25) - np.sqrt(counts + 0.375),
            start,
            diff_step=2e-3,
            xtol=1e-5,
        )
        diameter_um, contrast = fit.x[0], fit.x[1] / 1000
        found.append([math.pi / 6 * diameter_um**3 * contrast / 0.18, diameter_um / 2, contrast])
    return np.std(found, axis=0, ddof=1)


def test_the_designed_planes_halve_the_scatter_that_the_bound_predicts():
    example = runpy.run_path(str(Path(__file__).parents[2] / "examples/optimise_defocus.py"))
    scope, cell, design = example["scope"], example["cell"], example["design"]
    before, after = (scatter(each, cell) for each in (scope, design.scope))
    np.testing.assert_allclose(before, qpmlab.cramer_rao(scope, cell), rtol=0.2)
    assert (design.before, design.after) == pytest.approx((before[0], after[0]), rel=0.2)
    assert after[0] < before[0] / 2 and design.scope.camera.photons == scope.camera.photons
    assert qpmlab.cramer_rao(scope, cell, photons=8000).index == pytest.approx(
        float(qpmlab.cramer_rao(scope, cell).index) / 2
    )


def test_steps_designed_for_a_solver_spread_around_the_circle(run):
    scope = scopes.phase_shifting(
        pixel_um=0.5, na=0.3, coherence=0, steps_deg=[0, 40, 80], camera=qpmsim.Camera(photons=500)
    )
    write_table("scope.toml", {"kind": scope.kind} | scope.to_table())
    write_table("cell.toml", {"kind": "sphere", "diameter_um": 10, "index": 1.337, "shape": [32, 32]})
    Path("mine.py").write_text(
        "import jax.numpy as jnp, recon\ndef plain(frames, scope):\n    return jnp.angle(recon.fringe_field(frames, "
        "scope.steps_deg)) / 20.1"
    )
    command = "design cell.toml --scope scope.toml --fidelity thin --objective mine.py:plain -o best.toml --vary"
    assert "cannot be designed" in run(f"{command} photons=1:9", fails=True)
    run(f"{command} steps_deg=-180:270")
    steps = np.radians(qpmsim.load_microscope("best.toml").steps_deg)
    # For a phase near zero, the variance is that of the fringe's sine coefficient.
    variance = [
        np.linalg.inv(each @ each.T)[2, 2]
        for at in (np.radians([0, 40, 80]), steps)
        for each in [np.array([0 * at + 1, np.cos(at), np.sin(at)])]
    ]
    assert variance[1] < min(variance[0] / 4, 0.9)
