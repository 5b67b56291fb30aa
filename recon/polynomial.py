"""A polynomial surface through the pixels that no cell covers, for plain or traced images."""

import numpy as np

from qpmsim.checks import Value
from qpmsim.tracing import array_module, product

MASKED_WEIGHT = 1e-7
"""Not zero, so that there is a fit even if everything is masked."""


def less_polynomial(image: Value, cells: Value, degree: int) -> Value:
    xp = array_module(image, cells)
    valid = xp.isfinite(image)
    weights = xp.where(valid, xp.where(cells, np.float32(MASKED_WEIGHT), 1), 0).astype(image.dtype)
    return image - _fitted(xp.where(valid, image, 0), weights, degree)


def _fitted(image: Value, weights: Value, degree: int) -> Value:
    """Weighted least squares. The terms separate in y and x, so no matrix has a row for every pixel."""
    along_y, along_x = (
        np.vander(np.linspace(-1, 1, side), 2 * degree + 1, increasing=True).astype(image.dtype) for side in image.shape
    )
    in_y, in_x = np.array([(i, j) for i in range(degree + 1) for j in range(degree + 1 - i)]).T

    def moments(values: Value) -> Value:
        return product(along_y.T, product(values, along_x))

    normal = moments(weights)[in_y[:, None] + in_y, in_x[:, None] + in_x]
    inverse, surface = array_module(normal).linalg.pinv(normal, rtol=1e-6, hermitian=True), 0.0
    for _ in range(2):  # The second round recovers the digits that the normal equations lose.
        coefficients = product(inverse, moments(weights * (image - surface))[in_y, in_x])
        surface += product(along_y[:, in_y] * coefficients[None], along_x[:, in_x].T)
    return surface
