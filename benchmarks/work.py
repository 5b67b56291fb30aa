"""The jobs that are timed. Every contender gets the same input and must meet the same error."""

import dataclasses
import functools
from collections.abc import Callable

import numpy as np

import phantoms
import qpmsim
from benchmarks import truth
from qpmsim.optics.fourier import fast_length


@dataclasses.dataclass(frozen=True)
class Work:
    title: str
    scope: qpmsim.Microscope
    make: Callable
    """Builds the specimen: OPL maps as `(batch, y, x)`, or a sphere."""
    max_error: float | None = 0.01
    """None asks the peers to match qpmsim's own error."""

    @functools.cached_property
    def specimen(self):
        return self.make()

    @property
    def thick(self):
        return isinstance(self.specimen, phantoms.Sphere)

    def truth(self):
        if self.thick:
            return truth.mie(self.scope, self.specimen, grid=1536)[None]
        side = max(self.specimen.shape[1:])
        grid = fast_length(side + 128) if self.scope.coherence else 2048
        return np.stack(
            [
                truth.abbe(self.scope, opl_um, grid=grid, points=1200 if self.scope.passes == 1 else 400)
                for opl_um in self.specimen
            ]
        )


# The optics are those of the Lorenz-Mie reference cases, and of the first paper.
_KOEHLER = qpmsim.ThroughFocus(wavelength_um=0.55, na=0.45, pixel_um=0.2, coherence=0.6, defocus_um=[-5, 0, 5])
_PLANE = qpmsim.ThroughFocus(wavelength_um=0.55, na=0.45, pixel_um=0.2, defocus_um=[-5, 0, 5])
_MIRROR = qpmsim.PhaseShifting(
    wavelength_um=0.625, na=0.45, pixel_um=0.27, coherence=0.6, visibility=0.8, steps_deg=[0, 90, 180, 270]
)


def _field():
    return truth.cells((512, 512), 0.2, 12)[None]


WORKS = {
    "koehler": Work("Coherence 0.6, 3 planes, 512²", _KOEHLER, _field),
    "batch": Work(
        "The same, 16 cells at 128²",
        _KOEHLER,
        lambda: np.stack([truth.cells((128, 128), 0.2, 1, seed=seed) for seed in range(16)]),
    ),
    "interferograms": Work(
        "Coherence 0.6, 4 interferograms, 1292x964", _MIRROR, lambda: truth.cells((964, 1292), 0.27, 60)[None]
    ),
    "plane": Work("Plane wave, 3 planes, 512²", _PLANE, _field),
    "sphere": Work(
        "Thick 16 µm sphere, plane wave", _PLANE, lambda: phantoms.Sphere(16.0, 1.37, shape=(256, 256)), None
    ),
}
