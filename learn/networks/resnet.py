"""ResNet-18, with its batch normalisation held at ImageNet's statistics."""

import functools
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx

from learn.networks.alexnet import kernel_of, max_pooled
from learn.networks.weights import Network
from learn.storage import read_arrays
from qpmsim import InputError
from qpmsim.errors import within

IMAGENET = "timm/resnet18.a1_in1k"
_WIDTHS = (64, 64, 128, 128, 256, 256, 512, 512)


class Block(nnx.Module):
    def __init__(self, before: int, after: int, rngs: nnx.Rngs) -> None:
        stride, conv = after // before, functools.partial(nnx.Conv, out_features=after, rngs=rngs)
        self.first = conv(before, kernel_size=(3, 3), strides=stride, padding=1)
        self.second = conv(after, kernel_size=(3, 3), padding=1)
        self.shortcut = conv(before, kernel_size=(1, 1), strides=stride, padding=0) if stride > 1 else None

    def __call__(self, x: jax.Array) -> jax.Array:
        return nnx.relu(self.second(nnx.relu(self.first(x))) + (x if self.shortcut is None else self.shortcut(x)))


class ResNet(nnx.Module):
    def __init__(self, colours: int, outputs: int, rngs: nnx.Rngs) -> None:
        self.stem = nnx.Conv(colours, 64, (7, 7), 2, padding=3, rngs=rngs)
        self.blocks = nnx.List(Block(*pair, rngs) for pair in zip((64, *_WIDTHS), _WIDTHS, strict=False))
        self.head = nnx.Linear(_WIDTHS[-1], outputs, rngs=rngs)

    def features(self, images: jax.Array) -> jax.Array:
        x = max_pooled(jnp.pad(nnx.relu(self.stem(images)), ((0, 0), (1, 1), (1, 1), (0, 0))), 3)
        for block in self.blocks:
            x = block(x)
        return x.mean(axis=(1, 2))


def imagenet_resnet(source: str | Path = IMAGENET) -> Network:
    """From a safetensors file in timm's or torchvision's layout, a folder with one, or a name on Hugging Face."""
    path = _weights_file(str(source))
    tensors = read_arrays(path)[0]

    def folded(ours: str, convolution: str, norm: str) -> dict[str, np.ndarray]:
        scale = tensors[f"{norm}.weight"] / np.sqrt(tensors[f"{norm}.running_var"] + 1e-5)
        bias = tensors[f"{norm}.bias"] - tensors[f"{norm}.running_mean"] * scale
        return {f"{ours}.kernel": kernel_of(tensors[f"{convolution}.weight"]) * scale, f"{ours}.bias": bias}

    with within(path):
        if "layer1.2.conv1.weight" in tensors:
            raise InputError("these are the weights of a deeper network than ResNet-18")
        try:
            arrays = folded("stem", "conv1", "bn1") | {
                "head.kernel": tensors["fc.weight"].T,
                "head.bias": tensors["fc.bias"],
            }
            for index in range(len(_WIDTHS)):
                ours, theirs = f"blocks.{index}", f"layer{index // 2 + 1}.{index % 2}"
                arrays |= folded(f"{ours}.first", f"{theirs}.conv1", f"{theirs}.bn1")
                arrays |= folded(f"{ours}.second", f"{theirs}.conv2", f"{theirs}.bn2")
                if index in (2, 4, 6):
                    arrays |= folded(f"{ours}.shortcut", f"{theirs}.downsample.0", f"{theirs}.downsample.1")
        except KeyError as error:
            raise InputError(f"not ResNet-18's weights: it has no `{error.args[0]}`") from None
        return Network.stored(ResNet, arrays, colours=3, outputs=len(arrays["head.bias"]))


def _weights_file(source: str) -> Path:
    if Path(source).is_dir():
        return Path(source) / "model.safetensors"
    if Path(source).exists() or source.count("/") != 1 or source.endswith(".safetensors"):
        return Path(source)
    import huggingface_hub

    try:
        return Path(huggingface_hub.hf_hub_download(source, "model.safetensors"))
    except Exception as error:  # The hub and its HTTP client have many exceptions of their own.
        cause = str(error).strip().splitlines()[0]
        raise InputError(
            f"{source}: could not be fetched from Hugging Face ({cause}); name a file with --pretrained"
        ) from None
