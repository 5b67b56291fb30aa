"""Bounds on the settings and the specimen. They fix every array size, so values within them share code."""

import dataclasses
import math
from typing import Any, Self, TypeVar

import equinox as eqx
import jax.numpy as jnp
import numpy as np

from qpmsim.checks import Value
from qpmsim.errors import InputError
from qpmsim.optics import zernike
from qpmsim.optics.pupil import Optics
from qpmsim.specimens import Body, OplMap, Specimen
from qpmsim.tracing import array_module, is_traced

Needs = dict[str, Value]
T = TypeVar("T")

WATER_INDEX = 1.33


def rung_above(need: float, rung: float) -> float:
    """The next power of `rung`, with a quarter rung to spare so that a small change never passes it."""
    if need < 0:
        return -(rung ** math.floor(math.log(-need, rung) - 0.25))
    return rung ** math.ceil(math.log(need, rung) + 0.25) if need else 0.0


def _bound(default: float, rung: float, about: str, most: float = math.inf) -> Any:
    """An upper bound that grows in factors of `rung`, so that similar microscopes get the same plan."""
    return dataclasses.field(default=default, metadata={"rung": rung, "about": about, "most": most})


@dataclasses.dataclass(frozen=True)
class Plan:
    """Upper bounds. The defaults cover cells, and a microscope raises them to cover its own settings."""

    cutoff_per_um: float = _bound(0.0, 1.08, "na / wavelength_um")
    waves_per_um: float = _bound(0.0, 1.15, "1 / wavelength_um")
    relative_bandwidth: float = _bound(0.0, 1.3, "bandwidth_um / wavelength_um")
    coherence: float = _bound(0.0, 1.12, "coherence", most=1.0)
    ring_width: float = _bound(0.0, 1.3, "1 - annulus", most=1.0)
    medium_ray_slope: float = _bound(0.0, 1.15, "na / medium_index")
    blur_um: float = _bound(4.1, 1.3, "the blur from defocus_um, focus_um and aberrations_um")
    shift_um: float = _bound(0.0, 1.5, "drift_um and vibration_um")
    opl_um: float = _bound(1.5, 1.5, "the specimen's peak OPL")
    steep_phase_per_um: float = _bound(0.0, 1.3, "the specimen's steepest OPL slope")
    width_um: float = _bound(24.0, 1.3, "the specimen's width")
    depth_um: float = _bound(24.0, 1.3, "the specimen's depth")
    index_contrast: float = _bound(0.06, 1.5, "the specimen's index contrast")
    outside_um: float = _bound(0.0, 2.0, "how far the specimen's centre lies outside the field")
    """Negative for a specimen that stays well inside, which then needs less padding."""

    @classmethod
    def tight(cls) -> Self:
        """A plan with nothing to spare, for `planned_for` to raise to just what is needed."""
        return cls(blur_um=0, opl_um=0, width_um=0, depth_um=0, index_contrast=0, outside_um=-math.inf)

    def covering(self, needs: Needs) -> Self:
        """This plan, with the bounds raised that plain values exceed. Traced needs are left to `guard`."""
        raised = {}
        for field in dataclasses.fields(self):
            need = needs.get(field.name, -math.inf)
            if not is_traced(need) and need > getattr(self, field.name):
                raised[field.name] = min(rung_above(need, field.metadata["rung"]), field.metadata["most"])
        return dataclasses.replace(self, **raised)

    def __or__(self, other: Self) -> Self:
        """The least plan that holds both."""
        return type(self)(**{name: max(bound, getattr(other, name)) for name, bound in vars(self).items()})

    def guard(self, result: T, needs: Needs) -> T:
        """`result`, made to raise when it is computed if a traced value exceeds its bound."""
        traced = [field for field in dataclasses.fields(self) if is_traced(needs.get(field.name))]
        if not traced:
            return result
        exceeded = jnp.stack([needs[field.name] > getattr(self, field.name) * (1 + 1e-6) for field in traced])
        messages = [
            f"a traced value is outside the plan: {field.metadata['about']} needs more than {field.name} = "
            f"{getattr(self, field.name):.3g}. Before tracing, call scope.planned_for(...) with the extreme case."
            for field in traced
        ]
        return eqx.branched_error_if(result, exceeded.any(), jnp.argmax(exceeded), messages)

    @property
    def band_per_um(self) -> float:
        """The finest detail that any source wave can scatter into the objective."""
        return (1 + self.coherence) * self.cutoff_per_um * (1 + self.relative_bandwidth)

    def oversampling(self, pixel_um: float) -> int:
        """How much finer a map must be sampled for its transmission not to alias into the band."""
        # The bounds have up to a fifth to spare, which must not refine a map whose true band fits.
        return math.ceil(pixel_um * max(2 * self.band_per_um / 1.2, self.band_per_um + self.steep_phase_per_um))


