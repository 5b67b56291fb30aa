"""A network around the physical inverse.

The linear inverse gives the fine detail and the map's curvature. A U-Net says where the map is known, as on the
background, and where the curvature can be trusted. The map that fits both is solved for; then all is done once more.
Heights are in units of `UNIT_UM`, on blocks of pixels about `BLOCK_UM` wide.
"""

import functools
import itertools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array, Float

import recon
from qpmsim import ThroughFocus
from recon import cosine
from recon.blocks import block_mean, pooled, to_pixels
from recon.filters import unbinned
from recon.through_focus.planes import LEAST_NOISE, Planes

UNIT_UM, BLOCK_UM = 0.1, 1.5
WIDTHS = (24, 32, 48, 64)
ITERATIONS = 50
USUAL_PIN = 0.006
"""The weight of a pin, as the preconditioner takes it to be everywhere."""

Blocks = Float[Array, "y x"]


def block_size(pixel_um: float) -> int:
    return max(1, round(BLOCK_UM / pixel_um))


class Evidence(NamedTuple):
    """What physics alone says of a recording."""

    height: Blocks
    """The linear estimate, with its cloud."""
    trusted: Blocks
    detail: Float[Array, "fine_y fine_x"]
    """What the blocks leave out of that estimate."""
    channels: Float[Array, "y x channel"]


def evidence(planes: Planes, scope: ThroughFocus) -> Evidence:
    size = block_size(scope.pixel_um)
    margins = [(0, -side % size) for side in planes.trusted.shape]
    seen, light = jnp.pad(planes.trusted, margins).astype(float), jnp.pad(planes.light, [(0, 0), *margins])
    trusted, light = block_mean(seen, size), light * seen[None]
    light /= light.sum(axis=(1, 2), keepdims=True) / seen.sum()
    lamp, coverage = pooled(jnp.stack([block_mean(light.mean(axis=0), size), trusted]), 12 / BLOCK_UM)
    light = jnp.where(seen[None] > 0, light * to_pixels(coverage / jnp.maximum(lamp, 1e-6), seen.shape, size)[None], 1)

    linear = recon.invert_transfer(light, scope, cloudy=True) / UNIT_UM
    height = block_mean(linear, size)
    detail = linear - unbinned(height, seen.shape, size)
    blurs = (pooled(jnp.stack([height, jnp.ones_like(height)]), sigma) for sigma in (1.5, 4.0))
    bands = [height - total / weight for total, weight in blurs]
    contrast = light - 1
    noise = jnp.maximum(planes.noise, LEAST_NOISE)
    summaries = [
        4 * _laplacian(height),
        4 * bands[0],
        2 * bands[1],
        jnp.log(block_mean((contrast**2).mean(axis=0), size) / noise**2 + 1) / 3,
        jnp.full(height.shape, jnp.log(noise / 0.01)),
        trusted,
    ]
    fine = jnp.stack([10 * detail, *(4 * contrast)])
    channels = jnp.concatenate([jnp.stack(summaries, axis=-1), _to_channels(fine, size)], axis=-1)
    return Evidence(height, trusted, detail, channels)


def _to_channels(images: Float[Array, "image fine_y fine_x"], size: int) -> jax.Array:
    count, rows, columns = len(images), images.shape[1] // size, images.shape[2] // size
    return images.reshape(count, rows, size, columns, size).transpose(1, 3, 0, 2, 4).reshape(rows, columns, -1)


def _laplacian(image: Blocks) -> Blocks:
    return cosine.divergence(jnp.diff(image, axis=0), jnp.diff(image, axis=1))


class UNet(nnx.Module):
    def __init__(self, inputs: int, outputs: int, rngs: nnx.Rngs) -> None:
        conv = functools.partial(nnx.Conv, kernel_size=(3, 3), padding=1, rngs=rngs)
        pairs = list(itertools.pairwise(WIDTHS))
        self.entry = nnx.Conv(inputs, WIDTHS[0], (1, 1), rngs=rngs)
        self.across = nnx.List(conv(width, width) for width in WIDTHS)
        self.down = nnx.List(conv(fine, coarse, strides=2) for fine, coarse in pairs)
        self.narrow = nnx.List(nnx.Conv(coarse, fine, (1, 1), rngs=rngs) for fine, coarse in pairs)
        self.up = nnx.List(conv(fine, fine) for fine, _ in pairs)
        self.head = nnx.Conv(WIDTHS[0], outputs, (1, 1), rngs=rngs)

    def __call__(self, x: jax.Array) -> tuple[jax.Array, jax.Array]:
        """The outputs, and the features that gave them."""
        x, skipped = self.entry(x), []
        for level, across in enumerate(self.across):
            x = nnx.relu(self.down[level - 1](x)) if level else x
            x = x + nnx.relu(across(x)) / 2
            skipped.append(x)
        for narrow, up, skip in reversed(list(zip(self.narrow, self.up, skipped, strict=False))):
            x = narrow(x).repeat(2, axis=1).repeat(2, axis=2)[:, : skip.shape[1], : skip.shape[2]]
            x = (x + skip) / 2
            x = x + nnx.relu(up(x)) / 2
        return self.head(x), x


