"""A fitted value."""

import math
from typing import NamedTuple


class Estimate(NamedTuple):
    value: float
    error: float = math.inf
    """One standard deviation. It is infinite where the data cannot fix the value, which is then the one assumed."""
