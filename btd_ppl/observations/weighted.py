"""Data with a weight for each entry: zero in a gap, small for an outlier."""

import math
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from btd_ppl.core import tuning
from btd_ppl.observations.dense import Dense
from btd_ppl.observations.equations import MapEquations, with_mean_gram, with_pixel_grams
from btd_ppl.observations.moments import MapMoments, Moments, Partition, vector_pairs
from btd_ppl.observations.tensor import Tensor
from btd_ppl.observations.view import Uncompressed


@dataclass(eq=False)
class Weighted(Uncompressed):
    """`tensor` holds zero in the gaps. It, `seen` and `weights` stay in memory or on their devices."""

    tensor: Tensor
    seen: Any
    weights: Any
    counts: tuple[np.ndarray, ...]
    slice_weights: np.ndarray = field(default_factory=lambda: np.ones(1))

    work_per_entry = tuning.WORK_PER_ENTRY_WITH_GAPS

    @classmethod
    def of(cls, data: Uncompressed) -> Self:
        """The same observations, ready for weights of any shape."""
        return data if isinstance(data, cls) else cls.load(data.tensor)

    @classmethod
    def load(cls, tensor: Tensor) -> Self:
        values, seen = replace(tensor.store, scale=tensor.store.scale * tensor.scale).masked(
            tuning.WEIGHTED_COPIES,
            f"Fitting gaps or outliers in a tensor of shape {tensor.shape}",
            'fit a part of it or, if it has no gaps, pass noise="gaussian" or "slices"',
        )
        return cls._of(tensor.like(values), seen)

    @classmethod
    def _of(cls, tensor: Tensor, seen: Any) -> Self:
        mask = tensor.like(seen.astype(float))
        by_pixel = mask.project(np.ones((tensor.shape[2], 1)))[0]
        rows, columns, slices = (
            np.rint(n).astype(int) for n in (by_pixel.sum(1), by_pixel.sum(0), mask.slice_energy())
        )
        return cls(tensor, seen, mask.store.array, (rows, columns, slices))

    def cropped(self) -> tuple[Uncompressed, list[np.ndarray]]:
        kept = [counts > 0 for counts in self.counts]
        if all(map(np.all, kept)) or self.tensor.store.devices > 1:  # a crop would gather the shards
            return super().cropped()
        tensor = self.tensor.like(self.values[np.ix_(*kept)])
        return Dense.of(tensor) if tensor.store.size == self.count else self._of(
            tensor, self.seen[np.ix_(*kept)]
        ), kept

    @cached_property
    def is_evenly_seen(self) -> bool:
        return all(np.abs(counts / counts.mean() - 1).max() < tuning.EVENNESS for counts in self.counts[:2])

    @property
    def values(self) -> Any:
        return self.tensor.store.array

    @cached_property
    def slice_energy(self) -> np.ndarray:  # type: ignore[override]
        values = self.values
        return np.asarray(
            values.__array_namespace__().einsum("ijk,ijk->k", self._weighted.store.array, values.conj()).real
        )

    @property
    def most_columns(self) -> float:  # type: ignore[override]
        work = max(tuning.MOST_ROW_WORK, tuning.ROW_WORK_PER_ENTRY * math.prod(self.shape))
        return math.inf if self.is_evenly_seen else (work / sum(self.shape[:2])) ** (1 / 3)

    def weighted(self, weights: Any) -> Self:
        if weights.ndim == 1:
            return replace(self, slice_weights=self.slice_weights * weights)
        return replace(self, weights=self.weights * weights)

    def divided(self, factor: float) -> Self:
        return replace(self, tensor=self.tensor.like(self.values / factor))

    def map_equations(self, C: Moments, partition: Partition) -> MapEquations:
        w = self.slice_weights[:, None]
        Z = self._weighted.project(w * C.mean)
        H = self.tensor.like(self.weights).project((w * vector_pairs(C, partition)).conj())
        return (with_mean_gram if self._rows_share(len(partition.term)) else with_pixel_grams)(
            Z, H, partition
        )

    def contract(self, maps: np.ndarray) -> np.ndarray:
        return self._weighted.contract(maps)

    def slice_grams(self, maps: MapMoments) -> np.ndarray:
        return maps.partition.unpacked(self.tensor.like(self.weights).contract(maps.pairs.conj()))

    def completed(self, maps: np.ndarray, vectors: np.ndarray) -> Dense:
        """The fit plus its residual times the weights over their mean."""
        fitted = self.tensor.outer(maps, vectors)
        step = self.values - fitted
        step *= self.weights
        step /= float(self.weights.mean())
        step += fitted
        return Dense.of(self.tensor.like(step)).weighted(self.slice_weights)

    def explained(self, maps: np.ndarray, vectors: np.ndarray) -> float:
        squares = abs(self.values - self.tensor.outer(maps, vectors)) ** 2
        return 1 - float((squares * self.weights).sum() / self.slice_energy.sum())

    def grid(self, steps: tuple[int, int]) -> tuple[np.ndarray, np.ndarray]:
        return self.tensor.grid(steps), self.tensor.like(self.weights).grid(steps)

    def sweep_cost(self, terms: int, columns: int) -> float:
        I, J, K = self.shape
        rows = 0 if self._rows_share(columns) else tuning.row_covariance_cost(I, J, columns)
        return super().sweep_cost(terms, columns) + tuning.weighting_cost(I, J, K, terms) + rows

    def _rows_share(self, columns: int) -> bool:
        """Whether one covariance for all rows saves much work and, with gaps spread evenly, loses little."""
        return self.is_evenly_seen and sum(self.shape[:2]) * columns**3 > tuning.CHEAP_ROW_WORK

    @cached_property
    def _weighted(self) -> Tensor:
        return self.tensor.like(self.weights * self.values)
