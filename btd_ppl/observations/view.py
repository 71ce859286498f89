"""What BTD's updates ask of the data, whether it is dense, weighted or compressed."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from btd_ppl.core import tuning
from btd_ppl.observations.equations import Equations, MapEquations
from btd_ppl.observations.moments import MapMoments, Moments, Partition, vector_pairs
from btd_ppl.observations.tensor import Tensor


class Observations(ABC):
    """`count` entries of an I x J x K tensor, each with a weight. `energy` is their weighted sum of squares."""

    shape: tuple[int, ...]
    dtype: Any
    count: int
    energy: float
    depth: int  # the rows of C's mean: K, unless that mode is compressed

    @abstractmethod
    def map_equations(self, C: Moments, partition: Partition) -> MapEquations: ...

    @abstractmethod
    def vector_equations(self, maps: MapMoments) -> Equations:
        """For row k of C: gram[r, s] = sum_ij w_ijk E[conj(E_r) E_s], and target[r] = sum_ij w_ijk y_ijk conj(E_r)."""

    def sweep_cost(self, terms: int, columns: int) -> float:
        return tuning.sweep_cost(self.shape[0], self.shape[1], self.depth, terms, columns)


class Uncompressed(Observations):
    """Observations that keep their entries. Weights that are constant in each slice never touch the tensor."""

    tensor: Tensor
    slice_weights: np.ndarray  # of length one while they are all alike
    slice_energy: np.ndarray  # without the slices' weights
    counts: tuple[np.ndarray, ...]  # of the entries seen, at each index of each axis

    most_columns: float = math.inf
    work_per_entry: float

    def __post_init__(self) -> None:
        self.shape, self.dtype, self.depth = self.tensor.shape, self.tensor.store.dtype, self.tensor.shape[2]
        self.slice_counts = self.counts[2]
        self.count = int(self.slice_counts.sum())

    @cached_property
    def energy(self) -> float:  # type: ignore[override]
        return float((self.slice_energy * self.slice_weights).sum())

    @abstractmethod
    def weighted(self, weights: Any) -> Self:
        """With each weight multiplied by these: K of them, or an array with three axes that broadcasts to the data."""

    @abstractmethod
    def divided(self, factor: float) -> Self: ...

    @abstractmethod
    def contract(self, maps: np.ndarray) -> np.ndarray:
        """sum_ij w_ijk y_ijk conj(maps[r, i, j]), without the slices' weights."""

    @abstractmethod
    def slice_grams(self, maps: MapMoments) -> np.ndarray:
        """The grams of `vector_equations`, without the slices' weights."""

    @abstractmethod
    def completed(self, maps: np.ndarray, vectors: np.ndarray) -> Any:
        """Given a fit, `Dense` observations with the same signal, and noise that is nearly white in each slice."""

    @abstractmethod
    def explained(self, maps: np.ndarray, vectors: np.ndarray) -> float:
        """The share of the sum of squares that a fit explains, without the slices' weights."""

    def cropped(self) -> tuple["Uncompressed", list[np.ndarray]]:
        """Without the rows, columns and slices in which nothing was seen, and for each axis a mask of those kept."""
        return self, [np.ones(size, bool) for size in self.shape]

    def unexplained_by_other_slices(self) -> np.ndarray | None:
        """Each slice's residual when regressed on the rest, where that is cheap: its noise, with no model."""
        return None

    def grid(self, steps: tuple[int, int]) -> tuple[np.ndarray, np.ndarray]:
        """The fibres of every so many rows and columns, and their weights, without the slices'."""
        values = self.tensor.grid(steps)
        return values, np.ones(values.shape)

    def vector_equations(self, maps: MapMoments) -> Equations:
        w = self.slice_weights[:, None]
        return Equations(self.slice_grams(maps) * w[:, None], self.contract(maps.mean) * w)


@dataclass(frozen=True, eq=False)
class Errors:
    """Expected squared residuals, E|y - x|^2, as finely as the noise asks for them.

    A sum that is found by subtraction is kept above its rounding error.
    """

    data: Any
    maps: MapMoments
    C: Any  # its `Moments`
    equations: Any = None  # the vectors' `Equations`, which the sums need

    @property
    def total(self) -> float:
        """Weighted."""
        (G, M), C = self.equations, self.C
        fitted = G * (C.gram if len(G) == 1 else C.second_moments())
        error = self.data.energy - 2 * np.vdot(M, C.mean).real + fitted.sum().real
        return max(float(error), tuning.RESOLUTION * self.data.energy)

    @property
    def by_slice(self) -> np.ndarray:
        """Weighted, but not by the slices' weights."""
        (G, M), data = self.equations, self.data
        change = (G * self.C.second_moments()).sum((1, 2)).real - 2 * np.vecdot(M, self.C.mean).real
        floor = tuning.RESOLUTION * data.slice_energy.sum() * data.slice_counts / data.count
        return np.maximum(data.slice_energy + change / data.slice_weights, floor)

    @cached_property
    def by_entry(self) -> Any:
        """Unweighted, and zero in the gaps. Only `Weighted` observations have them."""
        data, maps, values = self.data, self.maps, self.data.values
        errors = data.tensor.outer(maps.pairs, vector_pairs(self.C, maps.partition, folded=True)).real
        errors += (values.conj() * (values - data.tensor.outer(2 * maps.mean, self.C.mean))).real
        return errors.clip(min=tuning.RESOLUTION * data.slice_energy.sum() / data.count) * data.seen
