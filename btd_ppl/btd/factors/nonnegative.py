"""A half-normal prior, whose q is a truncated normal for each entry."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from btd_ppl.btd.factors.factor import Factor, row_precisions
from btd_ppl.checks.kernels import positive_normal
from btd_ppl.core import tuning
from btd_ppl.observations.equations import Equations
from btd_ppl.observations.moments import ALL

FAR_TAIL = -300.0  # beyond it the exact moments cancel, and the distribution is all but exponential


@dataclass(frozen=True, eq=False)
class NonNegativeFactor(Factor):
    """Independent entries, each a normal of the given location and scale, truncated to positive values."""

    location: np.ndarray
    scale: np.ndarray

    tag = "nonnegative"
    parameters = "location scale"
    nonnegative = True
    column_cost = tuning.COORDINATE_COST

    @staticmethod
    def declare(precision: Any) -> Any:
        from numpyro.distributions import HalfNormal

        return HalfNormal(precision**-0.5)

    def guide(self) -> Any:
        from btd_ppl.btd.factors.distributions import PositiveNormal

        return PositiveNormal(self.location, self.scale)

    @classmethod
    def at(cls, mean: np.ndarray, size: int) -> Self:
        return cls(mean, np.ones_like(mean) * 1e-6 * (np.abs(mean).max(0) + 1e-30))

    @property
    def size(self) -> int:  # type: ignore[override]
        return len(self.location)

    @cached_property
    def mean(self) -> np.ndarray:  # type: ignore[override]
        return self.scale * _standard_mean(self.location / self.scale)

    @cached_property
    def variance(self) -> np.ndarray:
        z, mean = self.location / self.scale, self.mean / self.scale
        tail = 1 / np.minimum(z, FAR_TAIL) ** 2
        return self.scale**2 * np.where(z < FAR_TAIL, tail * (1 - 6 * tail), 1 - mean * (mean - z))

    @cached_property
    def gram(self) -> np.ndarray:
        return self.mean.T @ self.mean + np.diag(self.variance.sum(0))

    @property
    def mode(self) -> np.ndarray:
        return self.location.clip(0)

    @cached_property
    def entropy(self) -> float:
        from scipy.special import erfcx

        # log(2 Phi(z)) + z^2 / 2 = log erfcx(-z / sqrt 2), which keeps both tails from cancelling.
        z = np.minimum(self.location / self.scale, 20)
        standard = np.log(erfcx(-z / math.sqrt(2))) + (1 - z * _standard_mean(z)) / 2
        return float((standard + np.log(self.scale)).sum())

    def covariance(self, left: slice = ALL, right: slice = ALL) -> np.ndarray:
        return self.variance[:, left, None] * np.eye(self.location.shape[1])[left, right]

    def refit(self, equations: Equations, prior: np.ndarray, beta: float) -> Self:
        """For each n: location_n = (target_n - sum_{m != n} P_nm mean_m) / P_nn, and scale_n^-2 = beta P_nn."""
        precision, target = row_precisions(equations.gram, prior), equations.target
        diagonal = np.broadcast_to(precision.diagonal(axis1=1, axis2=2), target.shape)
        scale = (beta * diagonal) ** -0.5
        mean, location = self.mean.copy(), np.empty_like(target)
        for _ in range(tuning.COORDINATE_PASSES):
            for n in range(target.shape[1]):
                explained = np.vecdot(mean, precision[:, n])
                location[:, n] = mean[:, n] + (target[:, n] - explained) / diagonal[:, n]
                mean[:, n] = scale[:, n] * _standard_mean(location[:, n] / scale[:, n])
        return type(self)(location, scale)

    @classmethod
    def redrawn(
        cls, value: np.ndarray, equations: Equations, prior: np.ndarray, beta: float, rng: np.random.Generator
    ) -> np.ndarray:
        """One column at a time, in an order that is random so that the step is reversible."""
        precision, value = row_precisions(equations.gram, prior), value.copy()
        for n in rng.permutation(value.shape[1]):
            diagonal = precision[:, n, n]
            location = value[:, n] + (equations.target[:, n] - np.vecdot(value, precision[:, n])) / diagonal
            scale = (beta * diagonal) ** -0.5
            value[:, n] = scale * positive_normal(location / scale, rng)
        return value

    def scaled(self, factors: np.ndarray) -> Self:
        return type(self)(self.location * factors, self.scale * factors)

    def columns(self, kept: np.ndarray) -> Self:
        return type(self)(self.location[:, kept], self.scale[:, kept])

    def with_rows(self, rows: np.ndarray, mean: np.ndarray, cov: np.ndarray) -> Self:
        location, scale = self.location.copy(), self.scale.copy()
        location[rows], scale[rows] = mean, np.sqrt(cov.diagonal(0, 1, 2) + np.mean(scale[~rows] ** 2, 0))
        return type(self)(location, scale)

    def draw(self, n: int, rng: np.random.Generator) -> np.ndarray:
        z = np.broadcast_to(self.location / self.scale, (n, *self.location.shape))
        return self.scale * positive_normal(z, rng)


def _standard_mean(z: np.ndarray) -> np.ndarray:
    """The mean of N(z, 1) truncated to positive values."""
    from scipy.special import erfcx

    tail = 1 / np.minimum(z, FAR_TAIL)
    return np.where(z < FAR_TAIL, 2 * tail**3 - tail, z + math.sqrt(2 / math.pi) / erfcx(-z / math.sqrt(2)))
