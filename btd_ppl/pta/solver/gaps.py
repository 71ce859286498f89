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
from btd_ppl.observations.samples_products import cross, expand, multiply
from btd_ppl.pta.factors import Factors, Ranks, fibre_count, free_loadings, marginal
from btd_ppl.pta.solver.cores import log_determinants, solve_cores
from btd_ppl.pta.solver.likelihood import resized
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
        return Solution(replace(factors, objective=objective), explained, criteria, found, None, mean, exact)

    def inflated(self, factors: Factors) -> Factors:
        """To complete samples, losing entries at random is much the same as gaining noise."""
        return replace(factors, noise=factors.noise / self.samples.share_seen, cores=None)

    def filled(self, fit: Callable[[], Factors]) -> Samples:
        factors = fit()
        assert factors.cores is not None
        return self.samples.completed(factors.cores, factors.loadings, self.samples.share_seen**-0.5)

    def as_complete(self, factors: Factors) -> tuple[Samples, Factors]:
        """The signal, and noise that is larger for the gaps."""
        assert factors.cores is not None
        completed = self.samples.completed(factors.cores, factors.loadings, 1 / self.samples.share_seen)
        return completed, self.inflated(factors)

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

    def _scored(self, factors: Factors, cores: np.ndarray) -> Factors:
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
        noise = max(noise, tuning.PTA_NOISE_FLOOR)
        objective = samples.entries * math.log(2 * math.pi * noise) + squares / noise + np.vdot(cores, cores)
        objective += (weight * np.log1p(diagonals / noise)).sum()
        return replace(factors, noise=noise, objective=float(objective), cores=cores)
