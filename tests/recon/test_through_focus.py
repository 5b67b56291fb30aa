"""The through-focus solvers, on closed forms and on frames from an independent Abbe sum."""

import functools

import jax
import numpy as np
import pytest
import tifffile
from scipy import fft, ndimage

import qpmsim
import recon
from benchmarks import recovery, truth
from benchmarks.recovery import against_textbook, counted
from recon import cosine
from recon.through_focus.planes import Planes
from recon.through_focus.tiling import fit_field
from tests.scopes import FIELD, bump, through_focus

SCOPE = through_focus()
CELLS = truth.cells(FIELD, 0.3, 3, diameters_um=(7, 11), seed=1)
DOME = bump(FIELD, height_um=0.15, sigma_um=2.5)
Y, X = np.indices(FIELD)


@functools.cache
def ideal(focus_um=0.0):
    return truth.abbe(SCOPE.replace(focus_um=focus_um), CELLS, points=100, grid=192)


def rms_nm(found_um, opl_um):
    return 1e3 * np.nanstd(np.asarray(found_um) - opl_um)


def transported(opl_um, intensity, defocus_um, pixel_um=0.3):
    """The TIE itself, by differences between neighbours, with no flow across the border."""
    down, across = np.minimum(intensity[1:], intensity[:-1]), np.minimum(intensity[:, 1:], intensity[:, :-1])
    flows = np.pad(down * np.diff(opl_um, axis=0), ((1, 1), (0, 0))), np.pad(across * np.diff(opl_um), ((0, 0), (1, 1)))
    change = -(np.diff(flows[0], axis=0) + np.diff(flows[1])) / pixel_um**2
    return intensity + np.reshape(defocus_um, (-1, 1, 1)) * change


