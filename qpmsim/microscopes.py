"""The two microscopes."""

import abc
import functools
from collections.abc import Callable
from typing import Any, ClassVar, Self, TypeVar

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Complex, Float

from qpmsim.camera import Camera
from qpmsim.checks import MICROMETRES, Number, Text, Value
from qpmsim.errors import InputError
from qpmsim.fastmath import phasor
from qpmsim.flaws import Flaws, InterferometerFlaws, Wobble
from qpmsim.flipping import FlippingModule
from qpmsim.optics import modes
from qpmsim.optics.layout import Layout, lay_out
from qpmsim.optics.plan import Needs, Plan, optical_needs, specimen_needs
from qpmsim.optics.pupil import Optics
from qpmsim.optics.render import Light, Sampling, render
from qpmsim.optics.zernike import parse_aberrations
from qpmsim.settings import Settings, setting
from qpmsim.specimens import FIELD_SHAPE, INDEX, Body, OplMap, Specimen
from qpmsim.tracing import array_module, is_plainly_zero, is_traced
from qpmsim.units import PIXEL_UM, WAVELENGTH_UM

Frames = Float[Array, "frame y x"]
T = TypeVar("T")

FIDELITY = Text(("thick", "fast", "thin"))


class Microscope(Settings):
    """The optics that both kinds share. `docs/microscopes.md` describes each setting."""

    kind: ClassVar[str]
    passes: ClassVar[int]

    wavelength_um: Value = setting(WAVELENGTH_UM)
    na: Value = setting(Number(0.005, 1.7))
    pixel_um: float = setting(PIXEL_UM, static=True)
    field_shape: tuple[int, int] = setting(FIELD_SHAPE, (256, 256), static=True)
    coherence: Value = setting(Number(0, 1, "it is the condenser's NA over the objective's"), 0.0)
    annulus: Value = setting(Number(0, 0.99, "it is the source's inner radius over its outer"), 0.0)
    bandwidth_um: Value = setting(Number(0, 5, MICROMETRES), 0.0)
    immersion_index: Value = setting(INDEX, 1.0)
    focus_um: Value = setting(Number(-1000, 1000, MICROMETRES), 0.0)
    aberrations_um: dict[str, Value] = eqx.field(default_factory=dict, metadata={"parse": parse_aberrations})
    tolerance: float = setting(Number(1e-3, 0.2, "it is a fraction: 1 % is 0.01"), 0.01, static=True)
    fidelity: str = setting(FIDELITY, "thick", static=True)
    camera: Camera | None = setting(Camera.parse, None)
    flaws: Flaws | None = setting(Flaws.parse, None)
    plan: Plan = eqx.field(default=Plan(), static=True, repr=False)
    guarded: bool = eqx.field(default=True, static=True, repr=False, kw_only=True)
    """A caller that has planned for each value may drop the check on traced ones: JAX stores no code with it."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if not is_traced(self.na, self.immersion_index) and self.na > self.immersion_index:
            raise InputError(
                f"`na` = {self.na:g} exceeds `immersion_index` = {self.immersion_index:g}; water is 1.33 and oil 1.515"
            )
        if not is_traced(self.bandwidth_um, self.wavelength_um) and self.bandwidth_um > self.wavelength_um / 2:
            raise InputError(f"`bandwidth_um` = {self.bandwidth_um:g} exceeds half of `wavelength_um`")
        self.plan = self.plan.covering(self._needs())

    @property
    @abc.abstractmethod
    def planes_um(self) -> Value:
        """The defocus of each distinct image, with `focus_um` added."""

    @property
    @abc.abstractmethod
    def frame_count(self) -> int:
        """How many ideal frames there are."""

    @property
    def exposures(self) -> int:
        """How many frames a recording has."""
        return self.frame_count

    @abc.abstractmethod
    def _ideal(self, light: Light) -> Frames: ...

    @abc.abstractmethod
    def _flawed(self, light: Light, lamp: Value, aperture_um: Value, wobble: Wobble) -> Frames:
        """The light on the sensor."""

    def image(self, specimen: Specimen) -> Frames:
        """The ideal frames: no flaws and no camera, and a mean of 1 where there is no specimen."""
        return self._run(_image, specimen)

    def record(self, specimen: Specimen, key: jax.Array) -> Frames:
        """What the instrument delivers: frames with its flaws, in its camera's counts if it has one."""
        frames, camera_key = self.on_sensor(specimen, key)
        return frames if self.camera is None else self.camera.expose(frames, camera_key)

    def on_sensor(self, specimen: Specimen, key: jax.Array) -> tuple[Frames, jax.Array]:
        """`record` up to the camera: the light, and the key that the camera would be given."""
        # Compiled in parts, so that another kind of specimen recompiles only the optics.
        sampling, wobble, camera_key = _chance(self, key)
        at_points = self.flaws is None and (self.camera is None or is_plainly_zero(self.camera.aperture))
        light = self._run(_sampled, specimen, None if at_points and is_traced(sampling) else sampling)
        return _on_sensor(self, light, wobble, sampling.aperture_um), camera_key

    def field(self, specimen: Specimen) -> Complex[Array, "plane y x"]:
        """The image field `⟨u⟩`, relative to that with no specimen and averaged over the source."""
        return self._run(_field, specimen)

    def planned_for(self, specimen: Specimen | None = None, **extremes: Any) -> Self:
        """This microscope, with a plan that also covers the specimen and the given values of settings."""
        plan = self.replace(**extremes).plan if extremes else self.plan
        if specimen is not None:
            plan = plan.covering(self._specimen_needs(self._framed(specimen), plan))
        return self.replace(plan=plan)

    @property
    def optics(self) -> Optics:
        return Optics(
            wavelength_um=self.wavelength_um,
            bandwidth_um=self.bandwidth_um,
            na=self.na,
            coherence=self.coherence,
            annulus=self.annulus,
            immersion_index=self.immersion_index,
            aberrations_um=self.aberrations_um,
            planes_um=self.planes_um,
            passes=self.passes,
        )

    def _render(
        self, specimen: Specimen, layout: Layout, tables: modes.Modes | None, sampling: Sampling | None = None
    ) -> Light:
        return render(self.optics, specimen, layout, tables, sampling, getattr(self, "visibility", 0.0))

    def _needs(self) -> Needs:
        shift_um = 0.0 if self.flaws is None else 1.0 + self.flaws.largest_shift_um(self.frame_count)
        return optical_needs(self.optics) | {"shift_um": shift_um}

    def _framed(self, specimen: Specimen) -> Specimen:
        if not isinstance(specimen, Specimen):
            raise InputError(f"a specimen is an OplMap, an IndexVolume or a Body, not {type(specimen).__name__}")
        if isinstance(specimen, Body):
            framed = specimen.replace(shape=self.field_shape) if specimen.shape is None else specimen
            specimen = framed.imaged_as(self.pixel_um)
        return specimen

    def _specimen_needs(self, specimen: Specimen, plan: Plan) -> Needs:
        return specimen_needs(specimen, self.optics, plan, self.pixel_um, self.fidelity == "thin")

    def _run(self, compute: Callable[..., T], specimen: Specimen, *extra: Sampling | None) -> T:
        specimen, optics, needs = self._framed(specimen), self.optics, self._needs()
        plan = self.plan.covering(needs)
        needs |= self._specimen_needs(specimen, plan)
        plan = plan.covering(needs)
        if self.fidelity == "thin" and not isinstance(specimen, OplMap):
            specimen = specimen.projected(self.pixel_um) if isinstance(specimen, Body) else specimen.projected()
        planes, fast = len(optics.planes_um), self.fidelity == "fast"
        layout = lay_out(plan, specimen, self.pixel_um, planes, self.passes, self.tolerance, fast)
        specimen = jax.tree.map(lambda leaf: jnp.asarray(leaf, float), specimen)
        result = compute(self, specimen, layout, modes.tabulate(optics, layout), *extra)
        return plan.guard(result, needs) if self.guarded else result


