"""The random forest on dry mass of Li et al."""

import numpy as np
from sklearn.ensemble import RandomForestClassifier

from learn.cells import CellImage, Cells
from learn.classifiers.base import Probabilistic


class MassForest(Probabilistic):
    """On one feature a forest is a staircase, which is kept in place of its trees."""

    name = "mass-forest"

    def __init__(self, trees: int = 100, seed: int = 0) -> None:
        self.trees, self.seed = trees, seed

    def features(self, X: Cells) -> np.ndarray:
        return np.array([[cell.dry_mass_pg] for cell in X], np.float32)

    def _learn(self, cells: list[CellImage], numbers: np.ndarray, groups: np.ndarray) -> None:
        least_leaf = max(1, len(cells) // 100)
        forest = RandomForestClassifier(
            self.trees, min_samples_leaf=least_leaf, class_weight="balanced", random_state=self.seed
        )
        trees = [each.tree_ for each in forest.fit(self.features(cells), numbers).estimators_]
        self.thresholds_ = np.unique(np.concatenate([tree.threshold[tree.feature == 0] for tree in trees]))
        # Trees compare single-precision masses, so each stair is read at the greatest that is on it.
        edges = self.thresholds_.astype(np.float32)
        edges = np.where(edges > self.thresholds_, np.nextafter(edges, np.float32(-np.inf)), edges)
        self.stairs_ = np.asarray(forest.predict_proba(np.append(edges, np.float32(1e30))[:, None]))

    def _scores(self, features: np.ndarray) -> np.ndarray:
        return np.log(self.stairs_[np.searchsorted(self.thresholds_, features[:, 0])] + 1e-6)
