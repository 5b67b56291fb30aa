"""A paper, from its name to its folder."""

import importlib
from pathlib import Path

from qpmlab.reports.files import METRICS, REPORT, result_files, write_metrics
from qpmsim.checks import SEED, refuse_unknown

PAPERS = {"wbc-cancer": "wbc_cancer", "mitosis": "mitosis"}


def reproduce(paper: str, output: str | Path, *, quick: bool = False, seed: int = 0, overwrite: bool = False) -> str:
    """Write `metrics.json` and `report.html`. Returns a few lines of the result."""
    refuse_unknown([paper], PAPERS, "paper")
    seed = int(SEED("seed", seed))
    with result_files(Path(output), (METRICS, REPORT), overwrite) as paths:
        metrics, images = importlib.import_module(f"qpmlab.papers.{PAPERS[paper]}").run(quick, seed)
        metrics = {"data": "synthetic", "quick": quick, "seed": seed} | metrics
        report = importlib.import_module(f"qpmlab.papers.{PAPERS[paper]}_report")
        write_metrics(paths[METRICS], metrics)
        paths[REPORT].write_text(report.report(metrics, images), encoding="utf-8")
    return f"{Path(output) / REPORT}: {report.summary(metrics)}"
