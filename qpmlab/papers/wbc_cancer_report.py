"""The report that sets our synthetic figures beside those of Ozaki et al."""

from typing import Any

import numpy as np

from learn.classifiers.svm import window_of
from learn.evaluation.metrics import margins
from learn.features.hog import hog
from learn.features.normalised import STATISTICS
from qpmlab.papers.wbc_cancer import HOG, PAPER
from qpmlab.reports import plots
from qpmlab.reports.glyphs import glyphs
from qpmlab.reports.page import Section, drawing, page, picture, with_interval

Found = dict[str, Any]


def summary(metrics: Found) -> str:
    ours, theirs = metrics["classifiers"][HOG], PAPER["classifiers"][HOG]
    return (
        f"{HOG} on {metrics['cells']} synthetic cells has an AUC of {ours['auc']:.3f}; the paper measured "
        f"{theirs['auc']}"
    )


def report(metrics: Found, images: Found) -> str:
    lead = (
        "Ozaki et al. (PLoS ONE 2019) told white blood cells from five cancer lines by the texture of their phase "
        f"images. Here {metrics['cells']} phantoms in {metrics['fields']} fields go through the same kind of "
        "interferometer, reconstruction and classifiers. No classifier sees a true OPL."
    )
    notes = ["Our figures are synthetic; the paper's were measured. The phantoms were not tuned to any of its scores."]
    notes += ["This is the quick run, of few and thin cells. Its figures mean little."] * metrics["quick"]
    with drawing():
        sections = [
            section(metrics, images)
            for section in (_fields, _statistics, _performance, _weights, _bumps, _robustness, _defocus, _matched)
        ]
    return page("White blood cells against cancer lines", lead, notes, sections)


def _fields(metrics: Found, images: Found) -> Section:
    (frame, wbc_um), (_, cancer_um), cells = images["fields"]["wbc"], images["fields"]["cancer"], images["cells"]
    shown = {"One interferogram": frame, "White blood cells, OPL (µm)": wbc_um, "Cancer lines, OPL (µm)": cancer_um}
    sizes = plots.histograms(np.array([cell.diameter_um for cell in cells.cells]), cells.labels, "diameter (µm)")
    text = (
        "The fringes of a curved wavefront are retrieved by N steps, unwrapped by Goldstein's method and levelled by a "
        "paraboloid. Cells are outlined by qpmsim's watershed, which parts neighbours; the paper used the triangle "
        "threshold. Those that the border cuts, or that are still joined, are left out."
    )
    return Section(
        "Fields",
        text,
        pictures=[
            picture(plots.gallery(shown, 3, 3.5, 2.5, scales=True), "The first fields."),
            picture(sizes, "Diameters of the outlines (the paper's Fig. 3c)."),
        ],
    )


def _statistics(metrics: Found, images: Found) -> Section:
    table = [["", *(name.capitalize() for name in STATISTICS)]]
    for by, title in (("path-length", "Table 1, OPL/PL"), ("diameter", "Table 2, OPL/D")):
        for label, theirs in PAPER["statistics"][by].items():
            ours = metrics["statistics"][by][label].values()
            table.append([f"{title}, {label}", *(f"{a:.3g} ({b:g})" for a, b in zip(ours, theirs, strict=True))])
    text = (
        "Ours, with the paper's in brackets. The phantoms' indices were set from Table 2, for their true outlines. An "
        "outline drawn on an image takes in the blurred rim, which lowers every ratio, and most for small cells. The "
        "higher moments of OPL/PL depend on how its singular rim is treated, which the paper does not say."
    )
    return Section("Statistics", text, table)


def _scores(figures: Found, paper: Found) -> list[list[str]]:
    names = list(PAPER["classifiers"][HOG])
    table = [["", *(name.upper() if name == "auc" else name.capitalize() for name in names)]]
    for title, ours in figures.items():
        table.append([title, *(with_interval(ours[name], ours["intervals"][name]) for name in names)])
        table += [["… in the paper", *(f"{paper[title][name]:.3f}" for name in names)]] if paper else []
    return table


def _performance(metrics: Found, images: Found) -> Section:
    found = images["evaluations"]
    contests = {
        title: (each.truth == each.positive, margins(each.scores, each.positive)) for title, each in found.items()
    }
    pictures = [
        picture(
            plots.trade_off(contests, [], det=True), "DET curves (Fig. 10). One without errors lies along the axes."
        )
    ]
    for title in list(found)[:4]:
        pictures.append(
            picture(
                plots.histograms(contests[title][1], found[title].tested.labels, "decision value", line=0),
                f"{title} (Fig. 9), but of held-out cells.",
            )
        )
    text = (
        "Table 3: ours with its 95 % interval, above the paper's own. Five folds by cell; C is chosen inside "
        "each, where the paper chose it on the folds that it reported. Phantoms of a type are more alike than real "
        "cells, and all are in focus. Nor do these normalisations remove size: blur and noise have a fixed scale, so "
        "after resizing they tell how large a cell was."
    )
    return Section("Performance", text, _scores(metrics["classifiers"], PAPER["classifiers"]), pictures)


def _weights(metrics: Found, images: Found) -> Section:
    models = {title: each.model for title, each in images["evaluations"].items()}
    statistical, by_hog = list(models)[:2], list(models)[2:4]
    bars = plots.weight_bars(np.concatenate([models[title].coef_ for title in statistical]), STATISTICS, statistical)
    titles = [f"{title[7:]}, {label}" for title in by_hog for label in ("cancer", "wbc")]
    weights = np.array([(sign * models[title].coef_[0]).clip(0) for title in by_hog for sign in (-1, 1)])
    pictures = [
        picture(bars, "For standardised statistics (Fig. 8); positive speaks for a white blood cell."),
        picture(glyphs(titles, weights), "The gradients that speak for each class (Fig. 11)."),
    ]
    return Section(
        "Weight vectors",
        "The paper found that the standard deviation, and gradients in the middle of a cancer cell, count most.",
        pictures=pictures,
    )


