"""From the block terms of a Hankel tensor to sources.

The fit takes the tensor's entries to be independent, but each sample appears in many. So it sees more
evidence than there is: it splits a source by frequency, and keeps columns of noise. Both are undone here,
by tests that count each sample once.
"""

from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
from typing import Self

import numpy as np
from scipy.signal import oaconvolve
from scipy.special import chdtri

from btd_ppl.core import tuning
from btd_ppl.separation.hankel import antidiagonal_lengths


@dataclass(frozen=True, eq=False)
class HankelTerm:
    """`matrix` (lags, shifts) outer the unit `vector` (channels,)."""

    matrix: np.ndarray
    vector: np.ndarray

    @cached_property
    def energy(self) -> float:
        return float(np.linalg.norm(self.matrix) ** 2)

    def joined(self, other: Self) -> "HankelTerm":
        overlap = np.vdot(self.vector, other.vector)
        vector = self.energy * self.vector + other.energy * other.vector * overlap.conj()
        vector /= np.linalg.norm(vector)
        mine, theirs = (term.matrix * np.vdot(vector, term.vector) for term in (self, other))
        return HankelTerm(mine + theirs, vector)


@dataclass(frozen=True, eq=False)
class Source:
    """Each window of the source is `shapes @ weights`, and the weights have the RMS `spreads`."""

    shapes: np.ndarray  # (lags, order), orthonormal
    spreads: np.ndarray  # (order,)
    vector: np.ndarray

    @classmethod
    def of(cls, term: HankelTerm, floor: float, least_order: int) -> Self:
        shapes, values, _ = np.linalg.svd(term.matrix, full_matrices=False)
        spreads = values / np.sqrt(term.matrix.shape[1])
        order = max(least_order, int(np.sum(spreads > floor)))
        return cls(shapes[:, :order], spreads[:order], term.vector)

    def poles(self) -> np.ndarray:
        """ESPRIT: a step in time multiplies each exponential by its pole."""
        return np.linalg.eigvals(np.linalg.lstsq(self.shapes[:-1], self.shapes[1:])[0]).astype(complex)


def join_parallel(terms: list[HankelTerm], noise_std: float, repeats: int) -> list[HankelTerm]:
    """Join terms whose vectors differ by no more than noise, when a sample appears up to `repeats` times."""

    def gap(pair: tuple[HankelTerm, HankelTerm]) -> float:
        first, second = pair
        sine_squared = 1 - abs(np.vdot(first.vector, second.vector)) ** 2
        return sine_squared / (noise_std**2 * repeats * (1 / first.energy + 1 / second.energy))

    while len(terms) > 1:
        pair = min(combinations(terms, 2), key=gap)
        if gap(pair) > chdtri(max(len(pair[0].vector) - 1, 1), tuning.FALSE_SPLIT):
            break
        terms = [term for term in terms if term not in pair] + [pair[0].joined(pair[1])]
    return terms


def noise_spread(shape: tuple[int, ...], n_samples: int) -> float:
    """A bound on the spread that white noise of sd 1 reaches along any shape and any vector.

    It is the larger of the edge for independent entries, and the peak of a periodogram that averages
    n_samples / lags segments, over all frequencies and directions.
    """
    I, J, K = shape
    peak = (np.sqrt(K) + np.sqrt(np.log(n_samples))) * np.sqrt(I / n_samples)
    return tuning.SPREAD_MARGIN * (1 + max(np.sqrt((I + K) / J), peak))


def extract(samples: np.ndarray, sources: list[Source], noise_std: float) -> np.ndarray:
    """The sources (R, N): each window's posterior mean, averaged over the windows that hold a sample.

    That is a bank of filters, so the Hankel tensor of the whole recording is never formed.
    """
    owner = np.repeat(np.arange(len(sources)), [len(source.spreads) for source in sources])
    shapes = np.hstack([source.shapes for source in sources]).T
    spreads = np.hstack([source.spreads for source in sources])
    vectors = np.array([source.vector for source in sources])
    gram = (shapes.conj() @ shapes.T) * (vectors.conj() @ vectors.T)[np.ix_(owner, owner)]
    inverse = np.linalg.inv(gram + np.diag((noise_std / spreads) ** 2))
    beams = vectors.conj() @ samples.T
    weights = inverse @ np.array(
        [oaconvolve(beams[r], shape[::-1].conj(), "valid") for r, shape in zip(owner, shapes)]
    )
    sums = np.zeros_like(beams)
    for r, shape, weight in zip(owner, shapes, weights):
        sums[r] += oaconvolve(weight, shape)
    return sums / antidiagonal_lengths(shapes.shape[1], weights.shape[1])
