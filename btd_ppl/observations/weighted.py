"""Data with a weight for each entry: zero in a gap, small for an outlier."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from btd_ppl.core import tuning
from btd_ppl.observations.dense import Dense
from btd_ppl.observations.equations import Equations, MapEquations, with_mean_gram, with_pixel_grams
from btd_ppl.observations.moments import MapMoments, Moments, Partition, vector_pairs
from btd_ppl.observations.tensor import Tensor


@dataclass(eq=False)
class Weighted(Dense):
    """`tensor` holds zero in the gaps. It and the fields here stay in memory or on their devices."""

    seen: Any
    weights: Tensor
    products: Tensor  # of the weights and the values

    work_per_entry = tuning.WORK_PER_ENTRY_WITH_GAPS

    @classmethod
    def load(cls, tensor: Tensor) -> Self:
        values, seen = replace(tensor.store, scale=tensor.store.scale * tensor.scale).masked(
            tuning.WEIGHTED_COPIES,
            f"Fitting gaps or outliers in a tensor of shape {tensor.shape}",
            'fit a part of it or, if it has no gaps, pass noise="gaussian" or "slices"',
        )
        return cls._masked(tensor.like(values), seen)

    @classmethod
    def _masked(cls, tensor: Tensor, seen: Any) -> Self:
        mask = tensor.like(seen.astype(float))
        by_pixel = mask.project(np.ones((tensor.shape[2], 1)))[0]
        counts = tuple(n.astype(int) for n in (by_pixel.sum(1), by_pixel.sum(0), mask.slice_energy()))
        return cls(tensor, counts, np.ones(1), tensor.slice_energy(), None, seen, mask, tensor)

    @property
    def most_columns(self) -> float:
        work = max(tuning.MOST_ROW_WORK, tuning.ROW_WORK_PER_ENTRY * math.prod(self.shape))
        return math.inf if self._is_evenly_seen else (work / sum(self.shape[:2])) ** (1 / 3)

    def weighted(self, weights: Any) -> Self:
        """They may also have three axes, and broadcast to the data."""
        if weights.ndim == 1:
            return super().weighted(weights)
        values, weights = self.tensor.array, self.tensor.like(self.weights.array * weights)
        products = weights.like(weights.array * values)
        energy = values.__array_namespace__().einsum("ijk,ijk->k", products.array, values.conj()).real
        return replace(self, weights=weights, products=products, slice_energy=np.asarray(energy))

    def divided(self, factor: float) -> Self:
        """Before any weighting."""
        tensor = self.tensor.like(self.tensor.array / factor)
        return replace(self, tensor=tensor, products=tensor, slice_energy=self.slice_energy / factor**2)

    def cropped(self) -> tuple[Dense, list[np.ndarray]]:
        kept = [counts > 0 for counts in self.counts]
        if all(map(np.all, kept)) or self.tensor.store.devices > 1:  # a crop would gather the shards
            return super().cropped()
        tensor, seen = self.tensor.like(self.tensor.array[np.ix_(*kept)]), self.seen[np.ix_(*kept)]
        return Dense.of(tensor) if seen.size == self.count else self._masked(tensor, seen), kept

    def map_equations(self, C: Moments, partition: Partition) -> MapEquations:
        w = self.slice_weights[:, None]
        Z, H = self.products.project(w * C.mean), self.weights.project(w * vector_pairs(C, partition).conj())
        equations = with_mean_gram if self._rows_share(len(partition.term)) else with_pixel_grams
        return equations(Z, H, partition)

    def vector_equations(self, maps: MapMoments) -> Equations:
        w, G = self.slice_weights[:, None], maps.partition.unpacked(self.weights.contract(maps.pairs.conj()))
        return Equations(G * w[:, None], self.products.contract(maps.mean) * w)

    def completed(self, maps: np.ndarray, vectors: np.ndarray) -> Dense:
        """The fit plus its residual times the weights over their mean."""
        fitted = self.tensor.outer(maps, vectors)
        step = self.tensor.array - fitted
        step *= self.weights.array
        step /= float(self.weights.array.mean())
        step += fitted
        return Dense.of(self.tensor.like(step)).weighted(self.slice_weights)

    def explained(self, maps: np.ndarray, vectors: np.ndarray) -> float:
        squares = abs(self.tensor.array - self.tensor.outer(maps, vectors)) ** 2
        return 1 - float((squares * self.weights.array).sum() / self.slice_energy.sum())

    def grid(self, steps: tuple[int, int]) -> tuple[np.ndarray, np.ndarray]:
        return self.tensor.grid(steps), self.weights.grid(steps)

    def sweep_cost(self, terms: int, columns: int) -> float:
        I, J, K = self.shape
        rows = 0 if self._rows_share(columns) else tuning.row_covariance_cost(I, J, columns)
        return super().sweep_cost(terms, columns) + tuning.weighting_cost(I, J, K, terms) + rows

    @cached_property
    def _is_evenly_seen(self) -> bool:
        return all(np.abs(counts / counts.mean() - 1).max() < tuning.EVENNESS for counts in self.counts[:2])

    def _rows_share(self, columns: int) -> bool:
        """Whether one covariance for all rows saves much work and, with gaps spread evenly, loses little."""
        return sum(self.shape[:2]) * columns**3 > tuning.CHEAP_ROW_WORK and self._is_evenly_seen


def by_entry(data: Dense) -> Weighted:
    """The same observations, ready for weights of any shape."""
    return data if isinstance(data, Weighted) else Weighted.load(data.tensor)
