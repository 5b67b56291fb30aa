"""The commands' work, from file to file. Each job returns text that says what it wrote."""

from qpmlab.jobs.calibration import calibrate_files
from qpmlab.jobs.cells import tabulate_cells
from qpmlab.jobs.reconstruction import reconstruct_files
from qpmlab.jobs.simulation import fit_manifest, simulate_file

__all__ = ["calibrate_files", "fit_manifest", "reconstruct_files", "simulate_file", "tabulate_cells"]
