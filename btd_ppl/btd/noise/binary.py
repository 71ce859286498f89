"""Data of two values. The terms add up to the log-odds of the higher one or, with the identity link, to the mean."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from btd_ppl.btd.noise.census import Census, is_one_of
from btd_ppl.btd.noise.discrete import Discrete, positive_part, rectified, skew
from btd_ppl.btd.noise.piece import Likelihood, special
from btd_ppl.core import tuning
from btd_ppl.core.intervals import Interval
from btd_ppl.observations.errors import Errors

NODES, NODE_WEIGHTS = np.polynomial.hermite_e.hermegauss(tuning.QUADRATURE_NODES)


@dataclass(frozen=True, eq=False, kw_only=True)
class Bernoulli(Discrete):
    """The two values are `low` and `low + span`. The log-odds are the sum of the terms over `span`."""

    low: float
    span: float
    logit: bool = True
    origin: float = 0  # the mean where the terms add up to nothing, under the identity link

    tag, keyword, parameters = "bernoulli", "bernoulli", "beta low span logit origin"

    @classmethod
    def unfitted(cls, census: Census) -> Self:
        if not census.are_binary:
            raise ValueError("noise='bernoulli' needs data of exactly two values, such as 0 and 1")
        low, high = census.tally[0].tolist()
        return cls(
            low=low, span=high - low, beta=4 / (high - low) ** 2, origin=(low, high)[census.tally[1].argmax()]
        )

    def linear(self, nonnegative: bool) -> Self:
        """With the identity link, from the commoner value or, for non-negative terms, from the lower."""
        return replace(self, logit=False, origin=self.low if nonnegative else self.origin)

    def scoring(self, errors: Errors) -> tuple[Any, Any, Any]:
        xp, outcome = errors.mean.__array_namespace__(), (errors.data.tensor.array - self.low) / self.span
        if not self.logit:
            above = errors.mean + (self.origin - self.low)
            up, down = (positive_part(x, errors) for x in (above, self.span - above))
            chance = xp.where(outcome > 0.5, up, down) / (up + down)
            targets = (
                errors.data.tensor.array
                - self.origin
                + skew(above, up, errors)
                - skew(self.span - above, down, errors)
            )
            return 1 / (up * down), targets, xp.log(chance) - errors.spread / (2 * up * down)
        chance, curvature, log_probability = 0.0, 0.0, outcome * errors.mean / self.span
        for odds, weight in self._nodes(errors.mean, errors.spread):
            smaller = xp.exp(-abs(odds))
            larger_chance = 1 / (1 + smaller)
            chance += weight * xp.where(odds > 0, larger_chance, 1 - larger_chance)
            curvature += weight * smaller * larger_chance**2
            log_probability += weight * (xp.log(larger_chance) - odds.clip(0))
        # A step to where the curvature is greater would overshoot, so the information falls by degrees.
        earlier = tuning.CURVATURE_MEMORY * self.beta * self.weights * (self.targets is not None)
        information = xp.maximum(
            xp.maximum(curvature + tuning.LEAST_INFORMATION, abs(outcome - chance) / tuning.LONGEST_STEP)
            / self.span**2,
            earlier,
        )
        return information, errors.mean + (outcome - chance) / self.span / information, log_probability

    def log_likelihood(self, signal: np.ndarray, values: np.ndarray) -> np.ndarray:
        odds = _log_odds(signal, *self.argument)
        return -np.logaddexp(0, np.where(values > self.low + self.span / 2, -odds, odds))

    def is_impossible(self, values: Any) -> Any:
        return ~is_one_of((values - self.low) / self.span + 1, np.array([1, 2]))

    def baseline(self, mean: float) -> float:
        return 0 if self.logit else mean - self.origin

    def link(self, signal: np.ndarray) -> np.ndarray:
        if self.logit:
            return self.low + self.span * special(signal).expit(signal / self.span)
        return (signal + self.origin).clip(self.low, self.low + self.span)

    def expected(self, mean: Any, variance: Any) -> Any:
        if not self.logit:
            return self.link(mean)
        return sum(weight * self.link(odds * self.span) for odds, weight in self._nodes(mean, variance()))

    def std(self, mean: np.ndarray, std: np.ndarray) -> np.ndarray:
        if not self.logit:
            return std
        centre, nodes = self.expected(mean, lambda: std**2), self._nodes(mean, std**2)
        squares = (weight * (self.link(odds * self.span) - centre) ** 2 for odds, weight in nodes)
        return np.sqrt(sum(squares, start=np.zeros_like(std)))

    def predictive(self, mean: np.ndarray, variance: np.ndarray, level: float) -> Interval:
        chance, tail = (self.expected(mean, lambda: variance) - self.low) / self.span, (1 - level) / 2
        return Interval(self.low + self.span * (chance > 1 - tail), self.low + self.span * (chance > tail))

    @property
    def variance(self) -> np.ndarray:
        """The logit's information is the variance itself."""
        information = self.beta * np.asarray(self.weights)
        return self.beta * (information * self.span**4 if self.logit else 1 / information)

    @property
    def argument(self) -> tuple[float, float, float | None]:
        return self.low, self.span, None if self.logit else self.origin

    @classmethod
    def declare(cls, argument: tuple[float, float, float | None], likelihood: Likelihood) -> Likelihood:
        from jax.nn import sigmoid
        from numpyro import distributions

        (low, span, _), odds = argument, _log_odds(likelihood.signal, *argument)
        return likelihood._replace(
            signal=low + span * sigmoid(odds),
            law=lambda *_: distributions.Bernoulli(logits=odds),
            observed=1.0 * (likelihood.observed > low + span / 2),
        )

    def describe(self, noise_std: np.ndarray, scale: float) -> str:
        if self.logit:
            return "the terms add up to the log-odds"
        return f"the mean is {f'{self.origin * scale:.3g} plus ' if self.origin else ''}the sum of the terms"

    def _nodes(self, mean: Any, variance: Any) -> Iterator[tuple[Any, float]]:
        """Of Gauss-Hermite quadrature over the log-odds, which q makes nearly normal."""
        centre, sd = mean / self.span, variance**0.5 / self.span
        return (
            (centre + node * sd, weight) for node, weight in zip(NODES, NODE_WEIGHTS / NODE_WEIGHTS.sum())
        )


def _log_odds(signal: Any, low: float, span: float, origin: float | None) -> Any:
    if origin is None:
        return signal / span
    chance = signal / span + (origin - low) / span
    return signal.__array_namespace__().log(rectified(chance) / rectified(1 - chance))
