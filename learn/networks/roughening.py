"""What a cell in a dish has and a phantom lacks: a lamella, an uneven outline, mottling, neighbours and noise."""

import numpy as np
import scipy

from learn.cells import CellImage, crops


def roughened(cell: CellImage, rng: np.random.Generator) -> CellImage:
    radius_px, pixel_um = cell.diameter_um / 2 / cell.pixel_um, cell.pixel_um
    opl_um, mask = (np.pad(image, round(0.6 * radius_px) + 2) for image in (cell.opl_um, cell.mask))
    places = np.indices(mask.shape, np.float32)

    def swell(scale_px: float) -> np.ndarray:
        """A smooth random field of unit variance."""
        white = scipy.fft.rfft2(rng.standard_normal(mask.shape, np.float32))
        field = scipy.fft.irfft2(scipy.ndimage.fourier_gaussian(white, scale_px, mask.shape[1]), mask.shape)
        return field / field.std()  # pyright: ignore[reportAttributeAccessIssue]

    bent = places + rng.uniform(0, 0.13) * radius_px * np.array([swell(0.5 * radius_px) for _ in range(2)])
    opl_um, mask = scipy.ndimage.map_coordinates(opl_um, bent), scipy.ndimage.map_coordinates(mask, bent, order=0)
    outside_px = np.asarray(scipy.ndimage.distance_transform_edt(~mask))
    reach_px = rng.uniform(0, 0.7) ** 2 * radius_px * np.exp(0.7 * swell(0.5 * radius_px) + 0.2 * swell(1 / pixel_um))
    lamella = np.clip(reach_px + 1 - outside_px, 0, 1) * (1 - 0.5 * np.minimum(outside_px / (reach_px + 1), 1))
    opl_um = np.hypot(opl_um, rng.uniform(0.005, 0.035) * scipy.ndimage.gaussian_filter(lamella, 0.7))
    mask = outside_px <= reach_px + rng.uniform(0, 1.2) / pixel_um

    spots = np.maximum(swell(rng.uniform(0.4, 1.2) / pixel_um) - rng.uniform(0.5, 2), 0)
    opl_um += opl_um * rng.uniform(0, 0.06) * swell(rng.uniform(0.6, 2.5) / pixel_um)
    opl_um += np.sqrt(opl_um * opl_um.max()) * rng.uniform(0, 0.4) ** 2 * spots
    opl_um += rng.uniform(0.0003, 0.003) * swell(rng.uniform(0.2, 0.8))

    offsets = places - np.argwhere(mask).mean(axis=0)[:, None, None]
    for angle in rng.uniform(0, 2 * np.pi, rng.choice(4, p=[0.45, 0.3, 0.15, 0.1])):
        mask &= offsets[0] * np.sin(angle) + offsets[1] * np.cos(angle) < radius_px * rng.uniform(0.3, 1.1)
    return next(crops(opl_um, pixel_um, mask.astype(int), None), cell)
