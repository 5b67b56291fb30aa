"""A microscope's settings, fitted to frames of a known object through the simulator itself."""

import math
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import numpy as np
import scipy

from phantoms import Phantom, Sphere
from qpmsim import InputError, Microscope, PhaseShifting, Plan, ThroughFocus
from qpmsim.threads import CORES
from recon.calibration.estimate import Estimate

ABERRATIONS = ("astigmatism_0", "astigmatism_45", "coma_x", "coma_y", "spherical")
WAVEFRONT_TERMS = 5
WORST_MISFIT = 0.35
"""The share of the object's contrast beyond which the model is not describing it."""


class Unknown(NamedTuple):
    start: float
    doubt: float
    """The standard deviation of the prior, which keeps what the frames cannot fix where it was."""
    nudge: float
    """For finite differences, which reuse the compiled simulator."""
    least: float = -math.inf
    most: float = math.inf


class OpticsFit(NamedTuple):
    estimates: dict[str, Estimate]
    """Of the microscope's settings."""
    steps_deg: list[Estimate]
    """From the first, within half a turn; none through focus."""
    target: Phantom
    misfit: float
    """The rms residual beyond the noise, over the object's rms contrast."""


def spread_um(scope: Microscope) -> float:
    """How far the light from a point spreads, in the plane that is farthest from focus."""
    return float(abs(scope.planes_um).max() * scope.na / scope.immersion_index + 2 * scope.wavelength_um / scope.na)


def fit_optics(
    light: np.ndarray, scope: Microscope, target: Phantom, known: bool, wavefront: np.ndarray | None
) -> OpticsFit:
    """`wavefront` is the background's phase in interferograms. A bead's index is fitted unless it is `known`."""
    model = _Model(light / light.mean(), scope, target, known, wavefront)
    geometry = [name for name in model.unknowns if name not in (*ABERRATIONS, "coherence")]
    values = {name: unknown.start for name, unknown in model.unknowns.items()}
    # The rings around a bead repeat with defocus, so the search starts from the best of a coarse grid.
    values = min(model.starts(values), key=lambda start: np.sum(model.residuals(start, "fast", 0.7) ** 2))
    for blur_um in (1.5, 0.5):
        values = model.descend(values, geometry, "fast", blur_um, 8)[0]
    values = model.descend(values, list(values), "fast", 0.0, 10)[0]
    values, errors = model.descend(values, list(values), "thick", 0.0, 4)
    if (misfit := model.misfit(values)) > WORST_MISFIT:
        raise InputError(
            f"a {target.kind} leaves {misfit:.0%} of the frames' contrast unexplained; "
            "check --specimen and the microscope file"
        )
    estimates = {
        name: Estimate(values[name], errors[name]) if errors[name] < 0.5 * unknown.doubt else Estimate(unknown.start)
        for name, unknown in model.unknowns.items()
        if name in ("focus_um", "coherence", "defocus_scale", *ABERRATIONS)
    }
    steps_deg = []
    if wavefront is not None:
        steps_deg, estimates["visibility"] = model.fringe_estimates(values)
    return OpticsFit(estimates, steps_deg, model.placed(values), misfit)


