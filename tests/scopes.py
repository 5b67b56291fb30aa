"""Small microscopes and specimens. Tests that share their shapes also share compiled code."""

import numpy as np

import qpmsim
from benchmarks import truth

PIXEL_UM = 0.3
FIELD = (128, 128)
CELLS = truth.cells((63, 80), PIXEL_UM, 2, diameters_um=(7, 11), index_contrast=0.03)


def through_focus(**changes):
    usual = {"wavelength_um": 0.55, "na": 0.4, "pixel_um": PIXEL_UM, "coherence": 0.5, "defocus_um": [-3, 3]}
    return qpmsim.ThroughFocus(**usual | changes)


def phase_shifting(**changes):
    usual = {"wavelength_um": 0.625, "na": 0.45, "pixel_um": PIXEL_UM, "coherence": 0.3, "visibility": 0.8}
    return qpmsim.PhaseShifting(**usual | {"steps_deg": [0, 90, 180, 270]} | changes)


def thin(opl_um=CELLS, **options):
    return qpmsim.OplMap(opl_um, PIXEL_UM, **options)


def bump(shape, pixel_um=PIXEL_UM, height_um=0.2, sigma_um=2.0, centre_um=(0, 0)):
    y, x = ((np.arange(side) - side // 2) * pixel_um - at for side, at in zip(shape, centre_um, strict=True))
    return np.float32(height_um * np.exp(-(y[:, None] ** 2 + x**2) / (2 * sigma_um**2)))
