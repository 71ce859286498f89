"""Counts, whose rate is the sum of the terms.

They are Poisson, or negative binomial, of variance rate + rate^2 / concentration.
"""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from btd_ppl.btd.noise.census import Census, is_no_count
from btd_ppl.btd.noise.discrete import Discrete, positive_part, rectified, skew
from btd_ppl.btd.noise.piece import Likelihood, newton_step, special
from btd_ppl.core import tuning
from btd_ppl.core.intervals import Interval
from btd_ppl.observations.errors import Errors


@dataclass(frozen=True, eq=False, kw_only=True)
class Poisson(Discrete):
    unit: float  # the counts in one of the scaled data
    concentration: float = np.inf

    tag, keyword, parameters = "poisson", "poisson", "beta unit"

    @classmethod
    def unfitted(cls, census: Census) -> Self:
        if not census.are_counts:
            raise ValueError(
                f"noise={cls.tag!r} needs counts: whole, real numbers from 0 to {tuning.MOST_COUNTS:.0e}; "
                'for scaled or larger ones use noise="signal"'
            )
        return cls(unit=census.scale, beta=census.scale)

    def scoring(self, errors: Errors) -> tuple[Any, Any, Any]:
        counts, rate = self._counts_and_rate(errors)
        xp = rate.__array_namespace__()
        information = self.unit**2 / rate
        log_probability = counts * xp.log(rate) - rate - special(rate).gammaln(counts + 1)
        return information, self._targets(errors, rate), log_probability - information * errors.spread / 2

    def log_likelihood(self, signal: np.ndarray, values: np.ndarray) -> np.ndarray:
        counts, rate, size = (self.unit * values).round(), self.unit * rectified(signal), self.concentration
        return counts * np.log(rate) - (rate if np.isinf(size) else (counts + size) * np.log1p(rate / size))

    def is_impossible(self, values: Any) -> Any:
        return is_no_count(values * self.unit)

    def link(self, signal: np.ndarray) -> np.ndarray:
        return signal.clip(0)

    def predictive(self, mean: np.ndarray, variance: np.ndarray, level: float) -> Interval:
        """By the negative binomial that also holds the doubt about the rate."""
        from scipy.stats import nbinom

        doubt = self.unit**2 * variance
        rate = np.sqrt((self.unit * self.link(mean)) ** 2 + doubt) + 1e-100
        size = 1 / np.maximum(1 / self.concentration + doubt / rate**2, 1e-9 / rate)
        shares = (1 - level) / 2, (1 + level) / 2
        return Interval(*(nbinom.ppf(share, size, size / (size + rate)) / self.unit for share in shares))

    @property
    def argument(self) -> Any:
        return self.unit

    @classmethod
    def declare(cls, unit: float, likelihood: Likelihood) -> Likelihood:
        from numpyro import distributions

        return likelihood._replace(
            signal=rectified(likelihood.signal),
            law=lambda signal, _: distributions.Poisson(unit * signal),
            observed=(unit * likelihood.observed).round(),
        )

    def describe(self, noise_std: np.ndarray, scale: float) -> str:
        return "the signal is a rate"

    def _targets(self, errors: Errors, rate: Any) -> Any:
        overdispersion = 1 + rate / (rate + self.concentration)
        return errors.data.tensor.array + overdispersion * skew(errors.mean, rate / self.unit, errors)

    def _counts_and_rate(self, errors: Errors) -> tuple[Any, Any]:
        return self.unit * errors.data.tensor.array, self.unit * positive_part(errors.mean, errors)


@dataclass(frozen=True, eq=False, kw_only=True)
class NegativeBinomial(Poisson):
    concentration: float = tuning.FIRST_DOF

    tag, keyword, parameters = "negative_binomial", "negative_binomial", "beta unit concentration"

    def updated(self, errors: Errors, others: Any, beta: float, normalise: bool) -> tuple[Self, Errors]:
        def total(law: Poisson) -> float:
            return float((law.scoring(errors)[2] * errors.data.seen).sum())

        concentration, best = newton_step(
            lambda value: total(replace(self, concentration=value)), self.concentration, tuning.CONCENTRATIONS
        )
        piece = replace(self, concentration=concentration, gain=best - total(self.simpler))
        return Poisson.updated(piece, errors, others, beta, normalise)

    def reweighed(self, errors: Errors, others: Any, beta: float) -> tuple[Self, Errors]:
        return Poisson.updated(self, errors, others, beta, False)

    def scoring(self, errors: Errors) -> tuple[Any, Any, Any]:
        (counts, rate), size = self._counts_and_rate(errors), self.concentration
        xp, gammaln = rate.__array_namespace__(), special(rate).gammaln
        information = self.unit**2 / (rate + rate**2 / size)
        log_probability = gammaln(counts + size) - gammaln(size) - gammaln(counts + 1)
        log_probability += counts * xp.log(rate / size) - (counts + size) * xp.log1p(rate / size)
        return information, self._targets(errors, rate), log_probability - information * errors.spread / 2

    @property
    def simpler(self) -> Poisson:
        return Poisson(unit=self.unit, beta=self.beta, weights=self.weights)

    @property
    def argument(self) -> Any:
        return self.unit, self.concentration

    @classmethod
    def declare(cls, argument: Any, likelihood: Likelihood) -> Likelihood:
        from numpyro.distributions import NegativeBinomial2

        unit, concentration = argument
        counted = super().declare(unit, likelihood)
        return counted._replace(law=lambda signal, _: NegativeBinomial2(unit * signal, concentration))

    def describe(self, noise_std: np.ndarray, scale: float) -> str:
        return f"the signal is a rate, and the variance is rate + rate^2 / {self.concentration:.3g}"
