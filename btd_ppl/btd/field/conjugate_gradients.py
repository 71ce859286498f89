"""The posterior mean of a field's core: the solution of (1 / spectrum + U'WU) core = U'W y."""

import numpy as np

from btd_ppl.btd.field.covariance import Kronecker
from btd_ppl.core import tuning


def solve(
    covariance: Kronecker, weights: np.ndarray, weighted: np.ndarray, fields: np.ndarray, tolerance: float
) -> tuple[np.ndarray, int]:
    """For each of a stack of W y, from the given fields; and the rotations that each took.

    The inverse under even weights preconditions it. It stops when a step gains few nats an entry, where SciPy's
    stops on the residual, which says little of the gaps.
    """
    precision, cores = 1 / covariance.spectrum, covariance.inward(fields)
    residual = covariance.inward(weighted - weights * fields) - precision * cores
    if_even, least = 1 / (precision + weights.mean()), tolerance * np.count_nonzero(weights)
    direction, size, rotations = np.zeros_like(cores), np.ones(1, np.float32), 2
    for _ in range(tuning.MOST_KRIGING_STEPS):
        ahead = if_even * residual
        before, size = size, _dot(residual, ahead)
        direction = ahead + size / before * direction
        image = covariance.inward(weights * covariance.outward(direction)) + precision * direction
        length = size / _dot(direction, image)
        cores += length * direction
        residual -= length * image
        rotations += 2
        if (length * size).max() < least:
            break
    return cores, rotations


def _dot(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    return np.vecdot(left.reshape(len(left), -1), right.reshape(len(right), -1)).reshape(-1, 1, 1, 1) + 1e-30
