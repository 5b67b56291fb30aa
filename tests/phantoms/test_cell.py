import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from scipy import ndimage

import qpmsim
from benchmarks import truth as independent
from phantoms import Cell, Sphere, strategies
from tests import scopes

PIXEL_UM, SHAPE = 0.27, (128, 128)


def truth(**settings):
    return Cell(shape=SHAPE, **settings).truth(PIXEL_UM)


@given(strategies.cells())
def test_the_map_holds_the_stated_mass_within_the_mask_and_the_box(cell):
    known = cell.truth(PIXEL_UM)
    opl_um, mask = np.asarray(known.opl_um), np.asarray(known.masks["cell"])
    assert float(qpmsim.dry_mass_pg(opl_um, PIXEL_UM)) == pytest.approx(float(known.dry_mass_pg), rel=0.003)
    assert mask.sum() * PIXEL_UM**2 == pytest.approx(np.pi / 4 * cell.diameter_um**2, rel=0.04)
    assert abs(opl_um[~ndimage.binary_dilation(mask, iterations=2)]).sum() < 0.002 * opl_um.sum()
    assert opl_um.min() > -0.02 * opl_um.max()
    y_um, x_um = cell.mesh_um(PIXEL_UM)
    assert np.hypot(y_um, x_um)[mask].max() <= cell.extent.width_um / 2


@jax.jit
def slabs_of(cell):
    return cell.slabs(12, *cell.mesh_um(PIXEL_UM), PIXEL_UM).opl_um


@given(strategies.cells())
def test_slabs_add_up_to_the_projection(cell):
    np.testing.assert_allclose(slabs_of(cell).sum(axis=0), cell.truth(PIXEL_UM).opl_um, atol=5e-5)


def test_a_spread_cell_lies_on_the_slide_and_a_round_one_does_not():
    spread, ball = (np.asarray(slabs_of(Cell(16, height_um=8, spread=each, shape=SHAPE))) for each in (0.5, 0))
    assert spread[-1].sum() > 10 * spread[0].sum()
    assert ball[-1].sum() == pytest.approx(ball[0].sum(), rel=0.1)


def test_a_plain_ellipsoid_has_the_closed_form():
    known = truth(diameter_um=12, height_um=7, elongation=2.25, rotation_deg=30, nucleus_size=0, bump_height=0)
    y, x = (np.indices(SHAPE) - 64) * PIXEL_UM
    along, across = x * np.cos(np.pi / 6) + y * np.sin(np.pi / 6), y * np.cos(np.pi / 6) - x * np.sin(np.pi / 6)
    square = 1 - (along / 9) ** 2 - (across / 4) ** 2
    inner = square > 0.2
    np.testing.assert_allclose(np.asarray(known.opl_um)[inner], 0.025 * 7 * np.sqrt(square[inner]), rtol=0.01)
    assert float(known.volume_um3) == pytest.approx(4 / 3 * np.pi * 9 * 4 * 3.5, rel=1e-4)
    assert not any(known.masks[part].any() for part in ("nucleus", "nucleoli", "droplets", "mitochondria"))


@pytest.mark.parametrize(("fidelity", "least", "most"), [("thick", 0, 0.04), ("fast", 0, 0.09), ("thin", 0.15, 0.5)])
def test_a_plain_cell_images_as_mie_theory_says(fidelity, least, most):
    cell = Cell(14, 1.36, nucleus_size=0, bump_height=0, shape=(80, 80))
    scope = scopes.through_focus(coherence=0, fidelity=fidelity)
    assert (
        least
        < independent.contrast_error(
            scope, scope.image(cell), independent.mie(scope, Sphere(14, 1.36, shape=(80, 80)), grid=512)
        )
        < most
    )


