"""Image files: any TIFF, qpimage file or ordinary picture in, calibrated TIFF out."""

import contextlib
import dataclasses
import functools
import json
import math
import warnings
from collections.abc import Callable, Iterator, Mapping
from importlib import metadata
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np
import PIL.Image
import tifffile

from qpmsim.errors import InputError, within
from qpmsim.files.output import Spool, whole_file
from qpmsim.specimens import MAX_SIDE_PX

VERSION = metadata.version("qpmsim")
FORMAT_VERSION = 1
MAX_VALUES = 2**31
TIFF_SUFFIXES = (".tif", ".tiff")
SUFFIXES = (*TIFF_SUFFIXES, ".png", ".jpg", ".jpeg", ".bmp")
QPIMAGE_SUFFIXES = (".h5", ".hdf5")

_LUMA = np.array([0.299, 0.587, 0.114], np.float32)
_UM_PER = {"nm": 1e-3, "um": 1.0, "µm": 1.0, "μm": 1.0, "\\u00b5m": 1.0, "micron": 1.0, "microns": 1.0}
_UM_PER |= {"mm": 1e3, "cm": 1e4, "centimeter": 1e4, "inch": 25400.0}
_FINEST_PRINT_UM = 20.0
"""A size in inches or centimetres that is coarser than this (1,270 dpi) is a printer's, not a microscope's."""


@dataclasses.dataclass(frozen=True)
class Image:
    values: np.ndarray
    """Grey values; the last two axes are y and x, and no other has length 1."""
    axes: str
    """One letter an axis, as the file names them."""
    pixel_um: float | None = None
    record: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    """The unit and settings, where the file records them."""


@dataclasses.dataclass(frozen=True)
class Stack:
    """An image whose planes are read as they are needed."""

    shape: tuple[int, ...]
    axes: str
    plane: Callable[[int], np.ndarray]
    """By its number in the flattened stack."""
    pixel_um: float | None = None
    record: Mapping[str, Any] = dataclasses.field(default_factory=dict)

    @property
    def numbers(self) -> np.ndarray:
        return np.arange(math.prod(self.shape[:-2])).reshape(self.shape[:-2])

    def read(self, numbers: np.ndarray) -> np.ndarray:
        """An array of planes in place of their numbers."""
        refuse_oversize((*numbers.shape, *self.shape[-2:]), self.shape[-2:])
        return np.stack([self.plane(int(number)) for number in numbers.flat]).reshape(*numbers.shape, *self.shape[-2:])

    def whole(self) -> Image:
        return Image(self.read(self.numbers), self.axes, self.pixel_um, self.record)


def read_image(path: Path) -> Image:
    with open_image(path) as stack:
        with within(path):
            refuse_oversize(stack.shape, stack.shape[-2:])
        return stack.whole()


@contextlib.contextmanager
def open_image(path: Path) -> Iterator[Stack]:
    if not path.is_file():
        raise InputError(f"{path}: no such file")
    with contextlib.ExitStack() as files:
        with _decoding(path):
            if path.suffix.lower() in TIFF_SUFFIXES:
                stack = _tiff_stack(files.enter_context(tifffile.TiffFile(path)))
            else:
                image = _read_qpimage(path) if path.suffix.lower() in QPIMAGE_SUFFIXES else _read_picture(path)
                planes = image.values.reshape(-1, *image.values.shape[-2:])
                stack = Stack(image.values.shape, image.axes, planes.__getitem__, image.pixel_um, image.record)
        yield dataclasses.replace(stack, plane=_decoding(path)(stack.plane))


@contextlib.contextmanager
def _decoding(path: Path) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    except Exception as error:  # Each decoder has exceptions of its own for a damaged file.
        raise InputError(f"{path}: not a readable image ({error})") from None


def refuse_oversize(shape: tuple[int, ...], sides: tuple[int, ...]) -> None:
    if max(sides) > MAX_SIDE_PX or math.prod(shape) > MAX_VALUES:
        raise InputError(f"{shape} is past the limit of {MAX_SIDE_PX} pixels a side and {MAX_VALUES:,} values")


def _read_picture(path: Path) -> Image:
    with PIL.Image.open(path) as picture:
        refuse_oversize(picture.size, picture.size)
        grey = picture.getbands() in (("L",), ("I",), ("F",))
        return Image(np.asarray(picture) if grey else np.asarray(picture.convert("RGB")) @ _LUMA, "YX")


def _read_qpimage(path: Path) -> Image:
    """The phase of an image or of a series, less the backgrounds stored with it."""
    import h5py

    file: Any
    with h5py.File(path) as file:
        images = [file] if "phase" in file else [file[f"qpi_{i}"] for i in range(len(file)) if f"qpi_{i}" in file]
        if not images:
            raise InputError("not a qpimage file: it holds neither `phase` nor `qpi_0`")
        shape = images[0]["phase/raw"].shape
        refuse_oversize((len(images), *shape), shape)
        phases = [
            image["phase/raw"][()] - sum(background[()] for background in image.get("phase/bg_data", {}).values())
            for image in images
        ]
        wavelength_um, pixel_um = (
            float(f"{1e6 * images[0].attrs[name]:.7g}") if name in images[0].attrs else None
            for name in ("wavelength", "pixel size")
        )
    values, axes = (np.stack(phases), "QYX") if len(phases) > 1 else (phases[0], "YX")
    return Image(values, axes, pixel_um, {"unit": "rad", "wavelength_um": wavelength_um})


