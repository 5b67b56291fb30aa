import jax
import numpy as np
import pytest

import qpmsim
from benchmarks import truth
from phantoms import Sphere
from tests.scopes import CELLS, bump, phase_shifting, thin, through_focus


def test_changes_within_the_bounds_do_not_recompile(compilations):
    scope = through_focus(aberrations_um={"coma_x": 0.0})
    traced = jax.jit(lambda scope, specimen: scope.image(specimen))
    first = traced(scope, thin())
    scope.image(thin())
    assert compilations
    compilations.clear()
    for change in (
        {"focus_um": 4.0},
        {"defocus_um": [-1, 6]},
        {"na": 0.35},
        {"coherence": 0.3},
        {"wavelength_um": 0.6},
        {"aberrations_um": {"coma_x": 0.03}},
    ):
        changed = scope.replace(**change)
        frames = np.asarray(traced(changed, thin()))
        np.testing.assert_allclose(frames, changed.image(thin()), atol=1e-4)
        assert abs(frames - np.asarray(first)).max() > 0.01
    assert compilations == []


def test_cells_of_any_usual_size_share_compiled_code(compilations):
    scope = through_focus(coherence=0)
    scope.image(Sphere(5, 1.35, shape=(63, 80)))
    compilations.clear()
    scope.image(Sphere(22, 1.39, shape=(63, 80)))
    assert compilations == []


def test_a_traced_value_outside_the_bounds_raises_until_it_is_planned_for():
    scope = through_focus(coherence=0)

    def at_focus(scope):
        return jax.jit(lambda focus_um: scope.replace(focus_um=focus_um).image(thin()))(40.0).block_until_ready()

    with pytest.raises(Exception, match=r"outside the plan.*focus_um"):
        at_focus(scope)
    ideal = truth.abbe(scope.replace(focus_um=40), CELLS, grid=800)
    assert truth.contrast_error(scope, at_focus(scope.planned_for(focus_um=40)), ideal) < 0.015


@pytest.mark.parametrize(
    ("scope", "specimen", "cause"),
    [
        (through_focus(coherence=0), Sphere(30, 1.35, shape=(32, 32)), "width"),
        (through_focus(coherence=0), Sphere(3, 1.45, shape=(32, 32)), "index contrast"),
        (through_focus(coherence=0), Sphere(3, 1.35, shape=(32, 32), centre_um=(0, 9)), "outside the field"),
        (phase_shifting(coherence=0), thin(bump((63, 80), height_um=8)), "slope"),
        (through_focus(coherence=0, bandwidth_um=0.01), thin(np.full((32, 32), 3.0)), "peak OPL"),
    ],
)
def test_a_traced_specimen_outside_the_bounds_raises(scope, specimen, cause):
    with pytest.raises(Exception, match=f"outside the plan.*{cause}"):
        jax.jit(lambda specimen: scope.image(specimen))(specimen).block_until_ready()
    planned = scope.planned_for(specimen)
    np.testing.assert_allclose(
        jax.jit(lambda specimen: planned.image(specimen))(specimen), scope.image(specimen), atol=1e-4
    )


def test_plain_settings_build_their_modes_outside_the_trace():
    scope = through_focus()
    plain = jax.make_jaxpr(lambda opl_um: scope.image(thin(opl_um)))(CELLS)
    traced = jax.make_jaxpr(lambda na: scope.replace(na=na).image(thin()))(0.4)
    assert "_tabulate" in str(traced)
    assert "_tabulate" not in str(plain)


def test_a_microscope_built_from_traced_optics_says_what_to_do():
    with pytest.raises(qpmsim.InputError, match="replace"):
        jax.jit(lambda na: through_focus(na=na).image(thin()))(0.4)


@pytest.mark.parametrize(
    ("scope", "specimen"),
    [
        (through_focus(pixel_um=0.005), qpmsim.OplMap(np.zeros((500, 500)), 1.0)),
        (through_focus(defocus_um=[900], coherence=0.8), thin()),
    ],
)
def test_oversized_work_is_refused(scope, specimen):
    with pytest.raises(qpmsim.InputError, match="past the limit"):
        scope.image(specimen)
