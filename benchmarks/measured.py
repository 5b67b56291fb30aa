"""Other people's measurements in `../shared/data`: `python -m benchmarks.measured [picture.png]`."""

import sys
from pathlib import Path

import numpy as np
import tifffile
from matplotlib.figure import Figure

import qpmsim
import recon
from qpmsim.files.images import read_images
from qpmsim.files.manifest import read_manifest


def through_focus_cell(data, **options):
    """The OPL, its correlation with the off-axis reference, and its mean height as a share of that one's."""
    folder = data / "through-focus-cell"
    scope = qpmsim.load_microscope(folder / "scope.toml")
    frames, empty, mask, reference = (
        tifffile.imread(folder / f"{name}.tif") for name in ("frames", "empty", "mask", "reference_phase_rad")
    )
    opl_um = np.asarray(recon.reconstruct(frames, scope, empty=empty, **options).opl_um)
    reference_um = reference / qpmsim.phase_per_um(scope.wavelength_um, 1)
    found, expected = (image[mask > 0].mean() - image[mask == 0].mean() for image in (opl_um, reference_um))
    return opl_um, np.corrcoef(opl_um.ravel(), reference_um.ravel())[0, 1], found / expected


def hela(data, **options):
    """The OPL, the cells' height, and the cloud: the spread of the lowest twentieth over squares 37 µm wide.

    The NA and the coherence are assumed.
    """
    frames = read_images([data / f"through-focus-hela/hela_{name}.tif" for name in ("I0", "Iz")])
    scope = qpmsim.ThroughFocus(0.55, 0.4, 0.2325, coherence=0.3, defocus_um=[0, 2.5])
    opl_um = np.asarray(recon.reconstruct(frames, scope, **options).opl_um)
    squares = opl_um.reshape(8, 160, 8, 160).swapaxes(1, 2).reshape(64, -1)
    floors_um = np.quantile(squares[np.isfinite(squares).all(axis=1)], 0.05, axis=1)
    return opl_um, np.nanquantile(opl_um, 0.99) - np.median(floors_um), floors_um.std()


def surface(data, name, steps_deg=None, **options):
    """The OPL, and the amplitudes in nm of its ripple at once and twice the fringes' frequency.

    No result depends on the NA or the pixel size, which are not known.
    """
    scope = qpmsim.PhaseShifting({"mirror": 0.654, "lens": 0.6328}[name], 0.1, 1.0, steps_deg=steps_deg)
    frames = read_images([data / f"phase-shifting-{name}"])
    opl_um = np.asarray(recon.reconstruct(frames, scope, background="none", sign="any", **options).opl_um, float)
    per_um = qpmsim.phase_per_um(scope.wavelength_um, 2)
    if name == "lens":  # Under a dense carrier every phase is as common as any other, but for the ripple.
        ripples = [
            2 * abs(np.exp(1j * order * per_um * opl_um[np.isfinite(opl_um)]).mean()) / order for order in (1, 2)
        ]
        return opl_um, 1e3 * np.array(ripples) / per_um
    y, x = (np.indices(opl_um.shape) - np.reshape([300, 390], (2, 1, 1))) / 200
    inside = (np.hypot(y, x) < 1) & np.isfinite(opl_um)
    smooth = [y[inside] ** i * x[inside] ** j for i in range(9) for j in range(9 - i)]
    phase = per_um * np.transpose(smooth) @ np.linalg.lstsq(np.transpose(smooth), opl_um[inside])[0]
    waves = [wave(order * phase) for order in (1, 2) for wave in (np.cos, np.sin)]
    fitted = np.linalg.lstsq(np.transpose(waves + smooth), opl_um[inside])[0]
    return opl_um, 1e3 * np.hypot(fitted[0:4:2], fitted[1:4:2])


def matches(labels, true_labels):
    """How many cells overlap a true one by over half of their union, how many there are, and how many true ones."""
    ours, theirs = (np.unique(image, return_inverse=True)[1].ravel() for image in (labels, true_labels))
    shared = np.zeros((ours.max() + 1, theirs.max() + 1))
    np.add.at(shared, (ours, theirs), 1)
    overlap = shared / (shared.sum(axis=0) + shared.sum(axis=1)[:, None] - shared)
    return np.array([np.sum(overlap[1:, 1:] > 0.5), ours.max(), theirs.max()])


def segmentation(data, method="watershed"):
    """The counts of `matches` for each field, and the fields' cell lines."""
    entries, counts = read_manifest(data / "cell-lines/fields.csv"), []
    for entry in entries:
        field = qpmsim.load_map(entry.path, unit="rad", wavelength_um=0.65, pixel_um=0.6273)
        counts.append(
            matches(recon.find_cells(field.opl_um, field.pixel_um, method).labels, tifffile.imread(entry.mask))
        )
    return np.array(counts), np.array([entry.label for entry in entries])


def f1(counts):
    return 2 * counts[:, 0].sum() / counts[:, 1:].sum()


def main(data, picture):
    panels = {}
    for method in ("fit", "tie"):
        panels[f"Thick cell, {method}"], *found = through_focus_cell(data, method=method)
        print("through-focus-cell, {}: correlation {:.3f}, height {:.2f}".format(method, *found))
        panels[f"HeLa, {method}"], *found = hela(data, method=method)
        print("through-focus-hela, {}: cells {:.3f} µm high, cloud {:.4f} µm".format(method, *found))
    for name, count in (("mirror", 12), ("lens", 4)):
        opl_um, ripples_nm = surface(data, name)
        nominal_nm = surface(data, name, 60 * np.arange(count), method="n-step")[1]
        print(f"{name}: print-through {ripples_nm.round(1)} nm; with steps of 60°, {nominal_nm.round(1)} nm")
        panels[name] = opl_um if name == "mirror" else recon.remove_background(opl_um, 1.0, "plane")
    for method in ("watershed", "triangle"):
        counts, lines = segmentation(data, method)
        each = ", ".join(f"{line} {f1(counts[lines == line]):.2f}" for line in np.unique(lines))
        print(f"{method}: F1 {f1(counts):.3f}; on every second field, not tuned on, {f1(counts[1::2]):.3f}; {each}")
    if picture:
        figure = Figure(figsize=(16, 9), layout="constrained")
        for axes, (title, image) in zip(figure.subplots(2, 3).T.flat, panels.items(), strict=True):
            figure.colorbar(axes.imshow(image), label="OPL (µm)")
            axes.set_title(f"{title} (measured)")
        figure.savefig(picture)


if __name__ == "__main__":
    main(Path("../shared/data"), sys.argv[1:2] and sys.argv[1])
