"""The search over ranks: sweeps at fixed ranks, moves between ranks, and compression of large data.

Scores are minus the solver's objective, without the criterion's penalty.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from btd_ppl.core import tuning
from btd_ppl.core.ascent import Ascent, Step, Stop, Work, ascend
from btd_ppl.observations.samples import Eigensystem
from btd_ppl.pta.factors import Factors, Ranks, clip_to_fibres, feasible, free_loadings, swap
from btd_ppl.pta.solver.compression import Outlook, widths
from btd_ppl.pta.solver.decoupled import shared_noise_start
from btd_ppl.pta.solver.growth import Candidate, grown
from btd_ppl.pta.solver.solution import Solver

Found = Ascent[Factors]


class Start(NamedTuple):
    factors: Factors
    spectra: Sequence[Eigensystem] = ()  # those that it came from, which save compression a pass


@dataclass(frozen=True)
class RankSearch:
    """`caps` bounds the ranks; with `fixed`, they are the ranks. `share` is of the usual work."""

    caps: Ranks
    fixed: bool
    share: float = 1.0

    def start(self, solver: Solver) -> Start:
        if self.fixed:
            solver.require_room(self.caps)
        empty = solver.empty()
        if not solver.as_complete(empty)[0].energy or not any(self.caps):
            return Start(empty)
        if solver.samples.counts is not None:
            return Start(grown(solver, self.caps, self.fixed).factors)
        start = shared_noise_start(solver.samples, solver.criterion, self.caps, self.fixed)
        return Start(start.factors(), start.spectra)

    def best(self, solver: Solver, factors: Factors) -> Candidate:
        """What `run` finds from these factors, in the samples' own coordinates."""
        _, found, bases = self.run(solver, Start(factors))
        return Candidate(solver, found.state.mapped(bases) if bases else found.state)

    def run(self, solver: Solver, start: Start) -> tuple[Solver, Found, list[np.ndarray] | None]:
        """The best model found. Large data is searched in a subspace that follows the model.

        Then the solver and the factors that come back are in that subspace, with its bases.
        """
        samples, (factors, spectra), settled = solver.samples, start, None
        if not all(factors.ranks):
            return solver, _noise_alone(solver), None
        solver.require_room(factors.ranks)
        budget = solver.budget(self.share)
        found = Ascent(factors, -math.inf)
        for _ in range(tuning.PTA_COMPRESSIONS):
            if not samples.worth_compressing(widths(samples.shape, factors.ranks)):
                return solver, _continued(found, self._climb(solver, factors, budget - found.work)), None
            outlook = Outlook.of(samples, factors)
            if settled and outlook.gain_outside(settled[2]) < tuning.PTA_OUTSIDE_GAIN * tolerance(
                solver, factors
            ):
                return settled
            bases, spectra = outlook.bases(spectra), []
            small = replace(solver, samples=samples.compressed(bases))
            inside = replace(
                self, caps=tuple(min(cap, basis.shape[1]) for cap, basis in zip(self.caps, bases))
            )
            projected = factors.mapped([basis.T for basis in bases])
            found = _continued(found, inside._climb(small, projected, budget - found.work))
            if not any(found.state.ranks):
                return solver, found, None
            settled = (small, found, bases) if found.state.ranks == factors.ranks else None
            factors = found.state.mapped(bases)
        return small, replace(found, stop=Stop.WORK_LIMIT), bases

    def _climb(self, solver: Solver, factors: Factors, budget: Work) -> Found:
        factors = solver.started(factors)
        best = _refit(solver, factors, tolerance(solver, factors), budget.at_most(tuning.PTA_TRIAL_SWEEPS))
        tried, before = {factors.ranks}, None
        while not self.fixed and best.state is not before:
            before, best = best.state, self._move(solver, best, tried, budget)
        polish = tuning.PTA_POLISH if _cost(solver, best.state) < tuning.PTA_CHEAP_SWEEP else 1
        left = (budget - best.work).at_most(tuning.PTA_FINAL_SWEEPS)
        best = _continued(best, _refit(solver, best.state, tolerance(solver, best.state) / polish, left))
        if not self.fixed and _criterion(solver, solver.empty()) <= _criterion(solver, best.state):
            return _continued(best, _noise_alone(solver))
        return best.within(budget) if best.stop == Stop.CONVERGED else best

    def _move(self, solver: Solver, start: Found, tried: set[Ranks], budget: Work) -> Found:
        """The first neighbour that scores better, followed in its direction while that pays; or else the start."""
        dof, best = solver.samples.dof, start
        for direction in _directions(dof, start.state.ranks):
            while not budget.reached(best.work):
                steps = zip(best.state.ranks, direction, self.caps)
                ranks = tuple(min(rank + step, cap) for rank, step, cap in steps)
                if ranks in tried or not feasible(dof, ranks, self.caps):
                    break
                tried.add(ranks)
                resized, target = solver.resized(best.state, ranks), _criterion(solver, best.state)
                left = (budget - best.work).at_most(tuning.PTA_TRIAL_SWEEPS)
                trial = _refit(
                    solver, resized, tolerance(solver, best.state), left, solver.penalty(resized) - target
                )
                if _criterion(solver, trial.state) >= target:
                    best = trial.then(best)
                    break
                best = _continued(best, replace(trial, trace=(trial.score,)))
            if best.state is not start.state:
                break
        return best


def _refit(solver: Solver, factors: Factors, enough: float, budget: Work, rival: float = -math.inf) -> Found:
    def sweep(factors: Factors) -> Step[Factors]:
        factors = solver.sweep(factors)
        return Step(factors, -factors.objective, _cost(solver, factors))

    return ascend(
        factors,
        sweep,
        lambda _, __, gain: gain < enough,
        budget,
        score=-factors.objective,
        outpaced=lambda score, gain: score + tuning.PTA_CATCH_UP_SWEEPS * gain < rival,
    )


def _noise_alone(solver: Solver) -> Found:
    empty = solver.empty()
    return Ascent(empty, -empty.objective, trace=(-empty.objective,))


def _continued(earlier: Found, later: Found) -> Found:
    trace = later.trace[1:] if later.trace[:1] == earlier.trace[-1:] else later.trace
    return replace(earlier.then(later), trace=earlier.trace + trace)


def _directions(dof: int, ranks: Ranks) -> Iterator[Ranks]:
    """One mode down or up; then all together where a rank has met its fibre count, as in a single matrix."""
    steps = (-1, 1)
    yield from (swap((0,) * len(ranks), mode, step) for step in steps for mode in range(len(ranks)))
    raised = [swap(ranks, mode, rank + 1) for mode, rank in enumerate(ranks)]
    if any(clip_to_fibres(dof, each) != each for each in raised):
        yield from ((step,) * len(ranks) for step in steps)


def _cost(solver: Solver, factors: Factors) -> int:
    return solver.cost(factors)


def _criterion(solver: Solver, factors: Factors) -> float:
    return factors.objective + solver.penalty(factors)


def tolerance(solver: Solver, factors: Factors) -> float:
    parameters = float(sum(map(free_loadings, solver.samples.shape, factors.ranks)))
    return tuning.PTA_LEAST_GAIN + tuning.PTA_GAIN_PER_PARAMETER * parameters
