"""From a plan and a tolerance to sizes: padding, grids, and counts of waves, lines and slabs.

The scaling laws follow from the optics. Their constants were set against dense sums and Lorenz-Mie
theory, and `benchmarks/accuracy.py` measures the result.
"""

import dataclasses
import math

import numpy as np

from qpmsim.errors import InputError
from qpmsim.limits import MAX_SIDE_PX
from qpmsim.optics.fourier import Band, Shape, fast_length
from qpmsim.optics.plan import WATER_INDEX, Plan
from qpmsim.optics.source import FWHM_IN_SIGMAS, Source
from qpmsim.specimens import Body, IndexVolume, OplMap, Specimen, field_shape

MAX_SOURCE_WAVES = 30_000
MAX_LINES = 64
MAX_TABLE_ENTRIES = 2**24
MAX_SLAB_SAMPLES = 2**29


@dataclasses.dataclass(frozen=True)
class Table:
    """The square grid of frequencies on which coherent modes are tabulated."""

    step_per_um: float
    half_size: int

    @property
    def indices(self) -> np.ndarray:
        return np.arange(-self.half_size, self.half_size + 1)


@dataclasses.dataclass(frozen=True)
class Stack:
    """The grid on which light crosses a thick specimen."""

    slabs: int
    shape: Shape
    pitch_um: float


@dataclasses.dataclass(frozen=True)
class Layout:
    tolerance: float
    pixel_um: float
    field: Shape
    """The camera's pixels."""
    padded: Shape
    """Camera pixels in a period, which leaves room for all light that spreads beyond the field."""
    band: Band
    """The frequencies that a field can have."""
    intensity_band: Band
    source: Source
    lines: int
    oversampling: int
    table: Table | None
    """Set where coherent modes replace the sum over source waves."""
    stack: Stack | None
    """Set for thick specimens."""


