"""Detection limits and saturation: a value at or past a limit says only that the measurement lay beyond it.

With the limit u noise sds beyond the fit, that has the probability Phi(-u), and the hazard is h = phi(u) / Phi(-u).
The measurement then has its mean h sds from the fit, and carries the share h (h - u) of an entry's information.
"""

import math
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np

from btd_ppl.btd.noise.census import SLACK, Census, side_of
from btd_ppl.btd.noise.piece import Likelihood, Piece, special
from btd_ppl.checks.kernels import positive_normal
from btd_ppl.core import tuning
from btd_ppl.core.intervals import Interval
from btd_ppl.observations.errors import Errors, weighted
from btd_ppl.observations.store import cut


@dataclass(frozen=True, eq=False, kw_only=True)
class Censoring(Piece):
    """`low` and `high` have three axes, and broadcast to the data."""

    low: np.ndarray
    high: np.ndarray
    information: Any = 1.0
    recorded: tuple[float, ...] = (-np.inf, np.inf)  # the least and the greatest value that stands for them

    tag, keyword, parameters = "limits", "limits", "low high recorded"

    @classmethod
    def unfitted(cls, census: Census) -> Self:
        low, high = (np.full((1, 1, 1), limit) for limit in census.limits)
        return cls.of(low, high, census)

    @classmethod
    def of(cls, low: np.ndarray, high: np.ndarray, census: Census) -> Self:
        return cls(low=low, high=high, recorded=census.extremes)

    def updated(self, errors: Errors, others: Any, beta: float, normalise: bool) -> tuple[Self, Errors]:
        """A Newton step for the factors, and for the noise an E step: the errors that the measurements would have."""
        data, xp = errors.data, errors.mean.__array_namespace__()
        side = side_of(data.tensor.array, self.low, self.high) * data.seen
        censored = side != 0
        sd = xp.where(censored, weighted(beta * np.ones((1, 1, 1)), others), 1) ** -0.5
        u = side * (xp.where(censored, xp.where(side > 0, self.high, self.low), 0) - errors.mean) / sd
        u = u.clip(-tuning.FARTHEST_BEYOND, tuning.FARTHEST_SHORT)
        log_chance = special(u).log_ndtr(-u)
        hazard = xp.exp(-(u**2) / 2 - log_chance) / math.sqrt(2 * math.pi)
        share = (hazard * (hazard - u)).clip(tuning.LEAST_INFORMATION, 1)
        trusted = xp.maximum(share, tuning.CURVATURE_MEMORY * self.information)
        moment = 1 + u * hazard
        entropy = log_chance + xp.log(sd) + (math.log(2 * math.pi) + moment) / 2
        piece = replace(
            self,
            information=xp.where(censored, trusted, 1),
            targets=xp.where(censored, errors.mean + side * sd * hazard / trusted, data.tensor.array),
            bound=float((entropy * censored).sum()),
        )
        expected = xp.where(censored, sd**2 * moment + share * errors.spread, errors.by_entry)
        return piece, errors.having(expected, data.seen & ~censored)

    def drawn(
        self, errors: Errors, others: Any, beta: float, rng: np.random.Generator
    ) -> tuple[Self, Errors]:
        """The censored measurements become targets, each a normal truncated at its limit."""
        data = errors.data
        side = side_of(data.tensor.array, self.low, self.high) * data.seen
        censored, targets = side != 0, data.tensor.array.copy()
        limit, sign = np.where(side > 0, self.high, self.low)[censored], side[censored]
        sd = np.broadcast_to(weighted(beta * np.ones((1, 1, 1)), others), side.shape)[censored] ** -0.5
        targets[censored] = limit + sign * sd * positive_normal(
            sign * (errors.mean[censored] - limit) / sd, rng
        )
        squares = np.where(censored, (targets - errors.mean) ** 2, errors.by_entry)
        return replace(self, information=1.0, targets=targets), errors.having(squares, data.seen & ~censored)

    @property
    def trust(self) -> Any:
        return self.information * self.weights

    def recordable(self, bounds: Interval) -> Interval:
        """Bounds on a measurement, as bounds on what is written for it: a limit, or a substitute beyond that."""
        least, most = np.minimum(self.low, self.recorded[0]), np.maximum(self.high, self.recorded[1])
        low = np.where(bounds.low <= self.low, least, np.minimum(bounds.low, self.high))
        high = np.where(bounds.high >= self.high, most, np.maximum(bounds.high, self.low))
        return Interval(low - SLACK * abs(low), high + SLACK * abs(high))

    def tells_noise(self, values: np.ndarray, index: tuple[slice, ...]) -> np.ndarray:
        return side_of(values, cut(self.low, index), cut(self.high, index)) == 0

    def divided(self, factor: float) -> Self:
        low, high, recorded = (
            self.low / factor,
            self.high / factor,
            tuple(end / factor for end in self.recorded),
        )
        return replace(self, low=low, high=high, recorded=recorded, targets=self.targets / factor)

    def for_new_slices(self) -> Self:
        """They get the widest limits that any fitted slice had."""
        return type(self)(low=self.low.min(2, keepdims=True), high=self.high.max(2, keepdims=True))

    @property
    def argument(self) -> tuple[np.ndarray, np.ndarray]:
        return self.low, self.high

    @classmethod
    def declare(cls, limits: tuple[Any, Any], likelihood: Likelihood) -> Likelihood:
        from btd_ppl.btd.noise.distributions import Censored

        return likelihood._replace(law=partial(Censored, likelihood.law, *limits))

    def describe(self, noise_std: np.ndarray, scale: float) -> str:
        ends = {"below": self.low, "above": self.high}
        finite = {word: scale * end[np.isfinite(end)] for word, end in ends.items()}
        clauses = (f"{word} {np.median(end):.3g}" for word, end in finite.items() if end.size)
        return "censored " + (" and ".join(clauses) or "nowhere")
