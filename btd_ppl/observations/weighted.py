"""Data with a weight for each entry: zero in a gap, small for an outlier."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from btd_ppl.core import tuning
from btd_ppl.observations.dense import Dense, Whitened
from btd_ppl.observations.equations import Equations, MapEquations, with_mean_gram, with_pixel_grams
from btd_ppl.observations.moments import MapMoments, Moments, Partition, vector_pairs
from btd_ppl.observations.tensor import Tensor


@dataclass(eq=False)
class Weighted(Dense):
    """`tensor` holds zero in the gaps. It and the fields here stay in memory or on their devices."""

    seen: Any
    pixel_counts: np.ndarray
    weights: Tensor
    products: Tensor  # of the weights and the values, or their targets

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
        return cls(
            tensor, counts, np.ones(1), tensor.slice_energy(), None, seen, by_pixel.astype(int), mask, tensor
        )

    @property
    def most_columns(self) -> float:
        work = max(tuning.MOST_ROW_WORK, tuning.ROW_WORK_PER_ENTRY * math.prod(self.shape))
        return math.inf if self._is_evenly_seen else (work / sum(self.shape[:2])) ** (1 / 3)

    def counts_along(self, axes: tuple[int, ...]) -> np.ndarray:
        return self.pixel_counts if len(axes) > 1 else super().counts_along(axes)

    def weighted_by_entry(self, weights: Any, targets: Any = None) -> Self:
        """With weights that broadcast to the data, on the values or on `targets` in their place."""
        targets, weights = (
            self.tensor.array if targets is None else targets,
            self.tensor.like(self.seen * weights),
        )
        products = weights.like(weights.array * targets)
        energy = targets.__array_namespace__().einsum("ijk,ijk->k", products.array, targets.conj()).real
        return replace(self, weights=weights, products=products, slice_energy=np.asarray(energy))

    def divided(self, factor: float) -> Self:
        """Before any weighting."""
        tensor = self.tensor.like(self.tensor.array / factor)
        return replace(self, tensor=tensor, products=tensor, slice_energy=self.slice_energy / factor**2)

    def without(self, hidden: np.ndarray) -> Self:
        """Before any weighting."""
        return self._masked(self.tensor.like(self.tensor.array * ~hidden), self.seen & ~hidden)

    def on_host(self) -> Self:
        """Before any weighting."""
        return self if self.tensor.store.on_host else self._masked(self._host_tensor(), np.asarray(self.seen))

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

    def completed(self, maps: np.ndarray, vectors: np.ndarray) -> Whitened:
        """The nearest product of a weight for each row, column and slice whitens it exactly.

        What is left of an entry's weight multiplies its residual, as in a step of Richardson's iteration.
        """
        I, J, K = self.shape
        by_pixel = self.weights.project(np.ones((K, 1)))[0]
        by_pixel = by_pixel / by_pixel.mean() + 1e-100
        rows = by_pixel.mean(1, keepdims=True)
        columns = (by_pixel / rows).mean(0)[:, None]
        pixels = rows * columns.T
        slices = self.weights.contract(1 / pixels[None])[:, 0] / (I * J) + 1e-100
        fitted = self.tensor.outer(maps, vectors)
        step = self.products.array - self.weights.array * fitted
        step /= pixels[:, :, None]
        step /= slices
        step += fitted
        step *= pixels[:, :, None] ** 0.5
        data = Dense.of(self.tensor.like(step)).weighted(slices * self.slice_weights)
        return Whitened(data, rows**0.5, columns**0.5)

    def explained(self, maps: np.ndarray, vectors: np.ndarray) -> float:
        return self.explained_by(self.tensor.outer(maps, vectors))

    def explained_by(self, fitted: Any) -> float:
        """Before any weighting."""
        return 1 - float((abs(self.tensor.array - fitted) ** 2 * self.seen).sum() / self.slice_energy.sum())

    def extremes(self) -> tuple[float, float]:
        values, where = self.tensor.array, self.seen.__array_namespace__().where
        return float(where(self.seen, values, np.inf).min()), float(where(self.seen, values, -np.inf).max())

    def count_where(self, test: Callable[[Any], Any]) -> int:
        return int((test(self.tensor.array) & self.seen).sum())

    def sample(self) -> tuple[np.ndarray, np.ndarray]:
        return self.tensor.sample, self.weights.sample

    def block(self, index: tuple[slice, ...]) -> tuple[np.ndarray, np.ndarray]:
        return self.tensor.store.part(index), self.weights.store.part(index)

    def sweep_cost(self, terms: int, columns: int) -> float:
        I, J, K = self.shape
        rows = 0 if self._rows_share(columns) else tuning.row_covariance_cost(I, J, columns)
        return super().sweep_cost(terms, columns) + tuning.weighting_cost(I, J, K, terms) + rows

    @cached_property
    def _is_evenly_seen(self) -> bool:
        by_pixel = self.weights.project(np.ones((self.shape[2], 1)))[0]
        shares = (by_pixel.mean(axis) / by_pixel.mean() for axis in (0, 1))
        return by_pixel.max() < 2 * by_pixel.mean() and all(
            np.abs(x - 1).max() < tuning.EVENNESS for x in shares
        )

    def _rows_share(self, columns: int) -> bool:
        """Whether one covariance for all rows saves much work and, with gaps spread evenly, loses little."""
        return sum(self.shape[:2]) * columns**3 > tuning.CHEAP_ROW_WORK and self._is_evenly_seen


def by_entry(data: Dense) -> Weighted:
    """The same observations, ready for weights of any shape."""
    return data if isinstance(data, Weighted) else Weighted.load(data.tensor)
