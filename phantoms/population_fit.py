"""A population of `Cell`s that matches a set of measured cells."""

import math
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import jax
import numpy as np
import scipy

from phantoms.anatomy import fullness
from phantoms.cell import Cell
from phantoms.features import Features, measure, measure_field
from phantoms.population import Population
from qpmsim import InputError
from qpmsim.checks import refuse_unknown
from qpmsim.files.manifest import read_manifest
from qpmsim.files.maps import load_mask, one_map, open_maps
from qpmsim.resample import blurred
from qpmsim.units import MEDIUM_INDEX, REFRACTIVE_INCREMENT_UM3_PER_PG

MIN_CELLS, MAX_CELLS = 8, 400
ROUNDS = 7
QUANTILES = 41
ASSUMED = {"index": 1.365, "nucleus_contrast": -0.002, "nucleoli": 3, "droplets": 12}
"""A map cannot tell index from thickness, and six measures cannot tell one organelle from another."""
_LEEWAY = np.array(Features(1.3, 1.3, 1.5, 1.5, 30, 4))
"""The factor by which an aim may stray from its feature, which some cells' twins cannot reach."""
_SPREADS = np.linspace(-0.15, 1, 200)
_FULLNESS = np.array([fullness(spread) for spread in _SPREADS])


def measure_manifest(
    manifest: str | Path,
    *,
    label: str | None = None,
    groups: Sequence[str] | None = None,
    segment: Callable[[np.ndarray], Any] | None = None,
    opening: Callable[..., Any] = open_maps,
    **reading: Any,
) -> tuple[list[Features], float]:
    """The features of the cells in the rows of that label and those groups, and the maps' pixel size.

    `segment` turns a map without a mask into one; `reading` holds the options of `qpmsim.load_map`, for `opening`.
    """
    entries = read_manifest(manifest)
    labels = list(dict.fromkeys(entry.label for entry in entries))
    if label is None and len(labels) > 1:
        raise InputError(f"{manifest}: holds several labels; choose one of {', '.join(labels)} with --label")
    refuse_unknown([labels[0] if label is None else label], labels, "label")
    refuse_unknown(groups or [], (entry.group for entry in entries), "group")
    features, pixels_um = [], []
    for entry in entries:
        if label in (None, entry.label) and (groups is None or entry.group in groups):
            with opening(entry.path, **reading) as maps:
                field, numbers = (
                    one_map(maps),
                    entry.mask and load_mask(entry.mask, maps.shape, entry.path, **reading),
                )
            if numbers is None:
                if segment is None:
                    raise InputError(f"{entry.path}: has no mask; pass `segment`, such as recon.segment")
                numbers = scipy.ndimage.label(scipy.ndimage.binary_fill_holes(np.asarray(segment(field.opl_um))))[0]  # pyright: ignore[reportIndexIssue]
            features += measure_field(np.asarray(field.opl_um), numbers, field.pixel_um)
            pixels_um.append(field.pixel_um)
    if len(features) < MIN_CELLS:
        raise InputError(f"{manifest}: {len(features)} whole cells of positive OPL were found; a fit needs {MIN_CELLS}")
    return features, float(np.median(pixels_um))


def fit_population(manifest: str | Path, *, blur_um: float | None = None, **options: Any) -> Population:
    """Find for each measured cell a phantom with its features, and join their settings in a Gaussian copula.

    `blur_um` is the standard deviation of the blur in the maps, by default half a pixel.
    `options` are those of `measure_manifest`.
    """
    features, pixel_um = measure_manifest(manifest, **options)
    chosen = [features[index] for index in np.random.default_rng(0).permutation(len(features))[:MAX_CELLS]]
    twins = [twin(cell, pixel_um, blur_um, seed) for seed, cell in enumerate(chosen)]
    return population_of(twins, options.get("label") or "")


