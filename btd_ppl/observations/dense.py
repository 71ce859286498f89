"""Data with every entry present. Weights that are constant in each slice never touch the tensor."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from btd_ppl.core import tuning
from btd_ppl.observations.equations import Equations, MapEquations, with_shared_gram
from btd_ppl.observations.moments import MapMoments, Moments, Partition
from btd_ppl.observations.store import Store
from btd_ppl.observations.tensor import Tensor
from btd_ppl.observations.view import Observations


@dataclass(eq=False)
class Dense(Observations):
    tensor: Tensor
    counts: tuple[np.ndarray, ...]  # of the entries seen, at each index of each axis
    slice_weights: np.ndarray  # of length one while they are all alike
    slice_energy: np.ndarray  # without those weights
    gram: np.ndarray | None  # of the slices, if it is cheap

    most_columns: ClassVar[Any] = math.inf
    work_per_entry: ClassVar = tuning.WORK_PER_ENTRY

    def __post_init__(self) -> None:
        self.shape, self.dtype, self.depth = self.tensor.shape, self.tensor.store.dtype, self.tensor.shape[2]
        self.count = int(self.counts[2].sum())

    @staticmethod
    def of(tensor: Tensor) -> "Dense":
        """One pass over the data. A NaN, an infinity or an overflow shows in `energy`."""
        I, J, K = tensor.shape
        cheap = min(tuning.GRAM_SLICES, tuning.GRAM_SLICES_PER_PIXEL * I * J) >= K and tensor.has_whole_fibres
        with np.errstate(all="ignore"):
            gram = tensor.gram() if cheap else None
            energy = tensor.slice_energy() if gram is None else gram.diagonal().real
        return Dense(tensor, tuple(np.full(n, I * J * K // n) for n in (I, J, K)), np.ones(1), energy, gram)

    @cached_property
    def energy(self) -> float:  # type: ignore[override]
        return float((self.slice_energy * self.slice_weights).sum())

    def counts_along(self, axes: tuple[int, ...]) -> np.ndarray:
        """Of the entries seen, at each index of these axes."""
        return self.counts[axes[0]]

    def weighted(self, weights: np.ndarray) -> Self:
        """With each slice's weight multiplied by these."""
        return replace(self, slice_weights=self.slice_weights * weights)

    def divided(self, factor: float) -> Self:
        tensor = replace(self.tensor, scale=self.tensor.scale * factor)
        gram = None if self.gram is None else self.gram / factor**2
        return replace(self, tensor=tensor, slice_energy=self.slice_energy / factor**2, gram=gram)

    def on_host(self) -> "Dense":
        return self if self.tensor.store.on_host else Dense.of(self._host_tensor())

    def _host_tensor(self) -> Tensor:
        return Tensor(Store(self.tensor.store.part(), (0, 1, 2)), self.tensor.scale)

    def cropped(self) -> tuple["Dense", list[np.ndarray]]:
        """Without the rows, columns and slices in which nothing was seen, and a mask of those kept for each axis."""
        return self, [np.ones(size, bool) for size in self.shape]

    def map_equations(self, C: Moments, partition: Partition) -> MapEquations:
        w = self.slice_weights
        H = w * C.gram if len(w) == 1 else np.tensordot(w, C.second_moments(), 1)
        return with_shared_gram(self.tensor.project(w[:, None] * C.mean), H, partition)

    def vector_equations(self, maps: MapMoments) -> Equations:
        w = self.slice_weights[:, None]
        return Equations(maps.gram * w[:, None], self.tensor.contract(maps.mean) * w)

    def completed(self, maps: np.ndarray, vectors: np.ndarray) -> "Whitened":
        """Given a fit, every entry of a tensor with the same signal, whose noise is nearly white in each slice."""
        return Whitened(self, *(np.ones((size, 1)) for size in self.shape[:2]))

    def explained(self, maps: np.ndarray, vectors: np.ndarray) -> float:
        """The share of the sum of squares that a fit explains, without the slices' weights."""
        fitted = np.tensordot(maps.conj(), maps, ((1, 2), (1, 2))) * (vectors.conj().T @ vectors)
        gain = 2 * np.vdot(self.tensor.contract(maps), vectors) - fitted.sum()
        return float(gain.real / self.slice_energy.sum())

    def fingerprint(self) -> np.ndarray:
        """Each slice's RMS, which a changed value moves, and a sum that a changed sign or order does."""
        sample = self.tensor.sample
        for size in sample.shape[::-1]:
            sample = sample @ (np.sin(np.arange(1, size + 1)) / size**0.5)
        return np.append(np.sqrt(self.slice_energy / np.maximum(self.counts[2], 1)), sample)

    def extremes(self) -> tuple[float, float]:
        """The least and the greatest value seen."""
        store, scale = self.tensor.store, self.tensor.scale
        ends = np.array([ends for _, ends in store.each(_extremes, "->", axis=store.cheapest_axis())]) / scale
        return float(ends.min()), float(ends.max())

    def count_where(self, test: Callable[[Any], Any]) -> int:
        """How many of the values seen pass a test."""
        store, scale = self.tensor.store, self.tensor.scale
        return int(
            store.total(lambda block: [test(block / scale).sum()], "->", axis=store.cheapest_axis())[0]
        )

    def sample(self) -> tuple[np.ndarray, np.ndarray | None]:
        """The fibres of the `sample_grid`, and any weights that they have beside the slices'."""
        return self.tensor.sample, None

    def block(self, index: tuple[slice, ...]) -> tuple[np.ndarray, np.ndarray | None]:
        """As `sample`, for the fibres at this index."""
        return self.tensor.store.part(index) / self.tensor.scale, None


class Whitened(NamedTuple):
    """Data whose rows and columns were multiplied by these gains, as the rows of A and B are to be."""

    data: Dense
    row_gains: np.ndarray
    column_gains: np.ndarray


def _extremes(block: Any) -> list[Any]:
    return [block.min(), block.max()]
