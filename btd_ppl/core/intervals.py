"""What the error bars of every result share."""

from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from btd_ppl.core.arguments import share


class Interval(NamedTuple):
    """For complex data, the real parts bound the real part and the imaginary parts the imaginary."""

    low: np.ndarray
    high: np.ndarray


def normal_width(level: float) -> float:
    """How many sds on each side of its mean hold this share of a normal distribution."""
    return NormalDist().inv_cdf((1 + share("level", level)) / 2)


def around(centre: np.ndarray, half: np.ndarray, nonnegative: bool = False) -> Interval:
    """`half` is overwritten."""
    if np.iscomplexobj(centre):
        half = half * ((1 + 1j) / np.sqrt(2))  # each part has half the variance
    low = centre - half
    return Interval(np.maximum(low, 0, out=low) if nonnegative else low, np.add(centre, half, out=half))
