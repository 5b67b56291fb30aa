"""How well synthetic specimens are recovered: `python -m benchmarks.recovery [steps thickness fit hard calibration]`.

The last two read real-derived fields and the Mie references from `../shared`.
"""

import itertools
import sys
from pathlib import Path

import jax
import numpy as np
import tifffile
from scipy import ndimage

import phantoms
import qpmsim
import recon
from benchmarks import truth

SHARED = Path("../shared")


def through_focus(defocus_um, **changes):
    usual = {"wavelength_um": 0.55, "na": 0.4, "pixel_um": 0.372, "coherence": 0.6}
    return qpmsim.ThroughFocus(**usual | changes, defocus_um=[-defocus_um, defocus_um])


def counted(ideal, photons, seed=0):
    return np.random.default_rng(seed).poisson(photons * np.maximum(ideal, 0)).astype(np.float32)


def best_textbook_nm(frames, scope, opl_um):
    """The error of the periodic TIE, a constant aside, with the regularisation that the truth shows to be best."""
    light = frames / frames.mean(axis=(1, 2), keepdims=True)
    spectrum = np.fft.fft2((light[-1] - light[0]) / (scope.defocus_um[-1] - scope.defocus_um[0]))
    ky, kx = (2 * np.pi * np.fft.fftfreq(side, scope.pixel_um) for side in opl_um.shape)
    k_square = ky[:, None] ** 2 + kx**2
    filters = (h for e in np.logspace(-5, 0, 30) for h in (k_square / (k_square**2 + e * e), 1 / (k_square + e)))
    return 1e3 * min(np.std(np.fft.ifft2(spectrum * each).real - opl_um) for each in filters)


def against_textbook(frames, scope, opl_um, **options):
    """The default's error over the best textbook one, and its relative error of dry mass."""
    found_um = np.asarray(recon.reconstruct(frames, scope, **options).opl_um)
    return 1e3 * np.std(found_um - opl_um) / best_textbook_nm(frames, scope, opl_um), found_um.sum() / opl_um.sum() - 1


def spread_cells(shape, pixel_um, seed):
    """Flat cells whose edges fade out, which leaves the background hard to find."""
    rng, (y, x) = np.random.default_rng(seed), np.indices(shape) * pixel_um
    opl_um = np.zeros(shape, np.float32)
    for at in np.array([[0.27, 0.25], [0.3, 0.73], [0.74, 0.5]]) * shape * pixel_um:
        radius = np.hypot(y - at[0], x - at[1]) / rng.uniform(11, 16)
        opl_um += rng.uniform(0.1, 0.2) * np.maximum(1 - radius**2, 0) ** 1.5
    return opl_um


def steps():
    print("Interferograms at 8,000 photons, 20 draws: rms error in nm, median and worst")
    scope = qpmsim.PhaseShifting(0.625, 0.45, 0.27, coherence=0.3, visibility=0.8, steps_deg=[0, 90, 180, 270])
    fields = {"round cells": truth.cells((200, 200), 0.27, 3, diameters_um=(8, 12), index_contrast=0.02, seed=11)}
    fields["under one fringe"] = spread_cells((200, 200), 0.5, 11)
    for (name, opl_um), known, count in itertools.product(fields.items(), (True, False), (3, 4, 5)):
        ideal, rng, errors = truth.abbe(scope, opl_um, points=60), np.random.default_rng(count), []
        mean, field = ideal.mean(axis=0), (ideal[0] - ideal[2] + 1j * (ideal[1] - ideal[3])) / 2
        nominal = np.arange(count) * (120.0 if count == 3 else 90.0)
        for seed in range(20):
            true = nominal * rng.uniform(0.85, 1.15) + rng.normal(0, 3, count)
            true = true if known else np.cumsum(rng.uniform(50, 120, count)) * rng.choice([-1, 1])
            fringes = (field * np.exp(1j * (rng.uniform(0, 7) - np.radians(true)))[:, None, None]).real
            frames = counted(rng.normal(1, 0.04, (count, 1, 1)) * (mean + fringes), 8000, seed)
            found = recon.reconstruct(frames, scope.replace(steps_deg=nominal if known else None))
            errors.append(1e3 * np.sqrt(np.mean((found.opl_um - opl_um) ** 2)))
        given = "miscalibrated" if known else "unknown"
        print(f"  {name:18}{count} {given:14}{np.median(errors):5.1f}{max(errors):5.1f}", flush=True)


