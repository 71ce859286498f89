"""Noise levels along the modes: whether the residuals suggest any, and their fit in turn with the loadings."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from btd_ppl.core import tuning
from btd_ppl.observations.samples_levels import Levels
from btd_ppl.pta.factors import feasible, row_leverages, swap
from btd_ppl.pta.solver.growth import Candidate, Sweep, grown, levels_penalty, settled
from btd_ppl.pta.solver.search import RankSearch, tolerance
from btd_ppl.pta.solver.solution import Solver


def may_be_uneven(rough: Candidate) -> bool:
    """Whether some mode's residuals differ by row, or the fit has absorbed a row and left too little to tell."""
    rows = zip(_row_variances(rough), rough.solver.samples.row_counts)
    return any(
        len(dof) > 1 and (_pays(rough.solver, d, variances, dof) or (dof < tuning.ABSORBED * counts).any())
        for d, ((variances, dof), counts) in enumerate(rows)
    )


def above_rounding(solver: Solver, rounding: list[np.ndarray]) -> Solver:
    """With the noise kept above what tied values can show, so that it cannot collapse on them."""
    floor = max(min(float(rows.mean()) for rows in rounding), tuning.PTA_NOISE_FLOOR)
    return replace(solver, samples=replace(solver.samples, floor=floor))


def fit_levels(
    solver: Solver, search: RankSearch, rounding: list[np.ndarray], named: Sequence[int] | None
) -> Candidate:
    """Levels along the `named` modes or, by default, along those where they pay; and the best ranks under them."""
    solver = replace(solver, samples=solver.samples.folded())
    totals = _row_variances(Candidate(solver, solver.empty()))
    sweep = _Sweep(named, rounding, totals, solver.samples.scale)
    if any(search.caps) and solver.as_complete(solver.empty())[0].energy:
        best = grown(solver, search.caps, search.fixed, sweep)
    else:
        best = Candidate(solver, solver.empty())
    search = replace(search, share=tuning.PTA_ROUND_SHARE)
    for _ in range(tuning.LEVEL_ROUNDS):
        ranks, found = best.factors.ranks, search.best(best.solver, best.factors)
        enough = tolerance(found.solver, found.factors)
        best = settled(found, sweep, enough)
        if not best.solver.samples.levels.modes:
            break
        best = best if search.fixed else _pruned(best, sweep, enough)
        if best.factors.ranks == ranks:
            break
    return best


@dataclass(frozen=True, eq=False)
class _Sweep:
    """Each mode's levels in turn, and then the rest. Rows have `rounding` and `totals` variances, over `scale`²."""

    named: Sequence[int] | None
    rounding: list[np.ndarray]
    totals: list[tuple[np.ndarray, np.ndarray]]  # with their degrees of freedom
    scale: float

    def __call__(self, candidate: Candidate) -> Candidate:
        for mode, size in enumerate(candidate.solver.samples.shape):
            if size > 1 and (self.named is None or mode in self.named):
                candidate = self._updated(candidate, mode)
        return candidate.swept()

    def _rounding(self, samples: Any) -> list[np.ndarray]:
        """As it is in these whitened samples."""
        whitened = [rows / np.exp(logs) for rows, logs in zip(self.rounding, samples.levels.logs)]
        gains = [new.sum() / old.sum() if old.any() else 1.0 for old, new in zip(self.rounding, whitened)]
        return [
            rows * (self.scale / samples.scale) ** 2 * math.prod(gains) / x
            for rows, x in zip(whitened, gains)
        ]

    def _guarded(self, variances: np.ndarray, mode: int) -> np.ndarray:
        """A row that is a copy of others would have no noise.

        So none is far quieter than the typical row both as it stands and as a share of its own variance.
        """
        totals, dof = self.totals[mode]
        if (varies := dof > tuning.LEAST_ROW_DOF).any():  # a constant row says nothing of the noise
            variances = np.where(varies, variances, np.median(variances[varies]))
        typical = np.minimum(np.median(variances), np.median(variances / totals) * totals)
        return np.maximum(variances, tuning.QUIETEST_ROW * typical)

    def _updated(self, candidate: Candidate, mode: int) -> Candidate:
        solver, factors = candidate.solver, candidate.factors
        samples, old = solver.samples, solver.samples.levels
        variances, dof = _row_variances(candidate)[mode]
        variances = np.maximum(variances, self._rounding(samples)[mode])
        variances = self._guarded(variances * np.exp(old.logs[mode]), mode)
        if self.named is not None or _pays(solver, mode, variances, dof):
            logs, spread = _shrunk(variances, dof)
        else:
            logs, spread = np.full(len(dof), math.log(dof @ variances / dof.sum())), 0.0
        centred = logs - logs.mean() if spread else np.zeros(len(logs))
        if not spread and not old.spreads[mode]:
            return candidate
        whitened = samples.whitened(Levels(swap(old.logs, mode, centred), swap(old.spreads, mode, spread)))
        ratio = samples.scale / whitened.scale
        noise = max(math.exp(logs.mean()) * ratio**2, tuning.PTA_NOISE_FLOOR)
        factors = factors.rescaled(mode, ratio * np.exp((old.logs[mode] - centred) / 2))
        solver = above_rounding(replace(solver, samples=whitened), self._rounding(whitened))
        return Candidate(solver, replace(factors, noise=noise))