def lay_out(
    plan: Plan, specimen: Specimen, pixel_um: float, planes: int, passes: int, tolerance: float, fast: bool
) -> Layout:
    if not (plan.cutoff_per_um and plan.medium_ray_slope and plan.ring_width):
        raise InputError("build the microscope from plain values, then put traced ones in with `replace`")
    thin = isinstance(specimen, OplMap)
    fast = fast and not thin
    strictness = 0.01 / tolerance / (4 if fast else 1)
    # Refocused to z = 0, light from the far faces of a thick specimen is this much out of focus.
    depth_blur_um = 0.0 if thin else passes * plan.depth_um / 2 * plan.medium_ray_slope
    blur_um = plan.blur_um + depth_blur_um

    field = field_shape(specimen, pixel_um)
    ringing_um = _ringing_um(plan, min(field) * pixel_um) * strictness ** (2 / 3)
    sides_um, overhang_um = _footprint_um(plan, specimen, pixel_um, blur_um + ringing_um / 2)
    margin_um = blur_um + ringing_um + plan.shift_um + overhang_um
    padded = fast_length(field[0] + margin_um / pixel_um), fast_length(field[1] + margin_um / pixel_um)
    period_um = padded[0] * pixel_um, padded[1] * pixel_um
    intensity_band = Band(period_um, 2 * plan.band_per_um / (1 + plan.coherence))

    oversampling = plan.oversampling(specimen.pixel_um) if not isinstance(specimen, Body) else 1
    samples = max(specimen.opl_um.shape) * oversampling if isinstance(specimen, OplMap) else 0
    _refuse_past(max(*field, samples // 2), MAX_SIDE_PX, "pixels a side", "the specimen's size and `pixel_um`")
    _refuse_past(max(*padded, *intensity_band.shape), 1.5 * MAX_SIDE_PX, "samples a side", "`pixel_um` and defocus")

    # Multislice is itself a few percent from the exact field, so fewer waves serve it.
    source = source_for(
        plan, plan.blur_um + depth_blur_um / 4, strictness if thin else strictness / 2.5, 8 if fast else 16
    )
    lines = max(1, _lines(plan, passes, tolerance) - fast)
    table = _table(plan, strictness, source.count, planes * lines) if thin else None
    stack = None if thin else _stack(plan, specimen, sides_um, oversampling, depth_blur_um, strictness)
    sampled_per_um = math.inf if stack is None else 0.5 / stack.pitch_um - 1 / min(period_um)  # Beyond lie aliases.
    band = Band(period_um, min(plan.band_per_um + 0.5 / min(period_um), sampled_per_um))
    return Layout(tolerance, pixel_um, field, padded, band, intensity_band, source, lines, oversampling, table, stack)


def _refuse_past(count: float, limit: float, what: str, suspects: str) -> None:
    if count > limit:
        raise InputError(f"this needs {count:,.0f} {what}, past the limit of {limit:,.0f}; check {suspects}")


def _footprint_um(plan: Plan, specimen: Specimen, pixel_um: float, reach_um: float) -> tuple[list[float], float]:
    """The sides of what is computed of a specimen, and how far that can lie beyond the field."""
    if not isinstance(specimen, Body):
        return [side * specimen.pixel_um for side in field_shape(specimen, specimen.pixel_um)], 0.0
    if specimen.fills_field:
        return [side * pixel_um + 2 * reach_um for side in field_shape(specimen, pixel_um)], 2 * reach_um
    return [plan.width_um] * 2, max(plan.width_um / 2 + plan.outside_um, 0)


def _ringing_um(plan: Plan, side_um: float) -> float:
    """How far light spreads beyond the geometric blur, because the pupil has a hard rim."""
    # A plane wave rings most, and what wraps around counts for more in a small field.
    coherent = (3 + 8 / (1 + (side_um * plan.cutoff_per_um / 30) ** 2)) / (1 + 100 * plan.coherence**2)
    halo = 20 * plan.coherence**12  # From source waves that graze the rim.
    return (2 + coherent + halo) / plan.cutoff_per_um


def source_for(plan: Plan, blur_um: float, strictness: float, fewest: int) -> Source:
    if plan.coherence == 0:
        return Source(1)
    # Neighbouring waves must cast overlapping images, and must sample the pupil's rim evenly.
    for_blur = 12 * (plan.coherence * plan.cutoff_per_um * blur_um) ** 2 * strictness
    for_rim = (48 + 300 * plan.coherence**2 + 700 * plan.coherence**8) * strictness
    count = 4 * math.ceil(max(fewest, math.hypot(for_blur, for_rim) * (2 + plan.ring_width) / 3) / 4)
    _refuse_past(count, MAX_SOURCE_WAVES, "source waves", "defocus, `coherence` and `tolerance`")
    return Source(count, plan.ring_width)


def _lines(plan: Plan, passes: int, tolerance: float) -> int:
    """The fewest Gauss-Hermite nodes that integrate the largest phase swing across the spectrum."""
    if plan.relative_bandwidth == 0:
        return 1
    turns = passes * plan.opl_um * plan.waves_per_um + plan.cutoff_per_um * plan.blur_um / 2
    swing = 2 * math.pi * turns * plan.relative_bandwidth / FWHM_IN_SIGMAS
    for count in range(2, MAX_LINES):
        if 2 * count * math.log(swing) + math.lgamma(count + 1) - math.lgamma(2 * count + 1) < math.log(tolerance):
            return count
    raise InputError("`bandwidth_um` is too wide for a specimen this thick or a defocus this large")


def _table(plan: Plan, strictness: float, points: int, images: int) -> Table | None:
    """Modes pay while their kernels are compact, which ends as the source nears the pupil's rim."""
    if not 0 < plan.coherence < 0.95:
        return None
    # A small source smooths the pupil's rim less, which leaves the kernels longer tails.
    tail_um = (3 + 0.7 / (plan.coherence + 0.05)) / plan.cutoff_per_um * strictness ** (2 / 3)
    step_per_um = 1 / (2 * (1.1 * plan.blur_um + tail_um))
    half_size = 2 * math.ceil(plan.band_per_um / step_per_um / 2 + 0.5)
    fits = (2 * half_size + 1) ** 2 * points * images <= MAX_TABLE_ENTRIES
    return Table(step_per_um, half_size) if fits else None


def _stack(
    plan: Plan,
    specimen: Body | IndexVolume,
    sides_um: list[float],
    oversampling: int,
    depth_blur_um: float,
    strictness: float,
) -> Stack:
    # Light bends by up to the critical angle at a rim, and that must be resolved whatever the NA.
    refracted_per_um = math.sqrt(2 * WATER_INDEX * plan.index_contrast) * plan.waves_per_um
    if isinstance(specimen, Body):
        pitch_um = 1 / (2 * (plan.band_per_um + refracted_per_um) * strictness**0.5)
        pitch_um = min(pitch_um, 1 / (2.6 * plan.cutoff_per_um))  # However loose the tolerance, the pupil must fit.
        depth_um = plan.depth_um
        spill_um = 0.7 * depth_blur_um  # A rounded body leaves the corners of its box free.
    else:
        pitch_um = specimen.pixel_um / oversampling
        depth_um = specimen.depth_um
        spill_um = 2 * depth_blur_um
    margin_um = (spill_um + 0.8 / plan.cutoff_per_um) * strictness**0.5
    height, width = (fast_length((side_um + margin_um) / pitch_um) for side_um in sides_um)
    # A slab acts as a plane, which holds while diffraction within it is a small part of a turn.
    lag_per_um = (plan.cutoff_per_um**2 + refracted_per_um**2) / (2 * WATER_INDEX * plan.waves_per_um)
    slabs = math.ceil(4.4 * depth_um * lag_per_um * strictness**0.5)
    _refuse_past(slabs * height * width, MAX_SLAB_SAMPLES, "slab samples", "the specimen's size and index")
    return Stack(slabs, (height, width), pitch_um)
