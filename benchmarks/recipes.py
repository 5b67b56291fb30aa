"""The built-in recipes through the command, and each fidelity's error: `python -m benchmarks.recipes [COUNT]`.

The thick model makes a tenth as many cells. Times include importing, compiling and writing; memory needs Linux.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import qpmlab
from benchmarks.speed import in_fresh_process
from qpmlab.samples import Sampler


def run(recipe, fidelity, count):
    """Seconds, and peak memory in MB."""
    with tempfile.TemporaryDirectory() as folder:
        options = ["--count", str(count), "--fidelity", fidelity, "-o", f"{folder}/cells"]
        start = time.perf_counter()
        command = subprocess.Popen(
            [Path(sys.executable).with_name("qpmsim"), "generate", recipe, *options],
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
        )
        _, status, usage = os.wait4(command.pid, 0)
        assert status == 0
        return time.perf_counter() - start, usage.ru_maxrss / 1024


def error(recipe, fidelity):
    return Sampler(qpmlab.load_recipe(recipe, fidelity)).fidelity_error(seed=0, cells=24)


if __name__ == "__main__":
    count = int(sys.argv[1]) if sys.argv[1:] else 1000
    for recipe in ("wbc-cancer", "mitosis"):
        for fidelity in ("fast", "thin", "thick"):
            cells = count // 10 if fidelity == "thick" else count
            line = "{:11}{:6}{:7} cells {:6.1f} s {:6.0f} MB".format(
                recipe, fidelity, cells, *run(recipe, fidelity, cells)
            )
            if fidelity != "thick":
                line += "  frames {frames:.1%}, OPL {opl_nm:.1f} nm".format(**in_fresh_process(error, recipe, fidelity))
            print(line, flush=True)