def population_of(twins: Sequence[dict[str, float]], label: str) -> Population:
    """The population that the settings of two or more phantoms are a sample of."""
    columns = {name: np.array([each[name] for each in twins]) for name in twins[0]}

    scores = scipy.special.ndtri((scipy.stats.rankdata(list(columns.values()), axis=1) - 0.5) / len(twins))
    covariance = np.cov(scores) + 0.01 * np.eye(len(scores))  # A setting can be the same in every cell.
    matrix = covariance / np.sqrt(np.outer(np.diag(covariance), np.diag(covariance)))
    # The outermost percent is left out: it is mostly merged or broken masks, and would set every plan's size.
    levels = np.linspace(0.005, 0.995, QUANTILES)
    table: dict[str, Any] = {"kind": "cell", "label": label, **ASSUMED}
    table |= {name: {"quantiles": np.quantile(values, levels).round(5).tolist()} for name, values in columns.items()}
    table |= {"rotation_deg": {"uniform": [0, 360]}, "nucleus_offset": {"uniform": [0, 1]}}
    return Population(table | {"correlation": {"of": list(columns), "matrix": matrix.round(4).tolist()}}, label)


def as_measured(cell: Cell, pixel_um: float, blur_um: float | None = None) -> Features:
    """The features of a phantom's blurred OPL under its true mask."""
    side = 2 ** max(6, math.ceil(math.log2(cell.extent.width_um / pixel_um + 8)))
    sigma_px = 0.5 if blur_um is None else blur_um / pixel_um
    opl_um, mask = _blurred_truth(cell.replace(shape=(side, side), label=""), pixel_um, sigma_px)
    return measure(np.asarray(opl_um), np.asarray(mask), pixel_um)


@jax.jit(static_argnames="pixel_um")
def _blurred_truth(cell: Cell, pixel_um: float, sigma_px: float) -> tuple[jax.Array, jax.Array]:
    truth = cell.truth(pixel_um)
    return blurred(truth.opl_um, sigma_px**2), truth.masks["cell"]


def twin(wanted: Features, pixel_um: float, blur_um: float | None, seed: int) -> dict[str, float]:
    """Aim a first guess at the features, then correct the aim by each ratio of wanted to found."""
    goal = _scales(wanted)
    aim = goal.copy()
    for _ in range(ROUNDS):
        cell = Cell(**_guess(*aim), **ASSUMED, seed=seed, rotation_deg=137.5 * seed % 360)
        aim *= np.clip(goal / _scales(as_measured(cell, pixel_um, blur_um)), 0.5, 2) ** 0.8
        aim = np.clip(aim, goal / _LEEWAY, goal * _LEEWAY)
    return _guess(*aim)


def _scales(features: Features) -> np.ndarray:
    """The features as positive numbers that each grow with one setting."""
    return np.maximum([*features._replace(eccentricity=(1 - features.eccentricity**2) ** -0.5)], 1e-6)


def _guess(
    area_um2: float, mass_pg: float, peak_um: float, elongation: float, texture_um: float, fineness: float
) -> dict[str, float]:
    contrast = ASSUMED["index"] - MEDIUM_INDEX
    volume_um3 = mass_pg * REFRACTIVE_INCREMENT_UM3_PER_PG / contrast
    # Where no shape gives both, the mass is met before the peak.
    filled = np.clip(1.5 * volume_um3 * contrast / (area_um2 * peak_um), _FULLNESS[-1], _FULLNESS[0])
    spread = np.interp(-filled, -_FULLNESS, _SPREADS)
    sphere_um = np.cbrt(6 * volume_um3 / math.pi)
    return {
        "diameter_um": np.clip(2 * math.sqrt(area_um2 / math.pi), 1, 200),
        "height_um": np.clip(1.5 * volume_um3 / (area_um2 * filled), 0.1, 200),
        "elongation": np.clip(elongation, 1, 10),
        "spread": spread,
        "ruffle": np.clip(0.12 + 0.5 * spread, 0.1, 0.4),
        "bump_height": np.clip(6 * texture_um / (contrast * sphere_um), 0, 0.3),
        "bump_width": np.clip(0.5 / (fineness * sphere_um), 0.03, 0.12),
    }
