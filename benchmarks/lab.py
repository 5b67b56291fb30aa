"""A sweep beside a loop, a cluster's scaling, and a design: `python -m benchmarks.lab [sweep] [cluster] [design]`.

The data is synthetic.
"""

import contextlib
import itertools
import os
import subprocess
import sys
import tempfile
import time

import jax
import numpy as np

import learn
import phantoms
import qpmlab
import qpmsim
import recon
from benchmarks.commands import run
from benchmarks.speed import seconds

AXES = {
    "bump_height": np.linspace(0, 0.14, 8),
    "focus_um": np.linspace(-4, 4, 9),
    "photons": np.geomspace(100, 10_000, 5),
}
CELLS, LOOPED = 20, 4
WORKER_FLAGS = "--host 127.0.0.1 --nthreads 1 --no-nanny"


def trained():
    """In another process, so that this one has compiled nothing."""
    run("generate wbc-cancer --count 200 -o cells")
    run("train cells --model hog-svm -o model")
    return learn.load_model("model")


def loop(model, cells):
    """What a careful user would write: the truth is made once for each phantom."""
    recipe = qpmlab.load_recipe("wbc-cancer")
    scope = recipe.scopes[0].replace(plan=qpmsim.Plan()).planned_for(focus_um=4)
    for cell, bump_height in itertools.product(cells, AXES["bump_height"]):
        phantom = recipe.draw(0, cell).phantom.replace(bump_height=bump_height)
        truth = jax.device_get(phantom.truth(scope.pixel_um))
        for focus_um, photons in itertools.product(AXES["focus_um"], AXES["photons"]):
            one = scope.replace(focus_um=focus_um, camera=scope.camera.replace(photons=photons))
            opl_um = np.asarray(
                recon.reconstruct(one.record(phantom, jax.random.key(cell)), one, **recipe.reconstruction).opl_um
            )
            found = learn.cut_cells(opl_um, scope.pixel_um, truth.masks["cell"], outlined=True)
            yield np.sqrt(np.nanmean((opl_um - truth.opl_um) ** 2)), model.decision_function(found)


def sweep():
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        model = trained()
        print(
            "sweep, first call: "
            f"{seconds(lambda: qpmlab.sweep('wbc-cancer', AXES, classifier=model, repeats=CELLS)):.1f} s"
        )
        compiling = seconds(lambda: next(loop(model, [0])))
        looped = seconds(lambda: list(loop(model, range(LOOPED)))) * CELLS / LOOPED
        print(
            f"loop: {compiling:.1f} s to its first point, and {looped:.0f} s for the rest, scaled up from {LOOPED} "
            "cells"
        )
        flags = "--vary bump_height=0:0.14:8 --vary focus_um=-4:4:9 --vary photons=100:10000:5:log"
        command_s, _ = run(f"sweep wbc-cancer {flags} --classifier model -o out", "empty-cache")
        print(f"the command: {command_s:.1f} s")


def cluster():
    """Each worker is a process on a core of its own."""
    import distributed

    cores = sorted(os.sched_getaffinity(0))
    for count in range(1, min(len(cores), 4) + 1):
        with distributed.LocalCluster(
            n_workers=0, host="127.0.0.1", dashboard_address="127.0.0.1:0", silence_logs=50
        ) as started:
            address = started.scheduler_address
            worker = [sys.executable, *f"-m distributed.cli.dask_worker {address} {WORKER_FLAGS}".split()]
            workers = [
                subprocess.Popen(["taskset", "-c", str(core), *worker], stderr=subprocess.DEVNULL)
                for core in cores[:count]
            ]
            try:
                times = []
                for cells in (1, 2, 22):  # The first waits for the imports, and each compiles.
                    start = time.perf_counter()
                    qpmlab.sweep("wbc-cancer", AXES, repeats=cells, scheduler=address)
                    times.append(time.perf_counter() - start)
                print(
                    f"{count} workers: {20 * 360 / (times[2] - times[1]):.0f} rows a second; {times[1]:.0f} s for 720"
                )
            finally:
                for each in workers:
                    each.kill()


def design():
    scope = qpmsim.load_microscope("li2021").replace(flipping=None, bandwidth_um=0, fidelity="thin")
    scope = scope.replace(camera=qpmsim.Camera(photons=1000), field_shape=(128, 128))
    cell = phantoms.Cell(diameter_um=24, height_um=5, spread=0.4, ruffle=0.2, index=1.36, shape=(128, 128))
    start = time.perf_counter()
    found = qpmlab.optimise(scope, cell, {"defocus_um": (-25, 25), "coherence": (0.1, 0.7)}, "tie", steps=15)
    print(f"{time.perf_counter() - start:.0f} s: {found.scope.defocus_um} µm, coherence {found.scope.coherence}")
    print(f"TIE's rms error on fresh noise: {1000 * found.before:.2f} nm, then {1000 * found.after:.2f} nm")


if __name__ == "__main__":
    for part in (sweep, cluster, design):
        if part.__name__ in sys.argv[1:] or len(sys.argv) == 1:
            part()
