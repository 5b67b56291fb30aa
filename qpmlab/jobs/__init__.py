"""The commands' work, from file to file. Each job returns text that says what it wrote."""

from qpmlab.jobs.augmentation import augment_files
from qpmlab.jobs.calibration import calibrate_files
from qpmlab.jobs.cells import tabulate_cells
from qpmlab.jobs.evaluation import evaluate_files, study_files
from qpmlab.jobs.lab import design_file, league_files, stress_files, sweep_files
from qpmlab.jobs.prediction import predict_files
from qpmlab.jobs.reconstruction import reconstruct_files
from qpmlab.jobs.simulation import fit_manifest, simulate_file
from qpmlab.jobs.training import pretrain_file, train_files, train_solver_file

__all__ = [
    "augment_files",
    "calibrate_files",
    "design_file",
    "evaluate_files",
    "fit_manifest",
    "league_files",
    "predict_files",
    "pretrain_file",
    "reconstruct_files",
    "simulate_file",
    "stress_files",
    "study_files",
    "sweep_files",
    "tabulate_cells",
    "train_files",
    "train_solver_file",
]
