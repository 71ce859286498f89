"""Cheap tests of a fit's residuals, which say what pieces the noise may lack."""

import math
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from btd_ppl.btd.noise.census import is_one_of
from btd_ppl.btd.noise.levels import ColumnLevels, PixelLevels, RowLevels, SliceLevels
from btd_ppl.btd.noise.piece import Piece
from btd_ppl.btd.noise.signal import SignalVariance
from btd_ppl.btd.noise.tails import Student
from btd_ppl.btd.posterior import Posterior
from btd_ppl.btd.terms.term import is_local, smoothness
from btd_ppl.core import tuning
from btd_ppl.observations.blocks import sample_grid
from btd_ppl.observations.dense import Dense
from btd_ppl.observations.tensor import outer


@dataclass(frozen=True, eq=False)
class Residuals:
    """On a grid of fibres: the data, the fit, the residuals' weighted sizes, and which are draws of the noise."""

    q: Posterior
    values: np.ndarray
    fitted: np.ndarray
    sizes: np.ndarray
    told: np.ndarray

    @classmethod
    def of(cls, q: Posterior, data: Dense) -> Self:
        (values, weights), index = data.sample(), sample_grid(data.shape)
        fitted = outer(q.partition.maps(q.A.mean[index[0]], q.B.mean[index[1]]), q.C.mean)
        sizes, told = values - fitted, np.ones(values.shape, bool) if weights is None else weights > 0
        sizes = np.abs(sizes, out=None if q.parts == 2 else sizes)
        for piece in q.noise.pieces:
            told &= piece.tells_noise(values, index)
        if q.noise.pieces or weights is not None:
            sizes *= told * np.sqrt(data.slice_weights * (1 if weights is None else weights))
        return cls(q, values, fitted, sizes, told)

    @property
    def are_rounding(self) -> bool:
        return np.vdot(self.sizes, self.sizes) <= tuning.RESOLUTION * np.count_nonzero(self.told)

    def fit_exactly(self, piles: np.ndarray) -> bool:
        """Whether the values in these piles are the signal's own, with no noise."""
        tied = is_one_of(self.values, piles) & self.told
        squares = self.sizes**2
        return bool(
            tied.any() and squares[tied].mean() < tuning.NOISELESS * squares[self.told & ~tied].mean()
        )

    def suspects(self, origin: float) -> set[type[Piece]]:
        """Each is tested on what those before it leave, by Levene's test, which holds under any tails."""
        found = absorbed(self.q)
        if self.are_rounding:
            return found - {SliceLevels}
        sizes = Sizes(self.sizes, self.told.astype(float))
        for kind in (SignalVariance, SliceLevels, RowLevels, ColumnLevels, PixelLevels):
            if self.q.noise.get(kind):
                continue
            expected = (
                sizes.trend(np.abs(self.fitted - origin if origin else self.fitted))
                if kind is SignalVariance
                else sizes.means(kind.axes)
            )
            if expected is not None:
                found.add(kind)
                sizes = Sizes(
                    sizes.values / np.maximum(expected, tuning.QUIETEST_LEVEL * expected.max()), sizes.told
                )
        return found | {Student} if sizes.have_excess_kurtosis(self.q.parts) else found