class _Model:
    def __init__(
        self, light: np.ndarray, scope: Microscope, target: Phantom, known: bool, wavefront: np.ndarray | None
    ) -> None:
        # A plate goes on past the window, but the simulator's ends there, so the rim is left out.
        rim = (
            0
            if isinstance(target, Sphere)
            else min(math.ceil(1.3 * spread_um(scope) / scope.pixel_um), min(light.shape[1:]) // 4)
        )
        self.inside = np.s_[..., rim : light.shape[1] - rim, rim : light.shape[2] - rim]
        self.light, self.target = light[self.inside], target
        self.wavefront = None if wavefront is None else wavefront[self.inside]
        self.scope = scope.replace(camera=None, flaws=None, plan=Plan())
        if isinstance(self.scope, PhaseShifting):
            self.scope = self.scope.replace(steps_deg=[0, 90, 180], visibility=1.0)
        self.unknowns = _unknowns(scope, target, known)
        y, x = np.meshgrid(*(np.linspace(-1, 1, side) for side in self.light.shape[1:]), indexing="ij")
        self.terms = np.stack([y, x, y * y, y * x, x * x])
        self._plan = Plan.tight()

    def placed(self, values: dict[str, float]) -> Phantom:
        own = {name: values[name] for name in ("diameter_um", "index", "rotation_deg") if name in values}
        return self.target.replace(centre_um=(values["y_um"], values["x_um"]), **own)

    def _scope(self, values: dict[str, float], fidelity: str) -> Microscope:
        changes: dict[str, Any] = {name: values[name] for name in ("focus_um", "coherence")}
        changes["aberrations_um"] = self.scope.aberrations_um | {name: values[name] for name in ABERRATIONS}
        if isinstance(self.scope, ThroughFocus):
            changes["defocus_um"] = self.scope.defocus_um * values["defocus_scale"]
        return self.scope.replace(**changes, fidelity=fidelity, plan=self._plan)

    def _cover(self, values: dict[str, float]) -> None:
        """Plan for a margin around these values, so that small steps from them do not compile anew."""
        if self._scope(values, "thick").planned_for(self.placed(values)).plan == self._plan:
            return
        wider = {name: min(values[name] + 6 * unknown.nudge, unknown.most) for name, unknown in self.unknowns.items()}
        wider |= {"coherence": min(1.0, 1.2 * values["coherence"] + 0.1), "focus_um": abs(values["focus_um"]) + 1.5}
        wider |= {name: abs(values[name]) + 0.01 for name in ABERRATIONS} | {
            "defocus_scale": 1.25 * values.get("defocus_scale", 1)
        }
        for each in (wider, values):
            self._plan = self._scope(each, "thick").planned_for(self.placed(each)).plan

    def starts(self, values: dict[str, float]) -> list[dict[str, float]]:
        depth_um = self.scope.wavelength_um / self.scope.na**2
        return [values | {"focus_um": values["focus_um"] + shift * depth_um} for shift in (-1, -0.5, 0, 0.5, 1)]

    def _design(self, values: dict[str, float], fidelity: str) -> np.ndarray:
        """`(frame, term, y, x)`: images that each frame is a mixture of. The mixture holds its gain and step."""
        self._cover(values)
        frames = np.asarray(self._scope(values, fidelity).image(self.placed(values)), float)[self.inside]
        if self.wavefront is None:
            return frames[:, None] * np.concatenate([np.ones_like(self.terms[:1]), self.terms])[None]
        mean = (frames[0] + frames[2]) / 2
        tilt = np.tensordot([values[f"wavefront_{term}"] for term in range(WAVEFRONT_TERMS)], self.terms, 1)
        fringes = (frames[0] - mean + 1j * (frames[1] - mean)) * np.exp(1j * (self.wavefront + tilt))
        return np.broadcast_to([mean, fringes.real, fringes.imag], (len(self.light), 3, *mean.shape))

    def _mixed(self, values: dict[str, float], fidelity: str) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each frame's mixture, the inverse of its normal matrix, and the residuals."""
        design = self._design(values, fidelity).reshape(len(self.light), -1, self.light[0].size)
        inverse = np.linalg.pinv(design @ design.mT)
        mixtures = inverse @ design @ self.light.reshape(len(self.light), -1, 1)
        return mixtures[..., 0], inverse, (mixtures.mT @ design).reshape(self.light.shape) - self.light

    def residuals(self, values: dict[str, float], fidelity: str, blur_um: float) -> np.ndarray:
        sigma_px = blur_um / self.scope.pixel_um
        return scipy.ndimage.gaussian_filter(self._mixed(values, fidelity)[2], (0, sigma_px, sigma_px))

    def misfit(self, values: dict[str, float]) -> float:
        residuals = self.residuals(values, "thick", 0.0)
        contrast = self.light.var(axis=(1, 2)).mean()
        if self.wavefront is not None:
            contrast = min(
                contrast,
                np.var(
                    self._design(values, "thick")[0, 1:] - [np.cos(self.wavefront), np.sin(self.wavefront)], axis=(1, 2)
                ).mean(),
            )
        return math.sqrt(_beyond_noise(residuals) / max(contrast, 1e-12))

    def descend(
        self, values: dict[str, float], free: list[str], fidelity: str, blur_um: float, steps: int
    ) -> tuple[dict[str, float], dict[str, float]]:
        """Levenberg-Marquardt, with slopes from the fast model whatever the fidelity. Also gives the errors."""
        start, doubt, nudge, least, most = np.array([self.unknowns[name] for name in free]).T

        def left_at(point: np.ndarray, fidelity: str) -> np.ndarray:
            return self.residuals(values | dict(zip(free, point, strict=True)), fidelity, blur_um)

        point = np.array([values[name] for name in free])
        left, damping, slopes = left_at(point, fidelity), 1e-3, np.empty(0)
        for _ in range(steps):
            nudges = np.where(point + nudge > most, -nudge, nudge)
            with ThreadPoolExecutor(CORES) as pool:
                here, *beside = pool.map(lambda at: left_at(at, "fast").ravel(), [point, *(point + np.diag(nudges))])
            slopes, variance = (beside - here) / nudges[:, None], 10 * np.mean(left**2) + 1e-12
            normal = slopes @ slopes.T / variance + np.diag(doubt**-2)
            pull = slopes @ left.ravel() / variance + (point - start) / doubt**2

            def cost(point: np.ndarray, left: np.ndarray, variance: Any = variance) -> float:
                return np.sum(left**2) / variance + np.sum(((point - start) / doubt) ** 2)

            gain = 0.0
            for _ in range(4):
                step = np.linalg.solve(normal + damping * np.diag(np.diag(normal)), -pull)
                trial = np.clip(point + step / max(1, *(abs(step) / doubt)), least, most)
                if (gain := cost(point, left) - cost(trial, trial_left := left_at(trial, fidelity))) > 0:
                    point, left, damping = trial, trial_left, damping / 5
                    break
                damping = max(10 * damping, 0.01)
            if gain < 2e-4 * cost(point, left):
                break
        # What the model leaves beyond the noise may lie partly along any unknown: a quarter of it is allowed for.
        variance = _effective_variance(left) + _beyond_noise(left) * left.size / 4
        errors = np.sqrt(np.diag(np.linalg.inv(slopes @ slopes.T / variance + np.diag(doubt**-2))))
        return values | dict(zip(free, point, strict=True)), dict(zip(free, errors, strict=True))

    def fringe_estimates(self, values: dict[str, float]) -> tuple[list[Estimate], Estimate]:
        """Each step from the first, and the visibility."""
        mixtures, inverse, left = self._mixed(values, "thick")
        fringes = mixtures[:, 1] + 1j * mixtures[:, 2]
        errors = np.sqrt(_effective_variance(left) * (inverse[:, 1, 1] + inverse[:, 2, 2]) / 2) / abs(fringes)
        steps = np.degrees([np.angle(fringes / fringes[0]), np.hypot(errors, errors[0])])
        visibilities = abs(fringes) / mixtures[:, 0]
        visibility = Estimate(
            min(visibilities.mean(), 1.0), max(visibilities.std(), errors.mean()) / len(errors) ** 0.5
        )
        return [Estimate(*step) for step in steps.T], visibility


def _local_squares(residuals: np.ndarray) -> np.ndarray:
    return scipy.ndimage.uniform_filter((residuals**2).mean(axis=0), 7)


def _beyond_noise(residuals: np.ndarray) -> float:
    """The mean square that is not spread evenly over the field, as noise is."""
    squares = _local_squares(residuals)
    return max(squares.mean() - 1.15 * float(np.median(squares)), 0.0)


def _effective_variance(residuals: np.ndarray) -> float:
    """That of white noise which would mislead as much. What a model leaves is alike over many pixels, and lies
    where the object is, which is also where the information is."""
    power = abs(scipy.fft.rfft2(residuals)) ** 2 / residuals[0].size
    smooth = scipy.ndimage.uniform_filter(power.mean(axis=0), 5, mode="wrap")
    squares = _local_squares(residuals)
    return float((smooth**2).sum() / smooth.sum() * (squares**2).mean() / squares.mean() ** 2) + 1e-12


def _unknowns(scope: Microscope, target: Phantom, known: bool) -> dict[str, Unknown]:
    resolution_um, depth_um = scope.wavelength_um / scope.na, scope.wavelength_um / scope.na**2
    unknowns = {
        "focus_um": Unknown(scope.focus_um, 2 * depth_um, 0.02 * depth_um),
        "coherence": Unknown(max(scope.coherence, 0.05), 0.25, 0.015, 0.01, 1.0),
        **{name: Unknown(scope.aberrations_um.get(name, 0.0), 0.04, 0.002, -0.3, 0.3) for name in ABERRATIONS},
        **{
            name: Unknown(at, 2 * resolution_um, 0.02 * resolution_um)
            for name, at in zip(("y_um", "x_um"), target.centre_um, strict=True)
        },
    }
    if isinstance(scope, ThroughFocus):
        unknowns["defocus_scale"] = Unknown(1.0, 0.25, 0.01, 0.3, 3.0)
    else:
        unknowns |= {f"wavefront_{term}": Unknown(0.0, 1.0, 0.01) for term in range(WAVEFRONT_TERMS)}
    if isinstance(target, Sphere):
        size_um, contrast = target.diameter_um, target.index - target.medium_index
        unknowns["diameter_um"] = Unknown(
            size_um, (0.05 if known else 0.2) * size_um, 0.003 * size_um, size_um / 2, 2 * size_um
        )
        if not known:
            unknowns["index"] = Unknown(target.index, 0.4 * contrast, 0.01 * contrast, target.index - 0.8 * contrast)
    elif hasattr(target, "rotation_deg"):
        unknowns["rotation_deg"] = Unknown(vars(target)["rotation_deg"], 1.0, 0.02)
    return unknowns