def test_bump_height_scales_the_bumps_and_keeps_the_mass():
    plain, low, high = (np.asarray(truth(bump_height=height).opl_um) for height in (0, 0.05, 0.1))
    np.testing.assert_allclose(high - plain, 2 * (low - plain), atol=2e-5)
    assert high.sum() == pytest.approx(plain.sum(), rel=1e-3)
    lone = {"nucleoli": 1, "droplets": 0, "mitochondria": 0, "granules": 0}
    bump_um = truth(bump_height=0.1, **lone).opl_um - truth(bump_height=0, **lone).opl_um
    assert float(bump_um.max()) == pytest.approx(0.1 * 14 * 0.025, rel=0.06)


@pytest.mark.parametrize("contrast", [-0.008, 0.008])
def test_the_nucleus_can_be_denser_or_thinner(contrast):
    known, uniform = truth(nucleus_contrast=contrast), truth(nucleus_contrast=0)
    assert np.sign((known.opl_um - uniform.opl_um)[known.masks["nucleus"]].mean()) == np.sign(contrast)


def test_masks_sit_on_their_organelles():
    known, without = truth(nucleoli=3), truth(nucleoli=0)
    added_um = np.asarray(known.opl_um - without.opl_um)
    assert known.masks["nucleoli"][np.unravel_index(added_um.argmax(), SHAPE)]
    assert not (known.masks["nucleoli"] & ~known.masks["nucleus"]).any()
    assert not without.masks["nucleoli"].any()


@pytest.mark.parametrize("lobes", [1, 2, 3])
def test_a_lobed_nucleus_has_as_many_notches(lobes):
    mask = truth(diameter_um=24, nucleus_lobes=lobes, nucleus_indent=0.5, nucleus_offset=0).masks["nucleus"]
    angles = np.linspace(0, 2 * np.pi, 90, endpoint=False)
    ring = ndimage.map_coordinates(np.float32(mask), 64 + 20 * np.stack([np.sin(angles), np.cos(angles)]), order=0)
    assert (ring > np.roll(ring, 1)).sum() == lobes


def test_a_quarter_turn_turns_the_map():
    upright, turned = (np.asarray(truth(ruffle=0.2, rotation_deg=angle).opl_um)[1:, 1:] for angle in (0, 90))
    np.testing.assert_allclose(turned, np.rot90(upright, -1), atol=3e-4)


def test_gradients_of_every_setting_match_differences():
    settings = {"height_um": 8, "elongation": 1.3, "spread": 0.2, "ruffle": 0.15, "nucleus_lobes": 1.5}
    counts = {"nucleoli": 2.5, "droplets": 7.5, "mitochondria": 9.5, "granules": 50.5}
    cell = Cell(shape=(64, 64), nucleus_indent=0.2, nucleus_bumpiness=0.1, rotation_deg=20, **settings, **counts)
    weights = ndimage.gaussian_filter(np.random.default_rng(0).normal(size=(64, 64)), 3)

    with jax.enable_x64():
        score = jax.jit(lambda cell: (cell.projected(0.35).opl_um * weights).sum())
        gradient = jax.grad(score)(cell)
        for name, value in cell.to_table().items():
            if name not in ("shape", "label", "seed", "centre_um"):
                above, below = (float(score(cell.replace(**{name: value + step}))) for step in (1e-6, -1e-6))
                assert float(getattr(gradient, name)) == pytest.approx((above - below) / 2e-6, rel=1e-3, abs=1e-7), name
    assert all(jnp.isfinite(leaf).all() for leaf in jax.tree.leaves(gradient))


def test_labels_and_seeds_do_not_recompile(compilations):
    truth(label="a")
    compilations.clear()
    known = truth(label="b", seed=5)
    assert (known.label, known.stage, known.parameters["seed"], compilations) == ("b", "interphase", 5, [])


@pytest.mark.parametrize("settings", [{"bump_height": 7}, {"seed": 1.5}, {"index": 0.02}, {"label": 3}])
def test_mistakes_name_the_setting(settings):
    with pytest.raises(qpmsim.InputError, match=next(iter(settings))):
        Cell(**settings)
