"""A trained reconstruction, which `recon.reconstruct` takes as its method."""

import dataclasses
import functools
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from learn.networks.descent import Curves
from learn.networks.weights import Network
from learn.solver.network import UNIT_UM, Unclouder, block_size, evidence
from learn.storage import named_leaves, read_model, write_model
from qpmsim import InputError, Microscope, ThroughFocus
from qpmsim.errors import within
from qpmsim.files.toml import microscope_from_table, microscope_table
from qpmsim.tracing import is_traced
from recon.blocks import pooled
from recon.recording import Recording
from recon.result import Solution
from recon.sign import polarity
from recon.through_focus.planes import Planes
from recon.through_focus.solvers import less_background, ready

KIND = "trained reconstruction"
MOST_NOISE = 1.5
"""Frames may be this much noisier than the noisiest in training."""


@dataclasses.dataclass(frozen=True, eq=False)
class TrainedSolver:
    network: Network
    scope: ThroughFocus
    most_noise: float
    trained_on: str
    curves: Curves

    __name__ = "trained"

    def __call__(self, recording: Recording, scope: Microscope) -> Solution:
        if not isinstance(scope, ThroughFocus):
            raise InputError(f"this reconstruction was trained for a {self.scope.kind} microscope, not a {scope.kind}")
        if recording.sign != 1:
            raise InputError("a trained reconstruction knows only cells, which are positive; use --method fit")
        self._refuse_other(scope.replace(defocus_um=scope.defocus_um[np.array(recording.used)], flipping=None))
        planes, found, _ = ready(recording, scope)
        if not is_traced(planes.noise) and planes.noise > MOST_NOISE * self.most_noise:
            raise InputError(
                f"the frames' noise is {float(planes.noise):.1%}, and this reconstruction was trained for up to "
                f"{self.most_noise:.1%}; train it with this camera, or use --method fit"
            )
        opl_um, found["polarity"] = self._solve(self.network.weights, planes)
        return (opl_um if recording.background in (None, "none") else less_background(opl_um, recording, scope)), found

    def _refuse_other(self, scope: ThroughFocus) -> None:
        if is_traced(scope.optics):
            raise InputError("a trained reconstruction is for one microscope, whose settings cannot be traced")
        ours, theirs = _settings(self.scope), _settings(scope)
        for name in ours | theirs:
            trained, given = ours.get(name, np.zeros(())), theirs.get(name, np.zeros(()))
            if trained.shape != given.shape or not np.allclose(given, trained, rtol=0.01, atol=0.002):
                raise InputError(
                    f"this reconstruction was trained for `{name}` = {trained.round(4).tolist()}, not "
                    f"{given.round(4).tolist()}; train one for this microscope, or use --method fit"
                )

    @functools.cached_property
    def _solve(self) -> Any:
        scope = self.scope.replace(flipping=None)

        def solve(weights: Any, planes: Planes) -> tuple[jax.Array, jax.Array]:
            given = evidence(planes, scope)
            opl_um = Network(self.network.graph, weights).module(jax.tree.map(lambda each: each[None], given))[0][0]
            # The network makes cells of anything, so the sign is judged without it.
            total, weight = pooled(jnp.stack([given.height, jnp.ones_like(given.height)]), 12.0)
            sign = polarity(UNIT_UM * (given.height - total / weight), scope.pixel_um * block_size(scope.pixel_um))
            return jnp.where(planes.lit, opl_um[: planes.lit.shape[0], : planes.lit.shape[1]], jnp.nan), sign

        return jax.jit(solve)

    def save(self, path: str | Path, *, overwrite: bool = False) -> None:
        record = {"kind": KIND, "microscope": microscope_table(self.scope)}
        record |= {"most_noise": self.most_noise, "trained_on": self.trained_on, "curves": self.curves}
        write_model(path, record, self.network.arrays, overwrite)


def _settings(scope: ThroughFocus) -> dict[str, np.ndarray]:
    """What shapes the frames, by the keys of a microscope file."""
    names = "wavelength_um", "na", "pixel_um", "coherence", "annulus", "bandwidth_um", "immersion_index"
    settings = {name: getattr(scope, name) for name in (*names, "aberrations_um")}
    return named_leaves(settings | {"defocus_um + focus_um": np.asarray(scope.planes_um)})


def load_solver(path: str | Path) -> TrainedSolver:
    record, arrays = read_model(path, KIND)
    with within(path):
        scope = microscope_from_table(record["microscope"])
        assert isinstance(scope, ThroughFocus)
        network = Network.stored(Unclouder, arrays, planes=scope.frame_count, size=block_size(scope.pixel_um))
    return TrainedSolver(network, scope, record["most_noise"], record["trained_on"], record["curves"])
