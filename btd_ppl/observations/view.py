"""What BTD's updates ask of the data, whether it is dense, weighted or compressed."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

import numpy as np

from btd_ppl.core import tuning
from btd_ppl.observations.equations import Equations, MapEquations
from btd_ppl.observations.moments import MapMoments, Moments, Partition, vector_pairs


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
        floor = tuning.RESOLUTION * data.slice_energy.sum() * data.counts[2] / data.count
        return np.maximum(data.slice_energy + change / data.slice_weights, floor)

    @property
    def by_entry(self) -> Any:
        """Unweighted, and zero in the gaps. Only `Weighted` observations have them."""
        data, maps, values = self.data, self.maps, self.data.tensor.array
        errors = data.tensor.outer(maps.pairs, vector_pairs(self.C, maps.partition, folded=True)).real
        errors += (values.conj() * (values - data.tensor.outer(2 * maps.mean, self.C.mean))).real
        return errors.clip(min=tuning.RESOLUTION * data.slice_energy.sum() / data.count) * data.seen