class Unclouder(nnx.Module):
    def __init__(self, planes: int, size: int, rngs: nnx.Rngs) -> None:
        self.size = size
        self.first = UNet(6 + (planes + 1) * size**2, 5, rngs)
        self.second = UNet(WIDTHS[0] + 3, 5, rngs)
        self.finish = nnx.Conv(WIDTHS[0] + 1 + (planes + 1) * size**2, 2 * WIDTHS[0], (1, 1), rngs=rngs)
        self.head = nnx.Conv(2 * WIDTHS[0], 2 + size**2, (1, 1), rngs=rngs)

    def __call__(self, given: Evidence) -> tuple[Float[Array, "field fine_y fine_x"], list[jax.Array]]:
        """For a batch: the maps in micrometres, and the rougher heights that led to them."""
        advice, features = self.first(given.channels)
        rough = jax.vmap(_pinned)(given.height, given.trusted, advice, advice[..., 0])
        known = jax.lax.stop_gradient(rough)
        shown = [known, jnp.arcsinh(20 * known) / 2, 4 * (known - advice[..., 0])]
        more, features = self.second(jnp.concatenate([features, jnp.stack(shown, axis=-1)], axis=-1))
        more = more + advice.at[..., 0].set(known)
        height = jax.vmap(_pinned)(given.height, given.trusted, more, known)

        last = jnp.concatenate([features, jnp.arcsinh(20 * height)[..., None] / 2, given.channels[..., 6:]], axis=-1)
        touches = self.head(nnx.relu(self.finish(last)))
        return jax.vmap(self._finished)(height, given.detail, touches), [advice[..., 0], rough]

    def _finished(self, height: Blocks, detail: jax.Array, touches: jax.Array) -> jax.Array:
        """On the background the detail is noise, and at steep rims the linear inverse falls short."""
        size, (rows, columns) = self.size, height.shape
        added = touches[..., 2:].reshape(rows, columns, size, size).transpose(0, 2, 1, 3).reshape(detail.shape)
        smooth = unbinned(height + touches[..., 0] / 10, detail.shape, size)
        return UNIT_UM * (smooth + to_pixels(1 + touches[..., 1], detail.shape, size) * detail + added / 10)


def _pinned(linear: Blocks, trusted: Blocks, advice: Float[Array, "y x 5"], start: Blocks) -> Blocks:
    """The heights whose curvature is the measured one, and which keep near the advised ones where those are sure."""
    target, sureness, trust, shift, bend = jnp.moveaxis(advice, -1, 0)
    pins = 0.5 * jnp.exp(-11 * nnx.sigmoid(-2 * sureness))
    # At the border the mirrored transform has invented a curvature.
    trust = nnx.sigmoid(2 + 2 * trust) * jnp.pad(trusted[1:-1, 1:-1], 1) ** 4 + 1e-3
    curvature = (_laplacian(linear + shift / 5) + bend / 50) * jnp.pad(trusted[1:-1, 1:-1] > 0.5, 1)
    along_y, along_x = (jnp.asarray(4 * np.sin(np.pi * f) ** 2, float) for f in cosine.frequencies(linear.shape))
    nearly_inverse = 1 / ((along_y + along_x) ** 2 + USUAL_PIN)

    def normal(height: Blocks) -> Blocks:
        return _laplacian(trust * _laplacian(height)) + pins * height

    def preconditioned(residual: Blocks) -> Blocks:
        return cosine.inverse(cosine.transform(residual) * nearly_inverse, linear.shape)

    wanted = _laplacian(trust * curvature) + pins * target
    start = jax.lax.stop_gradient(start)
    # Solved as a change, so that the transposed solve of the gradient starts from zero.
    change = jax.scipy.sparse.linalg.cg(normal, wanted - normal(start), M=preconditioned, tol=1e-6, maxiter=ITERATIONS)
    return start + change[0]
