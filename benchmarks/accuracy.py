"""Measure accuracy: `python -m benchmarks.accuracy [--pictures FILE]`.

The first part needs nothing else. The rest reads the reference cases and measured data in `../shared`.
"""

import argparse
from pathlib import Path

import numpy as np
import tifffile
from matplotlib.figure import Figure

import phantoms
import qpmsim
import recon
from benchmarks import truth
from qpmsim.files.frames import read_frames

REFERENCE_LIMITS = {
    "phase-shifting-cells": 0.015,
    "phase-shifting-defocused": 0.015,
    "through-focus-cells": 0.015,
    "sphere-on-mirror": 0.05,
    "mie-10um-coherent": 0.05,
    "mie-16um-koehler": 0.05,
}


def reference_error(folder):
    scope = qpmsim.load_microscope(folder / "scope.toml")
    if (folder / "phantom.toml").exists():
        specimen = phantoms.load_phantom(folder / "phantom.toml")
    else:
        specimen = qpmsim.load_map(folder / "opl_um.tif", unit="um", pixel_um=scope.pixel_um)
    return truth.contrast_error(scope, scope.image(specimen), tifffile.imread(folder / "ideal.tif"))


def fdtd_errors(shared):
    """The rms phase error in radians of plain projection and of multislice, against the first field."""
    data = np.load(shared / "data/fdtd/fdtd_cell.npz")
    wavelength_um, medium = 0.65, float(data["n_medium"])
    pixel_um = wavelength_um / float(data["pixels_per_wavelength"])
    volume = qpmsim.IndexVolume(data["refractive_index"], pixel_um, medium)
    scope = qpmsim.ThroughFocus(wavelength_um, na=1.3, pixel_um=pixel_um, immersion_index=medium, defocus_um=[0])
    projected = np.exp(1j * qpmsim.phase_per_um(wavelength_um, 1) * np.asarray(volume.projected().opl_um))
    fields = projected, np.asarray(scope.field(volume)[0])
    return [np.sqrt(np.mean(np.angle(field / data["field"][0]) ** 2)) for field in fields]


def reconstruction_errors(folder, name="frames.tif"):
    """The rms error in nanometres, and the relative error of dry mass."""
    true_um, scope = tifffile.imread(folder / "opl_um.tif"), qpmsim.load_microscope(folder / "scope.toml")
    opl_um = np.asarray(recon.reconstruct(tifffile.imread(folder / name), scope).opl_um)
    return 1e3 * np.sqrt(np.mean((opl_um - true_um) ** 2)), opl_um.sum() / true_um.sum() - 1


def mirror_cycles(shared):
    """The OPL from each cycle at the nominal steps. Nothing depends on the NA or the pixel size."""
    scope = qpmsim.PhaseShifting(wavelength_um=0.654, na=0.1, pixel_um=1.0, steps_deg=np.arange(6) * -60)
    frames = read_frames([shared / "data/phase-shifting-mirror"]).values
    return [np.asarray(recon.reconstruct(cycle, scope, background="none").opl_um) for cycle in np.split(frames, 2)]


def through_focus_cell(shared):
    """The OPL, its correlation with the off-axis reference, and its mean height as a share of that one's."""
    folder = shared / "data/through-focus-cell"
    scope = qpmsim.load_microscope(folder / "scope.toml")
    frames, empty, mask, reference = (
        tifffile.imread(folder / f"{name}.tif") for name in ("frames", "empty", "mask", "reference_phase_rad")
    )
    opl_um = np.asarray(recon.reconstruct(frames, scope, empty=empty).opl_um)
    reference_um = reference / qpmsim.phase_per_um(scope.wavelength_um, 1)
    found, expected = (image[mask > 0].mean() - image[mask == 0].mean() for image in (opl_um, reference_um))
    return opl_um, np.corrcoef(opl_um.ravel(), reference_um.ravel())[0, 1], found / expected


