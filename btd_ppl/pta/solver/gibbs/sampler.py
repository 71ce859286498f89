"""One sweep: the cores, the mean, each mode's loadings and relevances, the noise and its levels.

It works on the samples over their noise levels, where the model has even noise.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from btd_ppl.core import tuning
from btd_ppl.core.threads import one_blas_thread
from btd_ppl.observations.samples_gaps import GappySamples
from btd_ppl.observations.samples_levels import Levels
from btd_ppl.observations.samples_products import cross, expand, multiply, row_totals
from btd_ppl.pta.factors import Factors, outer, swap
from btd_ppl.pta.priors import MEAN_STD, PTAPriors
from btd_ppl.pta.solver.cores import precisions
from btd_ppl.pta.solver.gibbs import gauge
from btd_ppl.pta.solver.gibbs.levels import level_changes
from btd_ppl.pta.solver.variational import noise_shape, relevance

Sites = dict[str, np.ndarray]


@dataclass(frozen=True, eq=False)
class Sampler:
    """Of `pta_model` with these arguments. The sites of a sweep's start say what the ranks are."""

    samples: np.ndarray
    priors: PTAPriors
    free_mean: bool = False
    level_spreads: tuple[float, ...] = ()

    def chain(self, sites: Sites, rng: np.random.Generator) -> Iterator[Sites]:
        while True:
            with one_blas_thread():
                sites = self.sweep(sites, rng)
            yield sites

    def sweep(self, sites: Sites, rng: np.random.Generator) -> Sites:
        modes, tau, levels = range(self.samples.ndim - 1), float(sites["tau"]), self._levels(sites)
        W = [sites[f"W_{d}"] / levels.stds[d][:, None] for d in modes]
        alpha = [sites[f"alpha_{d}"].copy() for d in modes]
        values, mean = self._values / levels.entry_stds, sites.get("mean", 0.0) / levels.entry_stds
        X = self._cores(self._observed(values - mean), W, tau, rng)
        if self.free_mean:
            mean = self._mean(self._observed(values - expand(X, W)), tau, rng)
            X, mean = _recentred(X, mean, W, rng)
            values = self._observed(values - mean)
        for d in modes:
            W[d] = self._loadings(values, X, W, d, alpha[d], tau, rng)
            X = self._regauged(X, W[d], d, alpha[d], rng)
            shape, rate = relevance(self.priors, len(W[d]), (W[d] ** 2).sum(0))
            alpha[d] = rng.gamma(shape, 1 / rate)
        gauge.trade(W, alpha, self.priors, rng)
        squares = (self._observed(values - expand(X, W)) ** 2).sum(0)
        tau = rng.gamma(
            noise_shape(self.priors, self._counts.sum()), 1 / (self.priors.noise_rate + squares.sum() / 2)
        )
        new = {"tau": np.array(tau)} | ({"mean": mean * levels.entry_stds} if self.free_mean else {})
        for d in modes:
            new |= {f"W_{d}": W[d] * levels.stds[d][:, None], f"alpha_{d}": alpha[d]}
        squares = tau * squares + (mean / MEAN_STD) ** 2
        for d in levels.modes:  # a row's level is the unit of its noise, its mean and its loadings
            counts = row_totals(self._counts + self.free_mean)[d] + len(alpha[d])
            totals = row_totals(squares)[d] + W[d] ** 2 @ alpha[d]
            changes = level_changes(levels.logs[d], totals, counts, levels.spreads[d], rng)
            squares = squares * outer(swap([np.ones(1)] * len(W), d, np.exp(-changes)))
            new[f"log_level_{d}"] = levels.logs[d] + changes
        return new

    def _cores(
        self, values: np.ndarray, W: list[np.ndarray], tau: float, rng: np.random.Generator
    ) -> np.ndarray:
        """Independent in the eigenvectors of each W'W, unless gaps couple them."""
        if not self._gaps:
            turned, strengths, turns = _orthogonalised(W)
            precision = 1 + tau * outer(strengths)
            cores = rng.normal(tau * multiply(values, turned) / precision, precision**-0.5)
            return multiply(cores, turns)
        targets, factors = (
            tau * multiply(values, W),
            Factors(tuple(W), tuple((x**2).sum(0) for x in W), 1 / tau),
        )
        flat, step = targets.reshape(len(values), -1), max(1, tuning.MEMORY_BLOCK // targets[0].size ** 2)
        spans = (slice(start, start + step) for start in range(0, len(values), step))
        cores = [gauge.normal(precisions(self._gaps.seen[span], factors), flat[span], rng) for span in spans]
        return np.concatenate(cores).reshape(targets.shape)

    def _mean(self, residuals: np.ndarray, tau: float, rng: np.random.Generator) -> np.ndarray:
        precision = tau * self._counts + MEAN_STD**-2
        return rng.normal(tau * residuals.sum(0) / precision, precision**-0.5)

    def _loadings(
        self,
        values: np.ndarray,
        X: np.ndarray,
        W: list[np.ndarray],
        mode: int,
        alpha: np.ndarray,
        tau: float,
        rng: np.random.Generator,
    ) -> np.ndarray:
        """Each row regresses on the entries seen in it."""
        if self._gaps:
            moments = self._gaps.row_moments(expand(X, W, mode), mode)
        else:
            regressors = expand(X, [np.linalg.qr(each, "r") for each in W], mode)  # with the same Gram matrix
            moments = cross(regressors, regressors, mode)
        return gauge.normal(
            tau * moments + np.diag(alpha), tau * cross(multiply(values, W, mode), X, mode), rng
        )

    def _regauged(
        self, X: np.ndarray, W: np.ndarray, mode: int, alpha: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        """The cores that go with `W` and `alpha` as these are left."""
        cores = np.moveaxis(X, mode + 1, 0).copy()
        fibres = cores.reshape(len(cores), -1)
        gauge.shear(W, fibres, alpha, rng)
        gauge.rescale(W, fibres, alpha, self.priors, rng)
        gauge.rotate(W, fibres, alpha, rng)
        return np.moveaxis(cores, 0, mode + 1)

    def _levels(self, sites: Sites) -> Levels:
        shape = self.samples.shape[1:]
        logs = tuple(sites.get(f"log_level_{d}", np.zeros(size)) for d, size in enumerate(shape))
        return Levels(logs, self.level_spreads or (0.0,) * len(shape))

    def _observed(self, values: np.ndarray) -> np.ndarray:
        return values * self._gaps.seen if self._gaps else values

    @cached_property
    def _values(self) -> np.ndarray:
        return np.nan_to_num(self.samples)

    @cached_property
    def _counts(self) -> np.ndarray:
        return (~np.isnan(self.samples)).sum(0)

    @cached_property
    def _gaps(self) -> GappySamples | None:
        seen, counts, levels = ~np.isnan(self.samples), self._counts, self._levels({})
        if seen.all():
            return None
        return GappySamples(
            self._values, 1.0 * seen, counts, 0 * counts, 1, False, len(seen), int(seen.sum()), levels
        )


def _recentred(
    X: np.ndarray, mean: np.ndarray, W: list[np.ndarray], rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Move a core that is common to all samples into the mean, which leaves the signal as it is."""
    turned, strengths, turns = _orthogonalised(W)
    precision = len(X) + outer(strengths) / MEAN_STD**2
    target = expand(X.sum(0, keepdims=True), turns) - multiply(mean[None], turned) / MEAN_STD**2
    common = multiply(rng.normal(target / precision, precision**-0.5), turns)
    return X - common, mean + expand(common, W)[0]


def _orthogonalised(W: list[np.ndarray]) -> tuple[list[np.ndarray], ...]:
    """Each as a product of orthogonal columns and a rotation, with those columns' squared lengths between."""
    parts = [np.linalg.svd(each, full_matrices=False) for each in W]
    return [U * s for U, s, _ in parts], [s**2 for _, s, _ in parts], [turn for _, _, turn in parts]
