"""The likelihood as the terms see it in one sweep, while the noise is held."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

from btd_ppl.btd.factors.factor import Factor
from btd_ppl.btd.noise.discrete import Discrete
from btd_ppl.btd.sampling.terms import Terms
from btd_ppl.observations.view import Observations
from btd_ppl.observations.weighted import Weighted


class Conditionals(ABC):
    """`terms` is the present draw, which the moves change."""

    terms: Terms

    @abstractmethod
    def redraw(self, axis: int, family: type[Factor], prior: np.ndarray, rng: np.random.Generator) -> None:
        """One factor, whose columns have these precisions in units of beta."""

    @abstractmethod
    def along(self, design: Terms, first: int = 0) -> tuple[np.ndarray, np.ndarray]:
        """The curvature and gradient of the log-likelihood in multiples of the design's columns, from `first` on.

        The design is the present terms, and then any others.
        """

    @abstractmethod
    def move(self, terms: Terms, rng: np.random.Generator) -> bool:
        """To terms that a reversible step under `along` proposed. Says whether they were accepted."""


@dataclass(eq=False)
class Conjugate(Conditionals):
    """Gaussian observations, under which every conditional is that of the closed-form update."""

    terms: Terms
    seen: Observations
    beta: float

    def redraw(self, axis: int, family: type[Factor], prior: np.ndarray, rng: np.random.Generator) -> None:
        equations = self.terms.equations(self.seen, axis)
        drawn = family.redrawn(self.terms.factors[axis], equations, prior, self.beta, rng)
        self.terms = self.terms.having(axis, drawn)

    def along(self, design: Terms, first: int = 0) -> tuple[np.ndarray, np.ndarray]:
        (rows, target), A = design.equations(self.seen, 0), design.A
        gram = rows[0] * (A.conj().T @ A) if len(rows) == 1 else np.einsum("in,inm,im->nm", A.conj(), rows, A)
        gradient = np.vecdot(A.T, target.T) - gram[:, : self.terms.A.shape[1]].sum(1)
        return self.beta * gram[first:, first:], self.beta * gradient[first:]

    def move(self, terms: Terms, rng: np.random.Generator) -> bool:
        self.terms = terms
        return True


@dataclass(eq=False)
class Corrected(Conjugate):
    """Counts or binary data. The fit's Gaussian stand-in for the law proposes, and a Metropolis test decides.

    Given the other factors the rows of one are independent, so each has its own test.
    """

    seen: Weighted
    law: Discrete

    def __post_init__(self) -> None:
        self.excess = self._excess(self.terms)

    def redraw(self, axis: int, family: type[Factor], prior: np.ndarray, rng: np.random.Generator) -> None:
        before, others = self.terms, tuple({0, 1, 2} - {axis})
        super().redraw(axis, family, prior, rng)
        excess = self._excess(self.terms)
        gain = (excess - self.excess).sum(others, keepdims=True)
        accepted = gain > -rng.exponential(size=gain.shape)
        self.excess = np.where(accepted, excess, self.excess)
        rows = np.where(accepted.reshape(-1, 1), self.terms.factors[axis], before.factors[axis])
        self.terms = before.having(axis, rows)

    def move(self, terms: Terms, rng: np.random.Generator) -> bool:
        excess = self._excess(terms)
        if accepted := bool((excess - self.excess).sum() > -rng.exponential()):
            self.terms, self.excess = terms, excess
        return accepted

    def _excess(self, terms: Terms) -> np.ndarray:
        """Each entry's log-likelihood, less its stand-in's."""
        seen, signal = self.seen, terms.tensor
        stand_in = self.beta * signal * (seen.products.array - seen.weights.array * signal / 2)
        return self.law.log_likelihood(signal, seen.tensor.array) * seen.seen - stand_in
