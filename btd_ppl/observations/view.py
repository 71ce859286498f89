"""What BTD's updates ask of the data, whether it is dense, weighted or compressed."""

from abc import ABC, abstractmethod
from typing import Any

from btd_ppl.core import tuning
from btd_ppl.observations.equations import Equations, MapEquations
from btd_ppl.observations.moments import MapMoments, Moments, Partition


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
