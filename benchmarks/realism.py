"""Phantoms beside the paper's figures and measured cells: `python -m benchmarks.realism [PICTURE.png]`.

All but the first part needs `../shared/data`. The picture holds other people's data, so keep it out of the project.
"""

import sys
from pathlib import Path

import jax
import numpy as np
from matplotlib.figure import Figure
from scipy import ndimage, stats

import phantoms
import qpmlab
import qpmsim
import recon
from phantoms.deblurring import cut_out, noise_um
from phantoms.features import Features
from phantoms.population_fit import as_measured, measure_manifest
from qpmsim.files.manifest import read_manifest
from qpmsim.files.maps import load_mask

DATA = Path(__file__).resolve().parents[2] / "shared/data"
READING = {"unit": "rad", "wavelength_um": 0.65, "pixel_um": 0.6273}
Q_PHASE = qpmsim.ThroughFocus(wavelength_um=0.65, na=0.3, pixel_um=0.6273, coherence=1, defocus_um=[0])
"""Its condenser is not on record, and is assumed to fill the objective."""
TABLE_2 = {"wbc": (0.0146, 0.0267), "cancer": (0.0154, 0.0265)}


def opl_over_diameter(opl_um, pixel_um=0.27):
    """Mean and maximum, for the largest patch above the triangle threshold."""
    patches = ndimage.label(np.asarray(recon.segment(opl_um)))[0]
    cell = ndimage.binary_fill_holes(patches == np.argmax(np.bincount(patches.ravel())[1:]) + 1)
    diameter_um = 2 * pixel_um * np.sqrt(cell.sum() / np.pi)
    return opl_um[cell].mean() / diameter_um, opl_um[cell].max() / diameter_um


def table_2(batch):
    ratios = np.array([opl_over_diameter(opl_um) for opl_um in batch["opl_um"]])
    return {label: ratios[batch["label"] == label].mean(axis=0) for label in TABLE_2}


def distances(first, second):
    return np.array(
        [stats.ks_2samp(*pair).statistic for pair in zip(np.array(first).T, np.array(second).T, strict=True)]
    )


def held_out(manifest, label, left_out, samples=500):
    """Kolmogorov-Smirnov distances to the fields left out: of the fitted population, and of the fitted fields."""
    fitted = [entry.group for entry in read_manifest(manifest) if entry.label == label and entry.group not in left_out]
    population = phantoms.fit_population(manifest, label=label, groups=fitted, **READING)
    made = [as_measured(population.sample(jax.random.key(index)), READING["pixel_um"]) for index in range(samples)]
    seen, unseen = (
        measure_manifest(manifest, label=label, groups=groups, **READING)[0] for groups in (fitted, left_out)
    )
    return distances(made, unseen), distances(seen, unseen), distances(made, seen)


def reimaging_errors_nm(field, numbers, number, **settings):
    """Rms within the mask: the derived cell's image, that of the map used as it is, and the noise around it."""
    mask, radians_per_um = numbers == number, qpmsim.phase_per_um(0.65, 1)
    target_um, inside_um = cut_out(field, mask)
    scope, errors_um = Q_PHASE.replace(field_shape=target_um.shape, fidelity="fast"), []
    for source in (scope, None):
        image = np.asarray(scope.field(phantoms.from_measurement(field, mask, source, **settings))[0])
        missed_um = np.angle(image * np.exp(-1j * radians_per_um * target_um)) / radians_per_um
        errors_um.append(np.sqrt(np.mean(missed_um[inside_um > 0] ** 2)))
    return 1e3 * np.array([*errors_um, noise_um(field, mask)])


def report_populations(manifest, entries):
    print(f"\nKS distances, mean over folds:{'':14}", *Features._fields)
    for label in dict.fromkeys(entry.label for entry in entries):
        groups = [entry.group for entry in entries if entry.label == label]
        folds = np.mean([held_out(manifest, label, groups[fold::3]) for fold in range(3)], axis=0)
        for title, row in zip(
            ("fit to left out", "fitted fields to left out", "fit to fitted fields"), folds, strict=True
        ):
            print(f"{label:8}{title:34}", *(f"{value:9.2f}" for value in row), flush=True)


def report_reimaging(entries):
    for title, settings, step in (("thin", {}, 1), ("lifted", {"index": 1.365}, 3)):
        errors = []
        for entry in entries[::step]:
            field = qpmsim.load_map(entry.path, **READING)
            numbers = load_mask(entry.mask, field.opl_um.shape)
            errors += [reimaging_errors_nm(field, numbers, numbers.max() * part // 3, **settings) for part in (1, 2)]
        derived, plain, noise = np.array(errors).T
        print(
            f"Imaged again, {title}: median {np.median(derived):.1f} nm ({np.median(plain):.1f} undeblurred), "
            f"noise {np.median(noise):.1f}; {(derived <= noise).sum()} of {len(errors)} cells within theirs",
            flush=True,
        )


def report_hl60():
    rows = []
    for frame in range(0, 140, 14):
        measured = qpmsim.load_map(DATA / "hl60/series.h5", frame=frame)
        fit, plain = phantoms.fit_sphere(measured), phantoms.fit_sphere(measured, inclusions=0)
        mass_pg = fit.sphere.truth(measured.pixel_um).dry_mass_pg
        rows.append([fit.sphere.diameter_um, fit.sphere.index, mass_pg, 1e3 * fit.rms_um, 1e3 * plain.rms_um])
    print("\nHL60 diameter, index, mass, rms nm, rms nm without inclusions:", np.mean(rows, 0), "±", np.std(rows, 0))


def draw(manifest, entries, path):
    figure, fields = Figure(figsize=(15, 10), layout="constrained"), {entry.label: entry for entry in entries[::-1]}
    for column, (label, entry) in zip(figure.subplots(2, len(fields)).T, fields.items(), strict=True):
        population = phantoms.fit_population(manifest, label=label, **READING)
        scene = phantoms.Culture(population, (188, 188), coverage=0.3, touching=0.7, shape=(300, 300)).scene()
        maps = {
            "measured": qpmsim.load_map(entry.path, **READING).opl_um[:300, :300],
            "fitted": scene.projected(0.6273).opl_um,
        }
        for axes, (title, opl_um) in zip(column, maps.items(), strict=True):
            axes.imshow(opl_um, "gray", vmin=-0.02, vmax=0.4)
            axes.set_title(f"{label}, {title}")
            axes.set_axis_off()
    figure.savefig(path, dpi=90)


if __name__ == "__main__":
    for fidelity, count in (("fast", 500), ("thick", 100)):
        for label, found in table_2(next(qpmlab.batches("wbc-cancer", count, seed=1, fidelity=fidelity))).items():
            print(
                f"{label}, {fidelity}: mean and maximum OPL/D {found.round(4)}, the paper's {TABLE_2[label]}",
                flush=True,
            )
    manifest = DATA / "cell-lines/fields.csv"
    entries = read_manifest(manifest)
    report_populations(manifest, entries)
    report_hl60()
    report_reimaging(entries)
    if sys.argv[1:]:
        draw(manifest, entries, sys.argv[1])
