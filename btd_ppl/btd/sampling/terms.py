"""One draw of the terms."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from btd_ppl.btd.factors.gaussian import GaussianFactor
from btd_ppl.observations.equations import Equations
from btd_ppl.observations.moments import MapMoments, Partition, partition_of
from btd_ppl.observations.tensor import outer
from btd_ppl.observations.view import Observations


@dataclass(frozen=True, eq=False)
class Terms:
    A: np.ndarray
    B: np.ndarray
    C: np.ndarray
    partition: Partition

    @property
    def factors(self) -> tuple[np.ndarray, ...]:
        return self.A, self.B, self.C

    @cached_property
    def points(self) -> tuple[GaussianFactor, ...]:
        """The factors as moments without spread, which is how the normal equations read them."""
        return tuple(GaussianFactor.at(factor, len(factor)) for factor in self.factors)

    @cached_property
    def maps(self) -> MapMoments:
        return MapMoments(self.points[0], self.points[1], self.partition)

    @cached_property
    def tensor(self) -> np.ndarray:
        return outer(self.partition.maps(self.A, self.B), self.C)

    def having(self, axis: int, factor: np.ndarray) -> Self:
        return self.with_factors(factor if n == axis else own for n, own in enumerate(self.factors))

    def with_factors(self, factors: Iterable[np.ndarray]) -> Self:
        A, B, C = factors
        return type(self)(A, B, C, self.partition)

    def plus(self, A: np.ndarray, B: np.ndarray, vector: np.ndarray) -> Self:
        """With one more term."""
        partition = partition_of((*self.partition.ranks.tolist(), A.shape[1]))
        return type(self)(
            np.hstack([self.A, A]), np.hstack([self.B, B]), np.column_stack([self.C, vector]), partition
        )

    def scaled(self, a: np.ndarray, b: np.ndarray, c: np.ndarray | float = 1.0) -> Self:
        return replace(self, A=self.A * a, B=self.B * b, C=self.C * c)

    def equations(self, data: Observations, axis: int) -> Equations:
        """Those of one factor's rows, given the other two."""
        A, B, C = self.points
        return (
            data.vector_equations(self.maps)
            if axis == 2
            else data.map_equations(C, self.partition)(A, B, axis)
        )


def energy(factor: np.ndarray) -> np.ndarray:
    """Each column's squared length."""
    return np.vecdot(factor.T, factor.T).real
