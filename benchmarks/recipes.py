"""The built-in recipes through the command, and each fidelity's error: `python -m benchmarks.recipes [COUNT]`.

The thick model makes a tenth as many cells. Times include importing, compiling and writing; memory needs Linux.
"""

import contextlib
import sys
import tempfile

import qpmlab
from benchmarks.commands import run
from benchmarks.speed import in_fresh_process
from qpmlab.samples import Sampler


def generated(recipe, fidelity, count):
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        return run(f"generate {recipe} --count {count} --fidelity {fidelity} -o cells")


def error(recipe, fidelity):
    return Sampler(qpmlab.load_recipe(recipe, fidelity)).fidelity_error(seed=0, cells=24)


if __name__ == "__main__":
    count = int(sys.argv[1]) if sys.argv[1:] else 1000
    for recipe in ("wbc-cancer", "mitosis"):
        for fidelity in ("fast", "thin", "thick"):
            cells = count // 10 if fidelity == "thick" else count
            line = "{:11}{:6}{:7} cells {:6.1f} s {:4.1f} GB".format(
                recipe, fidelity, cells, *generated(recipe, fidelity, cells)
            )
            if fidelity != "thick":
                line += "  frames {frames:.1%}, OPL {opl_nm:.1f} nm".format(**in_fresh_process(error, recipe, fidelity))
            print(line, flush=True)
