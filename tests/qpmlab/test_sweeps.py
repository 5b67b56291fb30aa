import csv
import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import jax
import numpy as np
import pytest
import xarray

import learn
import phantoms
import qpmlab
import qpmsim
import recon
from qpmlab.sweeps import metrics, running
from qpmlab.sweeps.specimens import set_up
from qpmsim.files.toml import write_table
from tests import scopes
from tests.dishes import dish

SCOPE = scopes.phase_shifting(pixel_um=0.5, na=0.3, coherence=0, fidelity="thin", camera=qpmsim.Camera(photons=2000))
DOME = phantoms.HemiEllipsoid(diameter_um=12, height_um=5, shape=(48, 48))
QUICK = {"method": "n-step", "unwrapping": "least-squares", "background": "none"}


def arctangent(frames, scope, gain=1.0):
    first, second, third, fourth = np.asarray(frames, float)
    return gain * np.arctan2(second - fourth, first - third) * scope.wavelength_um / (4 * np.pi)


def test_a_grid_is_what_a_loop_over_the_public_calls_gives_and_compiles_once(compilations):
    axes = {
        "photons": [100, 10_000],
        "bump_height": [0, 0.1],
        "true.focus_um": [-3, 0, 3],
        "assumed.wavelength_um": [0.625, 0.7],
    }
    found = qpmlab.sweep(DOME, axes | QUICK, SCOPE, repeats=2)
    assert found.rmse_nm.dims == (*axes, "cell") and not found.error.any()
    assert [compilations.count(f"jit({name})") for name in ("on_sensor", "solved")] == [1, 1]

    key = jax.random.wrap_key_data(set_up(DOME, SCOPE, 2, 0, None).specimens[1].key)
    true, phantom = SCOPE.replace(focus_um=3.0, camera=qpmsim.Camera(photons=100)), DOME.replace(bump_height=0.1)
    opl_um = recon.reconstruct(true.record(phantom, key), SCOPE.replace(wavelength_um=0.7), **QUICK).opl_um
    error_nm = 1000 * np.sqrt(np.mean((opl_um - phantom.truth(0.5).opl_um) ** 2))
    assert found.rmse_nm[0, 1, 2, 1, 1].item() == pytest.approx(float(error_nm), rel=0.01)
    # A solver that assumes a longer wave finds that much more mass.
    np.testing.assert_allclose(
        (1 + found.mass_error[..., 1, :]) / (1 + found.mass_error[..., 0, :]), 0.7 / 0.625, rtol=1e-3
    )


def test_noise_is_common_and_follows_the_closed_form():
    faint = DOME.replace(height_um=0.01)
    found = qpmlab.sweep(faint, {"photons": [1e3, 1e5], "method": arctangent}, SCOPE, repeats=3)
    noise_nm = 625 / (4 * np.pi) / (0.8 * np.sqrt(2 * found.photons))
    np.testing.assert_allclose(found.rmse_nm.mean("cell"), noise_nm, rtol=0.03)
    np.testing.assert_allclose(found.rmse_nm[0] / found.rmse_nm[1], 10, rtol=0.004)


def test_own_functions_failed_points_and_stages_left_alone(monkeypatch):
    def fussy(frames, scope, gain=1.0):
        if gain > 1.5:
            raise ZeroDivisionError("too much")
        return arctangent(frames, scope, gain)

    def peak_um(opl_um, true_um, pixel_um):
        return opl_um.max()

    exposed, expose = [], running.Bench._exposed
    monkeypatch.setattr(running.Bench, "_exposed", lambda *given: exposed.append(1) or expose(*given))
    found = qpmlab.sweep(
        DOME, {"gain": [0.5, 1, 2], "photons": [1e4, -1], "method": fussy}, SCOPE, repeats=1, metrics=[peak_um]
    )
    assert len(exposed) == 1 and found.peak_um.count() == 2
    assert found.peak_um.values[:2, 0, 0] == pytest.approx([0.0625, 0.125], rel=0.03)
    assert found.error[2, 0].item() == "ZeroDivisionError: too much" and "`photons` = -1" in found.error[0, 1].item()


def test_random_samples_of_measured_cells_through_a_classifier():
    training, cells = (dish(("small", "bumpy"), 6, seed=seed) for seed in (0, 1))
    model = learn.classifier("mass-forest").fit(training.cells, training.labels)
    axes = {"mass": {"uniform": [0.1, 1.1]}, "photons": [1e3, 1e4], "method": "n-step", "background": "none"}
    found = qpmlab.sweep(cells, axes, SCOPE, repeats=2, samples=8, classifier=model)
    assert found.origin == "measured cells, imaged again" and found.label.values.tolist() == ["bumpy", "small"]
    assert set(found.predicted[found.mass < 0.4].values.ravel()) == {"small"}
    assert found.correct[found.mass > 0.9].min() == 1


