"""Cheap tests of a fit's residuals, which say what other noise models are worth fitting."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from btd_ppl.btd.posterior import Posterior
from btd_ppl.btd.terms.term import is_local
from btd_ppl.core import tuning
from btd_ppl.observations.dense import Dense
from btd_ppl.observations.tensor import outer


@dataclass(frozen=True, eq=False)
class Residuals:
    """On a grid of fibres, one to a row: the squared residuals times their entries' weights, and which were seen."""

    q: Posterior
    squares: np.ndarray
    seen: np.ndarray
    zero_share: float

    @classmethod
    def of(cls, q: Posterior, data: Dense) -> Self:
        I, J, K = data.shape
        thinning = max(1.0, I * J / max(tuning.SAMPLE_ENTRIES // K, tuning.FEWEST_FIBRES))
        step = max(1, min(round(math.sqrt(thinning * I / J)), int(thinning)))
        values, weights = data.grid(steps := (step, max(1, round(thinning / step))))
        maps = q.partition.maps(q.A.mean[:: steps[0]], q.B.mean[:: steps[1]])
        squares, seen = np.abs(values - outer(maps, q.C.mean)) ** 2 * weights, weights > 0
        zero_share = 1 - float(np.count_nonzero(values) / (seen.sum() or 1))
        return cls(q, squares.reshape(-1, K), seen.reshape(-1, K), zero_share)

    def have_heavy_tails(self) -> bool:
        """With many exact zeros, Student-t noise would fit those alone and call everything else an outlier."""
        suspect = spike_columns(self.q).any() or (not self._exact and self._have_excess_kurtosis())
        return bool(suspect and self.zero_share < tuning.MOST_ZEROS)

    def are_uneven(self) -> bool:
        return not self._exact and (self._fail_bartlett() or bool(noise_like_columns(self.q).any()))

    @property
    def _exact(self) -> bool:
        return self.squares.sum() <= tuning.RESOLUTION * np.count_nonzero(self.seen)

    def _fail_bartlett(self) -> bool:
        """Bartlett's test of equal variances."""
        totals, counts, parts = self.squares.sum(0), self.seen.sum(0), self.q.parts
        used = counts >= 2
        ratio = np.maximum(totals[used] / counts[used] / (totals.sum() / counts.sum()), 1e-12)
        excess = parts * counts[used] @ (ratio - 1 - np.log(ratio)) - len(ratio)
        by_chance = tuning.SIGMAS * math.sqrt(2 * len(ratio)) + tuning.CHI_SQUARED_SKEW
        return bool(excess > max(by_chance, tuning.SMALLEST_SPREAD**2 / 2 * parts * counts.sum()))

    def _have_excess_kurtosis(self) -> bool:
        """Within slices."""
        squares, totals, counts, parts = self.squares, self.squares.sum(0), self.seen.sum(0), self.q.parts
        used = totals > 0
        sizes = parts * counts[used]
        expected = (parts + 2) * sizes / (parts * (sizes + 2))
        fourth = np.vecdot(squares.T, squares.T)[used] * counts[used] / totals[used] ** 2
        excess = 3 * (np.average(fourth / expected, weights=sizes) - 1)
        return bool(excess > max(tuning.SMALLEST_KURTOSIS, tuning.SIGMAS * math.sqrt(24 / sizes.sum())))


def regressed_variances(data: Dense) -> np.ndarray | None:
    """A slice's residual when regressed on the rest measures its noise with no model, if there are enough of them."""
    I, J, K = data.shape
    if data.gram is None or not data.energy or not tuning.FEWEST_REGRESSORS < K < I * J / 2:
        return None
    ridge = tuning.RESOLUTION * data.slice_energy.mean() * np.eye(K)
    variances = 1 / np.linalg.inv(data.gram + ridge).diagonal().real
    return np.maximum(variances, tuning.QUIETEST_LEVEL * np.median(variances))


def plainly_uneven(data: Dense) -> bool:
    """Whether the slices' noise differs so much that a Gaussian fit would only waste work on it."""
    if (variances := regressed_variances(data)) is None:
        return False
    low, high = np.quantile(np.log(variances), [0.1, 0.9], method="lower")
    return bool(high - low > tuning.PLAIN_SPREAD)


def spike_columns(q: Posterior) -> np.ndarray:
    """Columns that live mostly in a single fibre: a Gaussian fit's way of explaining outliers."""
    return np.sum([is_local(q.A.mean), is_local(q.B.mean), is_local(q.C.mean)[q.partition.term]], axis=0) >= 2


def noise_like_columns(q: Posterior) -> np.ndarray:
    """Columns of high-rank terms that live in one slice: a Gaussian fit's way of explaining a noisy slice."""
    high = q.partition.ranks > tuning.HIGH_MAP_RANK * min(q.A.size, q.B.size)
    return (is_local(q.C.mean) & high)[q.partition.term]


def outliers_lie_in_fibres(q: Posterior, fibres: int) -> bool:
    """Whether so many fibres, all along one axis, hold nearly every entry that normal noise could not give."""
    u, dof = q.noise.tails.weights, q.noise.tails.dof
    outliers = (u > 0) & (u < (dof + q.parts) / (dof + 2 * math.log(u.size) + tuning.SIGMAS**2))
    held = max(
        float(u.__array_namespace__().sort(outliers.sum(axis).ravel())[-fibres:].sum()) for axis in range(3)
    )
    return held > tuning.MOSTLY * float(outliers.sum())
