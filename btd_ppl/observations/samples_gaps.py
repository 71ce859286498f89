"""Samples with missing entries, held in memory with their mask."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from btd_ppl.core import tuning
from btd_ppl.core.memory import require_memory
from btd_ppl.observations.intake import store_of
from btd_ppl.observations.samples import Samples
from btd_ppl.observations.samples_levels import Levels, rounding_variances
from btd_ppl.observations.samples_products import cross, expand, fibres, multiply, pairs, row_totals
from btd_ppl.observations.store import Store


@dataclass(frozen=True, eq=False)
class GappySamples:
    """`values` is (data - mean) / scale over the noise `levels` where `seen` is 1, and 0 elsewhere.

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
    levels: Levels
    floor: float = tuning.PTA_NOISE_FLOOR
    padded_axes: tuple[int, ...] = ()  # along which fibres of zeros were taken for gaps

    @property
    def shape(self) -> tuple[int, ...]:
        return self.values.shape[1:]

    @property
    def size(self) -> int:
        return self.values.size

    @property
    def share_seen(self) -> float:
        return self.entries / (self.dof * math.prod(self.shape))

    @property
    def row_counts(self) -> list[np.ndarray]:
        return row_totals(np.maximum(self.counts - self.center, 0))

    def whitened(self, levels: Levels) -> Self:
        values = self.values * (self.levels.entry_stds / levels.entry_stds)
        rms = math.sqrt(np.vdot(values, values) / self.entries) or 1.0
        values /= rms
        return replace(self, values=values, scale=self.scale * rms, levels=levels)

    def rounding_variances(self) -> list[np.ndarray]:
        order = np.argsort(-self.seen, 0, kind="stable")  # so that each entry's values are neighbours
        return rounding_variances(
            store_of(np.take_along_axis(np.where(self.seen, self.values, np.nan), order, 0))
        )

    def worth_compressing(self, widths: Sequence[int]) -> bool:
        return False  # a basis would mix the gaps with the entries

    def folded(self) -> Self:
        return self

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

    def centred(self, cores: np.ndarray, loadings: Sequence[np.ndarray]) -> np.ndarray:
        """The values less the mean that fits best beside this signal."""
        return self.residual(cores, loadings) + self.seen * expand(cores, loadings)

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

    def centred_row_moments(self, regressors: np.ndarray, mode: int) -> np.ndarray:
        """As `row_moments`, less what each entry's mean accounts for."""
        moments = self.row_moments(regressors, mode)
        if not self.center:
            return moments
        seen, z = (fibres(x, mode).reshape(len(x), -1, x.shape[mode + 1]) for x in (self.seen, regressors))
        sums = seen.transpose(1, 2, 0) @ z.transpose(1, 0, 2) / np.sqrt(np.maximum(seen.sum(0), 1))[..., None]
        return moments - sums.transpose(1, 2, 0) @ sums.transpose(1, 0, 2)

    def row_sums(self, values: np.ndarray, mode: int) -> np.ndarray:
        return cross(self.seen, values, mode)

    def completed(self, cores: np.ndarray, loadings: Sequence[np.ndarray], boost: float) -> Samples:
        """The fitted signal everywhere, plus `boost` times the residual where there is one."""
        filled = self.residual(cores, loadings)
        filled *= boost
        filled += expand(cores, loadings)
        return self.as_samples(filled)

    def as_samples(self, filled: np.ndarray) -> Samples:
        energy = float(np.vdot(filled, filled))
        return Samples(
            store_of(filled), self.mean, self.scale, self.shape, self.dof, energy, self.levels, self.floor
        )

    def fitted_mean(self, cores: np.ndarray, loadings: Sequence[np.ndarray]) -> np.ndarray:
        """In the user's units. An entry that no sample has gets the average of the others."""
        if not self.center:
            return self.mean
        signal = (expand(cores, loadings) * self.seen).sum(0) / np.maximum(self.counts, 1)
        mean = self.mean - self.scale * self.levels.entry_stds * signal
        return np.where(self.counts > 0, mean, mean[self.counts > 0].mean())


def gappy_samples(store: Store, center: bool) -> GappySamples:
    n_bytes = 8 * tuning.GAPPY_SAMPLE_COPIES * store.size
    require_memory(n_bytes, "PTA with missing entries or padding", "fit a subset of the samples")
    values = store.load() if store.on_host else store.part()
    seen = ~np.isnan(values)
    values[~seen] = 0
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
    mean, scale, levels = mean * store.scale, scale * store.scale, Levels.even(counts.shape)
    return GappySamples(values, seen.astype(float), counts, mean, scale, center, dof, entries, levels)
