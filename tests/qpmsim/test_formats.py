"""One recording, saved as each program saves it, is read back the same."""

import json
import struct

import h5py
import imagecodecs
import numpy as np
import PIL.Image
import pytest
import scipy
import tifffile
import zarr

import qpmsim
from qpmsim.files.frames import in_time_and_place, open_frames, recordings
from qpmsim.files.images import Selection, open_images, read_images
from qpmsim.files.maps import load_mask
from tests.images import read_image

# (time, position, frame, y, x)
ALL = np.random.default_rng(0).integers(0, 4096, (5, 2, 4, 20, 30)).astype(np.uint16)
LAPSE, STACK = ALL[:, 0], ALL[0, 0]


def read_recordings(sources, frames_each=4, time_lapse=False, **selecting):
    with open_frames(sources, Selection(**selecting), frames_each) as stack:
        return stack.read(recordings(stack, frames_each, time_lapse))


def save_mat73(path, **variables):
    with h5py.File(path, "w", userblock_size=512) as file:
        for name, values in variables.items():
            if isinstance(values, list):
                cells = [file.create_dataset(f"#refs#/{at}", data=each.T).ref for at, each in enumerate(values)]
                file.create_dataset(name, data=np.array(cells, h5py.ref_dtype)[:, None])
            else:
                file.create_dataset(name, data=np.transpose(values), compression="gzip")
    with path.open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file")


def save_ome_zarr(path, values, version="0.5", group=""):
    """`values` are (t, c, z, y, x), with a coarser level beside them."""
    root = zarr.open_group(path, mode="a", path=group, zarr_format=3 if version == "0.5" else 2)
    levels = []
    for level in (0, 1):
        root[str(level)] = values[..., :: level + 1, :: level + 1]
        scale = [1, 1, 1, 250 * (level + 1), 250 * (level + 1)]
        levels.append({"path": str(level), "coordinateTransformations": [{"type": "scale", "scale": scale}]})
    axes = [{"name": "t", "type": "time"}, {"name": "c", "type": "channel"}]
    axes += [{"name": name, "type": "space", "unit": "nanometer"} for name in "zyx"]
    ome = {"multiscales": [{"axes": axes, "datasets": levels}]}
    root.attrs.update({"ome": ome | {"version": version}} if version == "0.5" else ome)


def save_micro_manager(folder, values):
    """A file for each position, laid out as Micro-Manager's "image file stack" is."""
    (times, positions, slices, height, width), size = values.shape, values[0, 0, 0].nbytes
    summary = {"MicroManagerVersion": "2.0", "Prefix": "a", "Frames": times, "Positions": positions, "Slices": slices}
    summary, notes = json.dumps(summary).encode(), b'{"PixelSizeUm": 0.25}  \0'
    start, page = 40 + len(summary), 162 + size + len(notes)
    for position in range(positions):
        file = struct.pack(
            "<2sHI8I", b"II", 42, start, 54773648, start + times * slices * page, 0, 0, 0, 0, 2355492, len(summary)
        )
        file, index = file + summary, b""
        for time, frame in np.ndindex(times, slices):
            at, last = len(file), (time, frame) == (times - 1, slices - 1)
            tags = {256: width, 257: height, 258: 16, 259: 1, 262: 1, 273: at + 162, 274: 1, 277: 1, 278: height}
            tags |= {279: size, 284: 1, 296: 1}
            file += struct.pack("<H", 13) + b"".join(
                struct.pack("<HHII", code, 4, 1, each) for code, each in tags.items()
            )
            file += struct.pack("<HHIII", 51123, 2, len(notes), at + 162 + size, 0 if last else at + page)
            file += values[time, position, frame].tobytes() + notes
            index += struct.pack("<5I", 0, frame, time, position, at)
        file += struct.pack("<II", 3453623, times * slices) + index
        (folder / f"a_MMStack_Pos{position}.ome.tif").write_bytes(file)


