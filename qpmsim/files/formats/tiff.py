"""TIFF: plain, BigTIFF, ImageJ, OME, Micro-Manager and Phasics."""

import contextlib
import dataclasses
import functools
import json
import math
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np
import tifffile

from qpmsim.errors import InputError
from qpmsim.files.formats.stored import Arrays, Index, Stored, is_real, real_pixel_um
from qpmsim.files.records import refuse_newer

FORMAT_VERSION = 1
"""Of the record in the TIFFs that qpmsim writes."""
_PHASICS_SETTINGS, _PHASICS_MOST, _PHASICS_LEAST = 61238, 61242, 61243
_CUT_SHORT = "the file is cut short; copy or save it again"


@contextlib.contextmanager
def open_tiff(path: Path) -> Iterator[Arrays]:
    with tifffile.TiffFile(path) as tiff:
        _refuse_cut_short(tiff)
        if _PHASICS_SETTINGS in tiff.pages.first.tags and len(tiff.pages) == 3:
            yield {"": _phasics(tiff)}
            return
        # A stack that was saved a frame at a time is a row of like series, and so are an OME file's positions.
        alike: dict[tuple[int, ...], list[Any]] = {}
        largest = max(map(_area, tiff.series))
        for series in tiff.series:
            if 4 * _area(series) > largest:  # Anything smaller is a preview.
                alike.setdefault(series.shape, []).append(series)
        facts, axis = {"pixel_um": _pixel_um(tiff), "record": _record(tiff)}, "P" if tiff.is_ome else "Q"
        stacks = [Stored.joined([_stored(tiff, series) for series in each], axis) for each in alike.values()]
        facts["companions"] = _companions(tiff)
        if "P" in facts["record"].get("axes", ""):
            facts["axes"] = (stacks[0].axes or "").replace("Z", "P")
        names = [""] if len(stacks) == 1 else map(str, range(len(stacks)))
        yield {name: dataclasses.replace(stack, **facts) for name, stack in zip(names, stacks, strict=True)}


def _area(series: Any) -> int:
    return series.keyframe.imagelength * series.keyframe.imagewidth


def _refuse_cut_short(tiff: tifffile.TiffFile) -> None:
    """tifffile would give what is left, or zeros for what is not."""
    file, pages, first = tiff.filehandle, len(tiff.pages), tiff.pages.first

    def number_at(offset: int, size: int) -> int:
        file.seek(offset)
        return int.from_bytes(file.read(size).ljust(size, b"?"), "little" if tiff.byteorder == "<" else "big")

    goes_on = number_at(tiff.pages.next_page_offset or 0, tiff.tiff.offsetsize) != 0
    lost_pages = (tiff.imagej_metadata or {}).get("images", 0) > pages and tiff.series[0].kind == "generic"
    lost_description = not first.description and number_at(first.offset, tiff.tiff.tagnosize) > len(first.tags)
    if goes_on or lost_pages or lost_description:
        raise InputError(_CUT_SHORT)
    for series in (each for each in tiff.series if each.kind in ("ome", "mmstack")):
        if missing := sum(page is None or not page.dataoffsets[0] for page in series):
            raise InputError(
                f"{missing:,} of its {len(series):,} planes are missing; keep all the files of an acquisition in one "
                "folder, and save what there is of an interrupted one as a new stack"
            )


def _whole(page: Any) -> Any:
    """The page, if all its strips or tiles lie within its file. Newer tifffile pads those that do not."""
    if max(map(sum, zip(page.dataoffsets, page.databytecounts, strict=False)), default=0) > page.parent.filehandle.size:
        raise InputError(_CUT_SHORT)
    return page


def _companions(tiff: tifffile.TiffFile) -> tuple[Path, ...]:
    files = {page.parent for series in tiff.series if series.is_multifile for page in series if page is not None}
    return tuple(sorted(Path(file.filehandle.path) for file in files - {tiff}))