def _other_optics():
    """Name → (changes to the microscope, specimen), including the hardest cases known."""
    cells, faint = (truth.cells((112, 112), 0.25, 2, index_contrast=contrast) for contrast in (0.035, 0.006))

    def sphere(diameter_um, index):
        return phantoms.Sphere(diameter_um, index, shape=(112, 112))

    return {
        "plane wave": ({"coherence": 0}, cells),
        "plane wave, cells cut by the border": ({"coherence": 0}, np.roll(cells, (50, 40), (0, 1))),
        "coherence 0.15": ({"coherence": 0.15}, cells),
        "coherence 0.6": ({}, cells),
        "coherence 1": ({"coherence": 1}, cells),
        "annulus": ({"coherence": 0.8, "annulus": 0.7}, cells),
        "20 µm out of focus": ({"defocus_um": [20]}, cells),
        "NA 0.15": ({"na": 0.15}, cells),
        "NA 0.8": ({"na": 0.8, "pixel_um": 0.18}, cells),
        "faint cells": ({}, faint),
        "faint cells, in focus only": ({"defocus_um": [0]}, faint),
        "faint cells, in focus only, plane wave": ({"defocus_um": [0], "coherence": 0}, faint),
        "faint cells, coherence 1": ({"coherence": 1}, faint),
        "sphere, 3 µm, Δn 0.055": ({"coherence": 0}, sphere(3, 1.39)),
        "sphere, 23 µm, Δn 0.055": ({"coherence": 0}, sphere(23, 1.39)),
        "sphere, 5 µm, Δn 0.115": ({"coherence": 0}, sphere(5, 1.45)),
        "sphere, 12 µm, NA 0.75": ({"coherence": 0, "na": 0.75}, sphere(12, 1.37)),
        "sphere, 8 µm, NA 1.1": ({"coherence": 0, "na": 1.1, "immersion_index": 1.335}, sphere(8, 1.37)),
        "sphere, 12 µm, coherence 1": ({"coherence": 1}, sphere(12, 1.37)),
    }


def report_other_optics():
    print("Contrast error (synthetic) at the default tolerance, and at 0.003")
    usual = {"wavelength_um": 0.55, "na": 0.45, "pixel_um": 0.25, "coherence": 0.6, "defocus_um": [-4, 4]}
    for name, (changes, specimen) in _other_optics().items():
        scope = qpmsim.ThroughFocus(**usual | changes)
        dense = {"grid": 512, "points": 3000 if scope.coherence > 0.7 else 1500} if scope.coherence else {"grid": 2048}
        if isinstance(specimen, phantoms.Sphere):
            ideal = truth.mie(scope, specimen, **dense)
        else:
            ideal, specimen = truth.abbe(scope, specimen, **dense), qpmsim.OplMap(specimen, scope.pixel_um)
        errors = [
            truth.contrast_error(scope, scope.replace(tolerance=tolerance).image(specimen), ideal)
            for tolerance in (0.01, 0.003)
        ]
        print(f"  {name:42}{errors[0]:6.1%}{errors[1]:7.1%}", flush=True)


def report_shared(shared, pictures):
    print("Reference cases (synthetic)")
    for case in REFERENCE_LIMITS:
        print(f"  {case:28} contrast error {reference_error(shared / 'reference' / case):.2%}")
    print("  FDTD phase: projection {:.3f} rad rms, multislice {:.3f}".format(*fdtd_errors(shared)))
    for path in sorted(shared.glob("reference/*/frames*.tif")):
        errors = reconstruction_errors(path.parent, path.name)
        print("  {}/{}: {:.1f} nm rms, dry mass {:+.2%}".format(path.parent.name, path.name, *errors))
    first, second = mirror_cycles(shared)
    cell_um, correlation, height = through_focus_cell(shared)
    print("Measured data")
    print(f"  mirror: cycles differ by {1e3 * np.nanstd(first - second):.1f} nm rms of {1e3 * np.nanstd(first):.0f}")
    print(f"  through-focus cell: correlation {correlation:.2f}, height {height:.2f} of the reference")
    if pictures:
        figure = Figure(figsize=(15, 4), layout="constrained")
        panels = {"Mirror": first, "Difference of its cycles": first - second, "Through-focus cell": cell_um}
        for axes, (title, image) in zip(figure.subplots(1, 3), panels.items(), strict=True):
            figure.colorbar(axes.imshow(image), label="OPL (µm)")
            axes.set_title(f"{title} (measured)")
        figure.savefig(pictures)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--shared", type=Path, default=Path("../shared"))
    parser.add_argument("--pictures", type=Path, help="draw the measured reconstructions to this file")
    arguments = parser.parse_args()
    report_other_optics()
    if arguments.shared.is_dir():
        report_shared(arguments.shared, arguments.pictures)
