"""Gibbs draws of the scales s and zeta, and the moves along which only the priors change (Liu and Sabatti, 2000).

Between their own draws delta and rho are integrated out. That leaves s and zeta nearly flat priors on a log scale,
up to a wall, so one step can cross what would take thousands of conditional draws.
"""

import math
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from btd_ppl.btd.posterior import Posterior
from btd_ppl.btd.priors import BTDPriors
from btd_ppl.btd.sampling.terms import Terms, energy

LOG_STEPS = (0.1, 3.0)  # the range of a Metropolis step in a log scale: from informative priors to vague ones


@dataclass(frozen=True, eq=False)
class Relevances:
    """Draws of s or zeta. Each governs `size` real numbers, and its delta or rho is Gamma(`shape`, `rate`)."""

    values: np.ndarray
    size: Any
    shape: float
    rate: float

    def log_prior(self, log_factor: Any) -> np.ndarray:
        """The density of each one's log, once it is multiplied by this factor."""
        wall = np.log1p(2 * self.rate * self.values * np.exp(log_factor))
        return self.shape * log_factor - (self.shape + (self.size + 1) / 2) * wall

    def times(self, factor: Any) -> Self:
        return replace(self, values=self.values * factor)

    def drawn(self, energies: np.ndarray, rng: np.random.Generator) -> tuple[Self, np.ndarray]:
        """Delta or rho, and then these given it: the conditionals behind equations (37) to (44)."""
        scale = rng.gamma(self.shape + (self.size + 1) / 2, 1 / (self.rate + 0.5 / self.values))
        return replace(self, values=rng.wald(np.sqrt(scale / energies), scale)), scale


@dataclass(frozen=True, eq=False)
class Scales:
    s: Relevances
    zeta: Relevances
    beta: float
    priors: BTDPriors

    @classmethod
    def of(cls, s: np.ndarray, zeta: np.ndarray, beta: float, q: Posterior, priors: BTDPriors) -> Self:
        columns = Relevances(s, q.column_size, priors.psi, priors.tau)
        return cls(columns, Relevances(zeta, q.term_size, priors.mu, priors.nu), beta, priors)

    def prior(self, terms: Terms, axis: int) -> np.ndarray:
        """The precision of each column of a factor, in units of beta."""
        return self.zeta.values if axis == 2 else self.s.values * self.zeta.values[terms.partition.term]

    def term_energy(self, terms: Terms) -> np.ndarray:
        return (self.s.values * (energy(terms.A) + energy(terms.B))) @ terms.partition.members + energy(
            terms.C
        )

    def drawn(self, terms: Terms, rng: np.random.Generator) -> tuple[Self, dict[str, np.ndarray]]:
        """With new s and zeta; and the four sites of the hierarchy."""
        precision = self.beta * self.zeta.values[terms.partition.term]
        s, delta = self.s.drawn(precision * (energy(terms.A) + energy(terms.B)), rng)
        zeta, rho = self.zeta.drawn(self.beta * replace(self, s=s).term_energy(terms), rng)
        return replace(self, s=s, zeta=zeta), {"s": s.values, "delta": delta, "zeta": zeta.values, "rho": rho}

    def with_beta_drawn(self, terms: Terms, size: int, error: float, rng: np.random.Generator) -> Self:
        """Given the weighted sum of `size` real squared errors: the conditional behind equation (49)."""
        shape = self.priors.kappa + (size + self.zeta.size.sum()) / 2
        rate = self.priors.theta + (error + self.zeta.values @ self.term_energy(terms)) / 2
        return replace(self, beta=rng.gamma(shape, 1 / rate))

    def with_beta_times(self, factor: float) -> Self:
        """Zeta makes up for it, so that the factors' priors stay as they are."""
        return replace(self, beta=self.beta * factor, zeta=self.zeta.times(1 / factor))

    def beta_log_prior(self, log_factor: float) -> float:
        """The density of `with_beta_times`."""
        own = self.priors.kappa * log_factor - self.priors.theta * self.beta * math.exp(log_factor)
        return own + float(self.zeta.log_prior(-log_factor).sum())


def log_steps(count: int, rng: np.random.Generator) -> np.ndarray:
    return rng.standard_normal(count) * np.exp(
        rng.uniform(math.log(LOG_STEPS[0]), math.log(LOG_STEPS[1]), count)
    )


def rebalanced(terms: Terms, scales: Scales, rng: np.random.Generator) -> tuple[Terms, Scales]:
    """Metropolis steps in how each term shares its size between map and vector, and each column between A and B."""
    term, s, zeta = terms.partition.term, scales.s, scales.zeta
    t = log_steps(len(zeta.values), rng)
    gain = (s.log_prior(3 * t[term]) - s.log_prior(0)) @ terms.partition.members
    t *= gain + zeta.log_prior(-2 * t) - zeta.log_prior(0) > -rng.exponential(size=len(t))

    precision, parts = scales.beta * scales.prior(terms, 0), terms.points[0].parts
    u = rng.standard_normal(len(term)) * 1.7 / math.sqrt(s.size)  # 2.4 sds, the best step in one dimension
    cost = precision * (energy(terms.A) * np.expm1(2 * u) + energy(terms.B) * np.expm1(-2 * u)) / 2
    u *= parts * (len(terms.A) - len(terms.B)) * u - cost > -rng.exponential(size=len(u))

    moved = replace(scales, s=s.times(np.exp(3 * t[term])), zeta=zeta.times(np.exp(-2 * t)))
    return terms.scaled(np.exp(u - t[term] / 2), np.exp(-u - t[term] / 2), np.exp(t)), moved
