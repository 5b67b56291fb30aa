"""The linear support-vector machines of Ozaki et al."""

import abc
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from sklearn.metrics import roc_auc_score
from sklearn.svm import SVC, LinearSVC
from sklearn.utils.validation import check_is_fitted

from learn.cells import CellImage, Cells, remembered
from learn.classifiers.base import CellClassifier, as_scores, decisions
from learn.evaluation.folds import inner_folds
from learn.features.hog import hog
from learn.features.normalised import hog_window, normalised_opl, statistics
from learn.features.resizing import at_pixel
from qpmsim import InputError
from qpmsim.checks import Number, Value
from qpmsim.threads import CORES
from qpmsim.tracing import array_module

COSTS = 2.0 ** np.arange(-1, 9)
MOST_FOR_LIBSVM = 1500
"""Its time grows as the square of the cells. C is chosen on this many, and more are fitted by LIBLINEAR."""


class LinearSvm(CellClassifier):
    """A score is the signed distance from a hyperplane: `(w·x + b) / |w|`. With more classes, each against the rest."""

    C: float | None
    _standardised = True

    @abc.abstractmethod
    def _described(self, opl_um: Value, mask: Value, pixel_um: float) -> Value:
        """One cell's features, from plain or traced arrays."""

    def features(self, X: Cells) -> np.ndarray:
        return np.array([self._described(*at_pixel(cell, self.pixel_um_), self.pixel_um_) for cell in X])

    def decision(self, opl_um: Value, mask: Value, pixel_um: float) -> Value:
        """`decision_function` for the one cell under `mask` in a map, under `jit`, `vmap` and `grad`."""
        check_is_fitted(self)
        if abs(pixel_um / self.pixel_um_ - 1) > 0.01:
            raise InputError(
                f"for a gradient, the map needs the model's pixels of {self.pixel_um_:g} µm, not {pixel_um:g}"
            )
        return decisions(self._scores(self._described(opl_um, mask, pixel_um)[None]))[0]

    def _learn(self, cells: list[CellImage], numbers: np.ndarray, groups: np.ndarray) -> None:
        features = self.features(cells).astype(float)
        self.mean_ = features.mean(axis=0)
        self.scale_ = features.std(axis=0) + 1e-9 if self._standardised else np.ones(features.shape[1])
        features = (features - self.mean_) / self.scale_
        members = numbers == np.arange(len(self.classes_))[len(self.classes_) == 2 :, None]
        self.C_ = _best_cost(features, members, numbers, groups) if self.C is None else float(Number(1e-9)("C", self.C))
        planes = np.array([_hyperplane(features, each, self.C_) for each in members])
        planes /= np.linalg.norm(planes[:, :-1], axis=1, keepdims=True) + 1e-30
        self.coef_, self.intercept_ = planes[:, :-1], planes[:, -1]

    def _scores(self, features: Value) -> Value:
        distances = ((features - self.mean_[None]) / self.scale_[None]) @ self.coef_.T + self.intercept_[None]
        return as_scores(distances[:, 0]) if len(self.classes_) == 2 else distances


def _libsvm(gram: np.ndarray, members: np.ndarray, cost: float) -> SVC:
    return SVC(C=cost, kernel="precomputed", class_weight="balanced", tol=0.01).fit(gram, members)


def _hyperplane(features: np.ndarray, members: np.ndarray, cost: float) -> np.ndarray:
    """w, then b."""
    if len(features) <= MOST_FOR_LIBSVM:
        machine = _libsvm(features @ features.T, members, cost)
        return np.append(machine.dual_coef_ @ features[machine.support_], machine.intercept_)
    with warnings.catch_warnings(action="ignore"):  # That it stopped short of a precision that no decision needs.
        large = LinearSVC(C=cost, loss="hinge", class_weight="balanced", random_state=0).fit(features, members)
    return np.append(large.coef_, large.intercept_)


def _best_cost(features: np.ndarray, members: np.ndarray, numbers: np.ndarray, groups: np.ndarray) -> float:
    """The least C with the greatest AUC, over folds of the training cells. Too few groups for that get C = 1."""
    each_class = (np.flatnonzero(numbers == number) for number in np.unique(numbers))
    most = MOST_FOR_LIBSVM // len(np.unique(numbers)) if len(numbers) > MOST_FOR_LIBSVM else None
    kept = np.concatenate([np.random.default_rng(0).permutation(cells)[:most] for cells in each_class])
    if features.shape[1] == 1 or not (folds := inner_folds(numbers[kept], groups[kept])):
        return 1.0  # Nor does C change the order of cells along a single feature.
    gram, members = features[kept] @ features[kept].T, members[:, kept]
    parts = [(train, test, gram[np.ix_(train, train)], gram[np.ix_(test, train)]) for train, test in folds]

    def auc(cost: float) -> float:
        found = np.zeros(members.shape)
        for train, test, among, between in parts:
            found[:, test] = [_libsvm(among, each[train], cost).decision_function(between) for each in members]
        return float(np.mean([roc_auc_score(*pair) for pair in zip(members, found, strict=True)]))

    with ThreadPoolExecutor(CORES) as pool:
        return float(COSTS[np.argmax(list(pool.map(auc, COSTS)))])


class HogSvm(LinearSvm):
    """On the HOG of OPL over `normalisation`: "path-length" or "diameter". `C` is chosen by cross-validation."""

    name = "hog-svm"
    _standardised = False

    def __init__(self, normalisation: str = "path-length", C: float | None = None) -> None:
        self.normalisation, self.C = normalisation, C

    def _described(self, opl_um: Value, mask: Value, pixel_um: float) -> Value:
        return hog(hog_window(normalised_opl(opl_um, mask, pixel_um, self.normalisation), mask))

    def features(self, X: Cells) -> np.ndarray:
        return hog(np.array([window_of(cell, self.pixel_um_, self.normalisation) for cell in X]))


@remembered
def window_of(cell: CellImage, pixel_um: float, normalisation: str) -> np.ndarray:
    """The 49 x 49 image whose HOG is taken."""
    opl_um, mask = at_pixel(cell, pixel_um)
    return hog_window(normalised_opl(opl_um, mask, pixel_um, normalisation), mask).astype(np.float32)


class StatsSvm(LinearSvm):
    """On five statistics of OPL over `normalisation`, each scaled to unit variance."""

    name = "stats-svm"

    def __init__(self, normalisation: str = "path-length", C: float | None = None) -> None:
        self.normalisation, self.C = normalisation, C

    def _described(self, opl_um: Value, mask: Value, pixel_um: float) -> Value:
        return statistics(normalised_opl(opl_um, mask, pixel_um, self.normalisation), mask)


class DiameterSvm(LinearSvm):
    """On the diameter alone."""

    name = "diameter"

    def __init__(self, C: float | None = None) -> None:
        self.C = C

    def _described(self, opl_um: Value, mask: Value, pixel_um: float) -> Value:
        xp = array_module(mask)
        return xp.reshape(2 * pixel_um * xp.sqrt(xp.count_nonzero(mask).astype(np.float32) / np.pi), (1,))