@pytest.mark.parametrize("shape", [(8, 9), (11, 14)])
def test_the_cosine_transform_is_scipys(shape):
    image = np.random.default_rng(0).normal(size=shape)
    ours, theirs = cosine.transform(image), fft.dctn(image) / 4
    np.testing.assert_allclose(ours[0], theirs[:, : shape[1] // 2 + 1], atol=1e-5)
    np.testing.assert_allclose(ours[1, :, 1:], theirs[:, : -(shape[1] // 2) - 1 : -1], atol=1e-5)
    np.testing.assert_allclose(cosine.inverse(ours, shape), image, atol=1e-5)


def test_the_textbook_tie_inverts_the_equation_in_uneven_light():
    intensity = 1 - bump(FIELD, height_um=0.5, sigma_um=4, centre_um=(2, 0))
    frames = transported(DOME.astype(float), intensity, np.array([0.5, -0.5]) / 1.33) * [[[1.1]], [[1]]]
    assert abs(recon.two_plane_tie(frames, np.array([0.5, -0.5]), 0.3, 1.33) - (DOME - DOME.mean())).max() < 0.005


def test_the_cosine_tie_takes_a_cell_on_the_border_uneven_planes_and_a_stop():
    scope, options = through_focus(defocus_um=[1.5, -0.5, 0.2]), {"background": "none", "method": "tie-dct"}
    on_border = np.roll(DOME, -64, axis=1) * (X < 64)
    frames = transported(on_border, 1 - 0.3 * Y / 128, scope.defocus_um)
    assert rms_nm(recon.reconstruct(frames, scope, **options).opl_um, on_border) < 0.5
    assert rms_nm(recon.reconstruct(frames, scope, **options | {"method": "tie"}).opl_um, on_border) > 5

    stop, sloping = np.hypot(Y - 64, X - 64) < 50, DOME + 0.0005 * X
    found_um = recon.reconstruct(transported(sloping, 1.0 * stop, scope.defocus_um), scope, **options).opl_um
    assert rms_nm(found_um[stop], sloping[stop]) < 2
    assert np.isnan(found_um[:8]).all()


def test_the_transfer_function_of_a_plane_wave_and_of_a_weak_grating():
    frequencies = np.array([0.05, 0.2, 0.6, 0.9])
    lag = 1 / 0.55 - np.sqrt(1 / 0.55**2 - frequencies**2)
    expected = 4 * np.pi / 0.55 * np.sin(2 * np.pi * 3 * lag) * (frequencies < 0.4 / 0.55)
    np.testing.assert_allclose(
        recon.transfer_function(through_focus(coherence=0), frequencies).opl[1], expected, atol=0.02
    )
    for cycles in (8, 20, 32):
        grating = np.cos(2 * np.pi * cycles * X / 128)
        contrast = 2 * np.mean((truth.abbe(SCOPE, 1e-4 * grating, grid=128, points=400) - 1) * grating, axis=(1, 2))
        ours = recon.transfer_function(SCOPE, np.full(4, cycles / 128 / 0.3)).opl[:, 0]
        np.testing.assert_allclose(ours, contrast / 1e-4, atol=0.3)


def test_the_linear_inverse_resolves_what_the_tie_blurs():
    scope, fine = through_focus(defocus_um=[6, -2, -6]), bump(FIELD, height_um=0.02, sigma_um=0.6) + DOME / 3
    frames = truth.abbe(scope, fine, points=100, grid=192)
    peaks = [
        recon.reconstruct(frames, scope, method=method).opl_um[64, 64] / fine.max() for method in ("transfer", "tie")
    ]
    assert peaks[1] < 0.92 < 0.94 < peaks[0] < 1.04


@pytest.mark.parametrize(("photons", "focus_um"), [(1000, 0), (10_000, 1.5)])
def test_the_fit_halves_the_error_keeps_the_mass_and_finds_the_focus(photons, focus_um):
    frames = counted(ideal(focus_um), photons)
    ratio, mass_error = against_textbook(frames, SCOPE, CELLS)
    assert ratio < 0.5
    assert abs(mass_error) < 0.03
    assert recon.reconstruct(frames, SCOPE).diagnostics["focus_um"] == pytest.approx(focus_um, abs=0.2)


def test_the_fit_takes_cut_cells_and_absorbing_ones():
    wide_um, inner = truth.cells((192, 192), 0.3, 8, diameters_um=(7, 11), seed=4), np.s_[..., 32:-32, 32:-32]
    assert wide_um[inner][[0, -1]].max() > 0.1
    cut = truth.abbe(SCOPE, wide_um, points=60, grid=256)[inner]
    assert against_textbook(counted(cut, 5000), SCOPE, wide_um[inner])[0] < 0.5
    stained = truth.abbe(SCOPE, CELLS, optical_depth=CELLS, points=60, grid=192)
    assert abs(against_textbook(counted(stained, 5000), SCOPE, CELLS)[1]) < 0.04


def test_a_negative_specimen_on_request():
    frames = counted(ideal(), 5000)
    found = recon.reconstruct(frames[::-1], SCOPE, sign="negative")
    assert rms_nm(found.opl_um, -CELLS) < 5 > rms_nm(recon.reconstruct(frames, SCOPE).opl_um, CELLS)


def test_drift_flicker_and_an_uneven_lamp_are_undone():
    lamp = 1 + 0.2 * np.sin(X / 3) * np.cos(Y / 5)
    frames = ideal() * [[[1]], [[1.1]]]
    frames[1] = ndimage.shift(frames[1], (1.6, -2.3), mode="nearest")
    found = recon.reconstruct(counted(frames * lamp, 10_000), SCOPE, empty=lamp)
    np.testing.assert_allclose(found.diagnostics["shifts_um"], [[0, 0], [0.48, -0.69]], atol=0.05)
    assert found.diagnostics["gains"][1] / found.diagnostics["gains"][0] == pytest.approx(1.1, abs=0.005)
    assert rms_nm(found.opl_um, CELLS) < 4


def test_a_flipping_module_is_registered_without_being_told():
    opl_um, true = (
        np.pad(truth.cells((170, 170), 0.3, 9, diameters_um=(6, 10)), 15),
        {"shift_um": (0.9, -0.5), "rotation_deg": 1},
    )
    scope = through_focus(coherence=0, camera={"photons": 20_000, "offset_counts": 5000}, flipping=true)
    sensor = scope.record(qpmsim.OplMap(opl_um, 0.3), jax.random.key(0))
    told, untold = (recon.reconstruct(sensor, scope.replace(flipping=given), method="tie-dct") for given in (true, {}))
    np.testing.assert_allclose(untold.diagnostics["shifts_um"][1], true["shift_um"], atol=0.06)
    assert untold.diagnostics["rotation_deg"] == pytest.approx(1, abs=0.1)
    assert not told.diagnostics["shifts_um"].any()
    assert rms_nm(untold.opl_um, told.opl_um) < 0.2 * rms_nm(told.opl_um, 0)
    assert np.corrcoef(told.opl_um.ravel(), opl_um.ravel())[0, 1] > 0.98


def test_tiles_leave_no_seams():
    scope, opl_um = through_focus(coherence=0), truth.cells((96, 230), 0.3, 7, diameters_um=(7, 11), seed=2)
    everywhere = np.ones(opl_um.shape, bool)
    planes = Planes(counted(truth.abbe(scope, opl_um, grid=400), 10_000) / 10_000, everywhere, everywhere, 0.01)
    error_um = fit_field(planes, scope.optics, 1.0, 0.3, scope.plan, tile=128).opl_um - opl_um
    assert error_um.std() < 0.005
    assert abs(np.diff(ndimage.gaussian_filter(error_um, 3), axis=1)).max() < 0.002


def test_the_fit_batches_and_has_the_right_gradient():
    scope, opl_um = through_focus(coherence=0), bump((80, 80), height_um=0.15, sigma_um=1.5)

    def mass_pg(scale):
        return qpmsim.dry_mass_pg(recon.reconstruct(scope.image(qpmsim.OplMap(scale * opl_um, 0.3)), scope).opl_um, 0.3)

    masses, slopes = jax.jit(jax.vmap(jax.value_and_grad(mass_pg)))(np.float32([1, 2]))
    np.testing.assert_allclose([masses / np.array([1, 2]), slopes], qpmsim.dry_mass_pg(opl_um, 0.3), rtol=0.06)


@pytest.mark.parametrize("name", ["frames.tif", "frames_dim.tif"])
def test_the_reference_frames(shared, name):
    folder = shared / "reference/through-focus-cells"
    frames, opl_um = tifffile.imread(folder / name), tifffile.imread(folder / "opl_um.tif")
    ratio, mass_error = against_textbook(frames, qpmsim.load_microscope(folder / "scope.toml"), opl_um)
    assert ratio < 0.5
    assert abs(mass_error) < 0.03


@pytest.mark.parametrize(("field", "limit"), [(17, 0.6), (19, 1.05)])  # The second has the most cut cells.
def test_confluent_fields_are_no_worse_than_the_textbook(shared, field, limit):
    scope, frames, opl_um = recovery.confluent(shared, field)
    assert against_textbook(counted(frames, 3000), scope, opl_um)[0] < limit
