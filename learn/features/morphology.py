"""Measures of a cell's size, outline, profile and texture, on scales in micrometres.

They use only the pixels under the mask, and measure heights from the cell's own lowest part, so that neither the
background's texture nor its level reaches a classifier. Noise within the cell does. Turning or mirroring changes none.
"""

import numpy as np
import scipy

from learn.cells import CellImage, continued, remembered
from learn.features.resizing import at_pixel

TEXTURE_SCALES_UM = (0.5, 0.9, 1.6, 2.8, 5.0)
FINEST_PIXEL_UM = 0.25
"""No measure needs finer pixels, which only cost time."""
LEAST_UM = 0.003
"""Added before a logarithm, so that heights within the noise of zero do not stand out."""

Measures = dict[str, float]


@remembered
def morphology(cell: CellImage, pixel_um: float) -> np.ndarray:
    return np.array(list(named_measures(cell, pixel_um).values()), np.float32)


def named_measures(cell: CellImage, pixel_um: float) -> Measures:
    """Of the cell as pixels of this size would show it."""
    opl_um, mask = at_pixel(cell, pixel_um)
    box = scipy.ndimage.find_objects(mask.astype(np.uint8))[0]
    mask = np.pad(mask[box], 2)
    height_um = np.pad(opl_um[box], 2)
    height_um = continued(height_um - np.quantile(height_um[mask], 0.02), mask)
    inside_um = np.asarray(scipy.ndimage.distance_transform_edt(mask)) * pixel_um
    blurs = [scipy.ndimage.gaussian_filter(height_um, scale / pixel_um, truncate=3) for scale in TEXTURE_SCALES_UM]
    level = blurs[2] / max(blurs[2][mask].max(), LEAST_UM)
    return (
        _amounts(height_um[mask], pixel_um)
        | _spread(blurs[0][mask], pixel_um)
        | _outline(mask, inside_um, pixel_um)
        | _body(np.where(mask, level, 0), pixel_um)
        | _profile(height_um[mask], inside_um[mask], pixel_um)
        | _texture(height_um, blurs, level, inside_um, pixel_um)
    )


def _log(height_um: np.ndarray | np.floating | float) -> float:
    return float(np.log(np.maximum(height_um, 0) + LEAST_UM))


def _amounts(heights_um: np.ndarray, pixel_um: float) -> Measures:
    shares = (0.1, 0.25, 0.5, 0.75, 0.9, 1)
    mean_um, spread_um = heights_um.mean(), heights_um.std() + LEAST_UM
    return {
        "area": np.log(len(heights_um) * pixel_um**2),
        "mass": np.log(len(heights_um) * pixel_um**2) + _log(mean_um),
        "mean height": _log(mean_um),
        "spread of heights": np.log(spread_um) - _log(mean_um),
        "skew of heights": np.arcsinh(np.mean(((heights_um - mean_um) / spread_um) ** 3)),
    } | {f"height at {share:.0%}": _log(at) for share, at in zip(shares, np.quantile(heights_um, shares), strict=True)}


def _spread(heights_um: np.ndarray, pixel_um: float) -> Measures:
    """How much of the cell is thicker than each of some levels, which tells a lamella from a body."""
    measures = {}
    for level_nm in (10, 20, 40, 80, 160, 300):
        above = np.clip((1000 * heights_um / level_nm - 1) / 0.3 + 0.5, 0, 1)
        measures[f"share above {level_nm} nm"] = above.mean()
        measures[f"area above {level_nm} nm"] = np.log(above.sum() * pixel_um**2 + 20)
    return measures


def _moments(weights: np.ndarray) -> tuple[np.ndarray, float, float]:
    """The centroid, and the logarithms of the rms radius and of the long axis over the short."""
    places = np.array(np.nonzero(weights > 0), float)
    if not places.size:
        return np.array(weights.shape) / 2, 0.0, 0.0
    shares = weights[weights > 0] / weights[weights > 0].sum()
    centre = places @ shares
    places -= centre[:, None]
    short, long = np.linalg.eigvalsh((places * shares) @ places.T) + 1 / 12
    return centre, np.log(short + long) / 2, np.log(long / short) / 2


