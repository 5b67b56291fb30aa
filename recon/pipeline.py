"""Frames and a microscope in, a levelled OPL map out."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from qpmsim import InputError, Microscope, PhaseShifting, ThroughFocus
from qpmsim.checks import Value, refuse_unknown
from qpmsim.tracing import is_traced
from recon.background import MODELS
from recon.blocks import typical
from recon.interferometry import solvers as interferometry
from recon.interferometry import unwrapping as unwrappers
from recon.interferometry.fringes import fringe_mean
from recon.interferometry.steps import fit_steps
from recon.recording import Recording, as_light
from recon.result import Reconstruction, Solution
from recon.sign import SIGNS
from recon.through_focus import solvers as through_focus
from recon.through_focus.planes import completed, separated
from recon.through_focus.tie import focus_weights

Solver = Callable[[Recording, Any], Solution]

METHODS: dict[str, dict[str, Solver]] = {
    PhaseShifting.kind: {
        "refocus": interferometry.refocused,
        "fit-steps": interferometry.fitted_steps,
        "n-step": interferometry.n_step,
        "hariharan": interferometry.hariharan,
    },
    ThroughFocus.kind: {
        "fit": through_focus.nonlinear_fit,
        "transfer": through_focus.transfer,
        "tie-dct": through_focus.cosine_tie,
        "tie": through_focus.textbook,
    },
}
"""The first of each kind is the most accurate, and the default."""
OPTIONS = ("method", "background", "planes", "unwrapping", "sign")
"""Those of `reconstruct` that a recipe or a sweep can set."""


def reconstruct(
    frames: Value,
    scope: Microscope,
    *,
    method: str | Solver | None = None,
    background: str | None = None,
    empty: Value = None,
    planes: tuple[int, ...] | None = None,
    unwrapping: str = "guided",
    sign: str = "positive",
) -> Reconstruction:
    """Recover the OPL from `(frame, y, x)` frames, ideal or in counts. `docs/reconstruction.md` has the options.

    `method` is a name, or a solver such as `learn.TrainedSolver`.
    `empty` is a recording with no specimen; through focus, one frame of it is enough.
    `planes` chooses through-focus frames by index. `sign` is that of the specimen's OPL.
    """
    method = method or next(iter(METHODS[scope.kind]))
    check_options(scope, method, background, unwrapping, sign)
    solve = method if callable(method) else METHODS[scope.kind][method]
    method = str(getattr(method, "__name__", method))
    frames = as_light(frames, scope)
    if empty is not None:
        empty = empty[None] if np.ndim(empty) == 2 else empty
        one_serves = isinstance(scope, ThroughFocus) and len(empty) == 1
        empty = as_light(empty, scope, "empty frames", 1 if one_serves else len(frames))
        if empty.shape[1:] != frames.shape[1:]:
            raise InputError(f"the empty frames are {empty.shape[1:]} pixels, but the frames {frames.shape[1:]}")
    if isinstance(scope, ThroughFocus):
        used = through_focus.chosen_planes(scope, planes, pair=method == "tie")
    elif planes is None:
        used = tuple(range(len(frames)))
    else:
        raise InputError("`planes` is for through-focus microscopes")

    opl_um, found = solve(Recording(frames, empty, used, background, unwrapping, SIGNS[sign]), scope)
    if not is_traced(found["polarity"]) and SIGNS[sign] * float(found["polarity"]) < -1:
        key = "steps_deg" if isinstance(scope, PhaseShifting) else "defocus_um"
        seen, other = ("pits", "negative") if sign == "positive" else ("bumps", "positive")
        raise InputError(
            f"the specimen comes out as {seen}: reverse the signs of `{key}`, "
            f"or pass --sign {other} if it really is {other}"
        )
    return Reconstruction(opl_um, method, used, found)


def is_built_in(method: Any) -> bool:
    """A name that is no file counts, so that `reconstruct` can say which was meant."""
    if not isinstance(method, str | Path):
        return method is None
    return any(method in each for each in METHODS.values()) or not (Path(method).suffix or Path(method).exists())


def check_options(
    scope: Microscope,
    method: Any = None,
    background: str | None = None,
    unwrapping: str = "guided",
    sign: str = "positive",
) -> None:
    refuse_unknown([] if method is None or callable(method) else [method], METHODS[scope.kind], f"{scope.kind} method")
    refuse_unknown([background] if background else [], [*MODELS, "none"], "background")
    refuse_unknown([unwrapping], unwrappers.METHODS, "unwrapping")
    refuse_unknown([sign], SIGNS, "sign")


def in_focus_intensity(frames: Value, scope: Microscope) -> Float[Array, "y x"]:
    """The bright-field image that the frames imply, with a median of 1.

    Through focus it is interpolated to the nominal focus; from interferograms it is the specimen's arm alone.
    """
    frames = as_light(frames, scope)
    if isinstance(scope, PhaseShifting):
        both_arms = fringe_mean(frames, fit_steps(frames).steps_deg if scope.steps_deg is None else scope.steps_deg)
        return 2 * both_arms / typical(both_arms, 0.5, 1000) - 1
    assert isinstance(scope, ThroughFocus)
    planes, finite = separated(frames, scope, None)
    image = jnp.tensordot(focus_weights(scope.defocus_um), completed(planes), 1, precision="highest")
    return jnp.where(finite, image / typical(image, 0.5, 1000), jnp.nan)
