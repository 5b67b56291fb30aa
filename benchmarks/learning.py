"""Classifiers and augmentation on the measured cell lines, HOG beside OpenCV, and trained reconstruction.

Run `python -m benchmarks.learning [hog] [lines] [shift] [solver]`.
"""

import functools
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import cv2
import numpy as np
import scipy
import tifffile
from sklearn.metrics import balanced_accuracy_score

import learn
import qpmsim
import recon
from benchmarks import truth
from benchmarks.solvers import race
from learn.evaluation.validation import fitted
from phantoms.features import fine_detail
from qpmsim.files.manifest import read_manifest
from recon.cells.survey import levelled_around

MANIFEST = Path(__file__).resolve().parents[2] / "shared/data/cell-lines/fields.csv"
WAVELENGTH_UM, PIXEL_UM = 0.65, 0.6273
PER_UM = 2 * np.pi / WAVELENGTH_UM


def hog():
    noise = np.random.default_rng(0).normal(128, 200, (10_001, 49, 49))
    images = scipy.ndimage.gaussian_filter(noise, (0, 1.5, 1.5)).clip(0, 255).astype(np.uint8)
    theirs, pool = cv2.HOGDescriptor((49, 49), (14, 14), (7, 7), (7, 7), 9, 1, -1, 0, 0.2, False), ThreadPoolExecutor(2)
    found = np.empty((len(images), 1296), np.float32)

    def fill(indices):
        for index in indices:
            found[index] = theirs.compute(images[index])

    def opencv():
        list(pool.map(fill, np.array_split(range(len(images)), 20)))
        return found

    start = time.perf_counter()
    ours = learn.hog(images)
    print(f"HOG: first call {time.perf_counter() - start:.2f} s; largest difference {abs(ours - opencv()).max():.1e}")
    print(race({"qpmsim": lambda: learn.hog(images), "OpenCV": opencv}, 15))


def measured():
    return learn.load_cells(MANIFEST, unit="rad", wavelength_um=WAVELENGTH_UM, pixel_um=PIXEL_UM)


def fields():
    for entry in read_manifest(MANIFEST):
        yield entry.group, tifffile.imread(entry.path) / PER_UM, tifffile.imread(entry.mask)


def changed(cells, change):
    """The same cells, cut from fields that were changed."""
    rng = np.random.default_rng(0)
    cut = [cell for _, opl_um, mask in fields() for cell in learn.cut_cells(change(opl_um, mask, rng), PIXEL_UM, mask)]
    return learn.CellSet(cut, cells.labels, cells.groups, cells.origins, cells.sources)


def equally_noisy(opl_um, mask, rng):
    """With white noise that brings the background's finest detail up to that of the noisiest field."""
    clear, noise = ~scipy.ndimage.binary_dilation(mask, iterations=6), rng.standard_normal(mask.shape)
    own_um, unit = (1.48 * np.median(abs(fine_detail(image, 0.8)[clear])) for image in (opl_um, noise))
    return opl_um + noise * np.sqrt(max(0.00215**2 - own_um**2, 0)) / unit


def lines():
    cells = measured()
    equalised = changed(cells, equally_noisy)
    print("Balanced accuracy by field: as measured, its interval, and with the fields' noise made equal")
    for name in ("morphology", "size-mass", "hog-svm", "stats-svm", "diameter", "mass-forest", "alexnet", "resnet18"):
        start = time.perf_counter()
        found = learn.evaluate(learn.classifier(name), cells, learning_curve=False).metrics
        said = f"{found['balanced_accuracy']:.3f} {np.round(found['intervals']['balanced_accuracy'], 2)}"
        said += f" {time.perf_counter() - start:.0f} s"
        if name == "morphology":
            splits = (
                [
                    learn.evaluate(learn.classifier(), each, seed=seed, learning_curve=False).metrics
                    for seed in range(10)
                ]
                for each in (cells, equalised)
            )
            for others in ([each["balanced_accuracy"] for each in split] for split in splits):
                said += f"; ten splits {np.mean(others):.3f} ({min(others):.3f} to {max(others):.3f})"
            said += f"; noise control {found['noise_control']['balanced_accuracy']:.3f}"
        print(f"  {name:12} {said}", flush=True)


