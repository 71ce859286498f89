"""EM with missing entries, in time linear in the data.

Gaps couple a core's entries. Their posterior means are solved by conjugate gradients, and their covariance is
kept diagonal, so the objective is a bound on -2 log L that is exact without gaps.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from btd_ppl.core import tuning
from btd_ppl.core.ascent import Ascent
from btd_ppl.observations.samples import Samples
from btd_ppl.observations.samples_gaps import GappySamples
from btd_ppl.observations.samples_passes import contracted
from btd_ppl.observations.samples_products import cross, expand, multiply, row_totals
from btd_ppl.pta.factors import Factors, Ranks, fibre_count, free_loadings, marginal
from btd_ppl.pta.solver.cores import log_determinants, solve_cores
from btd_ppl.pta.solver.likelihood import resized, revived
from btd_ppl.pta.solver.solution import Solution, Solver, criteria_of, orthogonalised


class Gappy(Solver):
    samples: GappySamples

    def penalty(self, factors: Factors) -> float:
        """With a small-sample term as in AICc: as parameters near the observations, the fit interpolates them."""
        samples = self.samples
        count = sum(map(free_loadings, samples.shape, factors.ranks))
        crowding = float(tuning.CROWDING * count**2 / max(samples.entries - count, 1))
        return super().penalty(self.inflated(factors)) + crowding

    def empty(self) -> Factors:
        samples = self.samples
        energy = float(np.vdot(samples.values, samples.values))
        factors = Factors.empty(samples.shape, energy / samples.entries)
        objective = samples.entries * math.log(2 * math.pi * factors.noise) + energy / factors.noise
        return replace(factors, objective=objective, cores=np.zeros((len(samples.values), *factors.ranks)))

    def sweep(self, factors: Factors) -> Factors:
        samples, noise = self.samples, factors.noise
        diagonals = samples.gram_diagonals(factors.loadings)
        cores = solve_cores(samples, factors, diagonals, tuning.CORE_STEPS, tuning.CORE_REDUCTION)
        spread = self._weight * noise / (noise + diagonals)
        for mode in range(len(factors.ranks)):
            W = self._least_squares(factors.loadings, cores, spread, mode)
            factors = factors.with_mode(mode, W, factors.strengths[mode])
        for mode, W in enumerate(factors.loadings):  # parameter expansion
            C = cross(cores, cores, mode) + np.diag(marginal(spread, mode + 1))
            L = np.linalg.cholesky(C / fibre_count(samples.dof, factors.ranks, mode))
            U, singular, Ot = np.linalg.svd(W @ L, full_matrices=False)
            g = np.maximum(singular**2, tuning.FADED)
            factors = factors.with_mode(mode, U * np.sqrt(g), g)
            turn: list = [np.linalg.inv(L).T @ Ot.T if d == mode else None for d in range(cores.ndim - 1)]
            cores = multiply(cores, turn)
            spread = multiply(spread, [None if each is None else each**2 for each in turn])
        return self._scored(factors, cores)

    def started(self, factors: Factors) -> Factors:
        return factors

    @property
    def largest_core(self) -> float:
        return tuning.LARGEST_DENSE_CORE

    def adopted(self, complete: Samples, factors: Factors) -> Factors:
        factors = revived(complete, factors)
        cores = contracted(complete.store, factors.loadings) / (factors.signal + factors.noise)
        noise = max(factors.noise * self.samples.share_seen, self.samples.floor)
        cores -= self.samples.center * cores.mean(0)
        return replace(factors, noise=noise, cores=cores, objective=math.inf)

    def residuals(self, factors: Factors) -> list[tuple[np.ndarray, np.ndarray]]:
        samples, loadings = self.samples, factors.loadings
        diagonals = samples.gram_diagonals(loadings)
        cores = solve_cores(samples, factors, diagonals, tuning.CORE_STEPS, tuning.CORE_REDUCTION)
        leverages = np.minimum(expand(1 / (factors.noise + diagonals), [W**2 for W in loadings]), 1)
        left = (samples.seen * (1 - leverages)).sum(0) * (1 - samples.center / np.maximum(samples.counts, 1))
        return list(zip(row_totals((samples.residual(cores, loadings) ** 2).sum(0)), row_totals(left)))

    def resized(self, factors: Factors, ranks: Ranks) -> Factors:
        cores = factors.cores
        assert cores is not None
        new = resized(*self.as_complete(factors), ranks)
        kept = multiply(cores, [np.eye(old, rank) for old, rank in zip(factors.ranks, ranks)])
        return replace(new, noise=factors.noise, cores=kept)

    def solution(self, found: Ascent[Factors], bases: list[np.ndarray] | None) -> Solution:
        samples, fit = self.samples, found.state
        assert fit.cores is not None
        size, objective = math.prod(fit.ranks), fit.objective
        exact = len(fit.cores) * size**3 <= tuning.EXACT_LIKELIHOOD_WORK
        if exact and size:  # the search's bound took each core's precision as diagonal
            bound = np.log1p(samples.gram_diagonals(fit.loadings) / fit.noise).sum()
            objective += (
                samples.dof / (samples.dof + samples.center) * (log_determinants(samples.seen, fit) - bound)
            )
        factors, explained = orthogonalised(self.filled(lambda: fit), fit)
        criteria = criteria_of(self.as_complete(fit)[0], self.inflated(factors))
        mean = samples.fitted_mean(fit.cores, fit.loadings)
        return Solution(
            replace(factors, objective=objective),
            explained,
            criteria,
            found,
            None,
            mean,
            exact,
            self._tilts(fit) if size else (),
        )

    def inflated(self, factors: Factors) -> Factors:
        """To complete samples, losing entries at random is much the same as gaining noise."""
        return replace(factors, noise=factors.noise / self.samples.share_seen, cores=None)

    def filled(self, fit: Callable[[], Factors]) -> Samples:
        factors = fit()
        assert factors.cores is not None
        return self.samples.completed(factors.cores, factors.loadings, self.samples.share_seen**-0.5)

    def imputed(self, factors: Factors) -> Samples:
        """With a draw from the model in each gap, which leaves the noise as even as it was."""
        samples, cores = self.samples, factors.cores
        assert cores is not None
        noise = np.random.default_rng(0).normal(0, math.sqrt(factors.noise), samples.values.shape)
        filled = expand(cores, factors.loadings) + samples.residual(cores, factors.loadings)
        filled += (1 - samples.seen) * noise
        return samples.as_samples(filled - samples.center * filled.mean(0))

    def evaluated(self, factors: Factors) -> Factors:
        """With the best cores for these loadings and this noise, and their objective."""
        diagonals = self.samples.gram_diagonals(factors.loadings)
        cores = solve_cores(self.samples, factors, diagonals, tuning.CORE_STEPS, 0)
        return self._scored(factors, cores, factors.noise)

    def as_complete(self, factors: Factors) -> tuple[Samples, Factors]:
        """The signal, and noise that is larger for the gaps."""
        assert factors.cores is not None
        completed = self.samples.completed(factors.cores, factors.loadings, 1 / self.samples.share_seen)
        return completed, self.inflated(factors)

    def _tilts(self, factors: Factors) -> tuple[np.ndarray, ...]:
        """The posterior variance of each loading over its column's strength, given the entries seen in its row.

        A priori a row is like the others, which bounds what a row that is seldom seen leaves unknown.
        """
        factors, found = factors.orthogonal(), []
        assert factors.cores is not None
        for mode, (W, g) in enumerate(zip(factors.loadings, factors.strengths)):
            regressors = expand(factors.cores, factors.loadings, mode)
            moments = self.samples.centred_row_moments(regressors, mode) * np.sqrt(np.outer(g, g))
            values, vectors = np.linalg.eigh(moments / factors.noise)
            found.append(np.einsum("iak,ik->ia", vectors**2, 1 / (np.maximum(values, 0) + len(W))))
        return tuple(found)

    @property
    def _weight(self) -> np.ndarray:
        """Each sample's share of the degrees of freedom: the mean takes one sample's worth; empty ones have none."""
        seen = self.samples.seen
        present = seen.any(tuple(range(1, seen.ndim)), keepdims=True)
        return present * (self.samples.dof / present.sum())

    def _least_squares(
        self, loadings: Sequence[np.ndarray], cores: np.ndarray, spread: np.ndarray, mode: int
    ) -> np.ndarray:
        """Each row of W regresses on the entries seen in it."""
        samples, W = self.samples, loadings[mode]
        regressors = expand(cores, loadings, mode)
        ridge = samples.row_sums(expand(spread, [each**2 for each in loadings], mode), mode)
        gradient = cross(samples.residual(cores, loadings), regressors, mode) - ridge * W
        B = samples.row_moments(regressors, mode)
        diagonal = np.einsum("ajj->aj", B)
        diagonal += ridge + 1e-13 * diagonal + tuning.FADED**3  # a row that was never seen stays where it is
        return W + np.linalg.solve(B, gradient[..., None])[..., 0]

    def _scored(self, factors: Factors, cores: np.ndarray, known_noise: float | None = None) -> Factors:
        samples, weight = self.samples, self._weight
        residual, diagonals = (
            samples.residual(cores, factors.loadings),
            samples.gram_diagonals(factors.loadings),
        )
        squares = float(np.vdot(residual, residual))
        absorbed = float((weight * diagonals / (diagonals + factors.noise)).sum())
        noise = squares / max(samples.entries - absorbed, 1)
        if 2 * absorbed > samples.entries:  # that fixed point may overshoot; the EM step cannot
            noise = (squares + factors.noise * absorbed) / samples.entries
        noise = known_noise or max(noise, self.samples.floor)
        objective = samples.entries * math.log(2 * math.pi * noise) + squares / noise + np.vdot(cores, cores)
        objective += (weight * np.log1p(diagonals / noise)).sum()
        return replace(factors, noise=noise, objective=float(objective), cores=cores)
