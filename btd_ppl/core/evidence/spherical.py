"""The likelihood of one column's strength, with its two directions integrated over their spheres."""

from typing import NamedTuple

import numpy as np

POINTS = 48  # in each of the two parts of the grid, which gives an integral to about 0.01 nats
REACH = 7.0  # noise sds on each side of the peak, beyond which the likelihood is negligible


class Spike(NamedTuple):
    """On a rising grid of strengths: the log-likelihood, less that of fitting the first singular value exactly."""

    strengths: np.ndarray
    log_likelihood: np.ndarray


def spike(values: np.ndarray, rows: float, parts: int = 1) -> Spike:
    """For Y = d u v' + unit noise, with so many `rows` and a column for each of the singular `values`, largest first.

    E exp(d u'Yv - d^2 / 2) is taken by a saddle point in the multipliers `a` and `b` of |u| = |v| = 1. Unlike Laplace's
    method, that holds below the noise edge too, where the directions are not found and the ratio tends to one.
    Each z = a b / d^2 above the first squared value is the saddle of one strength, so nothing has to be solved.
    """
    I, J, top = rows, len(values), max(values[0], 1e-3)
    near = np.linspace(max(top - REACH - 4 * I / top, 0), top + REACH, POINTS + 1)[1:]
    pull = top * np.union1d(np.geomspace(1e-3 * min(top / I, 1) / J, top + REACH + 1, POINTS), near)
    excess = top**2 / pull
    z, gaps = top**2 + excess, excess[:, None] + (top - values) * (top + values)
    ratios = z[:, None] / gaps
    b = ratios.sum(1)
    a, bend = b + I - J, (ratios * (ratios - 1)).sum(1)
    exponent = excess - (a - z) * (b - z) / z - I - J + np.log(ratios).sum(1)
    exponent -= I * np.log(a / I) + J * np.log(b / J)
    width = np.log(a * b / (I * J)) - np.log1p(bend * (a + b) / (a * b))
    return Spike(np.sqrt(a * b / z), (parts * exponent + width) / 2)
