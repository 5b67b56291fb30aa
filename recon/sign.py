"""Whether a map shows cells or pits."""

from qpmsim.checks import Value
from qpmsim.tracing import array_module, held
from recon.blocks import block_mean, pooled

SIGNS = {"positive": 1.0, "negative": -1.0, "any": 0.0}


def polarity(opl_um: Value, pixel_um: float) -> Value:
    """Above 1 for a levelled map of cells, below -1 for one of pits, and between if it does not tell.

    Cells skew the histogram of the map and also that of its detail. Noise, a mirror or a lens array skews at most one.
    """
    xp, size = (
        array_module(opl_um),
        max(1, min(round(1.5 / pixel_um), min(opl_um.shape) // 16), max(opl_um.shape) // 512),
    )
    coarse = block_mean(held(opl_um), size)
    known = xp.isfinite(coarse).astype(coarse.dtype)
    coarse, count = xp.where(known > 0, coarse, 0), known.sum() + 1e-9
    total, weight = pooled(xp.stack([coarse, known]), max(10 / (size * pixel_um), 1.0))

    def skew(image: Value) -> Value:
        deviation = known * (image - (known * image).sum() / count)
        return (deviation**2 * deviation).sum() / count / ((deviation**2).sum() / count + 1e-3**2) ** 1.5

    by_chance = 3 * xp.sqrt(6 * 60 / (count * (size * pixel_um) ** 2))
    whole, detail = skew(coarse) / 0.15, skew(coarse - total / (weight + 1e-9)) / xp.clip(by_chance, 0.5, 1.2)
    return xp.where(whole * detail > 0, xp.sign(whole) * xp.minimum(abs(whole), abs(detail)), 0.01 * (whole + detail))
