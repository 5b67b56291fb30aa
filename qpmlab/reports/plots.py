"""Charts of how well a classifier does."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import scipy
from matplotlib import ticker
from matplotlib.figure import Figure
from sklearn.manifold import TSNE
from sklearn.metrics import roc_curve

from qpmlab.reports.page import new_figure

Contest = tuple[np.ndarray, np.ndarray]
"""Which cells are of a class, and their decision values for it."""


def legend(axes: Any, handles: Sequence[Any], names: Iterable[str]) -> None:
    """With a space in front, since Matplotlib hides names that start with an underscore."""
    axes.legend(handles, [f" {name[:50]}" for name in names], frameon=False, fontsize=8)


def plain_log_x(axes: Any) -> None:
    """The usual labels of a logarithmic axis are mathematics, which is switched off."""
    axes.set_xscale("log")
    axes.xaxis.set_major_locator(ticker.LogLocator(subs=(1, 3)))
    axes.xaxis.set_major_formatter("{x:g}")
    axes.xaxis.set_minor_formatter(ticker.NullFormatter())


def trade_off(contests: Mapping[str, Contest], baselines: Sequence[Contest], det: bool) -> Figure:
    """ROC curves, or DET curves on normal-deviate axes."""
    axes, handles = (figure := new_figure()).subplots(), []
    scale = (lambda rate: scipy.special.ndtri(np.clip(rate, 1e-3, 1 - 1e-3))) if det else (lambda rate: rate)
    for style, kind in (("-", contests.values()), (":", baselines)):
        for index, contest in enumerate(kind):
            alarms, hits, _ = roc_curve(*contest)
            handles += axes.plot(scale(alarms), scale(1 - hits if det else hits), style, color=f"C{index}")
    if det:
        percents = np.array([0.1, 1, 5, 20, 50, 80])
        for axis in (axes.xaxis, axes.yaxis):
            axis.set_ticks(scale(percents / 100), [f"{percent:g} %" for percent in percents])
        axes.set(xlim=(-3.2, 1), ylim=(-3.2, 1))
    axes.set(xlabel="1 − specificity", ylabel="1 − sensitivity" if det else "sensitivity")
    legend(axes, handles[: len(contests)], contests)
    return figure


def histograms(values: np.ndarray, labels: np.ndarray, name: str, line: float | None = None) -> Figure:
    axes, classes = (figure := new_figure()).subplots(), np.unique(labels)
    low, high = np.quantile(values, [0.002, 0.998])
    edges = np.histogram_bin_edges(values, 36, (low, high))
    bars = [
        axes.stairs(np.histogram(values[labels == label].clip(low, high), edges)[0], edges, fill=True, alpha=0.55)
        for label in classes
    ]
    if line is not None:
        axes.axvline(line, color="k", linewidth=0.8)
    axes.set(xlabel=name, ylabel="cells")
    legend(axes, bars, classes)
    return figure


def confusion_matrix(counts: np.ndarray, classes: Sequence[str]) -> Figure:
    axes, shares = (figure := new_figure()).subplots(), counts / counts.sum(axis=1, keepdims=True)
    axes.imshow(shares, cmap="Blues", vmin=0, vmax=1)
    for (row, column), count in np.ndenumerate(counts):
        axes.text(column, row, f"{count:,}", ha="center", va="center", color="w" if shares[row, column] > 0.6 else "k")
    names = [name[:20] for name in classes]
    axes.set_xticks(range(len(classes)), names, rotation=90 if len(classes) > 4 else 0)
    axes.set_yticks(range(len(classes)), names)
    axes.set(xlabel="predicted", ylabel="true")
    return figure


def lines(x: Any, series: Mapping[Any, Any], level: float | None = None, **labels: Any) -> Figure:
    """Series that are only numbered get no legend."""
    axes = (figure := new_figure()).subplots()
    handles = [axes.plot(x, y, "o-" if len(x) < 12 else "-", markersize=4)[0] for y in series.values()]
    if all(isinstance(name, str) for name in series):
        legend(axes, handles, series)
    if level is not None:
        axes.axhline(level, color="k", linewidth=0.8)
    axes.set(**labels)
    return figure


def gallery(
    images: Mapping[str, np.ndarray], columns: int, width: float, height: float, scales: bool = False
) -> Figure:
    """Each image takes this many inches. Without `scales` of their own, all share one."""
    rows = -(-len(images) // columns)
    figure, shared = new_figure(width * columns, height * rows), np.nanquantile(list(images.values()), [0.001, 0.999])
    for index, (title, image) in enumerate(images.items(), 1):
        axes = figure.add_subplot(rows, columns, index)
        drawn = axes.imshow(image, cmap="gray", clim=None if scales else shared)
        if scales:
            figure.colorbar(drawn, shrink=0.8)
        axes.set_title(title, fontsize=9)
        axes.set_axis_off()
    return figure


def embedding(features: np.ndarray, labels: np.ndarray) -> Figure:
    """t-SNE. One or two features are shown as they are."""
    axes, classes = (figure := new_figure()).subplots(), np.unique(labels)
    noise = np.random.default_rng(0).standard_normal((len(features), 2))
    if features.shape[1] > 2:
        places = TSNE(perplexity=min(30, (len(features) - 1) / 3), max_iter=400, random_state=0).fit_transform(
            features + 1e-6 * noise[:, :1]
        )
    else:
        places = np.column_stack([features, noise])
    legend(
        axes, [axes.scatter(*places[labels == label, :2].T, s=9, alpha=0.7, linewidths=0) for label in classes], classes
    )
    axes.set(xticks=[], yticks=[])
    return figure


def weight_bars(weights: np.ndarray, names: Sequence[str], classes: Sequence[str]) -> Figure:
    """The twelve features that count most."""
    axes, chosen = (figure := new_figure()).subplots(), np.argsort(abs(weights).max(axis=0))[-12:]
    height = 0.8 / len(weights)
    bars = [
        axes.barh(np.arange(len(chosen)) + index * height, row[chosen], height) for index, row in enumerate(weights)
    ]
    axes.set_yticks(np.arange(len(chosen)) + 0.4 - height / 2, np.array(names)[chosen])
    axes.set(xlabel="weight")
    legend(axes, bars, classes)
    return figure
