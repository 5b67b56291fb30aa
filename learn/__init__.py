"""Classifiers of cells, their evaluation, augmentation, and trained reconstruction."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from learn.augmentation.augmenter import Augmenter
    from learn.augmentation.study import augmentation_study
    from learn.cells import CellImage, cut_cells
    from learn.classifiers.catalogue import classifier, load_model
    from learn.datasets import CellSet, load_cells
    from learn.evaluation.folds import grouped_folds
    from learn.evaluation.validation import Evaluation, evaluate
    from learn.features.hog import hog
    from learn.networks.pretraining import pretrain
    from learn.solver.trained import TrainedSolver, load_solver
    from learn.solver.training import train_solver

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

_MODULES = {
    "augmentation.augmenter": ["Augmenter"],
    "augmentation.study": ["augmentation_study"],
    "cells": ["CellImage", "cut_cells"],
    "classifiers.catalogue": ["classifier", "load_model"],
    "datasets": ["CellSet", "load_cells"],
    "evaluation.folds": ["grouped_folds"],
    "evaluation.validation": ["Evaluation", "evaluate"],
    "features.hog": ["hog"],
    "networks.pretraining": ["pretrain"],
    "solver.trained": ["TrainedSolver", "load_solver"],
    "solver.training": ["train_solver"],
}


def __getattr__(name: str) -> Any:
    """Names are imported on first use, since scikit-learn and Flax take a second each and few jobs need both."""
    for module, names in _MODULES.items():
        if name in names:
            return getattr(importlib.import_module(f"learn.{module}"), name)
    raise AttributeError(f"module 'learn' has no attribute {name!r}")