def test_the_field_grows_with_the_cell():
    found = qpmlab.sweep(
        DOME,
        {"diameter_um": [12, 30], "method": arctangent},
        SCOPE,
        repeats=1,
        metrics={"rim": lambda _, true_um, __: true_um[0].max()},
    )
    assert (abs(found.rim) < 1e-9).all()


def test_a_recipes_cells_are_none_that_a_dataset_holds():
    specimens = set_up("mitosis", None, 4, 0, None).specimens
    assert [each.label for each in specimens] == 2 * ["mitosis", "non-mitosis"]
    assert len({each.group for each in specimens}) == 4 and min(int(each.group) for each in specimens) >= 10**8


def test_resolution_is_the_period_that_a_filter_cuts():
    rng, radii = np.random.default_rng(0), np.hypot(*np.meshgrid(*[np.fft.fftfreq(128, 0.25)] * 2))
    true_um = rng.normal(size=(128, 128))
    found_um = np.fft.ifft2(np.fft.fft2(true_um) * (radii < 0.5)).real + rng.normal(0, 0.01, true_um.shape)
    assert metrics.resolution_um(found_um, true_um, 0.25) == pytest.approx(2, rel=0.07)


@pytest.mark.parametrize(
    ("axes", "message"),
    [
        ({"bump_hieght": [0, 1]}, "did you mean `bump_height`"),
        ({"defocus_um": [0, 1]}, "`focus_um`"),
        ({"method": ["n-step", "nstep"]}, "did you mean `n-step`"),
        ({"photons": [1, 2], "true.camera.photons": [3, 4]}, "the same parameter"),
        ({"photons": {"uniform": [1, 2]}}, "`samples`"),
        ({"photons": [1, 1]}, "all different"),
        ({"photons": 5}, "nothing is varied"),
        ({"photons": range(1, 2000), "na": np.linspace(0.1, 0.3, 2000)}, "past the limit"),
    ],
)
def test_slips_are_refused_before_any_work(axes, message, compilations):
    with pytest.raises(qpmsim.InputError, match=message):
        qpmlab.sweep(DOME, axes, SCOPE)
    assert not compilations


STUDY = """cells = "dome.toml"
scope = "scope.toml"
repeats = 4
[axes]
bump_height = { linspace = [0, 0.1, 3] }
camera.photons = [1000, 10000]
focus_um = [-2, -1, 0, 1, 2]
"""
MINE = """import os, numpy as np
calls = []
def arctangent(frames, scope):
    calls.append(1)
    if os.path.exists("stop") and len(calls) > 90:
        raise KeyboardInterrupt
    first, second, third, fourth = np.asarray(frames, float)
    return np.arctan2(second - fourth, first - third) * scope.wavelength_um / (4 * np.pi)
"""


def write_study():
    write_table("scope.toml", {"kind": SCOPE.kind} | SCOPE.to_table())
    write_table("dome.toml", {"kind": DOME.kind} | DOME.to_table())
    Path("study.toml").write_text(STUDY)
    Path("mine.py").write_text(MINE)


def test_the_command_resumes_and_saves(run):
    write_study()
    command = "sweep study.toml --solver mine.py:arctangent --vary visibility=0.7 -o"
    Path("stop").touch()
    assert run(f"{command} out", fails=True) == 130 and not Path("out").exists()
    assert "other settings" in run(f"{command} out --repeats 5", fails=True)
    assert Path("out.partial/rows.jsonl").read_text().count("\n") > 2
    # Were it to start again, it would be stopped again.
    assert "3 bump_height x 2 camera.photons x 5 focus_um x 4 synthetic cells" in run(f"{command} out")

    axes = {"bump_height": [0, 0.05, 0.1], "camera.photons": [1000, 10000], "focus_um": [-2, -1, 0, 1, 2]}
    whole = qpmlab.sweep("dome.toml", axes | {"visibility": 0.7, "method": arctangent}, SCOPE, repeats=4)
    xarray.testing.assert_equal(
        xarray.open_zarr("out/sweep.zarr").rmse_nm.drop_vars("label").load(), whole.rmse_nm.drop_vars("label")
    )
    rows, summary = (
        list(csv.DictReader(Path(f"out/{name}.csv").read_text().splitlines())) for name in ("results", "summary")
    )
    assert len(rows) == 120 and float(summary[0]["rmse_nm_low"]) < whole.rmse_nm[0, 0, 0].mean() < float(
        summary[0]["rmse_nm_high"]
    )
    assert Path("out/report.html").read_text("utf-8").count("data:image/png") == 4
    assert "already exists" in run(f"{command} out", fails=True)
    assert "no Dask scheduler" in run(f"{command} far --scheduler not:valid", fails=True) and not list(
        Path().glob("far*")
    )


