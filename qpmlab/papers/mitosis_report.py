"""The report that sets our synthetic figures beside those of Li et al."""

from typing import Any

import numpy as np

from qpmlab.papers.mitosis import FIGURES, PAPER
from qpmlab.reports import plots
from qpmlab.reports.page import Section, drawing, page, picture, with_interval

Found = dict[str, Any]


def summary(metrics: Found) -> str:
    ours = ", ".join(f"{name} {each['accuracy']:.1%}" for name, each in metrics["folds_by_cell"].items())
    theirs = ", ".join(f"{each['accuracy']:.1%}" for each in PAPER["classifiers"].values())
    return f"accuracy on {metrics['time_lapses']} synthetic time-lapses, by cell: {ours}; the paper measured {theirs}"


def report(metrics: Found, images: Found) -> str:
    lead = (
        "Li et al. (Chinese Optics Letters 2021) told dividing cells from cells that only round up, by a network on "
        f"through-focus phase images. Here {metrics['frames']} frames of {metrics['time_lapses']} phantom "
        "time-lapses go through the same kind of microscope, reconstruction and classifiers. No classifier sees a "
        "true OPL."
    )
    notes = [
        "Our figures are synthetic; the paper's were measured. The phantoms were not tuned to any of its scores. "
        "Its wavelength, objective, defocus and light are assumed."
    ]
    notes += ["This is the quick run, of few and thin cells. Its figures mean little."] * metrics["quick"]
    with drawing():
        sections = [section(metrics, images) for section in (_instrument, _time_lapses, _performance, _training)]
    return page("Mitosis against rounding up", lead, notes, sections)


def _instrument(metrics: Found, images: Found) -> Section:
    transfer, lens, stability = (metrics[name] for name in ("transfer", "microlens", "stability"))
    table = [
        ["", "Ours", "The paper"],
        [
            "Sag of a microlens",
            f"{lens['sag_um']:.2f} µm, of a true {lens['true_sag_um']:.2f}",
            "agreed with the maker's; no figure",
        ],
        ["Phase stability", f"{stability['deviation_rad']:.4f} rad", f"{PAPER['phase_stability_rad']} rad"],
    ]
    by_coherence = {f"S = {name}": curve for name, curve in transfer["by_coherence"].items()}
    phases = stability["phases_rad"]
    charts = {
        "Phase transfer functions (the paper's Fig. 2b).": plots.lines(
            transfer["frequencies_per_um"], by_coherence, level=0, xlabel="cycles a µm", ylabel="contrast a radian"
        ),
        "Across a microlens.": plots.lines(
            lens["x_um"], {"found": lens["found_um"], "true": lens["true_um"]}, xlabel="µm", ylabel="height (µm)"
        ),
        "The mean phase of 10 x 10 pixels beside a still cell (Fig. 2e).": plots.lines(
            range(len(phases)), {0: phases}, xlabel="recording", ylabel="rad"
        ),
    }
    text = (
        "A wider source passes finer detail and does not reverse its contrast, but gives less of it; the paper chose "
        "S = 0.6. The lens's radius and glass are assumed. Our stability is shot and read noise alone, at an assumed "
        "exposure, with no drift of a real bench; the paper's patch size is missing from our copy."
    )
    return Section("The microscope", text, table, [picture(chart, caption) for caption, chart in charts.items()])


def _time_lapses(metrics: Found, images: Found) -> Section:
    rows = images["rows"]
    firsts = [
        np.flatnonzero(rows["group"] == rows["group"][rows["label"] == label][0])
        for label in ("mitosis", "non-mitosis")
    ]
    pictures = [
        picture(
            plots.gallery({"": rows["frames"][firsts[0][-1], 0]}, 1, 5.2, 2.7),
            "One recording: the two planes side by side, one of them mirrored (Fig. 2c).",
        )
    ]
    for name, kind in (("opl_um", "Phase"), ("intensity", "Intensity, the mean of the two planes,")):
        shown = {
            f"{rows['stage'][at]}, {rows['time_min'][at]:.0f} min": rows[name][at] for at in np.concatenate(firsts)
        }
        caption = f"{kind} of a dividing cell, and below it of one that only rounds up (Fig. 3)."
        pictures.append(picture(plots.gallery(shown, len(firsts[0]), 1.7, 1.85), caption))
    return Section(
        "Time-lapses", "As in the paper, dividing cells are taken from prophase to anaphase only.", pictures=pictures
    )


def _performance(metrics: Found, images: Found) -> Section:
    table = [["", "", *(name.capitalize() for name in FIGURES)]]
    for name, theirs in PAPER["classifiers"].items():
        table.append([name.capitalize(), "the paper", *(f"{theirs[each]:.3f}" for each in FIGURES)])
        for split in ("cell", "frame"):
            ours = metrics[f"folds_by_{split}"][name]
            table.append(
                ["", f"folds by {split}", *(with_interval(ours[each], ours["intervals"][each]) for each in FIGURES)]
            )
    gains = {
        name: metrics["folds_by_frame"][name]["accuracy"] - each["accuracy"]
        for name, each in metrics["folds_by_cell"].items()
    }
    text = (
        "Five folds, with 95 % intervals; mitosis is positive. The paper does not say that a cell's frames were "
        "kept in one fold. Splitting by frame lets a model recognise a cell that it has met, and changes the "
        "accuracy by "
        + ", ".join(f"{gain:+.3f} on {name}" for name, gain in gains.items())
        + ". Only the figures by cell tell how a new cell would fare. Our AlexNet has a quarter of the channels, sees "
        "99 pixels, and was pretrained on other synthetic cells, not on ImageNet. How far the two kinds of phantom "
        "differ in mass and in chromatin is assumed, and sets these scores."
    )
    text += (
        " Unlike in the paper, intensity does as well as phase: both images come from the same two frames, and a "
        "phantom's chromosomes show plainly in their mean, on a background without dirt or neighbours. Dry mass "
        "does worse, since our two kinds overlap widely in it."
    )
    return Section("Performance", text, table)


def _training(metrics: Found, images: Found) -> Section:
    pictures = []
    for name, curves in metrics["training_curves"].items():
        for kind in ("loss", "accuracy"):
            series = {"training": curves[kind], "validation": curves[f"validation_{kind}"]}
            pictures.append(
                picture(
                    plots.lines(curves["epoch"], series, xlabel="epoch", ylabel=kind),
                    f"On {name} (Fig. 5), with a fifth of the cells held out.",
                )
            )
    for name in metrics["training_curves"]:
        found = images["evaluations"]["cell", name]
        unseen = found.tested[found.folds == 0]
        pictures.append(
            picture(
                plots.embedding(found.model.features(unseen.cells), unseen.labels),
                f"t-SNE of the last dense layer on {name}, for cells that it never saw (Fig. 6).",
            )
        )
    return Section("Training", pictures=pictures)
