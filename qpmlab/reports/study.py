"""The report of an augmentation study."""

from typing import Any

import numpy as np

from learn.augmentation.study import REFERENCE
from qpmlab.reports.page import Section, drawing, new_figure, page, picture, with_interval
from qpmlab.reports.plots import legend


def study_report(study: dict[str, Any], model: str) -> str:
    rows = study["results"]
    arms, sizes = (list(dict.fromkeys(row[name] for row in rows)) for name in ("arm", "cells_a_class"))

    def table(figure: str, style: str) -> list[list[str]]:
        return [["Cells a class", *map(str, sizes)]] + [
            [arm, *(with_interval(row[figure], row["intervals"][figure], style) for row in rows if row["arm"] == arm)]
            for arm in arms
        ]

    with drawing():
        axes, handles = (figure := new_figure(8, 4.4)).subplots(), []
        for index, arm in enumerate(arms):
            ours = [row for row in rows if row["arm"] == arm]
            places = np.arange(len(sizes)) + 0.05 * (index - len(arms) / 2)
            handles += axes.plot(places, [row["balanced_accuracy"] for row in ours], "o-")
            axes.vlines(
                places,
                *np.array([row["intervals"]["balanced_accuracy"] for row in ours]).T,
                color=f"C{index}",
                alpha=0.4,
            )
        axes.set_xticks(range(len(sizes)), sizes)
        axes.set(xlabel="real cells a class", ylabel="balanced accuracy")
        legend(axes, handles, arms)
        chart = picture(figure, "Each arm, with its 95 % interval.")
    lead = (
        f"From {study['tested_on']}, {study['draws']} draws train on a few and test on those of other groups. "
        "In brackets are 95 % intervals, from resampling both the draws and the groups."
    )
    sections = [
        Section("Balanced accuracy", table=table("balanced_accuracy", ".3f"), pictures=[chart]),
        Section(
            "Error removed", f"As a share of the error of {REFERENCE}, in the same draws.", table("error_cut", "+.0%")
        ),
    ]
    return page(f"Augmentation study with {model}", lead, study["notes"], sections)
