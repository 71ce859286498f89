"""Weighted normal equations for the rows of A and B, from sums over the vector mode.

With Z_r = sum_k w_ijk y_ijk conj(c_kr) and H_rs = sum_k w_ijk E[conj(c_kr) c_ks], row i of A has

    gram_i[n, m] = sum_j H_r(n)r(m)[i, j] E[conj(b_jn) b_jm]        target_i[n] = sum_j Z_r(n)[i, j] conj(b_jn)

and B likewise. Z is R x I x J. The three functions differ in how H varies from pixel to pixel.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from btd_ppl.core.linalg import adjoint
from btd_ppl.observations.moments import Moments, Partition


class Equations(NamedTuple):
    """x_i @ conj(gram_i) = target_i for each row of a factor. `gram` is 1 x N x N if the rows share it."""

    gram: np.ndarray
    target: np.ndarray


# From q(A), q(B) and an axis, 0 for A or 1 for B, to that factor's equations.
MapEquations = Callable[[Moments, Moments, int], Equations]


def with_shared_gram(Z: np.ndarray, H: np.ndarray, partition: Partition) -> MapEquations:
    """Every pixel has the same R x R matrix H."""
    spread = partition.spread(H)

    def equations(A: Moments, B: Moments, axis: int) -> Equations:
        other = A if axis else B
        return Equations((other.gram * spread)[None], _target(Z, other, axis, partition))

    return equations


def with_pixel_grams(Z: np.ndarray, H: np.ndarray, partition: Partition) -> MapEquations:
    """H holds an I x J map for each pair r <= s."""

    def equations(A: Moments, B: Moments, axis: int) -> Equations:
        other, target = A if axis else B, _target(Z, A if axis else B, axis, partition)
        gram = np.empty((*target.shape, target.shape[1]), Z.dtype)
        for r, s, weight in zip(*partition.pairs, H.swapaxes(1, 2) if axis else H):
            left, right = partition.blocks[r], partition.blocks[s]
            pair = other.second_moments(left, right)
            gram[:, left, right] = part = (weight @ pair.reshape(len(pair), -1)).reshape(-1, *pair.shape[1:])
            gram[:, right, left] = adjoint(part)
        return Equations(gram, target)

    return equations


def with_mean_gram(Z: np.ndarray, H: np.ndarray, partition: Partition) -> MapEquations:
    """As `with_pixel_grams`, by one Richardson step: every pixel gets the mean H, and Z - (H - mean H) E is the rest.

    The means keep their fixed point, and the rows share a covariance.
    """
    mean = H.mean((1, 2))
    excess = H - mean[:, None, None]

    def equations(A: Moments, B: Moments, axis: int) -> Equations:
        maps, corrected = partition.maps(A.mean, B.mean), Z.copy()
        for r, s, extra in zip(*partition.pairs, excess):
            corrected[r] -= extra * maps[s]
            if r != s:
                corrected[s] -= extra.conj() * maps[r]
        return with_shared_gram(corrected, partition.unpacked(mean), partition)(A, B, axis)

    return equations


def _target(Z: np.ndarray, other: Moments, axis: int, partition: Partition) -> np.ndarray:
    target, conjugate = np.empty((Z.shape[1 + axis], len(partition.term)), Z.dtype), other.mean.conj()
    for block, projected in zip(partition.blocks, Z.swapaxes(1, 2) if axis else Z):
        target[:, block] = projected @ conjugate[:, block]
    return target
