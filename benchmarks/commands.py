"""Each command at three sizes, from start to end: `python -m benchmarks.commands [NAME...]`.

A cold run has no compiled code stored, and a warm one repeats it. All input is synthetic.
"""

import contextlib
import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import tifffile

from benchmarks import inputs
from benchmarks.inputs import FIELDS, PATCHES

COUNTS = 23, 211, 2111
UM, RADIANS = "--unit um --pixel-um", "--unit rad --wavelength-um 0.625 --pixel-um 0.27"
FILES = {
    "planes.toml": 'kind = "through-focus"\nwavelength_um = 0.55\nna = 0.4\npixel_um = 0.372\ncoherence = 0.6\n'
    'defocus_um = [-3, 3]\nfidelity = "fast"\n[camera]\nphotons = 1300\noffset_counts = 64',
    "sphere.toml": 'kind = "sphere"\ndiameter_um = 8\nindex = 1.36\nshape = [96, 96]',
}


def saved(make):
    return lambda size: tifffile.imwrite("in.tif", make(size), photometric="minisblack")


def time_lapse(count):
    frames = inputs.interferograms(FIELDS[1])
    tifffile.imwrite(
        "in.tif",
        (frame for _ in range(count) for frame in frames),
        shape=(count, *frames.shape),
        dtype=frames.dtype,
        imagej=True,
    )


def maps(count):
    opl_um = inputs.noisy(inputs.domes(FIELDS[1]))
    tifffile.imwrite("in.tif", (opl_um for _ in range(count)), shape=(count, *opl_um.shape), dtype="f4", imagej=True)


def dataset(count):
    lines = ["path,label"]
    for index, (opl_um, label) in enumerate(inputs.cell_maps(count)):
        np.save(f"{index}.npy", opl_um)
        lines.append(f"{index}.npy,{label}")
    Path("cells.csv").write_text("\n".join(lines))


def model(count):
    dataset(23)
    run(f"train cells.csv {UM} 0.5 -o size.model --overwrite")
    dataset(count)


def bead(shape):
    Path("bead.toml").write_text(FILES["sphere.toml"].replace("[96, 96]", str(list(shape))))
    run("simulate bead.toml --scope planes.toml -o in.tif")


COMMANDS = {
    "--help": ((None,), None, "--help"),
    "demo": ((None,), None, "demo"),
    "simulate": (FIELDS, saved(inputs.domes), f"simulate in.tif {UM} 0.27 --scope ozaki2019 -o a.tif"),
    "reconstruct": (FIELDS, saved(inputs.interferograms), "reconstruct in.tif --scope ozaki2019 -o a.tif"),
    "reconstruct:time-lapse": ((2, 11, 101), time_lapse, "reconstruct in.tif --scope ozaki2019 -o a.tif"),
    "reconstruct:fit": (PATCHES, saved(inputs.planes), "reconstruct in.tif --scope planes.toml -o a.tif"),
    "unwrap": (
        FIELDS,
        saved(lambda size: np.angle(np.exp(20j * inputs.domes(size)))),
        f"unwrap in.tif {RADIANS} -o a.tif",
    ),
    "cells": (FIELDS, saved(lambda size: inputs.noisy(inputs.domes(size))), f"cells in.tif {UM} 0.27 -o a.csv"),
    "cells:time-lapse": ((2, 11, 101), maps, f"cells in.tif {UM} 0.27 -o a.csv"),
    "calibrate": (PATCHES, bead, "calibrate in.tif --scope planes.toml -o a.toml"),
    "generate": (COUNTS, None, "generate wbc-cancer --count {} -o a"),
    "fit": (COUNTS, dataset, f"fit cells.csv --label a {UM} 0.5 -o a.toml"),
    "augment": ((5, 47, 467), dataset, f"augment cells.csv {UM} 0.5 -o a"),
    "train": (COUNTS, dataset, f"train cells.csv {UM} 0.5 -o a.model"),
    "train:alexnet": (COUNTS, dataset, f"train cells.csv {UM} 0.5 --model alexnet --epochs 4 -o a.model"),
    "predict": (COUNTS, model, f"predict size.model cells.csv {UM} 0.5 -o a.csv"),
    "evaluate": (COUNTS, dataset, f"evaluate cells.csv {UM} 0.5 -o a"),
    "augmentation-study": (
        COUNTS,
        dataset,
        f"augmentation-study cells.csv {UM} 0.5 --model size-mass --size 5 --draws 2 -o a",
    ),
    "pretrain": ((7, 71, 709), None, "pretrain --steps {} -o a.model"),
    "train-solver": ((2, 19, 191), None, "train-solver --scope planes.toml --steps {} -o a.model"),
    "sweep": ((1, 11, 101), None, "sweep wbc-cancer --vary focus_um=-4:4:5 --vary photons=300,3000 --repeats {} -o a"),
    "stress": ((2, 5, 47), lambda _: model(23), "stress size.model wbc-cancer --repeats {} --searched 1 -o a"),
    "league": ((1, 5, 47), None, "league sphere.toml --scope ozaki2019 --repeats {} -o a"),
    "design": ((1, 3, 29), None, "design sphere.toml --scope planes.toml --vary defocus_um=-9:9 --steps {} -o a.toml"),
    "reproduce": ((None,), None, "reproduce wbc-cancer --quick -o a"),
}


def run(command, cache="setup-cache"):
    """Seconds, and peak gigabytes. Compiled code is kept in the folder `cache`, never in the user's."""
    environment = os.environ | {"JAX_COMPILATION_CACHE_DIR": str(Path(cache).absolute())}
    line, start = [Path(sys.executable).with_name("qpmsim"), *command.split()], time.perf_counter()
    with subprocess.Popen(line, env=environment, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE) as process:
        said, (_, status, usage) = process.stderr.read(), os.wait4(process.pid, 0)
    if status:
        raise RuntimeError(f"{command}: {said.decode()}")
    return time.perf_counter() - start, usage.ru_maxrss / 2**20


def measure(name, size):
    _, prepare, command = COMMANDS[name]
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        for file, text in FILES.items():
            Path(file).write_text(text)
        if prepare is not None:
            with ProcessPoolExecutor(1) as aside:  # A child starts from its parent's peak memory.
                aside.submit(_prepare, name, size).result()
        command = command.format(size) + " --overwrite" * (command != "--help")
        (cold_s, peak_gb), (warm_s, _) = run(command, "cache"), run(command, "cache")
    return cold_s, warm_s, peak_gb


def _prepare(name, size):
    COMMANDS[name][1](size)


if __name__ == "__main__":
    print("| Command | Sizes | Cold (s) | Warm (s) | Peak (GB) |\n|---|---|---|---|---|")
    for name, (sizes, *_) in COMMANDS.items():
        if not sys.argv[1:] or name in sys.argv:
            columns = [
                [f"{each:.1f}" for each in column]
                for column in zip(*(measure(name, size) for size in sizes), strict=True)
            ]
            print(f"| `{name}` | {' | '.join(map(' / '.join, [map(inputs.named, sizes), *columns]))} |", flush=True)
