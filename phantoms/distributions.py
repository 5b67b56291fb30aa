"""Tables of settings in which any number can be a distribution."""

import dataclasses
import difflib
import zlib
from collections.abc import Mapping, Sequence
from typing import Any, Self

import jax
import jax.numpy as jnp
import jax.scipy.special
import numpy as np
import scipy.special

from qpmsim.checks import Value, refuse_unknown
from qpmsim.errors import InputError, within
from qpmsim.tracing import array_module, is_traced

KINDS = {
    "uniform": "[least, most]",
    "loguniform": "[least, most], both positive",
    "normal": "[mean, standard deviation]",
    "lognormal": "[median, standard deviation of the logarithm]",
    "choice": "a list of values",
    "quantiles": "an ascending list of evenly spaced quantiles, from the least to the most",
}
MAX_VARYING = 64
_TAIL = 0.00135
"""Normal distributions end at three standard deviations, so that every draw can be checked beforehand."""


@dataclasses.dataclass(frozen=True, eq=False)
class Distribution:
    kind: str
    numbers: np.ndarray
    """Its entries may be lists, which then move together."""

    @classmethod
    def parse(cls, name: str, kind: str, given: Any) -> Self:
        with within(f"`{name}`"):
            refuse_unknown([kind], KINDS, "distribution")
        try:
            numbers = np.array(given)
        except ValueError:
            numbers = np.array(None)  # a ragged list
        valid = numbers.dtype.kind in "biuf" and numbers.ndim > 0 and numbers.size > 0 and np.isfinite(numbers).all()
        if valid:
            numbers = numbers.astype(float)
            pair = len(numbers) == 2
            valid = {
                "uniform": pair,
                "loguniform": pair and (numbers > 0).all(),
                "normal": pair and (numbers[-1] >= 0).all(),
                "lognormal": pair and (numbers[0] > 0).all() and (numbers[-1] >= 0).all(),
                "choice": True,
                "quantiles": numbers.ndim == 1 and len(numbers) > 1 and (np.diff(numbers) >= 0).all(),
            }[kind]
        if not valid:
            raise InputError(f"`{name}`: `{kind}` takes {KINDS[kind]}, not {given!r}")
        return cls(kind, numbers)

    def at(self, share: Value) -> Value:
        """The value that this share of all draws lie below."""
        xp, first, last = array_module(share), self.numbers[0], self.numbers[-1]
        if self.kind in ("normal", "lognormal"):
            special = jax.scipy.special if is_traced(share) else scipy.special
            deviation = last * special.ndtri(_TAIL + share * (1 - 2 * _TAIL))
            return first + deviation if self.kind == "normal" else first * xp.exp(deviation)
        if self.kind == "choice":
            return xp.take(self.numbers, xp.minimum(share * len(self.numbers), len(self.numbers) - 1).astype(int), 0)
        if self.kind == "quantiles":
            return xp.interp(share, np.linspace(0, 1, len(self.numbers)), self.numbers)
        return first + share * (last - first) if self.kind == "uniform" else first * (last / first) ** share


class Varied:
    """A nested table with its distributions parsed. Each is known by its path, such as `camera.photons`."""

    def __init__(self, table: Mapping[str, Any]) -> None:
        found, self._structure = jax.tree.flatten_with_path(dict(table), is_leaf=is_distribution)
        self._leaves = {jax.tree_util.keystr(path, simple=True, separator="."): leaf for path, leaf in found}
        self.distributions = {
            name: Distribution.parse(name, *next(iter(leaf.items())))
            for name, leaf in self._leaves.items()
            if isinstance(leaf, dict)
        }
        if len(self.distributions) > MAX_VARYING:
            raise InputError(f"{len(self.distributions)} settings vary, past the limit of {MAX_VARYING}")

    def values_at(self, shares: Mapping[str, Value]) -> dict[str, Value]:
        return {name: distribution.at(shares[name]) for name, distribution in self.distributions.items()}

    def at(self, shares: Mapping[str, Value]) -> dict[str, Any]:
        """The table with each distribution at its share."""
        return jax.tree.unflatten(self._structure, (self._leaves | self.values_at(shares)).values())

    def extremes(self) -> list[dict[str, Any]]:
        """Tables that together hold the least and the most of every distribution, and every choice."""
        counts = [len(each.numbers) for each in self.distributions.values() if each.kind == "choice"]
        shares = np.linspace(0, 1, 2 * max(counts, default=1))
        return [self.at(dict.fromkeys(self.distributions, share)) for share in shares]


def is_distribution(node: Any) -> bool:
    """A table of one key that is a kind of distribution, or so like one that it must be a slip."""
    single = isinstance(node, dict) and len(node) == 1
    return single and bool(difflib.get_close_matches(str(next(iter(node))).lower(), KINDS, cutoff=0.8))


def draw_shares(key: jax.Array, names: Sequence[str], mixing: np.ndarray | None = None) -> dict[str, Value]:
    """A uniform draw for each name. It depends on the name alone, so changing one setting leaves the others' draws.

    `mixing` is the Cholesky factor of the first names' correlation.
    """
    # Padded to one size, so that every table shares the compiled draw.
    hashes, matrix = np.zeros(MAX_VARYING + 2, np.uint32), np.eye(MAX_VARYING + 2, dtype=np.float32)
    hashes[: len(names)] = [zlib.crc32(name.encode()) for name in names]
    if mixing is not None:
        matrix[: len(mixing), : len(mixing)] = mixing
    shares = _shares(key, hashes, matrix)
    shares = shares if is_traced(shares) else np.asarray(shares, float)
    return {name: shares[index] for index, name in enumerate(names)}


@jax.jit
def _shares(key: jax.Array, hashes: jax.Array, mixing: jax.Array) -> jax.Array:
    normals = jax.vmap(lambda name: jax.random.normal(jax.random.fold_in(key, name), (), jnp.float32))(hashes)
    return jax.scipy.special.ndtr((mixing * normals[None]).sum(axis=1))
