"""PNG, BMP and JPEG, whichever of them a file's name claims."""

import contextlib
import functools
from collections.abc import Iterator
from pathlib import Path

import imagecodecs
import numpy as np
import PIL.Image

from qpmsim.files.formats.stored import Arrays, Stored


@contextlib.contextmanager
def open_picture(path: Path) -> Iterator[Arrays]:
    with PIL.Image.open(path) as picture:
        grey = picture.getbands() in (("L",), ("I",), ("F",))

        @functools.cache
        def values() -> np.ndarray:
            if picture.format == "PNG" and picture.mode in ("RGB", "RGBA"):  # Pillow would keep 8 of its 16 bits.
                decoded = imagecodecs.png_decode(path.read_bytes())
                return decoded[..., [0, 1, 2] if decoded.shape[-1] > 2 else [0, 0, 0]]
            return np.asarray(picture if grey else picture.convert("RGB"))

        shape, axes = (picture.height, picture.width, 3), "YX" if grey else "YXS"
        yield {"": Stored(shape[: len(axes)], lambda index: values()[index], axes)}
