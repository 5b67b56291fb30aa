"""Linear discriminants: the default classifier, and the baseline that it has to beat."""

import numpy as np
import scipy
from sklearn.covariance import ledoit_wolf_shrinkage

from learn.cells import CellImage, Cells, remembered
from learn.classifiers.base import Probabilistic
from learn.features.morphology import FINEST_PIXEL_UM, morphology

MOST_DEVIATIONS = 5.0


def discriminant(features: np.ndarray, numbers: np.ndarray, independent: float) -> tuple[np.ndarray, np.ndarray]:
    """Weights and offsets for standardised features, with one covariance to which the classes add alike.

    It is shrunk by Ledoit and Wolf's rule, and further where only `independent` of the rows are not copies.
    """
    counts = np.bincount(numbers)
    means = np.array([features[numbers == number].mean(axis=0) for number in range(len(counts))])
    residuals = (features - means[numbers]) / np.sqrt(len(counts) * counts)[numbers, None]
    spread = np.sqrt((residuals**2).sum(axis=0) + 1e-4)
    shrinkage = ledoit_wolf_shrinkage((features - means[numbers]) / spread, assume_centered=True)
    shrinkage = np.clip(shrinkage * len(features) / independent, 1e-3, 1)
    covariance = (1 - shrinkage) * residuals.T @ residuals + np.diag(shrinkage * spread**2)
    weights = np.linalg.solve(covariance, means.T).T
    return weights, -(weights * means).sum(axis=1) / 2


def independent_count(cells: Cells) -> int:
    return sum(not cell.derived for cell in cells) or len(cells)


class Discriminant(Probabilistic):
    def _learn(self, cells: list[CellImage], numbers: np.ndarray, groups: np.ndarray) -> None:
        features = self.features(cells).astype(float)
        self.mean_, self.scale_ = features.mean(axis=0), features.std(axis=0) + 1e-3
        self.coef_, self.intercept_ = discriminant(self._standard(features), numbers, independent_count(cells))

    def _standard(self, features: np.ndarray) -> np.ndarray:
        return np.clip((features - self.mean_) / self.scale_, -MOST_DEVIATIONS, MOST_DEVIATIONS)

    def _scores(self, features: np.ndarray) -> np.ndarray:
        return self._standard(features) @ self.coef_.T + self.intercept_


class Morphology(Discriminant):
    """On measures of size, outline, profile and texture."""

    name = "morphology"

    def features(self, X: Cells) -> np.ndarray:
        return np.array([morphology(cell, max(self.pixel_um_, FINEST_PIXEL_UM)) for cell in X])


class BackgroundNoise(Discriminant):
    """A control that sees only the noise around a cell. Above chance, class goes with experiment."""

    def features(self, X: Cells) -> np.ndarray:
        return np.log([[_noise_um(cell) + 1e-5] for cell in X])


@remembered
def _noise_um(cell: CellImage) -> float:
    """From the finest chequer pattern, to which a neighbour adds little."""
    chequer_um = scipy.ndimage.convolve(cell.opl_um, np.outer([1, -2, 1], [1, -2, 1]) / 6)
    clear = np.asarray(scipy.ndimage.distance_transform_edt(~cell.mask)) * cell.pixel_um > 2
    return float(np.median(abs(chequer_um[clear]))) if clear.any() else 0.0


class SizeAndMass(Discriminant):
    """On the logarithms of area and dry mass."""

    name = "size-mass"

    def features(self, X: Cells) -> np.ndarray:
        return np.log([[cell.area_um2, max(cell.dry_mass_pg, 0.1)] for cell in X])
