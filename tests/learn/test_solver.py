import numpy as np
import pytest
import tifffile

import learn
import qpmsim
import recon
from benchmarks import truth
from learn.solver import training
from qpmlab import jobs
from qpmsim.files.toml import write_table
from tests import scopes
from tests.images import read_image

SCOPE = scopes.through_focus(pixel_um=0.7, na=0.2, coherence=0, defocus_um=[-6, 6], camera=qpmsim.Camera(photons=2000))
OPL_UM = truth.cells((101, 90), 0.7, 5, diameters_um=(12, 18), index_contrast=0.012)
FRAMES = np.random.default_rng(0).poisson(2000 * truth.abbe(SCOPE, OPL_UM)).astype(np.uint16)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("solver")
    write_table(folder / "scope.toml", {"kind": SCOPE.kind} | SCOPE.to_table())
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(training, "BLOCKS", 32)
        jobs.train_solver_file(folder / "scope.toml", folder / "solver.model", steps=120)
    return folder


@pytest.fixture(scope="module")
def solver(folder):
    return learn.load_solver(folder / "solver.model")


def test_a_little_training_beats_the_linear_inverse_on_an_independent_simulation(solver):
    trained, linear = (recon.reconstruct(FRAMES, SCOPE, method=method) for method in (solver, "transfer"))
    assert trained.method == "trained"
    assert np.sqrt(np.mean((trained.opl_um - OPL_UM) ** 2)) < 0.8 * np.sqrt(np.mean((linear.opl_um - OPL_UM) ** 2))
    assert trained.opl_um.sum() == pytest.approx(OPL_UM.sum(), rel=0.15)


def test_the_command_takes_its_file(folder, solver):
    tifffile.imwrite(folder / "frames.tif", FRAMES)
    jobs.reconstruct_files(
        [folder / "frames.tif"], folder / "scope.toml", folder / "opl.tif", method=str(folder / "solver.model")
    )
    written = read_image(folder / "opl.tif")
    np.testing.assert_allclose(written.values, recon.reconstruct(FRAMES, SCOPE, method=solver).opl_um, atol=1e-6)
    assert written.record["trained_by"] == "solver.model" and not list(folder.glob("*.checkpoint"))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"na": 0.25}, "`na` = 0.2, not 0.25"),
        ({"defocus_um": [6, -6]}, "defocus_um"),
        ({"aberrations_um": {"spherical": 0.1}}, "spherical"),
    ],
)
def test_another_microscope_is_refused(solver, changes, message):
    with pytest.raises(qpmsim.InputError, match=message):
        recon.reconstruct(FRAMES, SCOPE.replace(**changes), method=solver)


def test_frames_it_was_not_trained_for_are_refused(solver):
    dim = np.random.default_rng(0).poisson(FRAMES / 40)
    for frames, scope, message in [
        (FRAMES[::-1], SCOPE, "pits"),
        (dim, SCOPE, "noise"),
        (FRAMES[[0, 1, 0, 1]], scopes.phase_shifting(), "through-focus"),
    ]:
        with pytest.raises(qpmsim.InputError, match=message):
            recon.reconstruct(frames, scope, method=solver)