def _bumps(metrics: Found, images: Found) -> Section:
    heights, curves, theirs = 100 * np.array(metrics["bumps"]["heights"]), metrics["bumps"]["curves"], PAPER["bumps"]
    rows = {"The paper, measured classifier": theirs} | {
        name: {"first": each["decisions"][0], "last": each["decisions"][-1], "crossing": each["crossing"]}
        for name, each in curves.items()
    }
    table = [["", "Without bumps", "At 14 %", "Crosses zero at"]] + [
        [
            name,
            f"{row['first']:+.2f}",
            f"{row['last']:+.2f}",
            "never" if row["crossing"] is None else f"{row['crossing']:.1%}",
        ]
        for name, row in rows.items()
    ]
    chart = plots.lines(
        heights,
        {name: each["decisions"] for name, each in curves.items()},
        level=0,
        xlabel="bump height (%)",
        ylabel="decision value",
    )
    windows = np.array([window_of(cell, cell.pixel_um, "path-length") for cell in images["spheres"][0]])[
        [0, 2, 4, 6, 7]
    ]
    shown = glyphs([f"{height:.3g} %" for height in heights[[0, 2, 4, 6, 7]]], hog(windows), windows)
    text = (
        "The paper gave its classifier a flat top with 49 bumps, as an image. Ours is a sphere of 12 µm with that "
        "OPL/PL, imaged and reconstructed. Bumps 1.2 µm apart are at the limit of these optics: they arrive as "
        "little more than added mass, so the sphere need not follow the paper. The coarser, irregular bumps of "
        "white blood cell phantoms of that size do arrive. Each is judged by a classifier trained on natural sizes, "
        "which leans on the rim, and by one trained on matched sizes. Our values are Eq. 3's distances; no two HOG "
        "vectors are more than 8.5 apart, so the paper's range of 7.3 suggests w·x + b undivided. Compare the "
        "directions and the crossings, which no scale changes."
    )
    return Section(
        "Decision value against bump height",
        text,
        table,
        [picture(chart, "Fig. 12c."), picture(shown, "The sphere as the classifier sees it (Fig. 12a).")],
    )


def _robustness(metrics: Found, images: Found) -> Section:
    turned, curve = metrics["rotation"], metrics["learning_curve"]
    by_angle = plots.lines(
        turned["angles_deg"],
        dict(enumerate(turned["decisions"])),
        level=0,
        xlabel="rotation (degrees)",
        ylabel="decision value",
    )
    learning = plots.lines(
        curve["training_cells"],
        {HOG: curve["balanced_accuracy"], "size and mass": curve["baseline"]},
        xlabel="training cells",
        ylabel="balanced accuracy",
    )
    text = (
        f"Turning a cell scatters its decision value by {turned['scatter']:.3f}, and changes the class of "
        f"{turned['changed_class']} of {len(turned['decisions'])} cells. The paper found its classifier robust to "
        "rotation, and 500 cells enough."
    )
    return Section(
        "Rotation and the learning curve",
        text,
        pictures=[picture(by_angle, "Each line is a cell (S6 Fig.)."), picture(learning, "S7 Fig.")],
    )


def _defocus(metrics: Found, images: Found) -> Section:
    found = metrics["defocus"]
    foci_um, plain, sharp = found["n-step"]["focus_um"], found["n-step"], found["refocus"]
    rates = {
        f"{name}, {solver}": each[name] for solver, each in found.items() for name in ("specificity", "sensitivity")
    }
    values = {
        f"{label}, {solver}": each[f"{label}_decision"] for solver, each in found.items() for label in ("cancer", "wbc")
    }
    text = (
        "The paper argued that defocus smooths cancer cells, raises their decision values and so costs specificity; it "
        f"did not refocus. On {plain['cells']} further cells, specificity is "
        f"{plain['specificity'][foci_um.index(0)]:.2f} in focus and at worst {min(plain['specificity']):.2f} within "
        f"{max(foci_um)} µm, and sensitivity at worst {min(plain['sensitivity']):.2f}. With refocusing, in training "
        f"too, the worst are {min(sharp['specificity']):.2f} and {min(sharp['sensitivity']):.2f}. It cannot restore "
        "what a wide source has blurred."
    )
    pictures = [
        picture(
            plots.lines(foci_um, rates, xlabel="focus (µm)", ylabel="share right"),
            "Trained in focus, and tested out of it.",
        ),
        picture(
            plots.lines(foci_um, values, level=0, xlabel="focus (µm)", ylabel="mean decision value"),
            "Each class's mean.",
        ),
    ]
    return Section("Beyond the paper: defocus and refocusing", text, pictures=pictures)


def _matched(metrics: Found, images: Found) -> Section:
    figures = metrics["matched_sizes"]
    text = (
        "Circulating tumour cells overlap white blood cells in size. With one distribution of diameters for both, the "
        f"diameter's AUC is {figures['Diameter']['auc']:.2f} and HOG's {figures[HOG]['auc']:.2f}. What remains is "
        "the difference in texture and index that the phantoms were given, which is assumed: it shows what the "
        "method can see, not what blood holds."
    )
    return Section("Beyond the paper: matched sizes", text, _scores(figures, {}))
