"""A microscope's settings from frames of a bead or a microlens array, and its noise from frames of nothing."""

import math
from pathlib import Path
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np

from phantoms import Phantom, Sphere
from qpmsim import Camera, InputError, Microscope, PhaseShifting, Plan, ThroughFocus, phase_per_um
from qpmsim.checks import Value
from qpmsim.files.toml import microscope_table, write_table
from recon.background import remove_background
from recon.calibration.estimate import Estimate
from recon.calibration.noise import PhaseNoise, common_pattern, fit_camera, phase_noise
from recon.calibration.optics import ABERRATIONS, fit_optics, spread_um
from recon.calibration.target import find_bead, find_plate
from recon.interferometry.fringes import fringe_field
from recon.interferometry.unwrapping import unwrap
from recon.pipeline import reconstruct
from recon.recording import as_light, count_step
from recon.result import Reconstruction
from recon.through_focus.planes import completed, separated


class Calibration(NamedTuple):
    microscope: Microscope
    estimates: dict[str, Estimate]
    """By the keys of a microscope file, with `defocus_scale` for the factor on `defocus_um`."""
    target: Phantom | None
    """As fitted, in the window that was used."""
    misfit: float | None
    noise: PhaseNoise | None

    @property
    def undetermined(self) -> list[str]:
        """What the data cannot fix. These keep the values that they had."""
        return [name for name, estimate in self.estimates.items() if math.isinf(estimate.error)]

    def save(self, path: str | Path, overwrite: bool = False) -> None:
        fixed = {name: each for name, each in self.estimates.items() if name not in self.undetermined}
        record: dict[str, Any] = {"undetermined": self.undetermined, "misfit": self.misfit}
        if self.noise is not None:
            record |= {f"phase_noise_{name}": value for name, value in self.noise._asdict().items()}
        record = {name: value for name, value in record.items() if value is not None}
        record["fitted"] = {name: float(each.value) for name, each in fixed.items()}
        record["uncertainty"] = {name: float(f"{each.error:.2g}") for name, each in fixed.items()}
        write_table(path, microscope_table(self.microscope) | {"calibration": record}, overwrite)