def thickness():
    print("Dry mass out to 2 µm around 8-20 µm spheres and cells, ±3 µm from focus, through ozaki2019")
    scope = qpmsim.load_microscope("ozaki2019").replace(field_shape=(160, 160))
    cases = list(itertools.product((8, 11, 14, 17, 20), (1.355, 1.362, 1.37), (-3, -1.5, 0, 1.5, 3)))
    for pattern_um, thin in itertools.product((0.0, 0.005), (False, True)):
        errors, flaws = [], scope.flaws.replace(phase_noise_um=pattern_um, fixed_pattern=False)
        for seed, (diameter_um, index, focus_um) in enumerate(cases):
            cell = phantoms.Cell(diameter_um, index, 0.95 * diameter_um, elongation=1.1, bump_height=0.07, seed=seed)
            cell = (cell if seed % 2 == 0 else phantoms.Sphere(diameter_um, index)).replace(shape=(160, 160))
            flat = cell.projected(scope.pixel_um)
            frames = scope.replace(focus_um=focus_um, flaws=flaws).record(flat if thin else cell, jax.random.key(seed))
            found = [recon.reconstruct(frames, scope, method=method).opl_um for method in ("refocus", "n-step")]
            near = ndimage.distance_transform_edt(flat.opl_um < 1e-3) < 2 / scope.pixel_um
            errors.append([each[near].sum() / flat.opl_um.sum() - 1 for each in found])
        ours, textbook = np.array(errors).T
        print(
            f"  {'thin' if thin else 'thick':6}pattern {1e3 * pattern_um:.0f} nm: "
            f"default {ours.min():+.1%} to {ours.max():+.1%}, "
            f"{np.sum(abs(ours) < 0.04)} of {len(cases)} within 4 %; "
            f"n-step {textbook.min():+.1%} to {textbook.max():+.1%}",
            flush=True,
        )


def fit():
    print("Error over the best textbook TIE's (worst of 3 draws), and error of dry mass (mean, worst)")
    shape = 240, 256
    fields = {"round": truth.cells(shape, 0.372, 8, seed=21), "spread": spread_cells(shape, 0.372, 21)}
    for (name, opl_um), defocus_um in itertools.product(fields.items(), (2, 4, 7, 10)):
        scope, row = through_focus(defocus_um), ""
        ideal = truth.abbe(scope, opl_um, points=300, grid=384)
        for photons in (1000, 3000, 10_000):
            ratios, masses = np.transpose(
                [against_textbook(counted(ideal, photons, seed), scope, opl_um) for seed in range(3)]
            )
            row += f"{photons:8}: {ratios.max():.2f} {masses.mean():+6.1%} {max(masses, key=abs):+6.1%}"
        print(f"  {name:7}±{defocus_um:<3}{row}", flush=True)


def confluent(shared, field):
    """A measured field's middle, with the light that its surroundings send in."""
    path = shared / f"data/cell-lines/phase/field{field}.tif"
    opl_um = qpmsim.load_map(path, unit="rad", wavelength_um=0.65, pixel_um=0.6273).opl_um[140:460, 140:460]
    scope, inner = through_focus(5, na=0.3, pixel_um=0.6273), np.s_[..., 32:-32, 32:-32]
    return scope, truth.abbe(scope, opl_um, points=150, grid=384)[inner], opl_um[inner]


def hard():
    print("The same at 1,000 and 10,000 photons, on hard specimens")
    scope, wide_um, inner = through_focus(4), truth.cells((320, 320), 0.372, 22, seed=22), np.s_[..., 32:-32, 32:-32]
    scene = phantoms.Culture(["lymphocyte", "hepg2"], [95, 95], coverage=0.2, shape=(256, 256), seed=23).scene()
    cases = {
        "thick cells on a slide": (scope, np.asarray(scope.image(scene)), np.asarray(scene.projected(0.372).opl_um)),
        "cut by the border": (scope, truth.abbe(scope, wide_um, points=200, grid=384)[inner], wide_um[inner]),
        **{f"real-derived field {field}": confluent(SHARED, field) for field in (16, 17, 19, 21)},
    }
    for name in ("mie-10um-coherent", "mie-16um-koehler"):
        folder = SHARED / "reference" / name
        opl_um = np.asarray(phantoms.load_phantom(folder / "phantom.toml").projected(0.2).opl_um)
        cases[name] = qpmsim.load_microscope(folder / "scope.toml"), tifffile.imread(folder / "ideal.tif"), opl_um
    for name, (scope, ideal, opl_um) in cases.items():
        found = [against_textbook(counted(ideal, photons), scope, opl_um) for photons in (1000, 10_000)]
        print(f"  {name:26}", *(f"{ratio:6.2f} {mass:+7.1%}" for ratio, mass in found), flush=True)
    folder = SHARED / "reference/through-focus-cells"
    for name in ("frames.tif", "frames_dim.tif"):
        case = (
            tifffile.imread(folder / name),
            qpmsim.load_microscope(folder / "scope.toml"),
            tifffile.imread(folder / "opl_um.tif"),
        )
        print("  through-focus-cells/{:15}{:5.2f} {:+7.1%}".format(name, *against_textbook(*case)))


def defocus_scale(folder, wrong):
    """What calibration makes of the true defocus, as a share of it, and the uncertainty that it gives."""
    scope = qpmsim.load_microscope(folder / "scope.toml")
    found = recon.calibrate(tifffile.imread(folder / "ideal.tif"), scope.replace(defocus_um=wrong * scope.defocus_um))
    return found.microscope.defocus_um[-1] / scope.defocus_um[-1], wrong * found.estimates["defocus_scale"].error


def calibration():
    print("Defocus scale on the Mie references, with the bead's size and index unknown")
    for name, wrong in itertools.product(("mie-10um-coherent", "mie-16um-koehler"), (0.8, 1.2)):
        print(
            "  {:20} from {}: {:.4f} ± {:.4f}".format(name, wrong, *defocus_scale(SHARED / "reference" / name, wrong))
        )


if __name__ == "__main__":
    for part in (steps, thickness, fit, hard, calibration):
        if part.__name__ in sys.argv or len(sys.argv) == 1:
            part()