def _stored(tiff: tifffile.TiffFile, series: Any) -> Stored:
    if not is_real(series.dtype):
        raise InputError(f"holds {series.dtype} values, not real numbers")
    page_size = series.keyframe.size
    outer = next(count for count in range(len(series.shape)) if math.prod(series.shape[count:]) == page_size)
    pages = functools.cache(lambda: np.arange(series.size // page_size).reshape(series.shape[:outer]))

    def take(index: Index) -> np.ndarray:
        numbers = pages()[index[:outer]]
        planes = [_page(tiff, series, int(number)).reshape(series.shape[outer:]) for number in np.ravel(numbers)]
        parts = [plane[index[outer:]] for plane in planes]
        return np.reshape(parts, (*numbers.shape, *parts[0].shape)) if numbers.ndim else parts[0]

    # Writers label stacks of three or four frames as planar colour, so only interleaved samples can be colour.
    colour = series.axes[-1] == "S" and series.shape[-1] in (3, 4) and series.dtype.kind == "u"
    axes = re.sub("[^TZCPYX]", "Q", series.axes.replace("P", "Q").replace("R", "P"))
    if series.kind == "shaped" and set(axes[:-2]) == {"Q"} and axes[-2:] == "YX" and series.shape[-1] < 16:
        return Stored(series.shape, take)  # An array that was saved with its frames last.
    return Stored(series.shape, take, axes[:-1] + "S" if colour else axes)


def _page(tiff: tifffile.TiffFile, series: Any, number: int) -> np.ndarray:
    if series.dataoffset is None:
        with contextlib.ExitStack() as companion:
            if (file := series[number].parent.filehandle).closed:
                file.open()
                companion.callback(file.close)
            return _whole(series[number]).asarray()
    size = series.keyframe.size  # ImageJ lists only the first page of a large file.
    start = series.dataoffset + number * size * series.dtype.itemsize
    return series.parent.filehandle.read_array(tiff.byteorder + series.dtype.char, size, start)


def _phasics(tiff: tifffile.TiffFile) -> Stored:
    """After the intensity come the path difference in waves and a filtered one in nm, each scaled to its integers."""
    pairs = re.findall(r"<Name>([^<]*)</Name>\s*<Val>([^<]*)", tiff.pages.first.tags[_PHASICS_SETTINGS].value)

    def setting(start: str) -> float:
        return next((float(value.replace(",", ".")) for name, value in pairs if name.startswith(start)), 0.0)

    wavelength_um, magnification = setting("Lambda(nm)") / 1000, setting("Grandissement")
    page: Any = _whole(tiff.pages[1 if wavelength_um else 2].aspage())
    least, most, full_scale = (page.tags[code].value for code in (_PHASICS_LEAST, _PHASICS_MOST, "MaxSampleValue"))
    opl_um = functools.cache(lambda: (least + page.asarray() * ((most - least) / full_scale)) * (wavelength_um or 1e-3))
    # At a magnification of 1 nobody has set it, and the size is the camera's own.
    pixel_um = setting("TaillePixPhase") / magnification if magnification > 1 else None
    record = {"unit": "um", "rescaled": True, "wavelength_um": wavelength_um or None}
    return Stored(page.shape, lambda index: opl_um()[index], "YX", pixel_um or None, record)


def _record(tiff: tifffile.TiffFile) -> dict[str, Any]:
    info = str((tiff.imagej_metadata or {}).get("Info", ""))
    if not info.startswith('{"qpmsim"'):
        return {}
    record, _ = json.JSONDecoder().raw_decode(info)
    refuse_newer(record, FORMAT_VERSION)
    return record


def _pixel_um(tiff: tifffile.TiffFile) -> float | None:
    page = tiff.pages.first
    pixels = ElementTree.fromstring(tiff.ome_metadata).find(".//{*}Pixels") if tiff.ome_metadata else None
    if pixels is not None and "PhysicalSizeX" in pixels.attrib:
        width, height = (float(pixels.get(f"PhysicalSize{axis}", pixels.attrib["PhysicalSizeX"])) for axis in "XY")
        return real_pixel_um(width, height, pixels.get("PhysicalSizeXUnit", "um"))
    if isinstance(notes := page.tags.valueof("MicroManagerMetadata"), dict) and "PixelSizeUm" in notes:
        return real_pixel_um(size := float(notes["PixelSizeUm"]), size, "um")
    unit = str((tiff.imagej_metadata or {}).get("unit", tifffile.RESUNIT(page.resolutionunit).name))
    width, height = (1 / resolution if resolution else 0.0 for resolution in page.resolution)
    return real_pixel_um(width, height, unit)
