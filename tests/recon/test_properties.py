"""What must hold for any cell and microscope within a solver's stated range."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import recon
from phantoms import strategies as some
from tests.scopes import FIELD, phase_shifting, through_focus

CELLS = some.cells(height_um=(2, 5), spread=(0.3, 0.7), index=(1.345, 1.36), bump_height=(0, 0.07), shape=FIELD)
CAMERAS = some.cameras(photons=(5000, 20_000))
SCOPES = {
    "phase-shifting": some.microscopes(phase_shifting(), focus_um=(-1, 1), visibility=(0.5, 1), camera=CAMERAS),
    "through-focus": some.microscopes(through_focus(), defocus_um=([-2, 2], [-3, 3]), camera=CAMERAS),
}
BOUNDS = {  # Rms error in nm, and relative error of dry mass.
    "refocus": ("phase-shifting", 1.5, 0.02),
    "fit-steps": ("phase-shifting", 1.5, 0.06),
    "n-step": ("phase-shifting", 1.5, 0.06),
    "fit": ("through-focus", 1.5, 0.05),  # It trims the edges of the faintest cells.
    "transfer": ("through-focus", 4, 0.05),
    "tie-dct": ("through-focus", 4, 0.05),
    "tie": ("through-focus", 4, 0.05),
}
few = settings(max_examples=6)


def drawn(data, method):
    scope, opl_um = data.draw(SCOPES[BOUNDS[method][0]]), data.draw(CELLS).projected(0.3)
    return scope, opl_um, np.asarray(scope.record(opl_um, data.draw(some.keys())))


def solved(frames, scope, method):
    return np.asarray(recon.reconstruct(frames, scope, method=method).opl_um)


@pytest.mark.parametrize("method", BOUNDS)
@given(st.data())
def test_error_bound_and_conservation_of_mass(method, data):
    (scope, specimen, frames), (_, bound_nm, mass_bound) = drawn(data, method), BOUNDS[method]
    assert 1e3 * np.std(solved(frames, scope, method) - specimen.opl_um) < bound_nm
    # Noise moves the mass of a faint cell by more than any solver's bias does.
    mass = solved(scope.image(specimen), scope, method).sum() / specimen.opl_um.sum()
    assert mass == pytest.approx(1, abs=mass_bound)


@pytest.mark.parametrize("method", BOUNDS)
@few
@given(st.data(), st.integers(1, 3), st.booleans(), st.tuples(st.integers(-9, 9), st.integers(-9, 9)))
def test_shifts_flips_and_quarter_turns(method, data, turns, flipped, shift):
    def moved(images):
        images = np.rot90(np.roll(images, shift, (-2, -1)), turns, (-2, -1))
        return images[..., ::-1] if flipped else images

    scope, specimen, _ = drawn(data, method)
    frames = np.asarray(scope.image(specimen))
    found_um = solved(frames, scope, method)
    assert abs(solved(moved(frames), scope, method) - moved(found_um)).max() < 0.04 * found_um.max()


@pytest.mark.parametrize("method", BOUNDS)
@few
@given(st.data(), st.floats(0.01, 100))
def test_the_lamps_brightness_and_the_frames_order_do_not_matter(method, data, brightness):
    scope, _, frames = drawn(data, method)
    order, key = data.draw(st.permutations(range(len(frames)))), "steps_deg" if scope.passes == 2 else "defocus_um"
    changed_um = solved(
        np.float32(brightness * frames[order]), scope.replace(**{key: getattr(scope, key)[order]}), method
    )
    assert abs(changed_um - solved(frames, scope, method)).max() < 0.002


@pytest.mark.parametrize("method", BOUNDS)
@few
@given(st.data())
def test_more_photons_give_less_error(method, data):
    (scope, specimen, _), key = drawn(data, method), data.draw(some.keys())
    dim, bright = (
        np.std(
            solved(scope.replace(camera=scope.camera.replace(photons=photons)).record(specimen, key), scope, method)
            - specimen.opl_um
        )
        for photons in (500.0, 50_000.0)
    )
    assert bright < 0.7 * dim
