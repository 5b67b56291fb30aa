"""The reports of a classifier's stress test and of a league of solvers."""

from typing import Any

import numpy as np

from qpmlab.reports.page import Section, drawing, new_figure, page, picture, with_interval
from qpmlab.reports.plots import plain_log_x
from qpmlab.trials.classifiers import TOLERATED_LOSS


def stress_report(found: dict[str, Any]) -> str:
    curves = found["nuisances"]
    with drawing():
        rows = -(-len(curves) // 3)
        figure = new_figure(3.5 * min(len(curves), 3), 2.8 * rows)
        for index, (name, curve) in enumerate(curves.items(), 1):
            axes, values = figure.add_subplot(rows, min(len(curves), 3), index), curve["values"]
            axes.axvspan(*curve["trusted"], color="C2", alpha=0.15)
            axes.fill_between(values, *np.transpose(curve["intervals"]), alpha=0.25)
            axes.plot(values, curve["balanced_accuracy"], "o-", markersize=4)
            axes.set(xlabel=name, ylabel="balanced accuracy", ylim=(0, 1.03))
            if 0 < 30 * values[0] < values[-1]:
                plain_log_x(axes)
        chart = picture(figure, "Each nuisance on its own, with 95 % intervals by group. The trusted range is green.")
    ranges = [["Nuisance", "Nominal", "Trusted", "Tested", "Failed renders"]] + [
        [name, f"{each['nominal']:.4g}", _span(each["trusted"]), _span(each["values"]), str(sum(each["failed"]))]
        for name, each in curves.items()
    ]
    names = list(found["plausible"])
    flips = [["Cell", "Class", "Becomes", "Size", *(name.split(".")[-1] for name in names), "Again", "New noise"]]
    for flip in found["flips"]:
        said = ["none found"]
        if "change" in flip:
            said = [flip["becomes"], f"{flip['size']:.2f}", *(f"{flip['change'][name]:+.3f}" for name in names)]
            said += ["flips" if flip["confirmed"] else "stays", f"{flip['with_other_noise']:.0%}"]
        flips.append([str(flip["cell"]), flip["predicted"], *said])
    limits = ", ".join(f"{name} {unit:g}" for name, unit in found["plausible"].items())
    lead = (
        f"On {found['tested_on']} at the {found['fidelity']} fidelity. Undisturbed, the balanced accuracy is "
        f"{found['balanced_accuracy']:.3f}."
    )
    notes = (
        []
        if found["labelled"]
        else ["The cells' labels are not the classifier's, so accuracy here is agreement with its undisturbed verdict."]
    )
    sections = [
        Section(
            "Nuisances",
            f"A range is trusted while the accuracy stays within {TOLERATED_LOSS:g} of that.",
            ranges,
            [chart],
        ),
        Section(
            "The least change that flips a cell",
            f"A change's size is its length in these units, and 1 is the most that is plausible: {limits}.",
            flips,
        ),
    ]
    return page("Stress test", lead, notes, sections)


def _span(values: list[float]) -> str:
    return f"{values[0]:.4g} to {values[-1]:.4g}"


def league_table(found: dict[str, Any]) -> list[list[str]]:
    styles = {"rmse_nm": ".2f", "mass_error": "+.1%", "resolution_um": ".2f"}
    return [["Solver", "RMSE (nm)", "Mass bias", "Resolution (µm)", "Time (ms)", "Failed"]] + [
        [
            row["solver"],
            *(with_interval(row[name], row["intervals"][name], style) for name, style in styles.items()),
            f"{row['milliseconds']:.1f}",
            str(row["failed"]),
        ]
        for row in found["results"]
    ]


def league_report(found: dict[str, Any]) -> str:
    lead = (
        f"On noisy frames of {found['tested_on']}, from the thick model. In brackets are 95 % intervals over the cells."
    )
    notes = [
        f"{row['solver']} failed on {row['failed']} cells: {row['error']}" for row in found["results"] if row["failed"]
    ]
    about = (
        "RMSE and mass are over the whole field. The resolution is the period below which the ring correlation with "
        "the truth stays under a half, so it depends on the cells too. The time is the median of calls after the "
        "first."
    )
    return page("League of solvers", lead, notes, [Section("Best first", about, league_table(found))])
