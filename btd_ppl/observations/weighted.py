"""Data with a weight for each entry: zero in a gap, small for an outlier."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from btd_ppl.core.memory import require_memory
from btd_ppl.observations.dense import Dense
from btd_ppl.observations.intake import on_device
from btd_ppl.observations.tensor import Tensor

WORKING_COPIES = 9
# With N columns, a covariance for each row of the maps costs (I + J) N^3 a sweep.
CHEAP_ROW_WORK = 2e8
MOST_ROW_WORK = 3e9
EVENNESS = 0.2


@dataclass(frozen=True, eq=False)
class Weighted:
    """`tensor` holds zero in the gaps. All three arrays stay in memory or on their devices."""

    tensor: Tensor
    seen: Any
    weights: Tensor
    slice_counts: np.ndarray
    is_evenly_seen: bool

    @classmethod
    def of(cls, tensor: Tensor) -> "Weighted":
        if not on_device(tensor.array):
            require_memory(
                WORKING_COPIES * tensor.size * np.dtype(tensor.dtype).itemsize,
                f"Fitting gaps or outliers in a tensor of shape {tensor.shape}",
                'fit a part of it or, if it has no gaps, pass noise="gaussian" or "slices"',
            )
        values = tensor.load()
        xp = values.__array_namespace__()
        seen = ~xp.isnan(values)
        weights = Tensor(seen.astype(float))
        counts = weights.project(np.ones((tensor.shape[2], 1)))[0]
        even = all(np.abs(counts.mean(axis) / counts.mean() - 1).max() < EVENNESS for axis in (0, 1))
        return cls(Tensor(xp.where(seen, values, 0)), seen, weights, weights.slice_energy(), even)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.tensor.shape

    @property
    def dtype(self) -> type:
        return self.tensor.dtype

    @cached_property
    def count(self) -> int:
        return int(self.slice_counts.sum())

    @cached_property
    def slice_energy(self) -> np.ndarray:
        return Tensor(self.weights.array**0.5 * self.tensor.array).slice_energy()

    @cached_property
    def energy(self) -> float:
        return float(self.slice_energy.sum())

    def rows_may_share(self, columns: int) -> bool:
        """Whether one covariance for all rows saves much work and, with gaps spread evenly, loses little."""
        return self.is_evenly_seen and sum(self.shape[:2]) * columns**3 > CHEAP_ROW_WORK

    @property
    def most_columns(self) -> float:
        if self.is_evenly_seen:
            return math.inf
        return (max(MOST_ROW_WORK, 500 * self.tensor.size) / sum(self.shape[:2])) ** (1 / 3)

    def divided(self, factor: float) -> "Weighted":
        return replace(self, tensor=Tensor(self.tensor.array / factor))

    def reweighted(self, weights: Any) -> "Weighted":
        return replace(self, weights=Tensor(weights))

    def project(self, vectors: np.ndarray) -> np.ndarray:
        return self._weighted_values.project(vectors)

    def contract(self, maps: np.ndarray) -> np.ndarray:
        return self._weighted_values.contract(maps)

    def residual(self, maps: np.ndarray, vectors: np.ndarray) -> Any:
        return self.tensor.array - self.tensor.outer(maps, vectors)

    def completed(self, maps: np.ndarray, vectors: np.ndarray) -> Dense:
        """A fit plus its weighted residual: a full tensor with the same signal and nearly white noise."""
        fitted = self.tensor.outer(maps, vectors)
        step = self.tensor.array - fitted
        step *= self.weights.array
        step /= float(self.weights.array.mean())
        step += fitted
        return Dense.of(Tensor(step))

    @cached_property
    def _weighted_values(self) -> Tensor:
        return Tensor(self.weights.array * self.tensor.array)
