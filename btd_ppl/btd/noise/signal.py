"""A variance that follows the signal: a constant, shot noise and relative noise, as a + b t + c t^2.

t is the signal's RMS distance from `origin` under q. Weights that depend on the fit alone leave it unbiased, which
the heteroscedastic likelihood would not if the law were wrong. So they are plugged in, and the model holds them.
"""

import math
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from btd_ppl.btd.noise.census import Census
from btd_ppl.btd.noise.piece import Likelihood, Piece
from btd_ppl.core import tuning
from btd_ppl.observations.errors import Errors, weighted


@dataclass(frozen=True, eq=False, kw_only=True)
class SignalVariance(Piece):
    origin: float = 0
    coefficients: tuple[float, ...] = (1, 0, 0)

    tag, keyword, parameters = "signal", "signal_weights", "origin coefficients"

    @classmethod
    def unfitted(cls, census: Census) -> Self:
        return cls(origin=census.pedestal)

    def updated(self, errors: Errors, others: Any, beta: float, normalise: bool) -> tuple[Self, Errors]:
        """One step of Fisher scoring: non-negative least squares of the errors on 1, t and t^2, weighted by 1 / v^2."""
        from scipy.optimize import nnls

        t, seen, count, parts = self._distance(errors), errors.data.seen, errors.data.count, errors.C.parts
        squares = weighted(errors.by_entry, others)
        power, moments, products = seen / self.variance_at(t) ** 2, [], []
        for degree in range(5):
            moments.append(float(power.sum()))
            products += [float((power * squares).sum()) * beta / parts] if degree < 3 else []
            power = power * t
        sizes = np.sqrt(moments[::2])
        gram = np.array([moments[n : n + 3] for n in range(3)]) / np.outer(sizes, sizes)
        root = np.linalg.cholesky(gram + 1e-9 * np.eye(3))
        best = nnls(root.T, np.linalg.solve(root, products / sizes))[0] / sizes
        best = np.maximum(best, tuning.FASTEST_FALL * np.array(self.coefficients))
        best[0] = max(best[0], tuning.QUIETEST_LEVEL * (best[1] + best[2]))
        weights = 1 / replace(self, coefficients=tuple(best)).variance_at(t)
        factor = count / float(
            (weights * seen).sum()
        )  # with no prior of their own, they leave the level to beta
        weights *= factor
        bound = parts / 2 * float((t.__array_namespace__().log(weights) * seen).sum())
        gain = bound + parts * count / 2 * math.log(float(squares.sum() / (weights * squares).sum()))
        return replace(
            self, coefficients=tuple(best / factor), weights=weights, bound=bound, gain=gain
        ), errors

    def reweighed(self, errors: Errors, others: Any, beta: float) -> tuple[Self, Errors]:
        return replace(self, weights=1 / self.variance_at(self._distance(errors))), errors

    def drawn(
        self, errors: Errors, others: Any, beta: float, rng: np.random.Generator
    ) -> tuple[Self, Errors]:
        return self, errors  # the model holds these weights

    def divided(self, factor: float) -> Self:
        a, b, c = self.coefficients
        return replace(self, origin=self.origin / factor, coefficients=(a, b * factor, c * factor**2))

    @property
    def argument(self) -> np.ndarray:
        return np.asarray(self.weights)

    @classmethod
    def declare(cls, weights: np.ndarray, likelihood: Likelihood) -> Likelihood:
        return likelihood._replace(precision=likelihood.precision * weights)

    def describe(self, noise_std: np.ndarray, scale: float) -> str:
        level = np.mean((noise_std / scale) ** 2 * np.asarray(self.weights))
        a, b, c = level * np.array(self.coefficients) * scale ** np.array([2.0, 1, 0])
        origin = f" - {self.origin * scale:.3g}" if self.origin else ""
        return f"variance {a:.2g} + {b:.2g} t + {c:.2g} t^2 at t = |signal{origin}|"

    def _distance(self, errors: Errors) -> Any:
        return (abs(errors.mean - self.origin) ** 2 + errors.spread) ** 0.5

    def variance_at(self, t: Any) -> Any:
        a, b, c = self.coefficients
        return a + t * (b + c * t)