class Sizes:
    """Of residuals, with the sums that the tests share. `told` is 1 where there is one, and else both are 0."""

    def __init__(self, values: np.ndarray, told: np.ndarray) -> None:
        self.values, self.told, (I, J, K) = values, told, values.shape
        self.by_pixel = [(x.reshape(-1, K) @ np.ones(K)).reshape(I, J) for x in (values, told)]
        self.total, self.count = (float(x.sum()) for x in self.by_pixel)
        self.mean, self.squares = self.total / self.count, float(np.vdot(values, values))

    def trend(self, signal: np.ndarray) -> np.ndarray | None:
        """The line through them, if they rise with the signal."""
        centre = np.vdot(signal, self.told) / self.count
        if (product := np.vdot(signal, self.values) - centre * self.total) <= 0:
            return None
        slope = product / (
            np.einsum("ijk,ijk,ijk", signal, signal, self.told) - self.count * centre**2 + 1e-300
        )
        if not self._matter(slope * product, 1):
            return None
        return np.maximum(self.mean + slope * (signal - centre), tuning.LOWEST_TREND * self.mean)

    def means(self, axes: tuple[int, ...]) -> np.ndarray | None:
        """At each index of these axes, if they differ."""
        if axes == (2,):
            totals, counts = (np.tensordot(np.ones(x.shape[:2]), x) for x in (self.values, self.told))
        else:
            totals, counts = (x.sum(tuple({0, 1} - {*axes})) for x in self.by_pixel)
        means, groups = totals / np.maximum(counts, 1), int(np.count_nonzero(counts))
        if not (
            2 <= groups <= self.count / 2
            and self._matter(np.vdot(means, totals) - self.total * self.mean, groups - 1)
        ):
            return None
        return np.expand_dims(means, tuple({0, 1, 2} - {*axes}))

    def have_excess_kurtosis(self, parts: int) -> bool:
        squares, size = self.values**2, parts * self.count
        expected = (parts + 2) * size / (parts * (size + 2))
        excess = 3 * (np.vdot(squares, squares) * self.count / self.squares**2 / expected - 1)
        return bool(excess > max(tuning.SMALLEST_KURTOSIS, tuning.SIGMAS * math.sqrt(24 / size)))

    def _matter(self, explained: float, dof: int) -> bool:
        """Whether so much of their sum of squares is beyond chance, and enough to change an answer."""
        left = max(self.count - dof - 1, 1)
        variance = max(self.squares - self.total * self.mean - explained, 0) / left
        by_chance = tuning.SIGMAS * math.sqrt(2 * dof * self.count / left) + tuning.CHI_SQUARED_SKEW
        least = self.count * (tuning.SMALLEST_SPREAD * self.mean) ** 2
        return bool(explained - dof * variance > max(by_chance * variance, least))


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


def absorbed(q: Posterior) -> set[type[Piece]]:
    """The pieces whose noise the fit may have taken for terms, which leaves no trace in its residuals."""
    signs: dict[Any, np.ndarray] = {
        Student: spike_columns(q),
        SliceLevels: noise_like_columns(q),
        RowLevels: crowded_columns(q.A.mean),
        ColumnLevels: crowded_columns(q.B.mean),
    }
    return {kind for kind, columns in signs.items() if columns.any()}


def without_absorbed_noise(q: Posterior) -> Posterior:
    doubtful = (
        spike_columns(q) | noise_like_columns(q) | crowded_columns(q.A.mean) | crowded_columns(q.B.mean)
    )
    return q.columns(np.flatnonzero(~doubtful))


def spike_columns(q: Posterior) -> np.ndarray:
    """Columns that live mostly in a single fibre: a Gaussian fit's way of explaining outliers.

    A pixel with a smooth vector of its own is no outlier.
    """
    partition, (a, b, c) = q.partition, (is_local(factor.mean) for factor in q.factors)
    spikes = np.sum([a, b, c[partition.term]], axis=0) >= 2
    if not spikes.any():
        return spikes
    smooth = -q.C.size * np.log1p(-(smoothness(q.C.mean) ** 2)) / 2 > tuning.PREDICTED
    return spikes & ~(smooth & ~c & (partition.ranks == (a & b) @ partition.members))[partition.term]


def noise_like_columns(q: Posterior) -> np.ndarray:
    """Columns of high-rank terms that live in one slice: its way of explaining a noisy slice."""
    high = q.partition.ranks > tuning.HIGH_MAP_RANK * min(q.A.size, q.B.size)
    return (is_local(q.C.mean) & high)[q.partition.term]


def crowded_columns(factor: np.ndarray) -> np.ndarray:
    """Columns that live in the same row as several others: its way of explaining a noisy row."""
    local, peaks = is_local(factor), np.abs(factor).argmax(0)
    return local & (np.bincount(peaks, local)[peaks] >= tuning.CROWD)


def outliers_lie_in_fibres(q: Posterior, fibres: int) -> bool:
    """Whether so many fibres, all along one axis, hold nearly every entry that normal noise could not give."""
    u, dof = q.noise.tails.weights, q.noise.tails.dof
    outliers = (u > 0) & (u < (dof + q.parts) / (dof + 2 * math.log(u.size) + tuning.SIGMAS**2))
    held = max(
        float(u.__array_namespace__().sort(outliers.sum(axis).ravel())[-fibres:].sum()) for axis in range(3)
    )
    return held > tuning.MOSTLY * float(outliers.sum())
