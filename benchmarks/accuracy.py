"""The accuracy of the frames: `python -m benchmarks.accuracy`.

The first part needs nothing else. The rest reads the reference cases in `../shared`.
"""

import argparse
from pathlib import Path

import numpy as np
import tifffile

import phantoms
import qpmsim
from benchmarks import truth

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


def report_shared(shared):
    print("Reference cases (synthetic)")
    for case in REFERENCE_LIMITS:
        print(f"  {case:28} contrast error {reference_error(shared / 'reference' / case):.2%}")
    print("  FDTD phase: projection {:.3f} rad rms, multislice {:.3f}".format(*fdtd_errors(shared)))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--shared", type=Path, default=Path("../shared"))
    arguments = parser.parse_args()
    report_other_optics()
    if arguments.shared.is_dir():
        report_shared(arguments.shared)
