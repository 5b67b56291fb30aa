"""Labelled cells in closed form, which take no compiling."""

import numpy as np

import learn
from learn.datasets import Sample

PIXEL_UM = 0.5
BUILDS = {"small": (9, 0.0), "large": (14, 0.0), "bumpy": (11.5, 0.12)}


def sphere(diameter_um, pixel_um=PIXEL_UM, bumps=0.0, contrast=0.025, seed=0, field_um=24, noise_um=0.0):
    """Its OPL and its mask. The bumps depend on the seed, and not on the pixels."""
    rng, side = np.random.default_rng(seed), round(field_um / pixel_um)
    y, x = (np.indices((side, side)) - (side - 1) / 2) * pixel_um
    chord_um = 2 * np.sqrt(np.maximum(diameter_um**2 / 4 - y**2 - x**2, 0))
    places = rng.uniform(-0.35, 0.35, (12, 2, 1, 1)) * diameter_um
    relief = np.exp(-((y - places[:, 0]) ** 2 + (x - places[:, 1]) ** 2) / (2 * 0.8**2)).sum(axis=0)
    opl_um = contrast * chord_um * (1 + bumps * relief) + noise_um * rng.standard_normal(y.shape)
    return opl_um.astype(np.float32), chord_um > 0


def maps(labels, each, pixel_um=PIXEL_UM, seed=0):
    """Label, OPL and mask of `each` cells a class."""
    rng = np.random.default_rng(seed)
    for label in labels * each:
        diameter_um, bumps = BUILDS[label]
        drawn = {"contrast": rng.normal(0.025, 0.001), "seed": rng.integers(2**31), "noise_um": 0.0005 / pixel_um}
        yield label, *sphere(rng.normal(diameter_um, 0.3), pixel_um, bumps, **drawn)


def dish(labels=tuple(BUILDS), each=12, pixel_um=PIXEL_UM, seed=0, origin="measured"):
    """Two cells of a class share a group."""
    return learn.CellSet.of(
        Sample(
            learn.CellImage(opl_um, mask, pixel_um), label, f"{seed} {label} {index // len(labels) // 2}", origin, ""
        )
        for index, (label, opl_um, mask) in enumerate(maps(labels, each, pixel_um, seed))
    )