def calibrate(
    frames: Value, scope: Microscope, *, specimen: Phantom | None = None, empty: Value = None, dark: Value = None
) -> Calibration:
    """`frames` show `specimen`, by default a bead in water of unknown size and index; None fits only the camera,
    and so do frames that show nothing.

    `empty` is one or more recordings of nothing, as `(time, frame, y, x)`, and `dark` is frames without light.
    """
    if frames is None and empty is None:
        raise InputError("a calibration needs frames of a bead or of a known specimen, or --empty frames")
    if frames is not None:
        frames = np.asarray(frames)
        timed = frames if frames.ndim == 4 else frames[None]
        frames = timed[0]
        if specimen is None and empty is None and _shows_nothing(frames, scope):
            frames, empty = None, timed
    if dark is not None and empty is None:
        raise InputError("--dark frames give the camera's offset and read noise only together with --empty ones")
    estimates, target, misfit, noise, fitted = {}, None, None, None, scope
    if empty is not None:
        empty = np.asarray(empty)
        empty = empty.reshape(-1, *empty.shape[-3:]) if empty.ndim > 2 else empty[None, None]
        step = count_step(empty, scope.camera)
        empty, dark = (each if each is None or step == 1 else np.asarray(each) // step for each in (empty, dark))
    if dark is not None:
        camera = scope.camera or Camera(1.0)
        fitted = scope.replace(camera=camera.replace(offset_counts=max(float(np.mean(dark)), 0.0)))
    if frames is not None:
        fitted, estimates, target, misfit = _with_optics(frames, fitted, specimen, empty)
    if empty is not None:
        if isinstance(fitted, PhaseShifting) and fitted.steps_deg is None:
            raise InputError("`steps_deg` is missing, and empty frames alone cannot give the steps")
        of_camera = fit_camera(empty, fitted, None if dark is None else np.asarray(dark))
        values = {name: _rounded(each.value) for name, each in of_camera.items()}
        fitted = fitted.replace(camera=fitted.camera.replace(**values) if fitted.camera else Camera(**values))
        estimates |= {f"camera.{name}": each for name, each in of_camera.items()}
        noise = phase_noise(empty, fitted)
    return Calibration(fitted.replace(plan=Plan()), estimates, target, misfit, noise)


def _shows_nothing(frames: np.ndarray, scope: Microscope) -> bool:
    return bool(abs(_roughly(frames, scope, "any", common_pattern(frames, scope)).diagnostics["polarity"]) < 1)


def _roughly(frames: np.ndarray, scope: Microscope, sign: str, empty: np.ndarray | None = None) -> Reconstruction:
    return reconstruct(
        frames, scope, method="fit-steps" if isinstance(scope, PhaseShifting) else "tie-dct", sign=sign, empty=empty
    )


def _rounded(value: Value) -> Value:
    return np.vectorize(lambda each: float(f"{each:.5g}"))(value)[()]


def _with_optics(
    frames: Value, scope: Microscope, specimen: Phantom | None, empty: np.ndarray | None
) -> tuple[Microscope, dict[str, Estimate], Phantom, float]:
    light, is_bead = as_light(frames, scope), specimen is None or isinstance(specimen, Sphere)
    if isinstance(scope, ThroughFocus):
        flat = None if empty is None else as_light(empty.mean(axis=0), scope, "empty frames")
        planes, finite = separated(light, scope, flat)
        light = np.where(finite, completed(planes), np.nan)
    lighter = isinstance(specimen, Sphere) and specimen.index < specimen.medium_index
    found = _roughly(frames, scope, "negative" if lighter else "positive" if is_bead else "any")
    opl_um = np.asarray(found.opl_um) * (-1 if lighter else 1)
    if specimen is None or isinstance(specimen, Sphere):
        target, window = find_bead(opl_um, scope.pixel_um, spread_um(scope), specimen)
    else:
        target, window = find_plate(opl_um, scope.pixel_um, specimen)
    light, wavefront = np.asarray(light, float)[(slice(None), *window)], None
    if not np.isfinite(light).all():
        raise InputError("the frames have pixels that are NaN or infinite around the calibration object")
    rough_deg = np.asarray(found.diagnostics.get("steps_deg", []), float)
    if isinstance(scope, PhaseShifting):
        wavefront = _background_phase(light, rough_deg, target, scope)

    flat_scope = scope.replace(flipping=None) if isinstance(scope, ThroughFocus) else scope
    fit = fit_optics(light, flat_scope, target, specimen is not None, wavefront)
    estimates = {
        f"aberrations_um.{name}" if name in ABERRATIONS else name: each for name, each in fit.estimates.items()
    }
    if wavefront is not None:
        turns = np.round((rough_deg - rough_deg[0] - [step.value for step in fit.steps_deg]) / 360)
        for frame, step in list(enumerate(fit.steps_deg))[1:]:
            estimates[f"steps_deg.{frame}"] = step._replace(value=rough_deg[0] + step.value + 360 * turns[frame])
    return _changed(scope, estimates, rough_deg), estimates, fit.target, fit.misfit


def _changed(scope: Microscope, estimates: dict[str, Estimate], rough_deg: np.ndarray) -> Microscope:
    """A change within its error is not made: a plane wave, or optics without aberrations, is far faster to simulate."""
    values = {name: _rounded(each.value) for name, each in estimates.items()}
    changes = {"focus_um": values["focus_um"], "aberrations_um": dict(scope.aberrations_um)}
    if values["coherence"] - 2 * estimates["coherence"].error > (0.03 if scope.coherence == 0 else 0):
        changes["coherence"] = values["coherence"]
    for name in ABERRATIONS:
        key = f"aberrations_um.{name}"
        if abs(values[key] - scope.aberrations_um.get(name, 0)) > 3 * estimates[key].error:
            changes["aberrations_um"][name] = values[key]
    if isinstance(scope, ThroughFocus):
        return scope.replace(**changes, defocus_um=_rounded(scope.defocus_um * estimates["defocus_scale"].value))
    steps_deg = [rough_deg[0], *(values[f"steps_deg.{frame}"] for frame in range(1, len(rough_deg)))]
    flaws = scope.flaws and scope.flaws.replace(step_error=0.0)  # The steps now hold it.
    return scope.replace(**changes, steps_deg=steps_deg, visibility=values["visibility"], flaws=flaws)


def _background_phase(light: np.ndarray, steps_deg: np.ndarray, target: Phantom, scope: Microscope) -> np.ndarray:
    """The paraboloid between the fringes' phase and the target's own."""
    per_um = phase_per_um(scope.wavelength_um, scope.passes)
    field = np.asarray(fringe_field(jnp.asarray(light), steps_deg)) * np.exp(
        -1j * per_um * np.asarray(target.projected(scope.pixel_um).opl_um)
    )
    phase = unwrap(np.angle(field))
    return np.asarray(phase - remove_background(phase / per_um, scope.pixel_um) * per_um, float)
