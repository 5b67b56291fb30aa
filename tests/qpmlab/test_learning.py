import csv
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import tifffile

import learn
from qpmsim.files.datasets import FORMAT_VERSION, RECORD, WRITERS
from qpmsim.files.records import write_record
from tests.dishes import maps, sphere

NM = "--unit nm --pixel-um 0.5"
ODD = {"small": "=1+1 $x^$", "bumpy": "_<script>é"}


@pytest.fixture(autouse=True)
def dishes(run):
    """The same cells as a folder for each class in nm, and as a manifest of radians with odd labels."""
    rows = ["path;label;group"]
    for index, (label, opl_um, _) in enumerate(maps(("small", "bumpy"), 8)):
        Path("classes", label).mkdir(parents=True, exist_ok=True)
        tifffile.imwrite(f"classes/{label}/cell {index}.TIF", 1000 * opl_um)
        tifffile.imwrite(f"rad{index}.tif", opl_um * np.float32(2 * np.pi / 0.6))
        rows.append(f"rad{index}.tif;{ODD[label]};dish {index // 4}")
    Path("classes/small/.DS_Store").touch()
    Path("cells.csv").write_text("\n".join(rows), encoding="utf-8-sig")


def table(path):
    return list(csv.DictReader(Path(path).read_text(encoding="utf-8").splitlines()))


def test_a_model_predicts_the_same_in_a_new_process_and_another_unit(run):
    assert "16 measured cells" in run(f"train classes {NM} -o model")
    run(f"predict model classes {NM} -o here.csv")
    command = "predict model cells.csv --unit rad --wavelength-um 0.6 --pixel-um 0.5 -o there.csv"
    subprocess.run([sys.executable, "-c", "from qpmlab.cli import main; main()", *command.split()], check=True)
    here, there = table("here.csv"), table("there.csv")
    assert [row["label"] for row in here] == [row["given_label"] for row in here]
    np.testing.assert_allclose(*(sorted(float(row["decision"]) for row in rows) for rows in (here, there)), rtol=1e-3)


def test_a_field_gives_a_row_for_each_cell_and_a_lone_cell_one(run):
    run(f"train classes {NM} --model hog-svm -o model")
    cells = [opl_um for _, opl_um, _ in maps(("small", "bumpy"), 2, seed=5)]
    speck_um = np.roll(sphere(4.5)[0], (17, 17), (0, 1))
    tifffile.imwrite("field.tif", 1000 * np.pad(np.hstack(cells), 20))
    tifffile.imwrite("lone.tif", 1000 * (cells[1] + speck_um))
    tifffile.imwrite("bare.tif", np.random.default_rng(0).standard_normal((64, 64), np.float32))
    tifffile.imwrite("blank.tif", np.zeros((64, 64), np.float32))
    assert "blank.tif: has one value" in run(f"predict model field.tif blank.tif {NM} -o found.csv", fails=True)
    assert "no cell was found in 1 of the images, such as bare.tif" in run(
        f"predict model field.tif lone.tif bare.tif {NM} -o found.csv"
    )
    rows = sorted(table("found.csv"), key=lambda row: (row["path"], float(row["x_um"])))
    assert [row["label"] for row in rows] == ["small", "bumpy", "small", "bumpy", "bumpy"]


@pytest.mark.parametrize("format", WRITERS)
def test_generated_cells_are_outlined_as_measured_ones_are(format):
    """Their true masks lie well inside the outline that an image shows."""
    labels, opl_um, _ = map(np.array, zip(*maps(("small", "bumpy"), 2), strict=True))
    record = {"format": format, "count": 4, "seed": 0, "fidelity": "thin", "pixel_um": 0.5, "field_shape": (48, 48)}
    record |= {"frame_unit": "counts", "parts": ["cell"], "columns": ["label", "group"]}
    Path("made").mkdir()
    writer = WRITERS[format](Path("made"), record)
    writer.write(0, {"opl_um": opl_um, "intensity": 2 + opl_um, "masks": opl_um[:, None] > 0.2})
    writer.finish(lambda: ({"label": str(label), "group": index} for index, label in enumerate(labels)), record)
    write_record(Path("made", RECORD), record, FORMAT_VERSION)
    cells = learn.load_cells("made") if format == "zarr" else learn.load_cells("made/manifest.csv")
    assert cells.description == "4 synthetic cells" and cells.labels.tolist() == labels.tolist()
    assert [cell.area_um2 for cell in cells.cells] == [learn.cut_cells(each, 0.5)[0].area_um2 for each in opl_um]