SAVERS = {
    "a.npy": np.save,
    "big-endian.npy": lambda path, values: np.save(path, np.asfortranarray(values.astype(">u2"))),
    "a.npz": lambda path, values: np.savez_compressed(path, frames=values, steps=np.arange(4), note={"a": 1}),
    "v5.MAT": lambda path, values: scipy.io.savemat(path, {"I": values, "z": [1, 2], "s": "text"}, appendmat=False),
    "struct.mat": lambda path, values: scipy.io.savemat(path, {"data": {"I": values, "na": 0.4}}),
    "v73.mat": lambda path, values: save_mat73(path, I=values, z=np.ones((1, 4))),
    "a.h5": lambda path, values: h5py.File(path, "w").create_dataset("run/frames", data=values).file.close(),
    "a.zarr": lambda path, values: zarr.save_array(path, values),
    "a.tif": tifffile.imwrite,
}


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize("name", SAVERS)
@pytest.mark.parametrize("frames", [3, 4])
@pytest.mark.parametrize("last", [False, True])
def test_frames_first_or_last_are_never_colour(tmp_path, name, frames, last):
    SAVERS[name](tmp_path / name, np.moveaxis(STACK[:frames], 0, -1) if last else STACK[:frames])
    np.testing.assert_array_equal(read_recordings(tmp_path / name, frames)[0, 0], STACK[:frames])


@pytest.mark.parametrize("name", ["a.npy", "v5.MAT", "v73.mat"])
@pytest.mark.parametrize("order", [(0, 1, 2, 3), (1, 0, 2, 3), (2, 3, 1, 0), (2, 3, 0, 1)])
def test_time_lapses_in_arrays(tmp_path, name, order):
    SAVERS[name](tmp_path / name, LAPSE.transpose(order))
    np.testing.assert_array_equal(read_recordings(tmp_path / name)[:, 0], LAPSE)


def test_cell_arrays_and_separate_variables(tmp_path):
    cells = np.empty((1, 4), object)
    cells[0, :] = list(STACK)
    scipy.io.savemat(tmp_path / "a.mat", {"I": cells})
    save_mat73(tmp_path / "b.mat", I=list(STACK))
    scipy.io.savemat(tmp_path / "c.mat", {f"I{at}": frame for at, frame in enumerate(STACK)})
    for name, array in (("a.mat", None), ("b.mat", None), ("c.mat", "I0,I1, I2,I3")):
        np.testing.assert_array_equal(read_images(tmp_path / name, Selection(array)), STACK)


def test_several_arrays_are_listed_and_chosen_from(tmp_path):
    np.savez(path := tmp_path / "a.npz", frames=STACK, Empty=LAPSE[1])
    with pytest.raises(qpmsim.InputError, match=r"frames \(4x20x30\), Empty \(4x20x30\); choose with --array"):
        read_images(path)
    with pytest.raises(qpmsim.InputError, match="did you mean `frames`"):
        read_images(path, Selection("frame"))
    np.testing.assert_array_equal(read_images(path, Selection("frames")), STACK)
    np.testing.assert_array_equal(read_images(path, Selection("frames").beside("empty", path, [path])), LAPSE[1])
    with pytest.raises(qpmsim.InputError, match="name one of them `dark`"):
        read_images(path, Selection("frames").beside("dark", path, [path]))


@pytest.mark.parametrize("shape", [(40, 40, 40), (30, 40, 50), (4, 40, 50, 3)])
def test_ambiguous_axes_are_refused(tmp_path, shape):
    np.save(tmp_path / "a.npy", np.zeros(shape, np.uint8))
    with pytest.raises(qpmsim.InputError, match=f"is {'x'.join(map(str, shape))}.*--axis-order"):
        read_images(tmp_path / "a.npy")


def test_axis_order_chooses(tmp_path):
    np.save(path := tmp_path / "a.npy", ALL.transpose(4, 2, 0, 3, 1)[None])
    np.testing.assert_array_equal(read_recordings(path, axis_order="xftyp"), ALL)
    np.testing.assert_array_equal(read_recordings(path, axis_order="xftyc", channel=1)[:, 0], ALL[:, 1])
    for order, message in (("xftyc", "--channel"), ("yxf", "names 3 axes"), ("yxfff", "a letter of its own")):
        with pytest.raises(qpmsim.InputError, match=message):
            read_recordings(path, axis_order=order)