def _tiff_stack(tiff: tifffile.TiffFile) -> Stack:
    first = tiff.series[0]
    # A stack saved a frame at a time is a row of like series; previews have another shape.
    alike = [series for series in tiff.series if series.shape == first.shape]
    y, page_size = first.axes.index("Y"), first.keyframe.size
    sides, samples = first.shape[y : y + 2], math.prod(first.shape[y + 2 :])
    refuse_oversize(first.keyframe.shape, sides)
    if first.dtype.kind not in "buif":
        raise InputError(f"holds {first.dtype} values, not real numbers")
    # Writers label stacks of three or four frames as planar colour, so only interleaved samples are.
    colour = first.axes[-1] == "S" and samples in (3, 4) and first.dtype.kind == "u"
    lengths = (len(alike), *first.shape[:y], 1 if colour else samples)
    stacked = [(axis, length) for axis, length in zip(f"Q{first.axes[:y]}S", lengths, strict=True) if length > 1]

    @functools.lru_cache(maxsize=1)
    def page(number: int) -> np.ndarray:
        series, index = alike[number // (first.size // page_size)], number % (first.size // page_size)
        if series.dataoffset is None:
            values = tiff.asarray(key=index, series=series)
        else:  # ImageJ lists only the first page of a large file.
            start = series.dataoffset + index * page_size * series.dtype.itemsize
            values = tiff.filehandle.read_array(tiff.byteorder + series.dtype.char, page_size, start)
        values = values.reshape(-1, *sides, samples)
        return values[..., :3] @ _LUMA if colour else np.moveaxis(values, -1, 1).reshape(-1, *sides)

    each = page_size // math.prod(sides) // (samples if colour else 1)
    shape, axes = (*(length for _, length in stacked), *sides), "".join(axis for axis, _ in stacked) + "YX"
    return Stack(shape, axes, lambda number: page(number // each)[number % each], _pixel_um(tiff), _record(tiff))


def _record(tiff: tifffile.TiffFile) -> dict[str, Any]:
    info = str((tiff.imagej_metadata or {}).get("Info", ""))
    if not info.startswith('{"qpmsim"'):
        return {}
    record, _ = json.JSONDecoder().raw_decode(info)
    if record["format_version"] > FORMAT_VERSION:
        raise InputError(f"written by qpmsim {record['qpmsim']}; upgrade to read it")
    return record


def _pixel_um(tiff: tifffile.TiffFile) -> float | None:
    pixels = ElementTree.fromstring(tiff.ome_metadata).find(".//{*}Pixels") if tiff.ome_metadata else None
    if pixels is not None and "PhysicalSizeX" in pixels.attrib:
        unit = pixels.get("PhysicalSizeXUnit", "um")
        sizes = [float(pixels.get(f"PhysicalSize{axis}", pixels.attrib["PhysicalSizeX"])) for axis in "XY"]
    else:
        page = tiff.pages.first
        unit = str((tiff.imagej_metadata or {}).get("unit", tifffile.RESUNIT(page.resolutionunit).name))
        sizes = [1 / resolution if resolution else 0.0 for resolution in page.resolution]
    um_per_unit = _UM_PER.get(unit.lower(), 0.0)
    width_um, height_um = (size * um_per_unit for size in sizes)
    if not width_um or (um_per_unit >= 1e4 and width_um > _FINEST_PRINT_UM):
        return None
    if not math.isclose(width_um, height_um, rel_tol=0.01):
        raise InputError(f"its pixels are {width_um:g} by {height_um:g} µm, and must be square")
    return float(f"{width_um:.7g}")  # The file holds a fraction, which only approximates the size meant.


def write_image(
    path: str | Path,
    values: np.ndarray | Spool,
    axes: str,
    *,
    pixel_um: float,
    unit: str,
    overwrite: bool = False,
    **settings: Any,
) -> None:
    """Write a TIFF that ImageJ opens to scale, with the unit and settings as JSON in its Info."""
    record = {"qpmsim": VERSION, "format_version": FORMAT_VERSION}
    record |= {"unit": unit, "pixel_um": pixel_um, **settings}
    dtype = np.dtype(np.uint16 if values.dtype == np.uint16 else np.float32)
    planes = values if isinstance(values, Spool) else np.reshape(values, (-1, *values.shape[-2:]))
    with warnings.catch_warnings(), whole_file(Path(path), overwrite) as partial:
        warnings.filterwarnings("ignore", ".*truncating ImageJ")  # Past 4 GB, that is how ImageJ wants it.
        tifffile.imwrite(
            partial,
            (np.asarray(plane, dtype) for plane in planes),
            shape=values.shape[-len(axes) :],
            dtype=dtype,
            imagej=True,
            resolution=(1 / pixel_um, 1 / pixel_um),
            metadata={"axes": axes, "unit": "um", "Info": json.dumps(record)},
        )