def test_levelling_avoids_the_cells_that_a_mask_leaves_out():
    (opl_um, mask), tilt_um = sphere(16), np.linspace(0, 0.05, 192)
    numbers = np.pad(mask, ((48, 96), (48, 96)))
    [cell] = learn.cut_cells(np.tile(opl_um, (4, 4)) + tilt_um, 0.5, numbers)
    assert cell.dry_mass_pg == pytest.approx(opl_um.sum() * 0.25 / 0.18, rel=0.02)


def test_evaluation_keeps_labels_as_text(run):
    said = run("evaluate cells.csv --unit rad --wavelength-um 0.6 --pixel-um 0.5 --model hog-svm -o out")
    metrics, report = json.loads(Path("out/metrics.json").read_text()), Path("out/report.html").read_text("utf-8")
    assert metrics["auc"] == metrics["baseline"]["auc"] == 1 and metrics["folds"] == 4 and "only 4 groups" in said
    assert "<script>" not in report and "_&lt;script&gt;é" in report and report.count("data:image/png") == 8
    assert {row["label"] for row in table("out/predictions.csv")} == {"'" + ODD["small"], ODD["bumpy"]}
    assert "already exists" in run(f"evaluate classes {NM} -o out", fails=True)


def test_an_augmented_set_is_tested_on_its_originals(run):
    assert "32 copies" in run(f"augment classes {NM} --copies 2 -o more")
    stored, originals = learn.load_cells("more"), learn.load_cells("classes", unit="nm", pixel_um=0.5)
    assert [cell.dry_mass_pg for cell in stored.cells[:16]] == [cell.dry_mass_pg for cell in originals.cells]
    assert len({row["group"] for row in table("more/manifest.csv")}) == 16
    assert "16 measured cells in 16 groups" in run("evaluate more --no-learning-curve -o out")
    assert "holds the input" in run("augment more -o more --overwrite", fails=True)
    assert "not a dataset" in run("augment more -o classes --overwrite", fails=True)


def test_a_network_on_intensity_records_its_curves(run):
    for index in range(16):
        tifffile.imwrite(f"light{index}.tif", 900 + 100 * (index % 2) * sphere(8)[1].astype(np.uint16))
    rows = (f"rad0.tif,light{index}.tif,{'ab'[index % 2]}" for index in range(16))
    Path("both.csv").write_text("\n".join(["path,intensity,label", *rows]))
    reading = "--unit rad --wavelength-um 0.6 --pixel-um 0.5"
    run(f"train both.csv {reading} --model alexnet --input intensity --side 48 --width 0.1 --epochs 60 -o net")
    assert "8 a, 8 b" in run(f"predict net both.csv {reading} -o found.csv")
    assert float(table("net.curves.csv")[-1]["accuracy"]) == 1
    assert "no intensity image" in run(f"predict net classes {NM} -o other.csv", fails=True)


def test_the_study_reports(run):
    run(f"augmentation-study classes {NM} --model size-mass --size 2 --draws 2 -o out")
    arms = [row["arm"] for row in json.loads(Path("out/metrics.json").read_text())["results"]]
    assert arms[:3] == ["real only", "flips and turns", "physical augmentation"]
    assert "physical augmentation" in Path("out/report.html").read_text("utf-8")


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("train classes -o out", "unit is not recorded"),
        ("train classes --unit um --pixel-um 0.5 -o out", "check --unit"),
        (f"train classes/small {NM} -o out", "has no label"),
        (f"train classes {NM} --model hogsvm -o out", "did you mean `hog-svm`"),
        (f"train classes {NM} --epochs 3 -o out", "not a setting of morphology"),
        (f"train cells.csv {NM} -o cells.csv --overwrite", "is also an input"),
        (f"evaluate classes {NM} --positive large -o out", "unknown positive class"),
        (f"evaluate cells.csv {NM} -o out", "no cells were found"),
        (f"predict cells.csv classes {NM} -o out.csv", "not a readable safetensors file"),
        ("train-solver --scope ozaki2019 -o out", "through-focus"),
    ],
)
def test_mistakes_leave_nothing(run, command, message):
    assert message in run(command, fails=True)
    assert not list(Path().glob("*out*"))