def _pruned(best: Candidate, sweep: Sweep, enough: float) -> Candidate:
    """Without the columns that stand in for a row's noise, which shows only if the levels may follow."""
    for mode in best.solver.samples.levels.modes:
        while True:
            solver, ranks = best.solver, swap(best.factors.ranks, mode, best.factors.ranks[mode] - 1)
            if not feasible(solver.samples.dof, ranks, solver.samples.shape):
                break
            trial = settled(
                Candidate(solver, solver.resized(best.factors, ranks)), sweep, enough, best.criterion
            )
            if trial.criterion >= best.criterion:
                break
            best = trial
    return best


def _row_variances(candidate: Candidate) -> list[tuple[np.ndarray, np.ndarray]]:
    """For each mode, each row's residual variance and its degrees of freedom, less those that the loadings took.

    A row pays for its own loadings, and for those of the other modes as far as they rest on it.
    """
    factors, found = candidate.factors, []
    G = factors.signal
    weights = G**2 / (G + factors.noise)  # of each entry of the core, in the regressions
    tilts = [
        (len(W) - W.shape[1]) * weights / weights.sum(tuple({*range(weights.ndim)} - {d}), keepdims=True)
        for d, W in enumerate(factors.loadings)
    ]
    for d, ((squares, dof), basis) in enumerate(zip(candidate.solver.residuals(factors), factors.directions)):
        others = row_leverages(basis, sum(tilts) - tilts[d], d).sum(1)
        dof = (squares > 0) * (dof - basis.shape[1] * (1 - (basis**2).sum(1)) - others)
        # A row that is constant, or has nothing left to measure, keeps the level that it has.
        lacking = np.maximum(tuning.LEAST_ROW_DOF - np.maximum(dof, 0), 0)
        dof = np.maximum(dof, tuning.LEAST_ROW_DOF)
        found.append((np.maximum((squares + lacking * factors.noise) / dof, tuning.PTA_NOISE_FLOOR), dof))
    return found


def _pays(solver: Solver, mode: int, variances: np.ndarray, dof: np.ndarray) -> bool:
    """Bartlett's statistic is what levels would take off -2 log L."""
    gain = dof @ np.log(dof @ variances / dof.sum() / variances)
    return bool(gain > levels_penalty(solver, [mode], solver.criterion) + 2 * tuning.DECISIVE)


def _shrunk(variances: np.ndarray, dof: np.ndarray) -> tuple[np.ndarray, float]:
    """Log variances under a Gaussian prior whose mean and sd are fitted too, by EM; and that sd.

    The prior holds a row that the data says little about, which maximum likelihood may send to zero (a Heywood case).
    """
    measured, information = np.log(np.maximum(variances, tuning.LEVEL_RANGE * variances.max())), dof / 2
    logs, doubt = measured, 1 / information
    for _ in range(tuning.SPREAD_STEPS):
        prior = max(float(logs.var() + doubt.mean()), tuning.LEAST_SPREAD**2)
        doubt = 1 / (information + 1 / prior)
        logs = doubt * (information * measured + logs.mean() / prior)
    return logs, math.sqrt(prior)
