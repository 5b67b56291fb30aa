"""From a measured map to the specimen that would give it, so that imaging it again does not blur it twice."""

from collections.abc import Callable
from typing import Any

import numpy as np
import scipy

from phantoms.features import fine_detail
from phantoms.measured import MeasuredCell
from qpmsim import InputError, Microscope, OplMap, Plan, ThroughFocus, phase_per_um
from qpmsim.checks import Value
from qpmsim.optics.fourier import fast_length
from qpmsim.optics.plan import rung_above

SKIRT_UM = 2.0
"""How far beyond its mask a cell fades out. That keeps its blurred rim, and rounds the cut from a neighbour."""
BUMP_SCALE_UM = 2.0
ROUNDS = 16
DAMPING = 0.1
"""Detail that the optics pass at less than about the root of this is restored only in part."""


def from_measurement(measured: OplMap, mask: Value, scope: Microscope | None, **settings: Any) -> MeasuredCell:
    """The cell under `mask`, centred. `settings` are those of `MeasuredCell`.

    `scope` is the microscope that made the map, in focus. With None the map is taken as the specimen itself.
    """
    mask = np.asarray(mask) != 0
    opl_um, inside_um = cut_out(measured, mask)
    still = {name: settings[name] for name in ("index", "medium_index", "adherent") if name in settings}

    def as_cell(opl_um: np.ndarray) -> MeasuredCell:
        bumps_um = _bumps(opl_um, inside_um, measured.pixel_um)
        smooth_um, bumps_um, depth_um = np.array([opl_um - bumps_um, bumps_um, inside_um], np.float32)
        return MeasuredCell(smooth_um, bumps_um, depth_um, measured.pixel_um, **still)

    if scope is not None:
        scope = _in_focus(scope, measured.pixel_um, opl_um.shape)
        opl_um = _deblurred(opl_um, inside_um, noise_um(measured, mask), as_cell, scope)
    return as_cell(opl_um).replace(**settings)


def cut_out(measured: OplMap, mask: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A square about the cell's centroid: its OPL, and the distance inside its mask."""
    opl_um, pixel_um = np.asarray(measured.opl_um), measured.pixel_um
    if mask.shape != opl_um.shape:
        raise InputError(f"the mask is {mask.shape}, but the map {opl_um.shape}")
    if not mask.any() or opl_um[mask].sum() <= 0:
        raise InputError("the mask must cover a cell, whose OPL is positive")
    pixels = np.argwhere(mask)
    middle = np.round(pixels.mean(axis=0)).astype(int)
    # A few sizes only, so that cells share compiled code.
    reach = np.linalg.norm(pixels - middle, axis=1).max() + 1.5 * SKIRT_UM / pixel_um + 2
    side = fast_length(rung_above(2 * reach, 1.25))
    rows, columns = (np.arange(side) - side // 2 + at for at in middle)
    held = np.ix_(rows.clip(0, mask.shape[0] - 1), columns.clip(0, mask.shape[1] - 1))
    mask = mask[held] & (held[0] == rows[:, None]) & (held[1] == columns)
    inside, outside = (np.asarray(scipy.ndimage.distance_transform_edt(part)) for part in (mask, ~mask))
    inside_um = np.where(mask, inside - 0.5, 0.5 - outside) * pixel_um
    return opl_um[held] * fading(-inside_um / SKIRT_UM), inside_um


def fading(share: np.ndarray) -> np.ndarray:
    return np.cos(np.pi / 2 * share.clip(0, 1)) ** 2


def _bumps(opl_um: np.ndarray, inside_um: np.ndarray, pixel_um: float) -> np.ndarray:
    """The fine detail away from the rim, with no net mass."""
    detail_um = fine_detail(opl_um, BUMP_SCALE_UM / pixel_um)
    interior = fading(1.25 - inside_um / (1.5 * BUMP_SCALE_UM)) + 1e-12
    return interior * (detail_um - np.average(detail_um, weights=interior))


def _in_focus(scope: Microscope, pixel_um: float, shape: tuple[int, ...]) -> Microscope:
    one_plane = {"defocus_um": [0.0], "flipping": None} if isinstance(scope, ThroughFocus) else {}
    return scope.replace(pixel_um=pixel_um, field_shape=shape, flaws=None, plan=Plan(blur_um=0), **one_plane)


def noise_um(measured: OplMap, mask: np.ndarray) -> float:
    """The rms of the fine detail around the cell. A median leaves other cells out."""
    opl_um, reach = np.asarray(measured.opl_um), round(10 * BUMP_SCALE_UM / measured.pixel_um)
    near = tuple(slice(max(at.min() - reach, 0), at.max() + reach) for at in np.nonzero(mask))
    opl_um, around = opl_um[near], ~mask[near]
    if not around.any():
        return 0.0
    detail_um = opl_um - scipy.ndimage.gaussian_filter(opl_um, BUMP_SCALE_UM / measured.pixel_um)
    return 1.48 * float(np.median(abs(detail_um[around & (opl_um <= np.median(opl_um[around]))])))


def _deblurred(
    target_um: np.ndarray,
    inside_um: np.ndarray,
    noise_um: float,
    as_cell: Callable[[np.ndarray], MeasuredCell],
    scope: Microscope,
) -> np.ndarray:
    """Add what the specimen's image still lacks, through the inverse of the optics' linear part.

    It stops once the image is within the noise, which further rounds would only amplify.
    """
    radians_per_um = float(phase_per_um(scope.wavelength_um, scope.passes))
    speck_um = np.zeros_like(target_um)
    speck_um[len(speck_um) // 2, len(speck_um) // 2] = 0.01 / radians_per_um
    response = np.imag(scope.field(OplMap(speck_um, scope.pixel_um))[0]) / 0.01
    passed = np.fft.fft2(np.fft.ifftshift(response)).real
    inverse = (1 + DAMPING) * passed / (passed**2 + DAMPING)

    def shortfall(opl_um: np.ndarray) -> np.ndarray:
        """Weighted by the amplitude, and capped so that a fault in the map's unwrapping is not chased."""
        field = np.asarray(scope.field(as_cell(opl_um))[0])
        return np.imag(np.exp(1j * radians_per_um * target_um) * field.conj()).clip(-0.3, 0.3) / radians_per_um

    support = fading(-inside_um / SKIRT_UM - 0.5)
    opl_um, lacking_um, step = target_um, shortfall(target_um), 1.0
    for _ in range(ROUNDS):
        if np.sqrt(np.mean(lacking_um[inside_um > 0] ** 2)) < 0.8 * noise_um:
            break
        trial_um = opl_um + step * support * np.fft.ifft2(np.fft.fft2(lacking_um) * inverse).real
        still_lacking_um = shortfall(trial_um)
        if abs(still_lacking_um).sum() < abs(lacking_um).sum():
            opl_um, lacking_um = trial_um, still_lacking_um
        else:
            step /= 2
    return opl_um
