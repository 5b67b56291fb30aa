import h5py
import numpy as np
import pytest
import tifffile

import qpmsim
from qpmsim.files.manifest import read_manifest, write_rows
from qpmsim.files.maps import load_mask


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "maps").mkdir()
    for name in ("a é.tif", "b.tif"):
        (tmp_path / "maps" / name).touch()
    return tmp_path


@pytest.mark.parametrize(
    "text",
    [
        "path,label\nmaps/a é.tif,NA\nmaps/b.tif,01\n",
        "\ufeffLabel ; Path;\r\nNA;maps\\a é.tif;\r\n;;\r\n01;maps\\b.tif;\r\n",
        'My cells\n\npath\tlabel\tnote\n"maps/a é.tif"\tNA\ta, b\nmaps/b.tif\t01\n\n',
    ],
)
def test_manifests_as_people_save_them(folder, text):
    (folder / "m.csv").write_text(text, encoding="utf-8", newline="")
    entries = read_manifest(folder / "m.csv")
    assert [(entry.path.name, entry.label, entry.mask) for entry in entries] == [
        ("a é.tif", "NA", None),
        ("b.tif", "01", None),
    ]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"path\nmaps/b.tif\nmaps/c.tif\n", "line 3: maps/c.tif: no such file"),
        (b"file\nmaps/b.tif\n", "column named `path`"),
        (b"path,label\nmaps/b.tif,a,b\n", "more values"),
        (b"path\n", "no images"),
        ("path\nmaps/a é.tif\n".encode("cp1252"), "UTF-8"),
    ],
)
def test_bad_manifests(folder, content, message):
    (folder / "m.csv").write_bytes(content)
    with pytest.raises(qpmsim.InputError, match=message):
        read_manifest(folder / "m.csv")


def test_labels_stay_text_in_a_spreadsheet_and_come_back(folder):
    labels = ["=1+1", "-ve", "'@x", "it's"]
    write_rows(folder / "m.csv", ({"path": "maps/b.tif", "label": label} for label in labels))
    assert ",'=1+1" in (folder / "m.csv").read_text()
    assert [entry.label for entry in read_manifest(folder / "m.csv")] == labels


def test_masks_of_numbers_and_of_two_values(tmp_path):
    mask = np.zeros((6, 8), np.uint8)
    mask[1, 1] = mask[4, 5] = 255
    tifffile.imwrite(tmp_path / "m.tif", mask)
    assert load_mask(tmp_path / "m.tif", (6, 8)).max() == 2
    mask[1, 2] = 7
    tifffile.imwrite(tmp_path / "m.tif", mask)
    assert load_mask(tmp_path / "m.tif", (6, 8))[[1, 1, 4, 0], [2, 1, 5, 0]].tolist() == [7, 255, 255, 0]


def test_qpimage_series(tmp_path):
    with h5py.File(tmp_path / "s.h5", "w") as file:
        for index in range(12):
            file[f"qpi_{index}/phase/raw"] = np.full((4, 5), index + 0.5)
            file[f"qpi_{index}/phase/bg_data/fit"] = np.full((4, 5), 0.5)
            file[f"qpi_{index}"].attrs.update({"wavelength": 6e-7, "pixel size": 2e-7})
    loaded = qpmsim.load_map(tmp_path / "s.h5", frame=10)
    assert (float(loaded.opl_um[0, 0]), loaded.pixel_um) == pytest.approx((10 * 0.6 / (2 * np.pi), 0.2))
    with pytest.raises(qpmsim.InputError, match="--frame"):
        qpmsim.load_map(tmp_path / "s.h5")


def test_a_real_qpimage_file(shared):
    loaded = qpmsim.load_map(shared / "data/formats/single_qpimage.h5", wavelength_um=2 * np.pi, pixel_um=1)
    assert np.ptp(loaded.opl_um) == pytest.approx(1.0123, abs=1e-4)
