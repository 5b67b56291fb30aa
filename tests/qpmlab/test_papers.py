import json
import re
from pathlib import Path


def quick(run, paper):
    assert "synthetic" in run(f"reproduce {paper} --quick -o out")
    report = Path("out/report.html").read_text("utf-8")
    assert "Our figures are synthetic" in report and not re.findall(r'(?:src|href)="(?!data:)', report)
    return json.loads(Path("out/metrics.json").read_text()), report


def test_wbc_cancer(run):
    metrics, report = quick(run, "wbc-cancer")
    assert (
        metrics["cells"] == 20
        and metrics["classifiers"]["Diameter"]["auc"] > 0.9 > metrics["matched_sizes"]["Diameter"]["auc"]
    )
    assert 0.01 < metrics["statistics"]["diameter"]["cancer"]["mean"] < 0.02 and "<td>0.996</td>" in report


def test_mitosis(run):
    metrics, report = quick(run, "mitosis")
    assert set(metrics["stages"]) <= {"prophase", "metaphase", "anaphase", "rounding"} and "0.989" in report
    assert abs(metrics["microlens"]["sag_um"] / metrics["microlens"]["true_sag_um"] - 1) < 0.15
    assert set(metrics["folds_by_cell"]) == set(metrics["folds_by_frame"]) == {"phase", "intensity", "dry mass"}
