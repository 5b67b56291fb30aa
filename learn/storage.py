"""Models and checkpoints as safetensors files: arrays and a JSON record, so that loading runs no code."""

import hashlib
import json
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import jax
import numpy as np
import safetensors
import safetensors.numpy

from qpmsim import InputError
from qpmsim.errors import decoding, within
from qpmsim.files.output import whole_file
from qpmsim.files.records import plain, refuse_newer, stamped

FORMAT_VERSION = 1

Arrays = dict[str, np.ndarray]


class OtherRunError(InputError):
    """A checkpoint that was made with other data or settings."""


def read_arrays(path: str | Path) -> tuple[Arrays, dict[str, str]]:
    if not Path(path).is_file():
        raise InputError(f"{path}: no such file")
    with decoding(path, "safetensors file"), safetensors.safe_open(path, "numpy") as file:
        return {name: file.get_tensor(name) for name in file.keys()}, file.metadata() or {}  # noqa: SIM118


def write_model(path: str | Path, record: Mapping[str, Any], arrays: Arrays, overwrite: bool = False) -> None:
    text = json.dumps(stamped(record, FORMAT_VERSION), default=plain)
    arrays = {name: np.asarray(each, order="C") for name, each in arrays.items()}
    with whole_file(Path(path), overwrite) as partial:
        partial.write_bytes(safetensors.numpy.save(arrays, {"qpmsim": text}))


def read_model(path: str | Path, *kinds: str) -> tuple[dict[str, Any], Arrays]:
    arrays, texts = read_arrays(path)
    if "qpmsim" not in texts:
        raise InputError(f"{path}: not a {kinds[0]} that qpmsim saved")
    record = json.loads(texts["qpmsim"])
    with within(path):
        refuse_newer(record, FORMAT_VERSION)
    if record["kind"] not in kinds:
        raise InputError(f"{path}: is a {record['kind']}, not a {kinds[0]}")
    return record, arrays


def named_leaves(tree: Any) -> Arrays:
    leaves = jax.tree.leaves_with_path(tree)
    return {jax.tree_util.keystr(path, simple=True, separator="."): np.asarray(leaf) for path, leaf in leaves}


def refilled(tree: Any, arrays: Arrays) -> Any:
    """The tree with the arrays of its leaves' names in their place."""

    def stored(path: Any, leaf: Any) -> np.ndarray:
        name = jax.tree_util.keystr(path, simple=True, separator=".")
        if name not in arrays or arrays[name].shape != leaf.shape:
            found = arrays[name].shape if name in arrays else "missing"
            raise InputError(f"the weights `{name}` must be {leaf.shape}, but are {found}")
        return arrays[name].astype(leaf.dtype)

    return jax.tree.map_with_path(stored, tree)


def fingerprint(*trees: Any) -> str:
    """Tells whether a checkpoint belongs to these data and settings."""
    digest = hashlib.sha256()
    for leaf in jax.tree.leaves(trees):
        digest.update(
            np.ascontiguousarray(leaf).data if hasattr(leaf, "shape") else re.sub(r" at 0x\w+", "", repr(leaf)).encode()
        )
    return digest.hexdigest()
