"""The paper's prior: independent normal entries, real or circular complex."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from btd_ppl.btd.factors.factor import Factor, row_precisions
from btd_ppl.core.linalg import adjoint, lower_root
from btd_ppl.observations.equations import Equations
from btd_ppl.observations.moments import ALL


@dataclass(frozen=True, eq=False)
class GaussianFactor(Factor):
    """Independent Gaussian rows. `cov` is 1 x N x N when they share a covariance, and size x N x N when not."""

    mean: np.ndarray
    cov: np.ndarray
    size: int

    tag = "gaussian"
    parameters = "mean cov size"
    rotates = True

    @staticmethod
    def declare(precision: Any) -> Any:
        from numpyro.distributions import Normal

        return Normal(0, precision**-0.5)

    def guide(self) -> Any:
        from numpyro.distributions import MultivariateNormal

        from btd_ppl.btd.factors.distributions import CircularRows

        if self.parts == 2:
            return CircularRows(self.mean, self.cov)
        return MultivariateNormal(self.mean, scale_tril=lower_root(self.cov))

    @classmethod
    def at(cls, mean: np.ndarray, size: int) -> Self:
        return cls(mean, 1e-60 * np.eye(mean.shape[1], dtype=mean.dtype)[None], size)

    def refit(self, equations: Equations, prior: np.ndarray, beta: float) -> Self:
        """With P = gram + diag(prior): mean = target inv(P) and cov = inv(beta P). Equations (19) to (27)."""
        inverse, target = np.linalg.inv(row_precisions(equations.gram, prior)), equations.target
        mean = target @ inverse[0] if len(inverse) == 1 else (target[:, None] @ inverse)[:, 0]
        # Left alone, rounding's asymmetry can grow from sweep to sweep.
        return type(self)(mean, (inverse + adjoint(inverse)) * (self.parts / beta / 2), self.size)

    @classmethod
    def redrawn(
        cls, value: np.ndarray, equations: Equations, prior: np.ndarray, beta: float, rng: np.random.Generator
    ) -> np.ndarray:
        """Where the other factors are points, the best q is the conditional itself."""
        return cls.at(value, len(value)).refit(equations, prior, beta).draw(1, rng)[0]

    @cached_property
    def entropy(self) -> float:
        log_det = np.linalg.slogdet(self.cov)[1].sum() / len(self.cov)
        return self.parts * self.size / 2 * (log_det + self.mean.shape[1] * (1 - math.log(self.parts)))

    @cached_property
    def gram(self) -> np.ndarray:
        spread = self.size * self.cov[0] if len(self.cov) == 1 else self.cov.sum(0)
        return self.mean.conj().T @ self.mean + spread

    def covariance(self, left: slice = ALL, right: slice = ALL) -> np.ndarray:
        return self.cov[:, left, right]

    def draw(self, n: int, rng: np.random.Generator) -> np.ndarray:
        noise = rng.standard_normal((self.size, n, self.mean.shape[1] * self.parts)).view(self.mean.dtype)
        spread = noise @ adjoint(lower_root(self.cov / self.parts))
        return self.mean + spread.swapaxes(0, 1)

    def scaled(self, factors: np.ndarray) -> Self:
        return type(self)(self.mean * factors, self.cov * np.outer(factors.conj(), factors), self.size)

    def columns(self, kept: np.ndarray) -> Self:
        return type(self)(self.mean[:, kept], self.cov[:, kept[:, None], kept], self.size)

    def with_rows(self, rows: np.ndarray, mean: np.ndarray, cov: np.ndarray) -> Self:
        means, covariances = self.mean.copy(), np.repeat(self.cov, self.size // len(self.cov), 0)
        means[rows], covariances[rows] = mean, cov + covariances[~rows].mean(0)
        return type(self)(means, covariances, self.size)

    def transformed(self, matrix: np.ndarray) -> Self:
        return type(self)(self.mean @ matrix, adjoint(matrix) @ self.cov @ matrix, self.size)

    def extrapolated(self, earlier: Self) -> Self:
        """Only each column's turn counts, since a change of length means nothing."""
        now, then = self.mean, earlier.mean
        lengths = np.maximum(np.vecdot(now.T, now.T).real, 1e-200)
        return replace(self, mean=now + (now * (np.vecdot(now.T, then.T) / lengths) - then))
