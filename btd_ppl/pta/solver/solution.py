"""What every solver does, and what its answer comes to: orthogonal loadings, their likelihood and criterion curves."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from btd_ppl.core import tuning
from btd_ppl.core.ascent import Ascent, Work
from btd_ppl.observations.samples import Samples
from btd_ppl.observations.samples_passes import residual_squares
from btd_ppl.pta.factors import Factors, Ranks, penalty, row_leverages
from btd_ppl.pta.priors import VAGUE, PTAPriors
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
    tilts: tuple[np.ndarray, ...] = ()  # with gaps: the loadings' variances over their columns' strengths
    priors: PTAPriors = VAGUE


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

    def cost(self, factors: Factors) -> int:
        """A sweep reads each entry once for every column of loadings."""
        return self.samples.size * sum(factors.ranks)

    def budget(self, share: float = 1.0) -> Work:
        operations = max(tuning.PTA_WORK_PER_ENTRY * self.samples.size, tuning.PTA_LEAST_WORK)
        return Work(share * tuning.PTA_SWEEPS, share * operations)

    @property
    def largest_core(self) -> float:
        return math.inf

    def holds(self, ranks: Ranks) -> bool:
        return math.prod(ranks) <= self.largest_core

    def require_room(self, ranks: Ranks) -> None:
        if not self.holds(ranks):
            raise ValueError(
                f"samples with gaps need a core of at most {self.largest_core} entries, and these call for ranks "
                f"{ranks}, which give {math.prod(ranks)}; pass max_ranks or smaller ranks, or fill the gaps"
            )

    def started(self, factors: Factors) -> Factors:
        """A start, ready for the first sweep."""
        return replace(revived(self.samples, factors), objective=math.inf)

    def adopted(self, complete: Samples, factors: Factors) -> Factors:
        """The inverse of `as_complete`, for a start."""
        return revived(complete, factors)

    def residuals(self, factors: Factors) -> list[tuple[np.ndarray, np.ndarray]]:
        """For each row of each mode, its squared residuals and the degrees of freedom that the cores leave them."""
        samples, gain = self.samples, 1 / (factors.signal + factors.noise)
        squares, kept = residual_squares(samples.store, factors.loadings, gain), factors.signal * gain
        absorbed = [row_leverages(basis, kept, d).sum(1) for d, basis in enumerate(factors.directions)]
        return [(x, n - samples.dof * h) for x, n, h in zip(squares, samples.row_counts, absorbed)]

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


def log_units(samples: Any) -> float:
    """What takes -2 log L from the scaled, whitened samples to the user's units."""
    return 2 * samples.entries * math.log(samples.scale) + samples.levels.log_volume(samples.row_counts)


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
