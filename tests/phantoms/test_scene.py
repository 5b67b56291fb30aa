import numpy as np
import pytest
from scipy import ndimage

import qpmsim
from benchmarks import truth
from phantoms import Culture, Population, Scene, Sphere, load_phantom
from tests import scopes

BALLS = Population({"kind": "sphere", "diameter_um": {"uniform": [6, 12]}, "index": 1.36})
SHAPE = (300, 401)


def culture(**settings):
    return Culture(BALLS, (120, 160), shape=SHAPE, **settings).scene()


def touching_share(scene):
    centres = np.array([cell.centre_um for cell in scene.cells])
    radii = np.array([cell.diameter_um / 2 for cell in scene.cells])
    gaps = np.linalg.norm(centres[:, None] - centres, axis=-1) - radii[:, None] - radii + 99 * np.eye(len(radii))
    assert gaps.min() > -0.5
    return np.mean(gaps.min(axis=1) < 0.6)


@pytest.mark.parametrize("coverage", [0.1, 0.5])
def test_a_field_has_the_chosen_density_with_cut_cells_and_debris(coverage):
    scene = culture(coverage=coverage)
    known, numbers = scene.truth(0.4), np.asarray(scene.cell_numbers(0.4))
    assert np.mean(numbers > 0) == pytest.approx(coverage, abs=0.01)
    np.testing.assert_array_equal(known.masks["cell"], numbers > 0)
    assert numbers[[0, -1]].any() or numbers[:, [0, -1]].any()
    assert known.masks["debris"].any()
    assert float(known.volume_um3) == pytest.approx(
        sum(np.pi / 6 * cell.diameter_um**3 for cell in scene.cells), rel=1e-4
    )
    middle = np.argmin([np.hypot(*cell.centre_um) for cell in scene.cells])
    found_um = (np.array(ndimage.center_of_mass(numbers == middle + 1)) - np.array(SHAPE) // 2) * 0.4
    np.testing.assert_allclose(found_um, scene.cells[middle].centre_um, atol=0.1)


def test_touching_is_chosen():
    assert touching_share(culture(coverage=0.1, touching=0)) < 0.3
    assert touching_share(culture(coverage=0.1, touching=1)) > 0.9


def test_the_map_is_the_sum_of_its_members_also_across_the_border():
    cells = [Sphere(9, 1.36, centre_um=(-11, 3)), Sphere(5, 1.37, centre_um=(2.13, 15.5)), Sphere(7, 1.35)]
    alone = sum(cell.replace(shape=(80, 101)).projected(0.3).opl_um for cell in cells)
    np.testing.assert_allclose(Scene(cells, shape=(80, 101)).projected(0.3).opl_um, alone, atol=1e-5)


def test_size_sets_defocus_as_mie_theory_says():
    """A cell's middle is its radius above the slide, and z = 0 is the median cell's middle."""
    scope, small, large = scopes.through_focus(coherence=0), Sphere(6, 1.36), Sphere(14, 1.36)
    scene = Scene([small.replace(centre_um=(0, -18)), large.replace(centre_um=(0, 18))], shape=(80, 200))
    frames = np.asarray(scope.image(scene))
    for cell, columns in ((small, slice(0, 80)), (large, slice(120, 200))):
        errors = []
        for higher_um in (cell.diameter_um / 2 - 5, 0):
            ideal = truth.mie(scope.replace(focus_um=higher_um / 1.335), cell.replace(shape=(80, 80)), grid=512)
            errors.append(truth.contrast_error(scope, frames[..., columns], ideal))
        assert errors[0] < 0.08 < 0.2 < errors[1]


def test_a_cut_cell_images_as_it_does_alone_on_the_mirror():
    scope, cut = scopes.phase_shifting(coherence=0), Sphere(10, 1.355, centre_um=(2, -10), shape=(64, 64))
    scene = Scene([cut], [Sphere(18, 1.335, centre_um=(0, 9))], shape=(64, 64))
    assert truth.contrast_error(scope, scope.image(scene), np.asarray(scope.image(cut))) < 0.04


def test_a_scene_file_finds_its_population_and_repeats(tmp_path):
    BALLS.save(tmp_path / "balls.toml")
    (tmp_path / "s.toml").write_text('kind = "scene"\npopulations = ["balls.toml"]\nfield_um = [60, 60]\nseed = 4')
    first, second = ([tuple(cell.centre_um) for cell in load_phantom(tmp_path / "s.toml").cells] for _ in range(2))
    assert first == second
    assert len(first) > 5


def test_impossible_fields_are_refused():
    with pytest.raises(qpmsim.InputError, match="limit of 20,000"):
        Culture(BALLS, (2000, 2000), coverage=0.6).scene()
    with pytest.raises(qpmsim.InputError, match="medium_index"):
        Scene([Sphere(5, 1.4), Sphere(5, 1.4, medium_index=1.38)])
