"""A cell as a specimen, deformed as a living one might be."""

import math

import numpy as np

import phantoms
from learn.cells import CellImage
from qpmsim import Microscope, OplMap

ROOM = 1.3
"""A field this much wider than a cell's maps holds it however it is deformed."""


def as_specimen(cell: CellImage, measured_with: Microscope | None) -> phantoms.MeasuredCell:
    """Centred in a field of its own. Its maps take few sizes, since each size is compiled for."""
    specimen = phantoms.from_measurement(
        OplMap(np.pad(cell.opl_um, 1), cell.pixel_um), np.pad(cell.mask, 1), measured_with
    )
    side = len(specimen.smooth_um)
    reach = np.linalg.norm(np.argwhere(specimen.depth_inside_um > -2) - side // 2, axis=1).max()
    wanted = 2 ** max(6, math.ceil(math.log2(2 * ROOM * reach)))

    def fitted(image: np.ndarray, beyond: float) -> np.ndarray:
        image = np.pad(image, wanted // 2, constant_values=beyond)
        return image[side // 2 :, side // 2 :][:wanted, :wanted]

    return specimen.replace(
        smooth_um=fitted(specimen.smooth_um, 0),
        bumps_um=fitted(specimen.bumps_um, 0),
        depth_inside_um=fitted(specimen.depth_inside_um, -3).clip(-3, None),
        shape=(wanted, wanted),
    )


def deformed(specimen: phantoms.MeasuredCell, strength: float, rng: np.random.Generator) -> phantoms.MeasuredCell:
    """It spreads or rounds up at constant mass, grows, stretches and bends, and is outlined a little differently."""
    spreading, growth, stretching, bending, bumps, outline = strength * np.clip(rng.standard_normal(6), -2, 2)
    filled = np.sqrt((specimen.depth_inside_um > 0).mean())
    return specimen.replace(
        rotation_deg=rng.uniform(0, 360),
        size=np.exp(0.06 * spreading + 0.03 * growth),
        mass=np.exp(0.09 * growth),
        stretch=np.exp(0.1 * stretching),
        warp=min(0.05 * abs(bending) * filled, 0.3),
        bump_gain=np.exp(0.1 * bumps),
        seed=float(rng.integers(2**24)),
        depth_inside_um=specimen.depth_inside_um
        + np.float32(
            min(0.2 * outline, 0.5) if outline > 0 else max(0.2 * outline, -specimen.depth_inside_um.max() / 4)
        ),
    )
