from .augmentation.augmenter import Augmenter
from .augmentation.study import augmentation_study
from .cells import CellImage, cut_cells
from .classifiers.catalogue import classifier, load_model
from .datasets import CellSet, load_cells
from .evaluation.folds import grouped_folds
from .evaluation.validation import Evaluation, evaluate
from .features.hog import hog
from .networks.pretraining import pretrain
from .solver.trained import TrainedSolver, load_solver
from .solver.training import train_solver

__all__ = [
    "Augmenter",
    "CellImage",
    "CellSet",
    "Evaluation",
    "TrainedSolver",
    "augmentation_study",
    "classifier",
    "cut_cells",
    "evaluate",
    "grouped_folds",
    "hog",
    "load_cells",
    "load_model",
    "load_solver",
    "pretrain",
    "train_solver",
]
