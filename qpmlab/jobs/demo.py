"""A sphere and a measured cell, through both microscopes and back."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import jax
import numpy as np
import skimage.data
from matplotlib.figure import Figure
from scipy import ndimage

import phantoms
import qpmsim
import recon
from qpmsim.files.output import check_output, whole_file
from qpmsim.specimens import field_shape

FIELD_UM = 48.0
CELL_PIXEL_UM = 0.107
CELL_PEAK_UM = 0.35
"""The picture is 8-bit and carries no scale, so this height is assumed."""


class Trip(NamedTuple):
    title: str
    pixel_um: float
    truth_um: np.ndarray
    frame: np.ndarray
    opl_um: np.ndarray

    def errors(self) -> str:
        rms_nm = 1e3 * np.sqrt(np.nanmean((self.opl_um - self.truth_um) ** 2))
        found_pg, true_pg = (qpmsim.dry_mass_pg(opl_um, self.pixel_um) for opl_um in (self.opl_um, self.truth_um))
        return f"{rms_nm:5.1f} nm rms, dry mass {found_pg:4.0f} of {true_pg:.0f} pg ({found_pg / true_pg - 1:+.1%})"


def measured_cell() -> qpmsim.OplMap:
    """The phase image that ships with scikit-image (Müller et al. 2018, CC0), alone in an empty field."""
    picture, (row, column), half = skimage.data.cell().astype(np.float32), (375, 428), 110
    crop = picture[row - half : row + half + 1, column - half : column + half + 1]
    radius = np.hypot(*np.ogrid[-half : half + 1, -half : half + 1])
    # The picture has a dark halo; what lies above the level just outside the cell is kept.
    cell = np.maximum(crop - np.median(crop[abs(radius - 75) < 5]), 0) * np.clip((72 - radius) / 8, 0, 1)
    margin = round(FIELD_UM / CELL_PIXEL_UM / 2) - half
    return qpmsim.OplMap(np.pad(cell * CELL_PEAK_UM / cell.max(), margin), CELL_PIXEL_UM)


def _at_pixels(specimen: qpmsim.OplMap, shape: tuple[int, ...], pixel_um: float) -> np.ndarray:
    offsets = np.indices(shape) - np.reshape(shape, (2, 1, 1)) // 2
    middle = np.reshape(specimen.opl_um.shape, (2, 1, 1)) // 2
    return ndimage.map_coordinates(specimen.opl_um, middle + offsets * pixel_um / specimen.pixel_um, order=1)


def round_trips(preset: str) -> list[Trip]:
    scope, cell, trips = qpmsim.load_microscope(preset), measured_cell(), []
    shape = field_shape(cell, scope.pixel_um)
    sphere = phantoms.Sphere(diameter_um=10.0, index=1.36, shape=shape)
    cases = {
        "Sphere (synthetic)": (sphere, np.asarray(sphere.projected(scope.pixel_um).opl_um)),
        "Cell (measured)": (cell, _at_pixels(cell, shape, scope.pixel_um)),
    }
    for name, (specimen, truth_um) in cases.items():
        frames = np.asarray(scope.record(specimen, jax.random.key(len(trips))))
        opl_um = np.asarray(recon.reconstruct(frames, scope).opl_um)
        trips.append(Trip(f"{name}, {scope.kind}", scope.pixel_um, truth_um, frames[0], opl_um))
    return trips


def draw(trips: list[Trip]) -> Figure:
    figure = Figure(figsize=(14, 2.7 * len(trips)), layout="constrained")
    rows = figure.subplots(len(trips), 4, width_ratios=[1, 1.7, 1, 1.3], squeeze=False)
    for (truth, frame, found, profile), trip in zip(rows, trips, strict=True):
        scale = {"vmin": 0, "vmax": trip.truth_um.max(), "cmap": "magma"}
        truth.imshow(trip.truth_um, **scale)
        frame.imshow(trip.frame, cmap="gray")
        figure.colorbar(found.imshow(trip.opl_um, **scale), label="OPL (µm)")
        for axes, title in ((truth, trip.title), (frame, "First simulated frame"), (found, "Reconstruction")):
            axes.set_title(title, size=10)
            axes.set_axis_off()
        middle, width = len(trip.truth_um) // 2, trip.truth_um.shape[1]
        x_um = (np.arange(width) - width // 2) * trip.pixel_um
        profile.plot(x_um, trip.truth_um[middle], color="0.6", linewidth=3, label="truth")
        profile.plot(x_um, trip.opl_um[middle], color="crimson", linewidth=1, label="found")
        profile.set_title(trip.errors(), size=9)
        profile.set(xlabel="x (µm)")
    rows[0, 3].legend(frameon=False)
    return figure


def run_demo(output: str | Path, *, overwrite: bool = False) -> str:
    """Save the figure, and return the errors as text."""
    path = Path(output) / "demo.png"
    check_output(path, overwrite)
    with ThreadPoolExecutor() as pool:  # Most of the time goes to compiling, which threads overlap.
        trips = [trip for pair in pool.map(round_trips, ("ozaki2019", "li2021")) for trip in pair]
    with whole_file(path, overwrite) as partial:
        draw(trips).savefig(partial, dpi=90)
    lines = [f"{trip.title:36}{trip.errors()}" for trip in trips]
    return "\n".join(["Errors after simulated imaging and reconstruction:", *lines, f"Figure: {path}"])