def test_as_many_times_as_frames(tmp_path):
    lapse = STACK[None] + np.arange(4, dtype=np.uint16)[:, None, None, None]
    np.save(tmp_path / "usual.npy", lapse)
    np.save(tmp_path / "turned.npy", lapse.swapaxes(0, 1))
    np.testing.assert_array_equal(read_recordings(tmp_path / "usual.npy")[:, 0], lapse)
    with pytest.raises(qpmsim.InputError, match="tfyx or ftyx"):
        read_recordings(tmp_path / "turned.npy")
    np.testing.assert_array_equal(read_recordings(tmp_path / "turned.npy", axis_order="ftyx")[:, 0], lapse)


def test_pickles_are_not_loaded(tmp_path):
    np.save(tmp_path / "a.npy", np.array([{}, {}]))
    with pytest.raises(qpmsim.InputError, match="not a readable image"):
        read_images(tmp_path / "a.npy")


@pytest.mark.parametrize("version", ["0.4", "0.5"])
def test_ome_zarr(tmp_path, version):
    save_ome_zarr(path := tmp_path / "a.ome.zarr", LAPSE[:, None], version)
    np.testing.assert_array_equal(read_recordings(path)[:, 0], LAPSE)
    assert read_image(path).pixel_um == 0.25


def test_positions_of_ome_zarr(tmp_path):
    zarr.open_group(path := tmp_path / "well", mode="w").attrs["ome"] = {"well": {}}
    for position in (0, 1):
        save_ome_zarr(path, ALL[:, position, None], group=str(position))
    np.testing.assert_array_equal(read_recordings(path), ALL)


@pytest.mark.parametrize("positions", [2, 4])
def test_positions_of_ome_tiff(tmp_path, positions):
    values = np.concatenate([ALL, ALL + 1], axis=1)[:, :positions]
    with tifffile.TiffWriter(path := tmp_path / "a.ome.tif") as file:
        for lapse in values.swapaxes(0, 1):
            file.write(lapse, photometric="minisblack", metadata={"axes": "TZYX"})
    np.testing.assert_array_equal(read_recordings(path), values)


def test_micro_manager_stacks(tmp_path):
    save_micro_manager(tmp_path, ALL)
    files = sorted(tmp_path.iterdir())
    for sources in (tmp_path, files[1], files):
        np.testing.assert_array_equal(read_recordings(sources), ALL)
    assert (read_image(files[0]).pixel_um, len(read_image(files[0]).files)) == (0.25, 2)


def test_micro_manager_separate_images(tmp_path):
    (folder := tmp_path / "célula 1").mkdir()
    (folder / "metadata.txt").touch()
    np.save(folder / "settings.npy", np.eye(9))
    for time, position, frame in np.ndindex(ALL.shape[:3]):
        name = f"img_channel000_position{position:03}_time{time:09}_z{frame:03}.tif"
        tifffile.imwrite(folder / name, ALL[time, position, frame])
    np.testing.assert_array_equal(read_recordings(folder), ALL)
    (folder / name).unlink()
    with pytest.raises(qpmsim.InputError, match="1 of the 40 files"):
        read_recordings(folder)


def test_maps_in_time_and_place(tmp_path):
    np.save(tmp_path / "a.npy", ALL[:, :, 0].swapaxes(0, 1))
    with open_images(tmp_path / "a.npy", Selection(axis_order="ptyx")) as stack:
        numbers, lengths = in_time_and_place(stack)
        np.testing.assert_array_equal(stack.read(numbers), ALL[:, :, 0])
    assert list(lengths.items()) == [("T", 5), ("P", 2)]


def test_colour_keeps_sixteen_bits_and_one_can_be_picked(tmp_path):
    (path := tmp_path / "a.png").write_bytes(imagecodecs.png_encode(np.stack([STACK[0]] * 3, axis=-1)))
    np.testing.assert_array_equal(read_images(path), STACK[0])
    path.write_bytes(imagecodecs.png_encode(np.ascontiguousarray(np.moveaxis(STACK[:3], 0, -1))))
    np.testing.assert_array_equal(read_images(path, Selection(channel=2)), STACK[2])


