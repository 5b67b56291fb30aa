"""What the classifiers share: scikit-learn's interface, and a file."""

import abc
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
import scipy
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.validation import check_is_fitted

from learn.cells import CellImage, Cells, as_cells
from learn.storage import Arrays, write_model
from qpmsim import InputError
from qpmsim.tracing import array_module

KIND = "classifier"


class CellClassifier(ClassifierMixin, BaseEstimator, abc.ABC):
    """X is a sequence of `CellImage`s. Classes count alike, however many cells each has."""

    name: ClassVar[str]

    def fit(self, X: Cells, y: Any, groups: Any = None) -> Self:
        """Cells of one group are kept together wherever a setting is chosen by cross-validation."""
        cells, groups = as_cells(X), np.arange(len(X)) if groups is None else np.asarray(groups)
        if not np.shape(y) == groups.shape == (len(cells),):
            raise InputError(
                f"there are {len(cells)} cells, but the labels are {np.shape(y)} and groups {groups.shape}"
            )
        self.classes_, numbers = np.unique(y, return_inverse=True)
        refuse_one_class(self.classes_)
        # The coarsest, since the sharpness of a cell would otherwise tell which microscope it came from.
        self.pixel_um_ = float(max(cell.pixel_um for cell in cells))
        self._learn(cells, numbers, groups)
        return self

    @abc.abstractmethod
    def _learn(self, cells: list[CellImage], numbers: np.ndarray, groups: np.ndarray) -> None: ...

    @abc.abstractmethod
    def features(self, X: Cells) -> np.ndarray:
        """A row for each cell: what the decision is made from."""

    @abc.abstractmethod
    def _scores(self, features: np.ndarray) -> np.ndarray:
        """A column for each class; the largest wins."""

    def scores(self, X: Cells) -> np.ndarray:
        check_is_fitted(self)
        return self._scores(self.features(as_cells(X)))

    def decision_function(self, X: Cells) -> np.ndarray:
        """With two classes, one value that is positive for the second of `classes_`."""
        return decisions(self.scores(X))

    def predict(self, X: Cells) -> np.ndarray:
        winners = self.scores(X).argmax(axis=1)
        return self.classes_[winners]

    def save(self, path: str | Path, *, overwrite: bool = False) -> None:
        check_is_fitted(self)
        fitted, arrays = self._stored()
        write_model(
            path, {"kind": KIND, "model": self.name, "settings": self.get_params(), "fitted": fitted}, arrays, overwrite
        )

    def _stored(self) -> tuple[dict[str, Any], Arrays]:
        fitted = {name: value for name, value in vars(self).items() if name.endswith("_")}
        arrays = {
            name: fitted.pop(name) for name in list(fitted) if getattr(fitted[name], "ndim", 0) and name != "classes_"
        }
        return fitted, arrays

    def _restore(self, fitted: dict[str, Any], arrays: Arrays) -> Self:
        vars(self).update({name: value for name, value in (fitted | arrays).items() if name.endswith("_")})
        self.classes_ = np.array(fitted["classes_"])
        return self


class Probabilistic(CellClassifier):
    """Its scores are log-probabilities, for classes that are equally common."""

    def predict_proba(self, X: Cells) -> np.ndarray:
        return scipy.special.softmax(self.scores(X), axis=1)


def decisions(scores: Any) -> Any:
    return scores[..., 1] - scores[..., 0] if scores.shape[-1] == 2 else scores


def as_scores(decided: Any) -> Any:
    """A column for each class, from `decisions`."""
    return array_module(decided).stack([-decided, decided], axis=1) / 2 if decided.ndim == 1 else decided


def refuse_one_class(classes: np.ndarray) -> None:
    if len(classes) < 2:
        raise InputError(f"every cell has the label `{classes[0]}`; a classifier needs two or more classes")
