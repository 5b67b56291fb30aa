import numpy as np
import pytest
from hypothesis import Phase, find, given, settings

import qpmsim
from phantoms import strategies

SEEDED = settings(
    derandomize=True, database=None, deadline=None, max_examples=100, phases=[Phase.generate, Phase.shrink]
)


@pytest.mark.parametrize("kind", ["through-focus", "phase-shifting"])
def test_examples_share_compiled_code(kind, compilations):
    counts, nas = [], set()

    @given(
        strategies.cells(),
        strategies.microscopes(kind, camera=strategies.cameras()),
        strategies.keys(),
    )
    def record(cell, scope, key):
        frames = np.asarray(scope.record(cell, key))
        assert np.median(frames.mean(axis=0)) == pytest.approx(scope.camera.photons, rel=0.03)
        counts.append(len(compilations))
        nas.add(scope.na)

    record()
    assert counts[0] == counts[-1]
    assert len(nas) > 5


def test_cells_shrink_to_a_plain_sphere():
    cell = find(strategies.cells(), lambda cell: cell.bump_height > 0.05, settings=SEEDED)
    assert cell.bump_height == pytest.approx(0.05, abs=0.001)
    assert (cell.diameter_um, cell.height_um, cell.elongation, cell.nucleus_size, *cell.centre_um) == (
        10,
        10,
        1,
        0,
        0,
        0,
    )


def test_a_given_microscope_shrinks_to_itself_within_its_plan():
    preset = qpmsim.load_microscope("li2021")
    scopes = strategies.microscopes(preset, focus_um=(-20, 20))
    far = find(scopes, lambda scope: scope.focus_um < -15, settings=SEEDED)
    assert (far.focus_um, far.na) == (pytest.approx(-15, abs=0.25), 0.4)
    assert find(scopes, lambda _: True, settings=SEEDED).plan == far.plan != preset.plan


def test_a_misspelt_setting_is_refused():
    with pytest.raises(qpmsim.InputError, match="bump_height"):
        strategies.cells(bump_hight=(0, 0.1))
