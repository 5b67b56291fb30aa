"""HDF5: a qpimage file's phase, or any other file's datasets."""

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from qpmsim.files.formats.stored import Arrays, Index, Stored, is_real


@contextlib.contextmanager
def open_hdf5(path: Path) -> Iterator[Arrays]:
    file: Any
    with h5py.File(path) as file:
        images = [file] if "phase/raw" in file else [file[f"qpi_{i}"] for i in range(len(file)) if f"qpi_{i}" in file]
        if images:
            yield {"": Stored.joined([_qpimage(image) for image in images])}
            return
        file.visit((names := []).append)
        datasets = {name: file[name] for name in names if isinstance(file[name], h5py.Dataset)}
        yield {name: Stored.of(each) for name, each in datasets.items() if each.shape and is_real(each.dtype)}


def _qpimage(image: Any) -> Stored:
    """Its phase, less the backgrounds that are stored with it."""

    def take(index: Index) -> np.ndarray:
        return image["phase/raw"][index] - sum(each[index] for each in image.get("phase/bg_data", {}).values())

    wavelength_um, pixel_um = (
        float(f"{1e6 * image.attrs[name]:.7g}") if name in image.attrs else None
        for name in ("wavelength", "pixel size")
    )
    return Stored(image["phase/raw"].shape, take, "YX", pixel_um, {"unit": "rad", "wavelength_um": wavelength_um})
