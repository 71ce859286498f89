"""Samples with missing entries, held in memory with their mask."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from btd_ppl.core.memory import require_memory
from btd_ppl.observations.blocks import MEMORY_BLOCK_ENTRIES, blocks
from btd_ppl.observations.intake import on_device
from btd_ppl.observations.samples import Samples
from btd_ppl.observations.samples_products import cross, expand, fibres, multiply, pairs
from btd_ppl.observations.samples_survey import safe_norm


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

    def exposure(self, loadings: Sequence[np.ndarray]) -> np.ndarray:
        """The squared norm of each core entry's loadings over each sample's observed entries."""
        return multiply(self.seen, [W**2 for W in loadings])

    def row_moments(self, regressors: np.ndarray, mode: int) -> np.ndarray:
        """For each row of a mode's loadings, the scatter of the regressors over the entries seen in that row."""
        rank = regressors.shape[mode + 1]
        total = np.zeros((self.shape[mode], rank * rank))
        step = max(1, MEMORY_BLOCK_ENTRIES // (regressors[0].size * rank))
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
            filled, self.mean, self.scale, True, self.shape, self.dof, float(np.vdot(filled, filled))
        )

    def fitted_mean(self, cores: np.ndarray, loadings: Sequence[np.ndarray]) -> np.ndarray:
        """In the user's units. An entry that no sample has gets the average of the others."""
        if not self.center:
            return self.mean
        mean = self.mean - self.scale * (expand(cores, loadings) * self.seen).sum(0) / np.maximum(
            self.counts, 1
        )
        return np.where(self.counts > 0, mean, mean[self.counts > 0].mean())


def refuse_infinite(values: np.ndarray) -> None:
    if np.isinf(values).any():
        raise ValueError("samples contain inf, and must be finite; mark such entries as missing with NaN")


def refuse_device(array: Any) -> None:
    if on_device(array):
        raise ValueError(
            "samples contain NaN or inf, and missing entries are handled on the host only; pass np.asarray(samples)"
        )


def survey_gaps(array: Any, center: bool) -> GappySamples:
    refuse_device(array)
    require_memory(48 * math.prod(array.shape), "PTA with missing entries", "fit a subset of the samples")
    values = np.empty(array.shape)
    for span, block in blocks(array):
        refuse_infinite(block)
        values[span] = block
    seen = ~np.isnan(values)
    counts = seen.sum(0)
    entries = int(counts.sum() - center * np.count_nonzero(counts))
    if not counts.any():
        raise ValueError("samples are all NaN; PTA needs some observed entries")
    if not entries:
        raise ValueError(
            "no entry that varies is observed twice, so the mean explains them all; pass center=False"
        )
    mean = np.zeros(counts.shape)
    if center:  # from a value that occurs, so that identical samples leave exact zeros
        origin = np.where(counts > 0, np.fmax.reduce(values), 0)
        values -= origin
        shift = values.sum(0, where=seen) / np.maximum(counts, 1)
        values -= shift
        mean = origin + shift
    values[~seen] = 0
    scale = safe_norm(values) / math.sqrt(entries) or float(np.abs(mean).max()) or 1.0
    values /= scale
    dof = int(seen.reshape(len(seen), -1).any(1).sum()) - center
    return GappySamples(values, seen.astype(float), counts, mean, scale, center, dof, entries)
