"""From a learning job's options to its cells, its classifier and its augmenter."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import learn
import qpmsim
from learn.datasets import CellSet, Source, open_dataset, read_all
from qpmlab.jobs.options import given, radians_note
from qpmsim import InputError
from qpmsim.files.maps import READING

Paths = Sequence[str | Path] | str | Path


class Inputs:
    """Datasets, checked but not yet read. It takes the options of `qpmsim.load_map` out of `options`."""

    def __init__(
        self, datasets: Paths, options: dict[str, Any], labelled: bool = True, intensity: bool = False
    ) -> None:
        self._reading = given(options, READING)
        paths = [datasets] if isinstance(datasets, str | Path) else datasets
        self.sources: list[Source] = [open_dataset(path, labelled, intensity, **self._reading) for path in paths]

    @property
    def files(self) -> list[Path]:
        return [file for source in self.sources for file in source.files]

    @property
    def slow(self) -> bool:
        return sum(source.images for source in self.sources) > 2000

    def cells(self) -> CellSet:
        return read_all(self.sources, self.slow)

    @property
    def remarks(self) -> str:
        """For the end of a summary, once they have been read."""
        blank = [name for source in self.sources for name in source.blank]
        none = f"; no cell was found in {len(blank):,} of the images, such as {blank[0]}" if blank else ""
        return none + radians_note(self._reading)


def augmenter_from(options: dict[str, Any], seed: int) -> "learn.Augmenter | None":
    """It takes its options out. Any of them asks for augmentation."""
    asked = options.pop("augment", False)
    names = ("copies", "fitted", "deformation", "defocus_um", "noise_um", "scope", "method", "measured_with")
    settings = given(options, names)
    for name in {"scope", "measured_with"} & set(settings):
        settings[name] = qpmsim.load_microscope(settings[name])
    return learn.Augmenter(**settings, seed=seed) if asked or settings else None


def classifier_from(name: str, options: dict[str, Any], seed: int) -> Any:
    """With all the options that are left as its settings."""
    paper, settings = options.pop("paper", False), given(options)
    model: Any = learn.classifier(name, **settings)
    if paper:
        if not hasattr(model, "paper"):
            raise InputError(f"--paper is for --model alexnet, not {name}")
        model = model.paper(**settings)
    return model.set_params(seed=seed) if "seed" in model.get_params() else model


def lesson(datasets: Paths, model: str, seed: int, options: dict[str, Any]) -> tuple[Inputs, Any, Any]:
    """The inputs, the classifier and the augmenter."""
    intensity = options.get("input") == "intensity"
    inputs, augmenter = Inputs(datasets, options, intensity=intensity), augmenter_from(options, seed)
    if intensity and augmenter is not None and augmenter.scope is None:
        raise InputError("intensity images depend on the microscope, so augmenting them needs --scope")
    return inputs, classifier_from(model, options, seed), augmenter
