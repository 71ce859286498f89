"""All that the normal equations need to know of q(A), q(B) and q(C): first and second moments.

A is I x N, B is J x N and C is K x R. Second moments conjugate their first index.
"""

from abc import ABC, abstractmethod
from functools import cached_property, lru_cache
from itertools import accumulate, pairwise

import numpy as np

ALL = slice(None)


class Partition:
    """Which of the N columns of A and B each of the R terms owns."""

    def __init__(self, ranks: tuple[int, ...]) -> None:
        self.ranks = np.array(ranks, int)
        self.blocks = [slice(*ends) for ends in pairwise(accumulate(ranks, initial=0))]
        self.term = np.repeat(np.arange(len(ranks)), self.ranks)
        self.members = (self.term[:, None] == np.arange(len(ranks))).astype(float)
        self.position = np.arange(len(self.term)) - (np.cumsum(self.ranks) - self.ranks)[self.term]

    @cached_property
    def pairs(self) -> tuple[np.ndarray, ...]:
        """Indices r <= s of the terms: Hermitian R x R quantities are stored by these alone."""
        return np.triu_indices(len(self.ranks))

    def unpacked(self, packed: np.ndarray) -> np.ndarray:
        """Whole Hermitian matrices, from a last axis of `pairs`."""
        (r, s), R = self.pairs, len(self.ranks)
        whole = np.empty((*packed.shape[:-1], R, R), packed.dtype)
        whole[..., s, r], whole[..., r, s] = packed.conj(), packed
        return whole

    def spread(self, by_term: np.ndarray) -> np.ndarray:
        return by_term.take(self.term, 0).take(self.term, 1)

    def maps(self, A: np.ndarray, B: np.ndarray) -> np.ndarray:
        maps = np.empty((len(self.blocks), len(A), len(B)), np.result_type(A, B))
        for block, out in zip(self.blocks, maps):
            np.matmul(A[:, block], B[:, block].T, out=out)
        return maps


partition_of = lru_cache(maxsize=64)(Partition)


class Moments(ABC):
    """A matrix with `size` independent rows. `mean` has fewer while it lives in a compressed basis."""

    mean: np.ndarray
    size: int

    @abstractmethod
    def covariance(self, left: slice = ALL, right: slice = ALL) -> np.ndarray:
        """Between two sets of columns: for each row, or once if the rows share it."""

    @property
    @abstractmethod
    def gram(self) -> np.ndarray:
        """sum_i E[conj(x_in) x_im]."""

    @property
    def parts(self) -> int:
        """Real numbers in each entry."""
        return 2 if self.mean.dtype.kind == "c" else 1

    @property
    def energy(self) -> np.ndarray:
        return self.gram.diagonal().real

    @property
    def variance(self) -> np.ndarray:
        return np.broadcast_to(self.covariance().diagonal(0, 1, 2).real, self.mean.shape)

    def second_moments(self, left: slice = ALL, right: slice = ALL) -> np.ndarray:
        """E[conj(x_in) x_im] for each row i."""
        return self.mean[:, left, None].conj() * self.mean[:, None, right] + self.covariance(left, right)


class MapMoments:
    """Moments of the maps E_r = A_r B_r', each computed when first needed."""

    def __init__(self, A: Moments, B: Moments, partition: Partition) -> None:
        self.A, self.B, self.partition = A, B, partition

    @cached_property
    def mean(self) -> np.ndarray:
        """R x I x J."""
        return self.partition.maps(self.A.mean, self.B.mean)

    @cached_property
    def gram(self) -> np.ndarray:
        """sum_ij E[conj(E_r) E_s]: the block sums of <A'A> * <B'B>."""
        return self.partition.members.T @ (self.A.gram * self.B.gram) @ self.partition.members

    @cached_property
    def pairs(self) -> np.ndarray:
        """E[conj(E_r) E_s], pixel by pixel, for each pair r <= s."""
        result = np.empty((len(self.partition.pairs[0]), *self.mean.shape[1:]), self.mean.dtype)
        for r, s, out in zip(*self.partition.pairs, result):
            self.pair(r, s, out)
        return result

    def pair(self, r: int, s: int, out: np.ndarray | None = None) -> np.ndarray:
        left, right, A, B = self.partition.blocks[r], self.partition.blocks[s], self.A, self.B
        a, b = A.covariance(left, right), B.covariance(left, right)
        if len(a) > 1 or len(b) > 1:
            a, b = (factor.second_moments(left, right).reshape(factor.size, -1) for factor in (A, B))
            return np.matmul(a, b.T, out=out)
        # Shared covariances add only a value for each row, one for each column, and a constant.
        out = np.multiply(self.mean[r].conj(), self.mean[s], out=out)
        out += np.vecdot(A.mean[:, left], A.mean[:, right] @ b[0].T)[:, None] + (a * b).sum()
        out += np.vecdot(B.mean[:, left], B.mean[:, right] @ a[0].T)
        return out


def vector_pairs(C: Moments, partition: Partition, *, folded: bool = False) -> np.ndarray:
    """E[conj(c_kr) c_ks] for each k and each pair r <= s.

    `folded` counts r < s twice, so that the product with `MapMoments.pairs` is E|signal|^2.
    """
    r, s = partition.pairs
    return C.second_moments()[:, r, s] * np.where(folded & (r != s), 2, 1)


def pixel_contrast(maps: np.ndarray, vector_gram: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Each pixel's sum of squares about the weighted mean of all, which is the background."""
    maps = maps - np.tensordot(maps, weights / weights.sum(), 2)[:, None, None]
    return (maps.conj() * np.tensordot(vector_gram, maps, 1)).sum(0).real.clip(0) * (weights > 0)
