"""Samples with missing entries, held in memory with their mask."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from btd_ppl.core import tuning
from btd_ppl.observations.intake import store_of
from btd_ppl.observations.samples import Samples
from btd_ppl.observations.samples_products import cross, expand, fibres, multiply, pairs
from btd_ppl.observations.store import Store


@dataclass(frozen=True, eq=False)
class GappySamples:
    """`values` is (data - mean) / scale where `seen` is 1, and 0 elsewhere.

    With `center`, an entry's mean is whatever fits best, so residuals are centred over the samples that have it.
    """

    values: np.ndarray
    seen: np.ndarray
    counts: np.ndarray
    mean: np.ndarray
    scale: float
    center: bool
    dof: int
    entries: int

    @property
    def shape(self) -> tuple[int, ...]:
        return self.values.shape[1:]

    @property
    def size(self) -> int:
        return self.values.size

    @property
    def share_seen(self) -> float:
        return self.entries / (self.dof * math.prod(self.shape))

    def worth_compressing(self, widths: Sequence[int]) -> bool:
        return False  # a basis would mix the gaps with the entries

    def observed_part(self, signal: np.ndarray) -> np.ndarray:
        """In place: zero at the gaps, and centred like `values`."""
        signal *= self.seen
        if self.center:
            signal -= signal.sum(0) / np.maximum(self.counts, 1)
            signal *= self.seen
        return signal

    def residual(self, cores: np.ndarray, loadings: Sequence[np.ndarray]) -> np.ndarray:
        fitted = self.observed_part(expand(cores, loadings))
        return np.subtract(self.values, fitted, out=fitted)

    def gram_diagonals(self, loadings: Sequence[np.ndarray]) -> np.ndarray:
        """The diagonal of W'W over each sample's observed entries, in the shape of the cores."""
        return multiply(self.seen, [W**2 for W in loadings])

    def row_moments(self, regressors: np.ndarray, mode: int) -> np.ndarray:
        """For each row of a mode's loadings, the scatter of the regressors over the entries seen in that row."""
        rank = regressors.shape[mode + 1]
        total = np.zeros((self.shape[mode], rank * rank))
        step = max(1, tuning.MEMORY_BLOCK // (regressors[0].size * rank))
        for start in range(0, len(regressors), step):
            span = slice(start, start + step)
            total += fibres(self.seen[span], mode).T @ pairs(fibres(regressors[span], mode))
        return total.reshape(-1, rank, rank)

    def row_sums(self, values: np.ndarray, mode: int) -> np.ndarray:
        return cross(self.seen, values, mode)

    def completed(self, cores: np.ndarray, loadings: Sequence[np.ndarray], boost: float) -> Samples:
        """The fitted signal everywhere, plus `boost` times the residual where there is one."""
        filled = self.residual(cores, loadings)
        filled *= boost
        filled += expand(cores, loadings)
        return Samples(
            store_of(filled), self.mean, self.scale, self.shape, self.dof, float(np.vdot(filled, filled))
        )

    def fitted_mean(self, cores: np.ndarray, loadings: Sequence[np.ndarray]) -> np.ndarray:
        """In the user's units. An entry that no sample has gets the average of the others."""
        if not self.center:
            return self.mean
        mean = self.mean - self.scale * (expand(cores, loadings) * self.seen).sum(0) / np.maximum(
            self.counts, 1
        )
        return np.where(self.counts > 0, mean, mean[self.counts > 0].mean())


def refuse_device(store: Store) -> None:
    if not store.on_host:
        raise ValueError(
            "samples contain NaN, and missing entries are handled on the host only; pass np.asarray(samples)"
        )


def gappy_samples(store: Store, center: bool) -> GappySamples:
    refuse_device(store)
    values, seen = store.masked(
        tuning.GAPPY_SAMPLE_COPIES, "PTA with missing entries", "fit a subset of the samples"
    )
    counts = seen.sum(0)
    entries = int(counts.sum() - center * np.count_nonzero(counts))
    if not entries:
        raise ValueError(
            "no entry that varies is observed twice, so the mean explains them all; pass center=False"
        )
    mean = np.zeros(counts.shape)
    if center:  # from a value that occurs, so that identical samples leave exact zeros
        origin = np.where(counts > 0, values.max(0, where=seen, initial=-np.inf), 0)
        values -= origin
        shift = values.sum(0, where=seen) / np.maximum(counts, 1)
        values -= shift
        values *= seen
        mean = origin + shift
    scale = math.sqrt(np.vdot(values, values) / entries) or float(np.abs(mean).max()) or 1.0
    values /= scale
    dof = int(seen.reshape(len(seen), -1).any(1).sum()) - center
    return GappySamples(
        values, seen.astype(float), counts, mean * store.scale, scale * store.scale, center, dof, entries
    )
