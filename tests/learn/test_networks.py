import jax
import numpy as np
import pytest
import safetensors.numpy
import skimage

import learn
import qpmsim
from learn.networks import descent
from learn.networks.alexnet import from_torchvision
from learn.networks.resnet import imagenet_resnet
from tests.dishes import dish

TRAINING, TEST = dish(), dish(seed=1)
SMALL = {"side": 48, "width": 0.1}
PYTORCH_LOGITS = {227: [13.9625, -2.6715, -14.9361, 0.1755], 99: [12.2639, -6.9947, -15.4194, 0.8946]}


def torchvision_weights():
    """AlexNet's `state_dict`, with few channels."""
    rng = np.random.default_rng(0)
    shapes = {"features.0": (6, 3, 11, 11), "features.3": (8, 6, 5, 5), "features.6": (9, 8, 3, 3)}
    shapes |= {"features.8": (7, 9, 3, 3), "features.10": (5, 7, 3, 3)}
    shapes |= {"classifier.1": (32, 5 * 36), "classifier.4": (32, 32), "classifier.6": (4, 32)}
    weights = {
        f"{name}.weight": rng.normal(0, (2 / np.prod(shape[1:])) ** 0.5, shape) for name, shape in shapes.items()
    }
    biases = {f"{name}.bias": rng.normal(0, 0.1, shape[0]) for name, shape in shapes.items()}
    return {name: values.astype(np.float32) for name, values in (weights | biases).items()}


def picture(side):
    return np.random.default_rng(side).standard_normal((1, side, side, 3), np.float32)


@jax.jit(static_argnums=0)
def logits(graph, weights, images):
    module = learn.networks.weights.Network(graph, weights).module
    return module.head(module.features(images))[0]


@pytest.mark.parametrize("side", PYTORCH_LOGITS)
def test_alexnet_from_torchvision_gives_pytorchs_logits(side):
    np.testing.assert_allclose(
        logits(*from_torchvision(torchvision_weights())[0], picture(side)), PYTORCH_LOGITS[side], atol=1e-3
    )


def test_those_logits_are_pytorchs(tmp_path):
    torch = pytest.importorskip("torch", reason="PyTorch is large, so its results are recorded")
    import safetensors.torch

    nn = torch.nn
    first = (
        nn.Conv2d(3, 6, 11, 4, 2),
        nn.ReLU(),
        nn.MaxPool2d(3, 2),
        nn.Conv2d(6, 8, 5, padding=2),
        nn.ReLU(),
        nn.MaxPool2d(3, 2),
    )
    last = (layer for pair in ((8, 9), (9, 7), (7, 5)) for layer in (nn.Conv2d(*pair, 3, padding=1), nn.ReLU()))
    dense = nn.Dropout(), nn.Linear(180, 32), nn.ReLU(), nn.Dropout(), nn.Linear(32, 32), nn.ReLU(), nn.Linear(32, 4)
    network = nn.ModuleDict(
        {"features": nn.Sequential(*first, *last, nn.MaxPool2d(3, 2)), "classifier": nn.Sequential(*dense)}
    )
    network.eval().load_state_dict({name: torch.tensor(values) for name, values in torchvision_weights().items()})
    safetensors.torch.save_file(network.state_dict(), tmp_path / "alexnet.safetensors")
    converted = from_torchvision(safetensors.numpy.load_file(tmp_path / "alexnet.safetensors"))[0]
    for side, recorded in PYTORCH_LOGITS.items():
        maps = network.features(torch.tensor(picture(side)).permute(0, 3, 1, 2))
        theirs = network.classifier(nn.AdaptiveAvgPool2d(6)(maps).flatten(1))[0].detach().numpy()
        np.testing.assert_allclose([recorded, logits(*converted, picture(side))], [theirs, theirs], atol=1e-3)


