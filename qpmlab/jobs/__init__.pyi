from .augmentation import augment_files
from .calibration import calibrate_files
from .cells import tabulate_cells
from .demo import run_demo
from .evaluation import evaluate_files, study_files
from .lab import design_file, league_files, stress_files, sweep_files
from .maps import unwrap_file
from .prediction import predict_files
from .reconstruction import reconstruct_files
from .simulation import fit_manifest, simulate_file
from .training import pretrain_file, train_files, train_solver_file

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
    "run_demo",
    "simulate_file",
    "stress_files",
    "study_files",
    "sweep_files",
    "tabulate_cells",
    "train_files",
    "train_solver_file",
    "unwrap_file",
]
