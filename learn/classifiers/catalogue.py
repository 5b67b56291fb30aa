"""Classifiers by name, and from files."""

import importlib
from pathlib import Path
from typing import Any

from learn.classifiers.base import KIND, CellClassifier
from learn.storage import read_model
from qpmsim import InputError
from qpmsim.checks import refuse_unknown
from qpmsim.errors import within

MODELS = {
    "morphology": "discriminant.Morphology",
    "size-mass": "discriminant.SizeAndMass",
    "hog-svm": "svm.HogSvm",
    "stats-svm": "svm.StatsSvm",
    "diameter": "svm.DiameterSvm",
    "mass-forest": "forest.MassForest",
    "alexnet": "neural.AlexNetClassifier",
    "resnet18": "neural.ResNetClassifier",
}
"""The first is the default. Each is imported when it is asked for, since Flax takes a second."""


def classifier(name: str = "morphology", **settings: Any) -> CellClassifier:
    """An unfitted classifier, by the name that `--model` takes."""
    refuse_unknown([name], MODELS, "model")
    module, kind = MODELS[name].split(".")
    model = getattr(importlib.import_module(f"learn.classifiers.{module}"), kind)()
    if unknown := [setting for setting in settings if setting not in model.get_params()]:
        raise InputError(
            f"`{unknown[0]}` is not a setting of {name}, which has {', '.join(model.get_params()) or 'none'}"
        )
    return model.set_params(**settings)


def load_model(path: str | Path) -> CellClassifier:
    record, arrays = read_model(path, KIND)
    with within(path):
        return classifier(record["model"], **record["settings"])._restore(record["fitted"], arrays)