def test_transfer_from_a_torchvision_file(tmp_path):
    safetensors.numpy.save_file(torchvision_weights(), tmp_path / "alexnet.safetensors")
    model = learn.classifier("alexnet", pretrained=tmp_path / "alexnet.safetensors", side=99, epochs=0)
    assert model.fit(TRAINING.cells, TRAINING.labels).score(TEST.cells, TEST.labels) >= 0.9
    safetensors.numpy.save_file({"other": np.zeros(3)}, tmp_path / "alexnet.safetensors")
    with pytest.raises(qpmsim.InputError, match="torchvision's layout"):
        model.fit(TRAINING.cells, TRAINING.labels)


def test_resnet_with_imagenets_weights(tmp_path):
    cat = skimage.transform.resize(skimage.data.chelsea()[:, 75:375], (224, 224))
    assert (
        281
        <= logits(*imagenet_resnet(), np.float32((cat - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225])[None]).argmax()
        <= 285
    )
    model = learn.classifier("resnet18", side=48, epochs=1, turns=False).fit(TRAINING.cells, TRAINING.labels)
    model.save(tmp_path / "model")
    assert learn.load_model(tmp_path / "model").score(TEST.cells, TEST.labels) >= 0.9


def test_training_resumes_to_the_same_network(tmp_path, monkeypatch):
    settings = SMALL | {"epochs": 60, "validation": 0.25, "rate": 0.003}
    whole = learn.classifier("alexnet", **settings).fit(TRAINING.cells, TRAINING.labels, TRAINING.groups)
    assert whole.score(TEST.cells, TEST.labels) >= 0.9
    assert whole.curves_["validation_loss"][-1] < whole.curves_["validation_loss"][0] / 2

    def counted(*arguments):
        if len(steps := taken) == 40:
            steps.append(None)
            raise KeyboardInterrupt
        steps.append(None)
        return step(*arguments)

    step, taken = descent._step, []
    monkeypatch.setattr(descent, "CHECKPOINT_SECONDS", 0)
    monkeypatch.setattr(descent, "_step", counted)
    broken = learn.classifier("alexnet", **settings, checkpoint=tmp_path / "checkpoint")
    with pytest.raises(KeyboardInterrupt):
        broken.fit(TRAINING.cells, TRAINING.labels, TRAINING.groups)
    with pytest.raises(qpmsim.InputError, match="other data or settings"):
        broken.fit(TEST.cells, TEST.labels, TEST.groups)
    broken.fit(TRAINING.cells, TRAINING.labels, TRAINING.groups)
    assert len(taken) <= whole.curves_["step"][-1] + 3 and broken.curves_ == whole.curves_
    np.testing.assert_array_equal(broken.scores(TEST.cells), whole.scores(TEST.cells))

    whole.save(tmp_path / "model")
    other = dish(("large", "bumpy"), 4, seed=2)
    transferred = learn.classifier("alexnet", pretrained=tmp_path / "model", epochs=0).fit(other.cells, other.labels)
    assert transferred.view_ == whole.view_ and transferred.score(other.cells, other.labels) == 1


def test_pretraining_on_synthetic_cells_serves_the_study(tmp_path):
    learn.pretrain(24, **SMALL, steps=30).save(tmp_path / "pretrained")
    model = learn.classifier("alexnet", pretrained=tmp_path / "pretrained", **SMALL, epochs=1)
    augmenter = learn.Augmenter(copies=1, fitted=2)
    study = learn.augmentation_study(TRAINING, model, sizes=[3, 40], draws=2, augmenter=augmenter)
    found = {row["arm"]: row for row in study["results"]}
    assert found["synthetic pretraining"]["balanced_accuracy"] > 0.8 > found["flips and turns"]["balanced_accuracy"]
    assert found["synthetic pretraining"]["intervals"]["error_cut"][0] > 0
    assert len(found) == 7 and "40 cells a class were left out" in study["notes"][0]


def test_the_papers_network():
    settings = learn.classifier("alexnet").paper().get_params()
    assert [settings[name] for name in ("side", "batch", "rate", "epochs")] == [227, 5, 0.0005, 50]
    sizes = learn.networks.alexnet.alexnet_sizes(227, settings["width"])
    assert (sizes["channels"], sizes["dense"], sizes["pool"]) == ((64, 192, 384, 256, 256), 4096, 2)