def _ray_slope(sine: Value) -> Value:
    """The marginal ray's tangent. Nearly grazing rays carry too little light to plan for."""
    sine = array_module(sine).minimum(sine, 0.95)
    return sine / (1 - sine**2) ** 0.5


def optical_needs(optics: Optics) -> Needs:
    defocus_blur_um = abs(optics.planes_um).max() * _ray_slope(optics.na / optics.immersion_index)
    return {
        "cutoff_per_um": optics.na / optics.wavelength_um,
        "waves_per_um": 1 / optics.wavelength_um,
        "relative_bandwidth": optics.bandwidth_um / optics.wavelength_um,
        "coherence": abs(optics.coherence),
        "ring_width": 1 - optics.annulus,
        "medium_ray_slope": _ray_slope(optics.na / WATER_INDEX),
        "blur_um": defocus_blur_um + zernike.steepest_slope_um(optics.aberrations_um) / optics.na,
    }


def specimen_needs(specimen: Specimen, optics: Optics, plan: Plan, pixel_um: float, thin: bool) -> Needs:
    """`thin` says that a thick specimen will be imaged as its projection."""
    xp = array_module(specimen)
    if isinstance(specimen, OplMap):
        opl_um = xp.asarray(specimen.opl_um)
        step_um = xp.maximum(_steepest_ramp(opl_um[::6]), _steepest_ramp(opl_um[:, ::6].T))
        steepest = step_um / specimen.pixel_um * optics.passes * plan.waves_per_um
        sampled = plan.oversampling(specimen.pixel_um) / specimen.pixel_um - plan.band_per_um
        # Slopes that this map's sampling already resolves ask nothing of the plan.
        needs = {"steep_phase_per_um": steepest * (steepest > sampled)}
        return needs | ({"opl_um": xp.abs(opl_um).max()} if plan.relative_bandwidth else {})

    width_um, depth_um, index_contrast = specimen.extent
    needs = {"opl_um": depth_um * index_contrast if plan.relative_bandwidth else 0.0}
    if thin:
        return needs
    if not is_traced(optics, specimen.medium_index) and optics.coherence * optics.na >= specimen.medium_index:
        raise InputError("`coherence` · `na` exceeds `medium_index`: such light cannot enter the specimen")
    needs |= {
        "medium_ray_slope": _ray_slope(optics.na / specimen.medium_index),
        "depth_um": depth_um,
        "index_contrast": index_contrast,
    }
    if isinstance(specimen, Body) and not specimen.fills_field:
        outside_um = (abs(specimen.centre_um) - np.asarray(specimen.shape) * pixel_um / 2).max()
        needs |= {"width_um": width_um, "outside_um": outside_um}
    return needs


def _steepest_ramp(rows: Value) -> Value:
    """The largest step that lasts three pixels along a row: a slope, not a rim or noise."""
    xp = array_module(rows)
    steps = xp.diff(rows, axis=1)
    first, second, third = steps[:, :-2], steps[:, 1:-1], steps[:, 2:]
    rising = xp.minimum(xp.minimum(first, second), third)
    falling = -xp.maximum(xp.maximum(first, second), third)
    return xp.maximum(rising, falling).max(initial=0.0)