RECIPE = """fidelity = "thin"
[microscope]
preset = "scope.toml"
field_shape = [48, 48]
[reconstruction]
method = "n-step"
unwrapping = "least-squares"
background = "none"
[[cells]]
kind = "hemi-ellipsoid"
height_um = { uniform = [2, 5] }
"""


def test_a_cluster_that_loses_a_worker_gives_the_same(run):
    """Each worker is a process with two devices."""
    distributed = pytest.importorskip("distributed")
    write_study()
    Path("recipe.toml").write_text(RECIPE)

    def mortal(frames, scope, victim=0):
        if os.getpid() == victim and frames.mean() > 1500:
            os.kill(victim, signal.SIGKILL)
        return np.arctan2(frames[1] - frames[3], frames[0] - frames[2]) / 20

    with distributed.LocalCluster(n_workers=0, host="127.0.0.1", dashboard_address="127.0.0.1:0") as cluster:
        address, environment = cluster.scheduler_address, os.environ | {"JAX_NUM_CPU_DEVICES": "2"}
        command = [
            sys.executable,
            "-m",
            "distributed.cli.dask_worker",
            address,
            "--host",
            "127.0.0.1",
            "--nthreads",
            "1",
            "--no-nanny",
            "--no-dashboard",
        ]
        workers = [subprocess.Popen(command, env=environment, stderr=subprocess.DEVNULL) for _ in range(2)]
        try:
            with distributed.Client(address) as client:
                client.wait_for_workers(2, timeout=60)
            axes = {"photons": [1000, 2000], "height_um": [2, 3], "method": mortal, "victim": workers[0].pid}
            far = qpmlab.sweep(DOME, axes, SCOPE, repeats=12, scheduler=address)
            assert workers[0].wait(10) == -signal.SIGKILL
            run(f"generate recipe.toml --count 40 --scheduler {address} -o far")
        finally:
            for worker in workers:
                worker.kill()
                worker.wait()
    xarray.testing.assert_equal(far, qpmlab.sweep(DOME, axes, SCOPE, repeats=12))
    np.testing.assert_array_equal(
        qpmsim.Dataset("far").read("opl_um", slice(None)), next(qpmlab.batches("recipe.toml", 40))["opl_um"]
    )


def test_every_local_device_is_used():
    code = """import jax, numpy as np, qpmsim
from qpmsim.batching import on_next_device
def where():
    with on_next_device():
        return jax.jit(abs)(np.ones(1)).device.id
assert {where(), where()} == {0, 1}
assert qpmsim.batched(lambda x: 2 * x)(np.arange(5)).tolist() == [0, 2, 4, 6, 8]"""
    subprocess.run([sys.executable, "-c", code], env=os.environ | {"JAX_NUM_CPU_DEVICES": "2"}, check=True)


def test_stress_finds_where_a_classifier_by_mass_breaks(run):
    """A classifier that parts domes by their mass, which defocus and bumps move."""
    write_study()
    low, high = (DOME.replace(height_um=height, label=label) for height, label in ((4.0, "low"), (4.6, "high")))
    maps = [
        np.asarray(recon.reconstruct(SCOPE.record(each, jax.random.key(key)), SCOPE, method="n-step").opl_um)
        for key in range(4)
        for each in (low, high)
    ]
    learn.classifier("mass-forest").fit([learn.cut_cells(each, 0.5)[0] for each in maps], ["low", "high"] * 4).save(
        "model"
    )
    nuisances = {"height_um": [4.0, 4.1, 4.6], "photons": [200, 2000]}
    found = qpmlab.stress("model", [low], SCOPE, nuisances=nuisances, repeats=3, searched=1, method="n-step")
    assert found["nuisances"]["height_um"]["balanced_accuracy"] == [1, 1, 0]
    assert found["nuisances"]["height_um"]["trusted"] == [4.0, 4.1] and found["nuisances"]["photons"]["trusted"] == [
        200,
        2000,
    ]
    [flip] = found["flips"]
    assert (flip["becomes"], flip["confirmed"]) == ("high", True) and 0.05 < flip["size"] < 1


def test_the_league_ranks_own_solvers_among_the_built_in(run):
    write_study()
    Path("bad.py").write_text("def broken(frames, scope):\n    raise RuntimeError('<b>')")
    said = run(
        "league dome.toml --scope scope.toml --solver bad.py:broken --solver mine.py:arctangent --built-in n-step "
        "--repeats 3 -o out"
    )
    rows = {row["solver"]: row for row in json.loads(Path("out/metrics.json").read_text())["results"]}
    assert list(rows)[-1] == "broken" and (rows["broken"]["failed"], rows["broken"]["rmse_nm"]) == (3, None)
    assert rows["arctangent"]["rmse_nm"] == pytest.approx(rows["n-step"]["rmse_nm"], rel=0.2)
    assert abs(rows["n-step"]["mass_error"]) < 0.08 and "arctangent" in said
    assert "&lt;b&gt;" in Path("out/report.html").read_text("utf-8")