def test_one_colour_picture_is_not_taken_for_frames(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", np.moveaxis(STACK[:3], 0, -1).astype(np.uint8), photometric="rgb")
    with pytest.raises(qpmsim.InputError, match="--axis-order yxf"):
        read_recordings(tmp_path / "a.tif", 3)


def test_a_mask_of_colours(tmp_path):
    colours = np.zeros((9, 9, 3), np.uint8)
    colours[1, 1], colours[1, 2], colours[5, 5] = (255, 0, 0), (0, 130, 0), (255, 0, 0)
    PIL.Image.fromarray(colours).save(tmp_path / "a.png")
    assert load_mask(tmp_path / "a.png", (9, 9))[[1, 1, 5, 0], [1, 2, 5, 0]].tolist() == [2, 1, 2, 0]


TIFFS = {
    "plain": {"photometric": "minisblack", "metadata": None},
    "lzw": {"photometric": "minisblack", "compression": "lzw", "metadata": None},
    "imagej": {"imagej": True},
    "large imagej": {"imagej": True, "truncate": True},
    "ome": {"ome": True, "photometric": "minisblack"},
}


@pytest.mark.parametrize("kept", [0, 0.1, 0.5, 0.8, 0.97])
@pytest.mark.parametrize("name", [*TIFFS, "a.npy", "a.npz", "v5.MAT", "v73.mat", "a.h5"])
def test_a_file_that_is_cut_short_is_never_read_short(tmp_path, name, kept):
    path, values = tmp_path / (name if name in SAVERS else "a.tif"), LAPSE.reshape(-1, 20, 30)[:12]
    SAVERS[name](path, values) if name in SAVERS else tifffile.imwrite(path, values, **TIFFS[name])
    path.write_bytes(path.read_bytes()[: int(kept * path.stat().st_size)])
    with pytest.raises(qpmsim.InputError, match=f"{path.name}: .*save it again"):
        read_images(path)


@pytest.mark.parametrize("layout", [{"compression": "lzw"}, {"tile": (16, 16)}])
def test_a_last_strip_or_tile_that_lacks_its_end(tmp_path, layout):
    tifffile.imwrite(path := tmp_path / "a.tif", LAPSE.reshape(-1, 20, 30)[0], **layout)
    path.write_bytes(path.read_bytes()[:-8])
    with pytest.raises(qpmsim.InputError, match="is cut short"):
        read_images(path)


def test_sizes_past_the_limits_are_refused_unread(tmp_path):
    for shape in ((20_000, 20_000), (2 * 10**6, 16, 16)):
        zarr.create_array(tmp_path / "a.zarr", shape=shape, dtype="f4", overwrite=True)
        with pytest.raises(qpmsim.InputError, match="past the limit"):
            read_images(tmp_path / "a.zarr")
    zarr.create_array(tmp_path / "a.zarr", shape=(10_000, 4, 8192, 8192), dtype="u2", overwrite=True)
    with open_images(tmp_path / "a.zarr") as stack:
        assert recordings(stack, 4).shape == (10_000, 1, 4)


def test_phasics(shared):
    loaded = qpmsim.load_map(shared / "data/formats/single_phasics.tif", pixel_um=0.5)
    assert np.ptp(loaded.opl_um) * 2 * np.pi / 0.55 == pytest.approx(4.1684, abs=2e-4)


def test_q_phase_in_two_units(shared):
    radians = qpmsim.load_map(shared / "data/formats/qphase_phase_rad.tiff", unit="rad", wavelength_um=0.65)
    mass = qpmsim.load_map(shared / "data/formats/qphase_drymass.tiff", unit="pg/um2")
    assert radians.pixel_um == pytest.approx(0.6273, abs=1e-4)
    np.testing.assert_allclose(mass.opl_um, radians.opl_um, atol=2e-4)
