"""The cosine transform, which takes a field as mirrored at its borders, and Poisson's equation solved by it."""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

Coefficients = Float[Array, "2 fy fx"]
"""The lower half of the frequencies along x, then the upper half backward: what one real FFT gives."""


def frequencies(shape: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray]:
    """Cycles a pixel along y and x; the two broadcast to the coefficients' shape."""
    lower = np.arange(shape[1] // 2 + 1)
    return np.arange(shape[0])[None, :, None] / (2 * shape[0]), np.stack([lower, shape[1] - lower])[:, None] / (
        2 * shape[1]
    )


def transform(image: Float[Array, "y x"]) -> Coefficients:
    """Sums of the image times cosines, by one real FFT of its even samples followed by its odd (Makhoul 1980)."""
    spectrum = jnp.fft.rfft2(_reordered(image, inverse=False))
    along_y, along_x = _twiddles(image.shape)
    packed = along_x * (along_y * spectrum + along_y.conj() * jnp.roll(spectrum[::-1], 1, axis=0)) / 2
    return jnp.stack([packed.real, -packed.imag])


def inverse(coefficients: Coefficients, shape: tuple[int, ...]) -> Float[Array, "y x"]:
    along_y, along_x = _twiddles(shape)
    packed = jax.lax.complex(coefficients[0], -coefficients[1])
    opposite = jnp.pad(packed[:0:-1], ((1, 0), (0, 0)))
    return _reordered(jnp.fft.irfft2((along_y * along_x).conj() * (packed - 1j * opposite), shape), inverse=True)


def _twiddles(shape: tuple[int, ...]) -> tuple[jax.Array, jax.Array]:
    fy, fx = frequencies(shape)
    return jnp.asarray(np.exp(-1j * np.pi * fy[0])), jnp.asarray(np.exp(-1j * np.pi * fx[0]))


def _reordered(image: jax.Array, inverse: bool) -> jax.Array:
    for axis, side in enumerate(image.shape):
        order = np.r_[0:side:2, np.arange(1, side, 2)[::-1]]
        image = jnp.take(image, np.argsort(order) if inverse else order, axis, mode="clip")
    return image


def divergence(down: jax.Array, across: jax.Array) -> Float[Array, "y x"]:
    """Of a flow between neighbouring pixels, none of which crosses the border."""
    return jnp.diff(jnp.pad(down, ((1, 1), (0, 0))), axis=0) + jnp.diff(jnp.pad(across, ((0, 0), (1, 1))), axis=1)


def edge_weights(weights: Float[Array, "y x"]) -> tuple[jax.Array, jax.Array]:
    """Down and across: the lesser weight of each pair of neighbours."""
    return jnp.minimum(weights[1:], weights[:-1]), jnp.minimum(weights[:, 1:], weights[:, :-1])


def solve_poisson(source: Float[Array, "y x"], weights: Float[Array, "y x"]) -> Float[Array, "y x"]:
    """The `u` with zero mean and `∇·(weights ∇u) = source`, in pixels. Uniform weights take one step."""
    down, across = edge_weights(weights)
    stiffness_y, stiffness_x = (jnp.asarray(4 * np.sin(np.pi * f) ** 2) for f in frequencies(source.shape))
    stiffness = (stiffness_y + stiffness_x).at[0, 0, 0].set(jnp.inf)

    def outflow(u: jax.Array) -> jax.Array:
        return -divergence(down * jnp.diff(u, axis=0), across * jnp.diff(u, axis=1))

    def if_uniform(flow: jax.Array) -> jax.Array:
        return inverse(transform(flow) / stiffness, source.shape)

    return jax.scipy.sparse.linalg.cg(outflow, source.mean() - source, M=if_uniform, tol=1e-4, maxiter=60)[0]