class ThroughFocus(Microscope):
    """A bright-field microscope in transmission that takes one frame at each of `defocus_um`."""

    kind: ClassVar[str] = "through-focus"
    passes: ClassVar[int] = 1

    defocus_um: Value = setting(Number(-1000, 1000, MICROMETRES, shape=(-1,)), kw_only=True)
    flipping: FlippingModule | None = setting(FlippingModule.parse, None)

    def __check_init__(self) -> None:
        if self.flipping is not None and self.frame_count != 2:
            raise InputError(f"[flipping] takes two planes, but `defocus_um` lists {self.frame_count}")
        if isinstance(self.flaws, InterferometerFlaws):
            raise InputError("a through-focus microscope takes Flaws, not InterferometerFlaws")

    @property
    def planes_um(self) -> Value:
        return array_module(self.defocus_um, self.focus_um).asarray(self.defocus_um) + self.focus_um

    @property
    def frame_count(self) -> int:
        return len(self.defocus_um)

    def _ideal(self, light: Light) -> Frames:
        return light.intensity

    def _flawed(self, light: Light, lamp: Value, aperture_um: Value, wobble: Wobble) -> Frames:
        frames = light.intensity * lamp
        return frames if self.flipping is None else self.flipping.join(frames, self.pixel_um)

    @property
    def exposures(self) -> int:
        return 1 if self.flipping is not None else self.frame_count


