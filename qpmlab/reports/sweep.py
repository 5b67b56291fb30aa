"""The report of a sweep: curves, heat maps and failures."""

import collections
import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np

from qpmlab.reports.page import Picture, Section, drawing, new_figure, page, picture
from qpmlab.reports.plots import legend, plain_log_x
from qpmlab.sweeps.results import numeric, summarise

MOST_HEAT_MAPS, MOST_LABELS, MOST_DOTS = 6, 6, 5000


def sweep_report(found: Any) -> str:
    errors = collections.Counter(found["error"].values.ravel().tolist())
    failed, rows = errors.total() - errors.pop("", 0), found["error"].size
    lead = (
        f"{rows // found.sizes['cell']:,} points, each with the same {found.sizes['cell']:,} {found.attrs['origin']} "
        f"and the same random numbers, through a {found.attrs['microscope']['kind']} microscope at the "
        f"{found.attrs['microscope']['fidelity']} fidelity."
    )
    notes = [f"{failed:,} of {rows:,} rows failed, and are left out of the means."] if failed else []
    with drawing():
        shown = [
            name for name in numeric(found) if found[name].count() and not (name == "lead" and "decision" in found)
        ]
        sections = [Section(name, pictures=[*curves(found, name), *heat_maps(found, name)]) for name in shown]
    if failed:
        table = [["Rows", "Cause"], *([f"{count:,}", cause] for cause, count in errors.most_common(10))]
        sections.append(Section("Failures", table=table))
    return page("Sweep of " + ", ".join(found.attrs["axes"]), lead, notes, sections)


def curves(found: Any, name: str) -> Iterator[Picture]:
    names, labels = found.attrs["axes"], np.unique(found["label"].values).tolist()
    parts = {label: found[name][..., found["label"].values == label] for label in labels}
    parts = parts if 1 < len(labels) <= MOST_LABELS else {"": found[name]}
    figure = new_figure(3.5 * min(len(names), 3), 3 * -(-len(names) // 3))
    for index, axis in enumerate(names):
        axes, handles = figure.add_subplot(-(-len(names) // 3), min(len(names), 3), index + 1), []
        x = found[axis].values
        for values in parts.values():
            if "point" in found.dims:
                handles.append(axes.scatter(x[:MOST_DOTS], summarise(values)[0][:MOST_DOTS], s=8))
                continue
            others = [each for each in names if each != axis]
            order = np.arange(len(x)) if x.dtype == object else np.argsort(x)
            mean, low, high = (each.values[order] for each in summarise(_mean(values, others)))
            handles += axes.plot(x[order], mean, "o" if x.dtype == object else "o-", markersize=4)
            (axes.vlines if x.dtype == object else axes.fill_between)(
                x[order], low, high, color=handles[-1].get_color(), alpha=0.25
            )
        axes.set(xlabel=axis, ylabel=name)
        if _is_geometric(x):
            plain_log_x(axes)
        if len(parts) > 1 and not index:
            legend(axes, handles, parts)
    how = (
        "Each dot is a sample's mean over the cells."
        if "point" in found.dims
        else "Means over the cells and any other axes, with 95 % intervals over the cells."
    )
    yield picture(figure, how)


def heat_maps(found: Any, name: str) -> Iterator[Picture]:
    names = [axis for axis in found.attrs["axes"] if found.sizes.get(axis, 0) > 1]
    if pairs := list(itertools.combinations(names, 2))[:MOST_HEAT_MAPS]:
        figure = new_figure(3.5 * min(len(pairs), 3), 3 * -(-len(pairs) // 3))
        for index, pair in enumerate(pairs):
            axes = figure.add_subplot(-(-len(pairs) // 3), min(len(pairs), 3), index + 1)
            means = _mean(found[name], [each for each in found[name].dims if each not in pair]).transpose(*pair[::-1])
            figure.colorbar(axes.imshow(means, origin="lower", aspect="auto"))
            for along, axis in zip((axes.xaxis, axes.yaxis), pair, strict=True):
                places = np.arange(0, found.sizes[axis], -(-found.sizes[axis] // 5))
                along.set_ticks(
                    places, [each if isinstance(each, str) else f"{each:.4g}" for each in found[axis].values[places]]
                )
                along.set_label_text(axis)
        yield picture(figure, f"The mean of {name} over the cells and any other axes.")


def _mean(values: Any, dims: list[str]) -> Any:
    return (
        (values.sum(dims) / values.count(dims).where(lambda count: count > 0)).rename(values.name) if dims else values
    )


def _is_geometric(x: np.ndarray) -> bool:
    return x.dtype != object and len(x) > 2 and x.min() > 0 and x.max() > 8 * x.min() and np.median(x) < 0.35 * x.max()
