"""Li et al., Chinese Optics Letters 2021: telling mitosis from rounding up, by AlexNet on TIE phase."""

import dataclasses
import tempfile
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np

import learn
import phantoms
import qpmsim
import recon
from learn.datasets import SYNTHETIC, CellSet, Sample
from learn.evaluation.validation import fitted
from qpmlab.recipe import Recipe, load_recipe
from qpmlab.samples import Sampler
from qpmsim.progress import progress

FIGURES = ("accuracy", "precision", "recall", "f1")
PAPER = {
    "classifiers": {
        name: dict(zip(FIGURES, figures, strict=True))
        for name, figures in {
            "phase": (0.989, 1.0, 0.948, 0.974),
            "intensity": (0.896, 0.726, 1.0, 0.838),
            "dry mass": (0.893, 0.877, 0.857, 0.867),
        }.items()
    },
    "phase_stability_rad": 0.0128,
}
"""Measured: its Fig. 7, and its Fig. 2(e)."""

COHERENCES = (0.1, 0.3, 0.6, 0.8, 0.95)
PROPHASE_TO_ANAPHASE_MIN = (6.1, 23.0)
"""Of a division that takes 30 minutes."""


class Scale(NamedTuple):
    dividing: int
    rounding: int
    time_points: int
    fidelity: str
    network: dict[str, Any]
    pretraining_steps: int
    epochs: int
    lens_pitch_um: float
    recordings: int


FULL = Scale(40, 45, 6, "fast", {}, 3000, 30, 250.0, 150)
QUICK = Scale(5, 5, 2, "thin", {"side": 48, "width": 0.1}, 10, 2, 47.0, 8)


def run(quick: bool, seed: int) -> tuple[dict[str, Any], dict[str, Any]]:
    """The figures, and what else the report draws."""
    scale, scope = QUICK if quick else FULL, qpmsim.load_microscope("li2021")
    with progress(10, 0, "parts of the paper") as reach, tempfile.TemporaryDirectory() as folder:
        sampler = Sampler(_recipe(scale))
        cells, rows = _time_lapses(sampler, scale, seed)
        reach(1)
        instrument = {
            "transfer": _transfer(scope),
            "microlens": _microlens(scope, scale, seed),
            "stability": _stability(sampler, scale, seed),
        }
        reach(2)
        learn.pretrain(40, steps=scale.pretraining_steps, seed=seed, **scale.network).save(
            pretrained := Path(folder, "model")
        )
        reach(3)
        settings = {"pretrained": pretrained, "epochs": scale.epochs, "rate": 0.0002, "seed": seed}
        models = {name: learn.classifier("alexnet", input=name, **settings) for name in ("phase", "intensity")}
        models["dry mass"] = learn.classifier("mass-forest", seed=seed)
        by_frame = dataclasses.replace(cells, groups=np.arange(len(cells)).astype(str))
        evaluations = {}
        for split, grouped in (("cell", cells), ("frame", by_frame)):
            for name, model in models.items():
                evaluations[split, name] = learn.evaluate(
                    model, grouped, positive="mitosis", learning_curve=False, seed=seed
                )
                reach(3 + len(evaluations))
        curves = {
            name: fitted(models[name].set_params(validation=0.2), cells).curves_ for name in ("phase", "intensity")
        }
        reach(10)

    kept = (*FIGURES, "auc", "intervals")
    metrics = {name: evaluations["cell", "phase"].metrics[name] for name in kept[:-1]} | instrument
    metrics |= {
        "frames": len(cells),
        "time_lapses": len(set(cells.groups)),
        "stages": sorted(set(rows["stage"].tolist())),
        "training_curves": curves,
    }
    for split in ("cell", "frame"):
        metrics[f"folds_by_{split}"] = {
            name: {each: evaluations[split, name].metrics[each] for each in kept} for name in models
        }
    return metrics | {"paper": PAPER}, {"rows": rows, "evaluations": evaluations}


def _recipe(scale: Scale) -> Recipe:
    table = load_recipe("mitosis").table
    table["cells"][0] |= {"duration_min": 30.0, "time_min": {"uniform": list(PROPHASE_TO_ANAPHASE_MIN)}}
    return Recipe(table | {"time_points": scale.time_points, "fidelity": scale.fidelity})


