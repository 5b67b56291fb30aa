"""How good a map is. A metric is any function of the map found, the true one and the pixel size."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from qpmlab.sweeps.axes import name_of
from qpmsim.checks import refuse_unknown
from qpmsim.resample import half_mesh

Metric = Callable[[np.ndarray, np.ndarray, float], Any]


def rmse_nm(opl_um: np.ndarray, true_um: np.ndarray, pixel_um: float) -> float:
    """Over the field. Pixels without signal count as empty."""
    return 1000 * float(np.sqrt(np.mean((_filled(opl_um) - true_um) ** 2)))


def mass_error(opl_um: np.ndarray, true_um: np.ndarray, pixel_um: float) -> float:
    """The dry mass in the field over the true one, less 1."""
    return float(_filled(opl_um).sum() / true_um.sum() - 1)


def resolution_um(opl_um: np.ndarray, true_um: np.ndarray, pixel_um: float) -> float:
    """The period below which the Fourier ring correlation with the truth stays under a half."""
    found, true = np.fft.rfft2(_filled(opl_um)), np.fft.rfft2(true_um)
    rings = np.minimum(np.hypot(*half_mesh(true_um.shape)) * 64, 32).astype(int).ravel()
    shared, ours, theirs = (
        np.bincount(rings, (a * b.conj()).real.ravel(), 33)[:32]
        for a, b in ((found, true), (found, found), (true, true))
    )
    correlation = shared / np.sqrt(ours * theirs + 1e-30)
    last = np.flatnonzero(correlation >= 0.5).max(initial=0)
    beyond = (
        0
        if last == 31 or correlation[last] < 0.5
        else (correlation[last] - 0.5) / (correlation[last] - correlation[last + 1])
    )
    return float(64 * pixel_um / (last + 0.5 + beyond))


def _filled(opl_um: np.ndarray) -> np.ndarray:
    return np.where(np.isnan(opl_um), 0, opl_um)


METRICS: dict[str, Metric] = {metric.__name__: metric for metric in (rmse_nm, mass_error, resolution_um)}
USUAL = ("rmse_nm", "mass_error")


def named_metrics(metrics: Sequence[str | Metric] | Mapping[str, Metric]) -> dict[str, Metric]:
    if isinstance(metrics, Mapping):
        return dict(metrics)
    metrics = [metrics] if isinstance(metrics, str) or callable(metrics) else metrics
    refuse_unknown((str(each) for each in metrics if not callable(each)), METRICS, "metric")
    return {name_of(each): each if callable(each) else METRICS[each] for each in metrics}
