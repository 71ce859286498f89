"""Mean-field VI with missing entries: each row of loadings and each sample's core has a covariance of its own.

The mean has a Gaussian posterior for each entry. Its centre follows from `factors.cores` and the loadings.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from btd_ppl.core import tuning
from btd_ppl.core.ascent import Ascent
from btd_ppl.core.memory import require_memory
from btd_ppl.observations.samples_products import cross, expand, multiply, paired, pairs, unpaired
from btd_ppl.pta.factors import Factors, Ranks, fibre_count, swap
from btd_ppl.pta.priors import MEAN_STD
from btd_ppl.pta.solver.gaps import Gappy
from btd_ppl.pta.solver.solution import Solution
from btd_ppl.pta.solver.variational import Variational, relevance


@dataclass(frozen=True, eq=False)
class Cores:
    """Their optimal posterior. `misfit` is the expected squared error at their means, plus σ² |X|²."""

    means: np.ndarray
    precisions: np.ndarray
    misfit: float

    @classmethod
    def of(cls, values: np.ndarray, seen: np.ndarray, factors: Factors) -> "Cores":
        """`values` are centred, and zero in the gaps."""
        loadings, noise, ranks = factors.loadings, factors.noise, factors.ranks
        count, size, outers = len(values), math.prod(ranks), list(map(pairs, loadings))
        spreads = [each.reshape(len(each), -1) for each in factors.covariances]
        # E[W'W] - W'W, a mode at a time: their difference would be rounding where the noise is faint.
        terms = ([*map(np.add, outers[:d], spreads), spreads[d], *outers[d + 1 :]] for d in range(len(ranks)))
        excess = unpaired(sum(multiply(seen, term) for term in terms), ranks)
        precisions = (unpaired(multiply(seen, outers), ranks) + excess) / noise + np.eye(size)
        flat = np.linalg.solve(precisions, multiply(values, loadings).reshape(count, size, 1) / noise)
        means = flat.reshape(count, *ranks)
        residual = values - seen * expand(means, loadings)
        return cls(
            means,
            precisions,
            float(np.vdot(residual, residual) + np.vdot(flat, excess @ flat + noise * flat)),
        )


def mean_variances(counts: np.ndarray, noise: float) -> np.ndarray:
    return 1 / (counts / noise + MEAN_STD**-2)


class GappyVariational(Gappy, Variational):
    penalty = Variational.penalty

    def require_room(self, ranks: Ranks) -> None:
        count, size = len(self.samples.values), math.prod(ranks)
        if count * size**3 > tuning.EXACT_LIKELIHOOD_WORK:
            raise ValueError(
                f"with gaps, strategy='variational' inverts a matrix of the core's size for each sample in every "
                f"sweep, and {count} cores of ranks {ranks} are too many; pass max_ranks, or use strategy='auto'"
            )
        require_memory(64 * count * size**2, "strategy='variational' with gaps", "pass max_ranks")

    def cost(self, factors: Factors) -> int:
        return super().cost(factors) + len(self.samples.values) * math.prod(factors.ranks) ** 3

    def empty(self) -> Factors:
        factors = self._certain(super().empty())
        return self.scored(replace(factors, noise=self._updated_noise(factors, self._cores(factors), 0)))

    def started(self, factors: Factors) -> Factors:
        return self._certain(factors)

    def resized(self, factors: Factors, ranks: Ranks) -> Factors:
        return self._certain(super().resized(factors.orthogonal(), ranks))

    def sweep(self, factors: Factors) -> Factors:
        samples, ranks, optimal = self.samples, factors.ranks, self._cores(factors)
        count, size = optimal.precisions.shape[:2]
        spread, cores = np.linalg.inv(optimal.precisions), optimal.means
        noise = self._updated_noise(factors, optimal, count * size - np.einsum("njj->", spread))
        cores = cores - samples.center * cores.mean(0)  # a core common to all samples belongs to the mean
        moments = paired(spread + pairs(cores.reshape(count, size)).reshape(spread.shape), ranks)
        for mode, (length, rank) in enumerate(zip(samples.shape, ranks)):
            loadings = factors.loadings
            seconds = [pairs(W) + S.reshape(len(W), -1) for W, S in zip(loadings, factors.covariances)]
            A = cross(samples.centred(cores, loadings), expand(cores, loadings, mode), mode)
            B = samples.row_sums(expand(moments, seconds, mode), mode).reshape(length, rank, rank)
            shape, rate = relevance(self.priors, length, factors.strengths[mode])
            precisions = B / noise + np.diag(shape / rate)
            W, covariances = (
                np.linalg.solve(precisions, A[..., None] / noise)[..., 0],
                np.linalg.inv(precisions),
            )
            traces = swap([np.eye(r).reshape(-1, 1) for r in ranks], mode, None)
            fibres = fibre_count(count, ranks, mode)
            C = multiply(moments, traces).sum(0).reshape(rank, rank) / fibres
            turn, g = self._best_turn(W.T @ W + covariances.sum(0), C, length, fibres)
            back, rest = np.linalg.inv(turn).T, [None] * len(ranks)
            cores = multiply(cores, swap(rest, mode, back))
            moments = multiply(moments, swap(rest, mode, np.kron(back, back)))
            factors = replace(
                factors.with_mode(mode, W @ turn, g),
                covariances=swap(factors.covariances, mode, turn.T @ covariances @ turn),
            )
        return self.scored(replace(factors, noise=noise, cores=cores))

    def scored(self, factors: Factors, energies: np.ndarray | None = None) -> Factors:
        samples, noise, cores = self.samples, factors.noise, self._cores(factors)
        deviance = self._observations * math.log(2 * math.pi * noise) + cores.misfit / noise
        deviance += np.linalg.slogdet(cores.precisions)[1].sum()
        deviance -= samples.center * np.log(mean_variances(samples.counts, noise) / MEAN_STD**2).sum()
        return replace(factors, objective=float(deviance) + 2 * self._divergence(factors))

    def solution(self, found: Ascent[Factors], bases: list[np.ndarray] | None) -> Solution:
        posterior = found.state
        assert posterior.cores is not None
        plain = replace(found, state=self.evaluated(posterior.orthogonal()))
        mean = self.samples.fitted_mean(posterior.cores, posterior.loadings)
        solution = Gappy(self.samples, self.criterion).solution(plain, None)
        return replace(solution, posterior=replace(posterior, cores=None), mean=mean, priors=self.priors)

    @property
    def _observations(self) -> int:
        return int(self.samples.counts.sum())

    def _cores(self, factors: Factors) -> Cores:
        assert factors.cores is not None
        return Cores.of(self.samples.centred(factors.cores, factors.loadings), self.samples.seen, factors)

    def _updated_noise(self, factors: Factors, cores: Cores, absorbed: float) -> float:
        """`absorbed` is the cores' share of the expected error, in noise variances."""
        counts, noise = self.samples.counts, factors.noise
        error = cores.misfit + noise * (absorbed - np.vdot(cores.means, cores.means))
        return self._noise(error + self.samples.center * (counts * mean_variances(counts, noise)).sum())

    @staticmethod
    def _certain(factors: Factors) -> Factors:
        """Point estimates as a posterior of no width, from which a sweep can start."""
        covariances = tuple(np.zeros((*W.shape, W.shape[1])) for W in factors.loadings)
        return replace(factors, covariances=covariances, objective=math.inf)
