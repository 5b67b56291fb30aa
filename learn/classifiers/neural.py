"""Convolutional networks as classifiers."""

import abc
import functools
import math
from collections.abc import Callable
from pathlib import Path
from typing import Any, ClassVar, Self

import jax
import numpy as np
import optax

from learn.cells import CellImage, Cells
from learn.classifiers.base import Probabilistic
from learn.classifiers.discriminant import discriminant, independent_count
from learn.evaluation.folds import grouped_folds
from learn.networks.alexnet import SIDE, WIDTH, AlexNet, alexnet_sizes, from_torchvision
from learn.networks.descent import Course, descend
from learn.networks.pretraining import Backbone, load_backbone
from learn.networks.resnet import IMAGENET, ResNet, imagenet_resnet
from learn.networks.views import View, parse_side, turned
from learn.networks.weights import Network
from learn.storage import Arrays, fingerprint, read_arrays
from qpmsim.checks import Number, Text
from qpmsim.errors import InputError, within

PAPER = {"side": 227, "width": 1.0, "batch": 5, "rate": 0.0005, "epochs": 50}
_KEPT_BYTES = 2**30
_MOST_PROBED = 2000


class NetworkClassifier(Probabilistic):
    """`docs/classifiers.md` describes the settings. `curves_` holds the course of training."""

    module: ClassVar[type]
    usual_side: ClassVar[int]

    def __init__(
        self,
        input: str = "phase",
        pretrained: str | Path | None = None,
        side: int | None = None,
        width: float = WIDTH,
        epochs: float | None = None,
        batch: int = 16,
        rate: float | None = None,
        turns: bool = True,
        validation: float = 0.0,
        seed: int = 0,
        checkpoint: str | Path | None = None,
        verbose: bool = False,
    ) -> None:
        self.input, self.pretrained, self.side, self.width = input, pretrained, side, width
        self.epochs, self.batch, self.rate, self.turns = epochs, batch, rate, turns
        self.validation, self.seed, self.checkpoint, self.verbose = validation, seed, checkpoint, verbose

    @abc.abstractmethod
    def _backbone(self, view: View) -> tuple[Backbone, bool]:
        """The network to start from, and whether it has been trained."""

    def _learn(self, cells: list[CellImage], numbers: np.ndarray, groups: np.ndarray) -> None:
        side = parse_side(self.usual_side if self.side is None else self.side)
        batch = int(Number(1, 4096, whole=True)("batch", self.batch))
        training, held_out = np.arange(len(cells)), np.arange(0)
        if Number(0, 0.5, "it is a fraction: 20 % is 0.2")("validation", self.validation):
            training, held_out = grouped_folds(numbers, groups, round(1 / self.validation), self.seed)[0]
        backbone, trained = self._backbone(View.around(cells, side, Text(("phase", "intensity"))("input", self.input)))
        self.view_, self.sizes_ = backbone.view, backbone.sizes | {"outputs": len(self.classes_)}
        self.network_ = self._with_head(
            backbone.network, np.zeros((len(self.classes_), 1)), np.zeros(len(self.classes_))
        )
        image = functools.lru_cache(_KEPT_BYTES // (4 * self.view_.side**2))(lambda at: self.view_.of(cells[at]))
        members = [training[numbers[training] == number] for number in range(len(self.classes_))]
        if trained:
            probed = np.concatenate(
                [np.random.default_rng(0).permutation(each)[: _MOST_PROBED // len(members)] for each in members]
            )
            self._probe([cells[at] for at in probed], numbers[probed])

        def batch_at(step: int) -> tuple[np.ndarray, np.ndarray]:
            rng = np.random.default_rng([self.seed, step])
            classes = (step * batch + np.arange(batch)) % len(members)
            chosen = [members[number][rng.integers(len(members[number]))] for number in classes]
            ways = rng.integers(8 if self.turns else 1, size=batch)
            return np.array([turned(image(at), way) for at, way in zip(chosen, ways, strict=True)]), classes

        def validate(network: Network) -> dict[str, float]:
            features = self._features(network, lambda at: image(held_out[at]), len(held_out), ways=1)
            logits, truth = _logits(network, features), numbers[held_out]
            loss = optax.softmax_cross_entropy_with_integer_labels(logits, truth).mean()
            return {
                "validation_loss": float(loss),
                "validation_accuracy": float(np.mean(logits.argmax(axis=1) == truth)),
            }

        each_epoch = len(training) / batch
        course = self._course(each_epoch, trained)
        if self.checkpoint is not None:
            settings = self.get_params() | {"checkpoint": None, "verbose": None}
            data = [(cell.opl_um, cell.mask, cell.intensity, cell.pixel_um) for cell in cells], numbers, held_out
            course = course._replace(
                checkpoint=self.checkpoint, identity=fingerprint(settings, data, self.network_.weights)
            )
        self.network_, self.curves_ = descend(
            self.network_, _loss, batch_at, course, validate if len(held_out) else None
        )
        self.curves_["epoch"] = [step / each_epoch for step in self.curves_["step"]]

    def _course(self, each_epoch: float, trained: bool) -> Course:
        """By default a small set still gets enough steps to converge, and a large one no more than it needs."""
        usual_steps = np.clip(4 * each_epoch, 100, 2000) if trained else np.clip(60 * each_epoch, 400, 8000)
        steps = usual_steps if self.epochs is None else Number(0, 1e5)("epochs", self.epochs) * each_epoch
        if not (steps or trained):
            raise InputError("with no `epochs`, a network must be `pretrained`")
        rate = Number(1e-9, 1)("rate", (1e-4 if trained else 1e-3) if self.rate is None else self.rate)
        return Course(math.ceil(steps), float(rate), verbose=self.verbose)

    def _probe(self, cells: list[CellImage], numbers: np.ndarray) -> None:
        """Start the head as a discriminant on the features, so that the first steps do not undo what was learned."""
        features = self.features(cells).astype(float)
        mean, scale = features.mean(axis=0), features.std(axis=0) + 0.1 * features.std(axis=0).mean() + 1e-9
        kept = np.argsort(-features.std(axis=0))[:512]
        independent = independent_count(cells) / 3  # Hidden units are far from Gaussian, and need more shrinking.
        weights = np.zeros((len(self.classes_), len(mean)))
        weights[:, kept], offsets = discriminant(((features - mean) / scale)[:, kept], numbers, independent)
        weights /= scale
        # Left as sure as it is, it would give fine-tuning no gradient.
        temper = min(1.0, 2 / ((features - mean) @ weights.T).std(axis=1).mean())
        self.network_ = self._with_head(self.network_, temper * weights, temper * (offsets - weights @ mean))

    def _with_head(self, network: Network, weights: np.ndarray, offsets: np.ndarray) -> Network:
        kernel = np.broadcast_to(weights.T, (len(network.weights["head"]["kernel"]), len(offsets)))
        return Network.stored(
            self.module, network.arrays | {"head.kernel": kernel, "head.bias": offsets}, **self.sizes_
        )

    def features(self, X: Cells) -> np.ndarray:
        """The last hidden layer's, averaged over the flips and turns if training used them."""
        return self._features(self.network_, lambda at: self.view_.of(X[at]), len(X), 8 if self.turns else 1)

    def _features(self, network: Network, image: Callable[[int], np.ndarray], count: int, ways: int) -> np.ndarray:
        weights, size, found = jax.device_put(network.weights), 32 // ways, []
        for start in range(0, count, size):
            images = [image(min(at, count - 1)) for at in range(start, start + size)]
            batch = np.array([turned(each, way) for each in images for way in range(ways)])
            found.append(np.asarray(_embedded(network.graph, weights, batch)).reshape(size, ways, -1).mean(axis=1))
        return np.concatenate(found)[:count]

    def _scores(self, features: np.ndarray) -> np.ndarray:
        return _logits(self.network_, features)

    def _stored(self) -> tuple[dict[str, Any], Arrays]:
        fitted = super()._stored()[0]
        return fitted, fitted.pop("network_").arrays

    def _restore(self, fitted: dict[str, Any], arrays: Arrays) -> Self:
        super()._restore(fitted, {})
        self.view_, self.network_ = View(*self.view_), Network.stored(self.module, arrays, **self.sizes_)
        return self


@functools.partial(jax.jit, static_argnames="graph")
def _embedded(graph: Any, weights: Any, images: jax.Array) -> jax.Array:
    return Network(graph, weights).module.features(images[..., None])


def _logits(network: Network, features: np.ndarray) -> np.ndarray:
    head = network.weights["head"]
    return features @ np.asarray(head["kernel"]) + np.asarray(head["bias"])


def _loss(module: Any, batch: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, dict[str, jax.Array]]:
    images, classes = batch
    logits = module.head(module.features(images[..., None]))
    smoothed = optax.smooth_labels(jax.nn.one_hot(classes, logits.shape[1]), 0.02)
    return optax.softmax_cross_entropy(logits, smoothed).mean(), {"accuracy": (logits.argmax(axis=1) == classes).mean()}


class AlexNetClassifier(NetworkClassifier):
    """`pretrained` names a file: an AlexNet that qpmsim trained or pretrained, or ImageNet's weights."""

    name, module, usual_side = "alexnet", AlexNet, SIDE

    @classmethod
    def paper(cls, **changes: Any) -> Self:
        """At the size and with the settings of Li et al."""
        return cls(**PAPER | changes)

    def _backbone(self, view: View) -> tuple[Backbone, bool]:
        if self.pretrained is None:
            sizes = alexnet_sizes(view.side, self.width)
            return Backbone(Network.drawn(AlexNet, self.seed, **sizes, outputs=1), sizes, view), False
        tensors, texts = read_arrays(self.pretrained)
        if "qpmsim" in texts:
            backbone = load_backbone(self.pretrained)
            return backbone._replace(view=backbone.view._replace(input=view.input)), True
        with within(self.pretrained):
            side = int(Number(63, 1024)("side", self.side or PAPER["side"]))
            return Backbone(*from_torchvision(tensors), view._replace(side=side)).in_grey(), True


class ResNetClassifier(NetworkClassifier):
    """It starts from ImageNet: `pretrained` is a name on Hugging Face, or a file or folder of weights."""

    name, module, usual_side = "resnet18", ResNet, 96

    def _backbone(self, view: View) -> tuple[Backbone, bool]:
        return Backbone(imagenet_resnet(self.pretrained or IMAGENET), {"colours": 3}, view).in_grey(), True
