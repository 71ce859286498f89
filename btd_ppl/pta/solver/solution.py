"""What every solver does, and what its answer comes to: orthogonal loadings, their likelihood and criterion curves."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from btd_ppl.core import tuning
from btd_ppl.core.ascent import Ascent
from btd_ppl.observations.samples import Samples
from btd_ppl.pta.factors import Factors, Ranks, penalty
from btd_ppl.pta.solver.criteria import CRITERIA, curves, penalties
from btd_ppl.pta.solver.likelihood import deviance, resized, revived, unexplained


@dataclass(frozen=True, eq=False)
class Criterion:
    penalty: float
    curves: list[np.ndarray]  # for each mode, relative to the value at the fitted rank


@dataclass(frozen=True, eq=False)
class Solution:
    """In scaled units. `factors.objective` is -2 log L."""

    factors: Factors
    explained_variance: float
    criteria: dict[str, Criterion]
    ascent: Ascent
    posterior: Factors | None = None
    mean: np.ndarray | None = None  # where it differs from the samples' own
    exact_likelihood: bool = True


@dataclass(frozen=True)
class Solver(ABC):
    """Lowers an objective at given ranks. The methods here are those for complete samples."""

    samples: Any
    criterion: str

    @abstractmethod
    def sweep(self, factors: Factors) -> Factors: ...

    @abstractmethod
    def empty(self) -> Factors:
        """The model of noise alone, with its objective."""

    def penalty(self, factors: Factors) -> float:
        return penalty(self.criterion, self.samples.shape, self.samples.dof, factors)

    def started(self, factors: Factors) -> Factors:
        return revived(self.samples, factors)

    def resized(self, factors: Factors, ranks: Ranks) -> Factors:
        return resized(self.samples, factors, ranks)

    def as_complete(self, factors: Factors) -> tuple[Samples, Factors]:
        """Complete samples with about the same information, and the model as they would have it."""
        return self.samples, factors

    def filled(self, fit: Callable[[], Factors]) -> Samples:
        """Complete samples with the variance of the observed ones. `fit` is called only if there are gaps to fill."""
        return self.samples

    def solution(self, found: Ascent[Factors], bases: list[np.ndarray] | None) -> Solution:
        """`bases` lead from the coordinates of compressed samples back to the data's."""
        factors, explained = orthogonalised(self.samples, found.state)
        criteria = criteria_of(self.samples, factors)
        return Solution(factors.mapped(bases) if bases else factors, explained, criteria, found)


def orthogonalised(samples: Samples, found: Factors) -> tuple[Factors, float]:
    """Orthogonal columns, strongest first, with their likelihood and the share of the variance in their span."""
    bases, singular, _ = zip(*(np.linalg.svd(W, full_matrices=False) for W in found.loadings))
    factors = Factors.along(bases, [np.maximum(each**2, tuning.FADED) for each in singular], found.noise)
    E = samples.energies(bases) if all(found.ranks) else factors.signal
    explained = min(float(E.sum()) / samples.energy, 1.0) if samples.energy else 0.0
    misfit = unexplained(samples, factors, E * factors.signal)
    return replace(factors, objective=deviance(samples, factors, misfit)), explained


def criteria_of(samples: Samples, factors: Factors) -> dict[str, Criterion]:
    by_mode = [curves(samples, factors, mode) for mode in range(len(factors.ranks))]
    paid = penalties(samples.shape, samples.dof, factors)
    return {name: Criterion(paid[name], [each[name] for each in by_mode]) for name in CRITERIA}