def _time_lapses(sampler: Sampler, scale: Scale, seed: int) -> tuple[CellSet, dict[str, np.ndarray]]:
    """The true mask only says which patch of the reconstruction is the cell."""
    counts = scale.dividing, scale.rounding
    rows = sampler.batch(
        seed, (2 * turn + number for number, count in enumerate(counts) for turn in range(count * scale.time_points))
    )
    images = zip(rows["opl_um"], rows["masks"][:, 0], rows["intensity"], strict=True)
    cells = (
        learn.cut_cells(opl_um, sampler.scope.pixel_um, mask, light, outlined=True)[0] for opl_um, mask, light in images
    )
    return CellSet.of(
        Sample(*each, SYNTHETIC, "") for each in zip(cells, rows["label"], rows["group"].astype(str), strict=True)
    ), rows


def _transfer(scope: Any) -> dict[str, Any]:
    """Half the difference of the two planes' contrast, for a radian of a weak specimen's phase."""
    frequencies = np.linspace(0, 2 * scope.na / scope.wavelength_um, 300)
    curves = {}
    for coherence in COHERENCES:
        first, second = np.asarray(recon.transfer_function(scope.replace(coherence=coherence), frequencies).opl)
        curves[str(coherence)] = ((second - first) / 2 / qpmsim.phase_per_um(scope.wavelength_um, 1)).round(4).tolist()
    return {"frequencies_per_um": frequencies.round(4).tolist(), "by_coherence": curves}


def _microlens(scope: Any, scale: Scale, seed: int) -> dict[str, Any]:
    """The sag, from the curvature of a lens's middle. The FFT needs a periodic field, so one pitch is cut out."""
    side, rim = round(scale.lens_pitch_um / scope.pixel_um), 24
    lenses = phantoms.MicrolensArray(scale.lens_pitch_um, 8 * scale.lens_pitch_um, shape=(side + 2 * rim,) * 2)
    light = scope.record(lenses, jax.random.key(seed)) - scope.camera.offset_counts
    planes = scope.flipping.split(light, scope.pixel_um)[:, rim:-rim, rim:-rim]
    # The usual damping suits cells, and would take a lens for a cloud.
    opl_um = np.asarray(
        recon.two_plane_tie(planes, scope.defocus_um, scope.pixel_um, cutoff_um=10 * scale.lens_pitch_um)
    )
    height_um = opl_um / (lenses.index - lenses.medium_index)
    y_um, x_um = (np.indices(opl_um.shape) - side // 2) * scope.pixel_um
    inside = np.hypot(y_um, x_um) < 0.4 * scale.lens_pitch_um
    terms = np.stack([y_um**2 + x_um**2, y_um, x_um, np.ones_like(y_um)], axis=-1)
    bend, *_, top_um = np.linalg.lstsq(terms[inside], height_um[inside])[0]
    sag_um, true_um = (
        float(-bend * scale.lens_pitch_um**2 / 4),
        np.asarray(lenses.thickness_um(y_um[side // 2], x_um[0], 0)),
    )
    profiles = {"x_um": x_um[0], "found_um": height_um[side // 2] - top_um + sag_um, "true_um": true_um}
    return {"sag_um": sag_um, "true_sag_um": float(lenses.extent.depth_um)} | {
        name: each[::4].round(3).tolist() for name, each in profiles.items()
    }


def _stability(sampler: Sampler, scale: Scale, seed: int) -> dict[str, Any]:
    """The mean phase of 10 x 10 pixels beside a still cell, from one recording to the next."""
    draw = sampler.recipe.draw(seed, 1)
    scope, (light, _) = draw.scope, draw.scope.on_sensor(draw.phantom, jax.random.key(seed))
    assert scope.camera is not None
    recordings = (scope.camera.expose(light, key) for key in jax.random.split(jax.random.key(seed), scale.recordings))
    corners_um = [
        np.asarray(recon.reconstruct(frames, scope, **sampler.recipe.reconstruction).opl_um)[8:18, 8:18].mean()
        for frames in recordings
    ]
    phases = qpmsim.phase_per_um(scope.wavelength_um, 1) * (np.array(corners_um) - np.mean(corners_um))
    return {"deviation_rad": float(phases.std(ddof=1)), "phases_rad": phases.round(5).tolist()}
