"""Closed-form mean-field VI with a relevance prior on every column of loadings.

q(W) is Gaussian, with one covariance for all rows of a mode; q(alpha) and q(tau) are Gamma; the cores are
Gaussian and always optimal. `strengths` is the diagonal of E[W'W], and `noise` is 1 / E[tau].
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from btd_ppl.core.ascent import Ascent
from btd_ppl.pta.factors import Factors, fibre_count
from btd_ppl.pta.priors import PTAPriors
from btd_ppl.pta.solver.likelihood import deviance, regressions, unexplained
from btd_ppl.pta.solver.solution import Solution, Solver


@dataclass(frozen=True)
class Variational(Solver):
    priors: PTAPriors

    def penalty(self, factors: Factors) -> float:
        return 0.0  # the ELBO charges for the loadings itself

    def empty(self) -> Factors:
        factors = Factors.empty(self.samples.shape, self._noise(self.samples.energy))
        return self.scored(replace(factors, covariances=(np.zeros((0, 0)),) * len(factors.ranks)))

    def sweep(self, factors: Factors) -> Factors:
        covariances = []
        for mode, size in enumerate(self.samples.shape):
            ((A, B, C),) = regressions(self.samples, factors, [mode])
            shape, rate = relevance(self.priors, size, factors.strengths[mode])
            precision = B / factors.noise + np.diag(shape / rate)
            W, covariance = np.linalg.solve(precision, A.T).T / factors.noise, np.linalg.inv(precision)
            H = W.T @ W + size * covariance
            turn, g = self._best_turn(H, C, size, fibre_count(self.samples.dof, factors.ranks, mode))
            factors = factors.with_mode(mode, W @ turn, g)
            covariances.append(turn.T @ covariance @ turn)
        factors = replace(factors, covariances=tuple(covariances))
        energies, G, noise = self.samples.energies(factors.loadings), factors.signal, factors.noise
        spread = (self.samples.dof * G - energies / (G + noise)) * noise / (G + noise)
        noise = self._noise(unexplained(self.samples, factors, energies) + spread.sum())
        return self.scored(replace(factors, noise=noise), energies)

    def solution(self, found: Ascent[Factors], bases: list[np.ndarray] | None) -> Solution:
        posterior = found.state.mapped(bases) if bases else found.state
        return replace(super().solution(found, bases), posterior=posterior, priors=self.priors)

    @property
    def _observations(self) -> int:
        return self.samples.entries

    def _noise(self, squared_error: float) -> float:
        rate = self.priors.noise_rate + max(float(squared_error), 0) / 2
        return max(rate / noise_shape(self.priors, self._observations), self.samples.floor)

    def _best_turn(
        self, H: np.ndarray, C: np.ndarray, size: int, fibres: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """The map of W, undone on the cores, that most raises the ELBO, and the strengths that it leaves.

        It whitens the cores and diagonalises E[W'W]; each column's scale then solves a quadratic.
        """
        L = np.linalg.cholesky(C)
        O, singular, _ = np.linalg.svd(L.T @ np.linalg.cholesky(H))
        g, a, b = singular**2, self.priors.column_shape, self.priors.column_rate
        quadratic, linear = g * (fibres / 2 + a), fibres * g / 2 - (fibres - size) * b
        scale = (linear + np.sqrt(linear**2 + 4 * quadratic * fibres * b)) / (2 * quadratic)
        return L @ O * np.sqrt(scale), g * scale

    def scored(self, factors: Factors, energies: np.ndarray | None = None) -> Factors:
        """The ELBO is log L with E[log tau] in place of -log σ², less each factor's divergence from its prior."""
        samples = self.samples
        if energies is None:
            energies = samples.energies(factors.loadings) if all(factors.ranks) else factors.signal
        fit = deviance(samples, factors, unexplained(samples, factors, energies))
        return replace(factors, objective=fit + 2 * self._divergence(factors))

    def _divergence(self, factors: Factors) -> float:
        priors, shape = self.priors, noise_shape(self.priors, self._observations)
        elbo = self._observations / 2 * (_digamma(shape) - math.log(shape))
        elbo -= _gamma_divergence(shape, shape * factors.noise, priors.noise_shape, priors.noise_rate)
        for size, g, covariance in zip(self.samples.shape, factors.strengths, factors.covariances):
            shape, rate = relevance(priors, size, g)
            elbo += (size / 2 * (_digamma(shape) - np.log(rate) + 1) - shape / rate * g / 2).sum()
            elbo += size / 2 * np.mean(np.linalg.slogdet(covariance)[1])
            elbo -= _gamma_divergence(shape, rate, priors.column_shape, priors.column_rate)
        return -float(elbo)


def relevance(priors: PTAPriors, size: int, strengths: np.ndarray) -> tuple[float, np.ndarray]:
    """The shape and rates of q(alpha) for one mode."""
    return priors.column_shape + size / 2, priors.column_rate + strengths / 2


def noise_shape(priors: PTAPriors, entries: int) -> float:
    """The shape of q(tau), whose rate is this times `noise`."""
    return priors.noise_shape + entries / 2


def _digamma(shape: float) -> float:
    from scipy.special import digamma  # only this strategy pays for importing SciPy

    return float(digamma(shape))


def _gamma_divergence(shape: float, rate: float | np.ndarray, prior_shape: float, prior_rate: float) -> float:
    fixed = (shape - prior_shape) * _digamma(shape) - math.lgamma(shape) + math.lgamma(prior_shape)
    return float(np.sum(fixed + prior_shape * np.log(rate / prior_rate) + shape * (prior_rate / rate - 1)))
