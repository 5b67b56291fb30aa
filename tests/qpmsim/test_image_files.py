import numpy as np
import PIL.Image
import pytest
import tifffile

import qpmsim
from qpmsim.files.frames import recordings
from qpmsim.files.images import open_images, read_images
from qpmsim.files.output import whole_file
from qpmsim.files.tiff_output import write_image
from tests.images import read_image

STACK = np.random.default_rng(0).integers(0, 255, (4, 20, 30)).astype(np.uint16)


@pytest.mark.parametrize(
    "options",
    [
        {"photometric": "minisblack"},
        {"photometric": "rgb", "planarconfig": "separate"},
        {"photometric": "minisblack", "compression": "lzw", "bigtiff": True},
        {"imagej": True, "metadata": {"axes": "TYX"}},
        {"imagej": True, "metadata": {"axes": "CYX"}},
        {"ome": True, "photometric": "minisblack"},
    ],
)
def test_a_lone_stack_axis_is_the_frame_axis(tmp_path, options):
    tifffile.imwrite(tmp_path / "a.TIF", STACK, **options)
    np.testing.assert_array_equal(read_images([tmp_path / "a.TIF"]), STACK)


def test_stack_saved_a_frame_at_a_time(tmp_path):
    for frame in STACK:
        tifffile.imwrite(tmp_path / "a.tif", frame, append=True)
    np.testing.assert_array_equal(read_images([tmp_path / "a.tif"]), STACK)


@pytest.mark.parametrize(
    ("suffix", "mode"), [("png", "RGBA"), ("png", "P"), ("bmp", "L"), ("tif", "RGB"), ("jpg", "RGB")]
)
def test_pictures_become_grey(tmp_path, suffix, mode):
    options = {"quality": 100} if suffix == "jpg" else {}
    PIL.Image.fromarray(STACK[0].astype(np.uint8)).convert(mode).save(tmp_path / f"a.{suffix}", **options)
    np.testing.assert_allclose(
        read_image(tmp_path / f"a.{suffix}").values, STACK[0], atol=2 if suffix == "jpg" else 1e-3
    )


def test_sixteen_bit_png_keeps_its_depth(tmp_path):
    PIL.Image.fromarray(STACK[0] * 200).save(tmp_path / "a.png")
    np.testing.assert_array_equal(read_image(tmp_path / "a.png").values, STACK[0] * 200)


def test_order_of_numbered_files(tmp_path):
    for number in range(1, 13):
        tifffile.imwrite(tmp_path / f"f{number}.tif", np.full((8, 8), number, np.uint8))
    (tmp_path / "._f1.tif").write_bytes(b"junk")
    (tmp_path / "Thumbs.db").write_bytes(b"junk")

    def order(sources):
        return read_images(sources)[:, 0, 0].tolist()

    assert order([tmp_path]) == order(sorted(tmp_path.glob("f*"))) == list(range(1, 13))
    assert order([tmp_path / f"f{number}.tif" for number in (3, 1, 2)]) == [3, 1, 2]
    tifffile.imwrite(tmp_path / "f-1.tif", np.zeros((8, 8), np.uint8))
    with pytest.raises(qpmsim.InputError, match="list the frames in order"):
        order([tmp_path])


@pytest.mark.parametrize("times", [2, 4])
@pytest.mark.parametrize("axes", ["TZYX", "ZTYX"])
def test_time_axis_is_found(tmp_path, axes, times):
    lapse = np.stack([STACK + time for time in range(times)])
    stored = lapse if axes[0] == "T" else lapse.swapaxes(0, 1)
    tifffile.imwrite(tmp_path / "a.tif", stored, photometric="minisblack", metadata={"axes": axes})
    with open_images(tmp_path / "a.tif") as stack:
        np.testing.assert_array_equal(stack.read(recordings(stack, 4)[:, 0]), lapse)


@pytest.mark.parametrize(
    ("options", "pixel_um"),
    [
        ({}, None),
        ({"resolution": (72, 72), "resolutionunit": "inch"}, None),
        ({"resolution": (118.11, 118.11), "resolutionunit": "centimeter"}, None),
        ({"resolution": (4, 4), "resolutionunit": "none"}, None),
        ({"resolution": (40000, 40000), "resolutionunit": "centimeter"}, 0.25),
        ({"resolution": (4, 4), "imagej": True, "metadata": {"unit": "micron"}}, 0.25),
        (
            {
                "ome": True,
                "metadata": {"PhysicalSizeX": 250, "PhysicalSizeXUnit": "nm", "PhysicalSizeY": 250},
            },
            0.25,
        ),
    ],
)
def test_only_a_real_pixel_size_counts(tmp_path, options, pixel_um):
    tifffile.imwrite(tmp_path / "a.tif", STACK[0], **options)
    assert read_image(tmp_path / "a.tif").pixel_um == pixel_um


def test_written_map_carries_its_unit_and_scale(tmp_path):
    write_image(tmp_path / "a.tif", STACK[0] / 500, pixel_um=0.27, unit="um", note="µ")
    specimen = qpmsim.load_map(tmp_path / "a.tif", default_pixel_um=1.0)
    assert specimen.pixel_um == 0.27
    np.testing.assert_allclose(specimen.opl_um, STACK[0] / 500, rtol=1e-6)
    with pytest.raises(qpmsim.InputError, match="recorded as `um`"):
        qpmsim.load_map(tmp_path / "a.tif", unit="nm")


@pytest.mark.parametrize(
    ("options", "opl_um"),
    [
        ({"unit": "nm"}, 0.002),
        ({"unit": "pg/um2"}, 0.36),
        ({"unit": "rad", "wavelength_um": 0.6}, 0.6 / np.pi),
        ({"unit": "rad", "wavelength_um": 0.6, "passes": 2}, 0.3 / np.pi),
    ],
)
def test_units(tmp_path, options, opl_um):
    tifffile.imwrite(tmp_path / "a.tif", np.full((8, 8), 2.0))
    np.testing.assert_allclose(qpmsim.load_map(tmp_path / "a.tif", pixel_um=1, **options).opl_um, opl_um, rtol=1e-6)


@pytest.mark.parametrize(
    ("value", "options", "message"),
    [
        (1.0, {}, "--unit"),
        (1.0, {"unit": "rad"}, "--wavelength-um"),
        (np.nan, {"unit": "um"}, "NaN"),
        (400.0, {"unit": "um"}, "micrometres"),
    ],
)
def test_doubtful_maps_are_refused(tmp_path, value, options, message):
    tifffile.imwrite(tmp_path / "a.tif", np.full((8, 8), value))
    with pytest.raises(qpmsim.InputError, match=f"a.tif: .*{message}"):
        qpmsim.load_map(tmp_path / "a.tif", pixel_um=1, **options)


def test_truncated_file(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", STACK, photometric="minisblack")
    (tmp_path / "a.tif").write_bytes((tmp_path / "a.tif").read_bytes()[:2000])
    with pytest.raises(qpmsim.InputError, match=r"a\.tif"):
        read_images([tmp_path / "a.tif"])


def test_a_failed_write_leaves_the_old_file(tmp_path):
    (tmp_path / "a.txt").write_text("old")
    with pytest.raises(KeyboardInterrupt), whole_file(tmp_path / "a.txt", overwrite=True) as partial:
        partial.write_text("half")
        raise KeyboardInterrupt
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]
