"""OME-Zarr images at their full resolution, and plain Zarr arrays."""

import contextlib
import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import zarr

from qpmsim.files.formats.stored import Arrays, Stored, is_real, real_pixel_um


@contextlib.contextmanager
def open_zarr(path: Path) -> Iterator[Arrays]:
    root = zarr.open(path, mode="r")
    arrays = dict(_within(root))
    # The images of a plate, a well or a converted acquisition are its positions.
    if {"plate", "well", "bioformats2raw.layout"} & set(_ome(root)) and len({a.shape for a in arrays.values()}) == 1:
        arrays = {"": Stored.joined(list(arrays.values()), "P")}
    yield arrays


def _ome(node: Any) -> dict[str, Any]:
    """From version 0.5 on, it has a key of its own."""
    return node.attrs.get("ome", dict(node.attrs))


def _within(node: Any) -> Iterator[tuple[str, Stored]]:
    if isinstance(node, zarr.Array):
        if is_real(node.dtype):
            yield node.path, Stored.of(node)
    elif multiscales := _ome(node).get("multiscales"):
        yield node.path, _image(node, multiscales[0])
    else:
        for name in sorted(node, key=lambda name: (len(name), name)):
            yield from _within(node[name])


def _image(group: Any, multiscale: dict[str, Any]) -> Stored:
    finest = multiscale["datasets"][0]
    axes = [axis if isinstance(axis, dict) else {"name": axis} for axis in multiscale.get("axes", "tczyx")]
    steps = (*finest.get("coordinateTransformations", ()), *multiscale.get("coordinateTransformations", ()))
    scales = [step["scale"] for step in steps if "scale" in step]
    height, width = (math.prod(scale[axis] for scale in scales) for axis in (-2, -1))
    pixel_um = real_pixel_um(width, height, axes[-1].get("unit") or "") if scales else None
    letters = ({"time": "T", "channel": "C"}.get(axis.get("type", ""), axis["name"].upper()) for axis in axes[:-2])
    named = "".join(letter if letter in ("T", "C", "Z") else "Q" for letter in letters)
    return Stored.of(group[finest["path"]], axes=named + "YX", pixel_um=pixel_um)