class PhaseShifting(Microscope):
    """An interferometer in reflection that takes one frame at each of the reference's `steps_deg`."""

    kind: ClassVar[str] = "phase-shifting"
    passes: ClassVar[int] = 2

    steps_deg: Value = setting(Number(-36000, 36000, shape=(-1,)), None)
    visibility: Value = setting(Number(0, 1), 1.0)
    flaws: InterferometerFlaws | None = setting(InterferometerFlaws.parse, None)  # pyright: ignore[reportIncompatibleVariableOverride]

    @property
    def planes_um(self) -> Value:
        return array_module(self.focus_um).reshape(self.focus_um, (1,))

    @property
    def frame_count(self) -> int:
        return 0 if self.steps_deg is None else len(self.steps_deg)

    def _interferograms(self, light: Light, steps_deg: jax.Array) -> Frames:
        fringes = light.field * phasor(-steps_deg / 360)[:, None, None]
        return (light.intensity + 1) / 2 + self.visibility * fringes.real

    def _ideal(self, light: Light) -> Frames:
        return self._interferograms(light, self.steps_deg)

    def _flawed(self, light: Light, lamp: Value, aperture_um: Value, wobble: Wobble) -> Frames:
        if self.flaws is None:
            return self._ideal(light)
        reference = self.flaws.reference(light.field.shape[1:], self.pixel_um, self.wavelength_um, aperture_um, wobble)
        light = light._replace(field=light.field * reference[None])
        return lamp * self._interferograms(light, self.flaws.steps_deg(self.steps_deg, wobble))


_compiled = functools.partial(jax.jit, static_argnames="layout")


@_compiled
def _field(scope: Microscope, specimen: Specimen, layout: Layout, tables: modes.Modes | None) -> jax.Array:
    return scope._render(specimen, layout, tables).field


@_compiled
def _image(scope: Microscope, specimen: Specimen, layout: Layout, tables: modes.Modes | None) -> Frames:
    _require_frames(scope)
    return scope._ideal(scope._render(specimen, layout, tables))


@_compiled
def _sampled(
    scope: Microscope, specimen: Specimen, layout: Layout, tables: modes.Modes | None, sampling: Sampling | None
) -> Light:
    return scope._render(specimen, layout, tables, sampling)


@jax.jit
def _chance(scope: Microscope, key: jax.Array) -> tuple[Sampling, Wobble, jax.Array]:
    _require_frames(scope)
    wobble_key, camera_key = jax.random.split(key)
    wobble = Wobble.draw(scope.exposures, wobble_key)
    shifts_um = jnp.zeros((1, 2)) if scope.flaws is None else scope.flaws.shifts_um(wobble)
    aperture_um = 0.0 if scope.camera is None else scope.camera.aperture * scope.pixel_um
    return Sampling(shifts_um, aperture_um), wobble, camera_key


@jax.jit
def _on_sensor(scope: Microscope, light: Light, wobble: Wobble, aperture_um: Value) -> Frames:
    lamp = 1.0 if scope.flaws is None else scope.flaws.illumination(light.intensity.shape[1:], wobble)
    return scope._flawed(light, lamp, aperture_um, wobble)


def _require_frames(scope: Microscope) -> None:
    if scope.frame_count == 0:
        raise InputError("`steps_deg` is needed to simulate frames")