def _outline(mask: np.ndarray, inside_um: np.ndarray, pixel_um: float) -> Measures:
    area_px, edge = mask.sum(), np.argwhere(mask & (inside_um < 1.2 * pixel_um))
    hull = scipy.spatial.ConvexHull(
        np.concatenate([edge + step for step in ((0.5, 0), (-0.5, 0), (0, 0.5), (0, -0.5))])
    )
    radius_px = np.sqrt(area_px / np.pi)
    measures = {
        "elongation": np.sqrt(_moments(mask * 1.0)[2]),
        "hollows": np.log(max(1 - area_px / hull.volume, 0) + 0.02),
        "thickness of outline": np.log(inside_um.max() / pixel_um / radius_px),
    }
    for scale_um in (1.0, 3.0):
        soft = scipy.ndimage.gaussian_filter(mask * 1.0, scale_um / pixel_um, mode="constant", truncate=3)
        measures[f"spikes at {scale_um} µm"] = np.log((np.maximum(0.5 - soft, 0) * mask).sum() / radius_px + 0.01)
        measures[f"notches at {scale_um} µm"] = np.log((np.maximum(soft - 0.5, 0) * ~mask).sum() / radius_px + 0.01)
    return measures


def _body(level: np.ndarray, pixel_um: float) -> Measures:
    """Where the mass lies; `level` is the smoothed height over its peak."""
    middle, outer, _ = _moments((level != 0) * 1.0)
    centre, radius, elongation = _moments(level)
    measures = {
        "radius of mass": radius + np.log(pixel_um),
        "compactness of mass": radius - outer,
        "elongation of mass": np.sqrt(elongation),
        "offset of mass": np.sqrt(np.linalg.norm(centre - middle) / np.exp(outer)),
    }
    for share in (0.25, 0.5, 0.75):
        above = np.clip((level - share) * 10 + 0.5, 0, 1)
        measures[f"area above {share:.0%}"] = np.log((above.sum() + 1) * pixel_um**2)
        measures[f"share above {share:.0%}"] = above.sum() / (np.count_nonzero(level) + 1)
        measures[f"elongation above {share:.0%}"] = np.sqrt(_moments(above)[2])
    return measures


def _profile(heights_um: np.ndarray, inside_um: np.ndarray, pixel_um: float) -> Measures:
    """How the cell rises from its edge."""
    measures, mean = {}, _log(heights_um.mean())
    for depth in (0.1, 0.3, 0.55, 0.9):
        ring = np.exp(-(((inside_um / inside_um.max() - depth) / 0.15) ** 2))
        measures[f"height {depth:.0%} in"] = _log(np.average(heights_um, weights=ring)) - mean
    shares, rim_um = (0.25, 0.5, 0.9), heights_um[inside_um <= max(1.3, 1.5 * pixel_um)]
    return measures | {
        f"rim at {share:.0%}": _log(at) for share, at in zip(shares, np.quantile(rim_um, shares), strict=True)
    }


def _texture(
    height_um: np.ndarray, blurs: list[np.ndarray], level: np.ndarray, inside_um: np.ndarray, pixel_um: float
) -> Measures:
    """The detail between each scale and the next, in the thick part of the cell and in the thin."""
    mask = inside_um > 0
    clear = np.clip(inside_um[mask] / 1.5 - 0.7, 0.001, 1)
    thick = np.clip((level[mask] - 0.35) / 0.3, 0.001, 0.999)
    parts = {"core": clear * thick, "skirt": clear * (1 - thick)}
    weights = np.array([part / part.sum() for part in parts.values()])
    measures = {}
    for scale_um, finer, coarser in zip(TEXTURE_SCALES_UM, [height_um, *blurs], blurs, strict=False):
        detail_um = finer - coarser
        # Filtering again leaves out the cell's own curvature.
        detail_um = (detail_um - scipy.ndimage.gaussian_filter(detail_um, scale_um / pixel_um, truncate=3))[mask]
        down, across = np.gradient(coarser, pixel_um)
        slope = np.hypot(down, across)[mask]
        (yy, yx), xx = np.gradient(down, pixel_um), np.gradient(across, pixel_um, axis=1)
        bend, twist = (yy + xx)[mask], np.hypot(yy - xx, 2 * yx)[mask]
        rms_um = np.sqrt(weights @ detail_um**2) + 1e-5
        found = {
            "detail": np.log(rms_um),
            "spots": np.arcsinh(weights @ (detail_um**2 * detail_um) / rms_um**3),
            "evenness": weights @ abs(detail_um) / rms_um,
            "slope": np.log(weights @ slope + 1e-4),
            "ridges": np.log((weights @ twist + 1e-5) / (weights @ abs(bend) + 1e-5)),
        }
        for name, values in found.items():
            measures |= {f"{name} at {scale_um} µm, {part}": value for part, value in zip(parts, values, strict=True)}
    return measures
