"""Variational posteriors of one factor matrix: Gaussian rows, or entries truncated at zero.

Second moments conjugate their first index: gram[n, m] = sum_i E[conj(x_in) x_im].
`entropy` includes the constant of a unit-precision prior, so that the two kinds are comparable.
"""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from btd_ppl.core.linalg import adjoint, lower_root


@dataclass(frozen=True, eq=False)
class GaussianFactor:
    """Independent rows. `cov` is (1, N, N) when they share a covariance, and (size, N, N) when not.

    `mean` has fewer than `size` rows while it lives in a compressed basis.
    """

    mean: np.ndarray
    cov: np.ndarray
    size: int

    @classmethod
    def at(cls, mean: np.ndarray, size: int) -> "GaussianFactor":
        return cls(mean, 1e-60 * np.eye(mean.shape[1], dtype=mean.dtype)[None], size)

    @property
    def parts(self) -> int:
        """Real numbers per entry."""
        return 2 if self.mean.dtype.kind == "c" else 1

    @cached_property
    def gram(self) -> np.ndarray:
        spread = self.size * self.cov[0] if len(self.cov) == 1 else self.cov.sum(0)
        return self.mean.conj().T @ self.mean + spread

    @property
    def energy(self) -> np.ndarray:
        return self.gram.diagonal().real

    @cached_property
    def entropy(self) -> float:
        log_det = np.linalg.slogdet(self.cov)[1].sum() / len(self.cov)
        return self.parts * self.size / 2 * (log_det + self.mean.shape[1] * (1 - math.log(self.parts)))

    def covariance(self, left: slice, right: slice) -> np.ndarray:
        return self.cov[:, left, right]

    def refit(self, precision: np.ndarray, target: np.ndarray, beta: float) -> "GaussianFactor":
        """The best q, given each row's normal equations x @ precision = target in units of beta."""
        inverse = np.linalg.inv(precision)
        mean = target @ inverse[0] if len(inverse) == 1 else (target[:, None] @ inverse)[:, 0]
        # Left alone, rounding's asymmetry can grow from sweep to sweep.
        return GaussianFactor(mean, (inverse + adjoint(inverse)) * (self.parts / beta / 2), self.size)

    def transformed(self, matrix: np.ndarray) -> "GaussianFactor":
        return GaussianFactor(self.mean @ matrix, adjoint(matrix) @ self.cov @ matrix, self.size)

    def scaled(self, factors: np.ndarray) -> "GaussianFactor":
        return GaussianFactor(self.mean * factors, self.cov * np.outer(factors.conj(), factors), self.size)

    def columns(self, kept: np.ndarray) -> "GaussianFactor":
        return GaussianFactor(self.mean[:, kept], self.cov[:, kept[:, None], kept], self.size)

    def draw(self, n: int, rng: np.random.Generator) -> np.ndarray:
        noise = rng.standard_normal((self.size, n, self.mean.shape[1] * self.parts)).view(self.mean.dtype)
        spread = noise @ adjoint(lower_root(self.cov / self.parts))
        return self.mean + spread.swapaxes(0, 1)


@dataclass(frozen=True, eq=False)
class TruncatedFactor:
    """Independent entries, each a normal of the given location and scale, truncated to positive values."""

    location: np.ndarray
    scale: np.ndarray

    parts = 1

    @classmethod
    def at(cls, mean: np.ndarray) -> "TruncatedFactor":
        return cls(mean, np.ones_like(mean) * 1e-6 * (np.abs(mean).max(0) + 1e-30))

    @property
    def size(self) -> int:
        return len(self.location)

    @cached_property
    def mean(self) -> np.ndarray:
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
    def energy(self) -> np.ndarray:
        return self.gram.diagonal()

    @cached_property
    def entropy(self) -> float:
        from scipy.special import erfcx

        # log(2 Phi(z)) + z^2 / 2 = log erfcx(-z / sqrt 2), which keeps both tails from cancelling.
        z = np.minimum(self.location / self.scale, 20)
        standard = np.log(erfcx(-z / math.sqrt(2))) + (1 - z * _standard_mean(z)) / 2
        return float((standard + np.log(self.scale)).sum())

    def covariance(self, left: slice, right: slice) -> np.ndarray:
        return self.variance[:, left, None] * np.eye(self.location.shape[1])[left, right]

    def refit(self, precision: np.ndarray, target: np.ndarray, beta: float) -> "TruncatedFactor":
        """Exact coordinate updates, a column at a time, for the same equations as `GaussianFactor.refit`."""
        diagonal = np.broadcast_to(precision.diagonal(axis1=1, axis2=2), target.shape)
        scale = (beta * diagonal) ** -0.5
        mean, location = self.mean.copy(), np.empty_like(target)
        for _ in range(COORDINATE_PASSES):
            for n in range(target.shape[1]):
                explained = np.vecdot(mean, precision[:, n])
                location[:, n] = mean[:, n] + (target[:, n] - explained) / diagonal[:, n]
                mean[:, n] = scale[:, n] * _standard_mean(location[:, n] / scale[:, n])
        return TruncatedFactor(location, scale)

    def scaled(self, factors: np.ndarray) -> "TruncatedFactor":
        return TruncatedFactor(self.location * factors, self.scale * factors)

    def columns(self, kept: np.ndarray) -> "TruncatedFactor":
        return TruncatedFactor(self.location[:, kept], self.scale[:, kept])

    def draw(self, n: int, rng: np.random.Generator) -> np.ndarray:
        from scipy.special import log_ndtr, ndtri_exp

        z, excess = self.location / self.scale, rng.exponential(size=(n, *self.location.shape))
        standard = np.where(
            z < FAR_TAIL, -excess / np.minimum(z, FAR_TAIL), z - ndtri_exp(log_ndtr(z) - excess)
        )
        return self.scale * standard


Factor = GaussianFactor | TruncatedFactor

COORDINATE_PASSES = 2
FAR_TAIL = -300.0  # beyond it the exact moments cancel, and the distribution is all but exponential


def _standard_mean(z: np.ndarray) -> np.ndarray:
    """The mean of N(z, 1) truncated to positive values."""
    from scipy.special import erfcx

    tail = 1 / np.minimum(z, FAR_TAIL)
    return np.where(z < FAR_TAIL, 2 * tail**3 - tail, z + math.sqrt(2 / math.pi) / erfcx(-z / math.sqrt(2)))


def second_moments(factor: Factor, left: slice, right: slice) -> np.ndarray:
    """E[conj(x_in) x_im] for each row i, with n in `left` and m in `right`."""
    return factor.mean[:, left, None].conj() * factor.mean[:, None, right] + factor.covariance(left, right)


def signal_share(factor: Factor) -> np.ndarray:
    """How much of each column's expected energy is in its mean."""
    return np.vecdot(factor.mean.T, factor.mean.T).real / factor.energy
