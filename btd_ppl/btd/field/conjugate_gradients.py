"""The posterior mean of a field's core: the solution of (1 / spectrum + U'WU) core = U'W y."""

from collections.abc import Callable

import numpy as np

from btd_ppl.btd.field.covariance import Kronecker
from btd_ppl.core import tuning


def solve(
    covariance: Kronecker, weights: np.ndarray, weighted: np.ndarray, fields: np.ndarray, tolerance: float
) -> tuple[np.ndarray, int]:
    """For each of a stack of W y, from the given fields; and the rotations that each took.

    It stops when a step gains few nats an entry. SciPy's stops on the residual, which says little of the gaps.
    """
    precision, cores = 1 / covariance.spectrum, covariance.inward(fields)
    residual = covariance.inward(weighted - weights * fields) - precision * cores
    (precondition, extra), least = _preconditioner(covariance, weights), tolerance * np.count_nonzero(weights)
    direction, size, rotations = np.zeros_like(cores), np.ones(1, np.float32), 2
    for _ in range(tuning.MOST_KRIGING_STEPS):
        ahead = precondition(residual)
        before, size = size, _dot(residual, ahead)
        direction = ahead + size / before * direction
        image = covariance.inward(weights * covariance.outward(direction)) + precision * direction
        length = size / _dot(direction, image)
        cores += length * direction
        residual -= length * image
        rotations += 2 + extra
        if (length * size).max() < least:
            break
    return cores, rotations


def _preconditioner(
    covariance: Kronecker, weights: np.ndarray
) -> tuple[Callable[[np.ndarray], np.ndarray], int]:
    """The inverse under even weights, and its cost in rotations.

    A wholly missing fibre is far less certain than that says. Woodbury's formula adds it, as if it were the only one.
    """
    missing = [~weights.any(axis, keepdims=True) for axis in range(3)]
    rest = ~(missing[0] | missing[1] | missing[2])
    are_the_gaps = np.count_nonzero(weights) > tuning.FIBRES_RULE * np.count_nonzero(rest)
    even = weights.mean(where=rest | (not are_the_gaps))
    inverse = 1 / (1 / covariance.spectrum + even)
    shares, doubts = even * inverse, {}
    for axis, mask in enumerate(missing):
        if are_the_gaps and mask.any():
            others = tuple({0, 1, 2} - {axis})
            doubts[others] = mask / np.mean(shares / covariance.spectrum, others, keepdims=True)

    def precondition(residual: np.ndarray) -> np.ndarray:
        result = inverse * residual
        for others, doubt in doubts.items():
            result += shares * covariance.inward(
                doubt * covariance.outward(shares * residual, others), others
            )
        return result

    return precondition, len(doubts)


def _dot(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    return np.vecdot(left.reshape(len(left), -1), right.reshape(len(right), -1)).reshape(-1, 1, 1, 1) + 1e-30
