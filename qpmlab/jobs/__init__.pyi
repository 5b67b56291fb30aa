from .augmentation import augment_files
from .calibration import calibrate_files
from .cells import tabulate_cells
from .demo import run_demo
from .design import design_file
from .evaluation import evaluate_files, study_files
from .maps import unwrap_file
from .population import fit_manifest
from .prediction import predict_files
from .reconstruction import reconstruct_files
from .simulation import simulate_file
from .sweep import sweep_files
from .training import pretrain_file, train_files, train_solver_file
from .trials import league_files, stress_files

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