def spoiled(defocus_um, noise_um):
    """By an angular spectrum of the whole field, which shares nothing with the augmenter."""

    def change(opl_um, mask, rng):
        f = np.fft.fftfreq(len(opl_um) + 40, PIXEL_UM)
        axial = np.sqrt(WAVELENGTH_UM**-2 - f[:, None] ** 2 - f**2) - 1 / WAVELENGTH_UM
        field = np.exp(1j * PER_UM * np.pad(opl_um, 20, "reflect"))
        moved = np.fft.ifft2(np.fft.fft2(field) * np.exp(2j * np.pi * rng.choice([-1, 1]) * defocus_um * axial))
        return opl_um + np.angle(moved / field)[20:-20, 20:-20] / PER_UM + rng.normal(0, noise_um, opl_um.shape)

    return change


def shift():
    cells, conditions = measured(), [(0, 0), (5, 0), (0, 0.004), (5, 0.004), (10, 0.008)]
    tests, augmenter = [changed(cells, spoiled(*each)) for each in conditions], learn.Augmenter()
    print("Balanced accuracy by field, at (µm of defocus, µm of noise)", conditions)
    for name, expand in (("real only", lambda part: part), ("augmented", augmenter.expand)):
        found = np.empty((len(tests), len(cells)), cells.labels.dtype)
        for training, test in learn.grouped_folds(cells.labels, cells.groups):
            model = fitted(learn.classifier(), expand(cells[training]))
            found[:, test] = [model.predict(each[test].cells) for each in tests]
        print(f"  {name:10}", *(f"{balanced_accuracy_score(cells.labels, row):.3f}" for row in found))


SCOPES = {
    "NA 0.4": {"wavelength_um": 0.55, "na": 0.4, "pixel_um": 0.372, "coherence": 0.6, "defocus_um": [-4, 4]},
    "NA 0.3": {"wavelength_um": 0.65, "na": 0.3, "pixel_um": PIXEL_UM, "coherence": 0.4, "defocus_um": [-6, 6]},
}
UNSEEN = [f"field{number:02}" for number in (0, 6, 10, 16, 18, 20)]
"""Never trained on."""


def solver():
    cells = measured()
    for (name, settings), photons in zip(SCOPES.items(), (10_000, 5000), strict=True):
        scope, start = qpmsim.ThroughFocus(**settings, camera=qpmsim.Camera(photons=photons)), time.perf_counter()
        trained = learn.train_solver(scope, cells[~np.isin(cells.groups, UNSEEN)].cells)
        print(f"{name}: trained in {time.perf_counter() - start:.0f} s. RMSE in nm, that of the middle, and mass")
        for group, opl_um, mask in fields():
            if group in UNSEEN:
                opl_um = scipy.ndimage.zoom(
                    levelled_around(np.float32(opl_um), mask, PIXEL_UM), PIXEL_UM / scope.pixel_um
                )
                corner = len(opl_um) // 2 - 288
                opl_um = opl_um[corner : corner + 576, corner : corner + 576]
                ideal = truth.abbe(scope, opl_um, points=150, grid=640)[:, 32:-32, 32:-32]
                frames, opl_um = (
                    np.random.default_rng(0).poisson(photons * ideal).astype(np.float32),
                    opl_um[32:-32, 32:-32],
                )
                said = f"  {group}"
                for method in (trained, "fit"):
                    error_nm = 1000 * (np.asarray(recon.reconstruct(frames, scope, method=method).opl_um) - opl_um)
                    whole, middle = (np.sqrt(np.mean(each**2)) for each in (error_nm, error_nm[64:-64, 64:-64]))
                    said += f" | {whole:5.1f} {middle:5.1f} {error_nm.sum() / 1000 / opl_um.sum():+6.1%}"
                print(said, flush=True)
        methods = {"trained": trained, "fit": "fit"}
        print(
            race(
                {
                    key: functools.partial(recon.reconstruct, frames, scope, method=method)
                    for key, method in methods.items()
                },
                3,
            )
        )


if __name__ == "__main__":
    for part in (hog, lines, shift, solver):
        if part.__name__ in sys.argv[1:] or len(sys.argv) == 1:
            part()
