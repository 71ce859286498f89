"""A start for samples that the decoupled model cannot take as they are, for their gaps or their uneven noise.

The ranks at most double in each round. A round's fit fills the gaps and measures the noise for the next, so that
no column is spent on errors in either.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

from btd_ppl.core import tuning
from btd_ppl.core.ascent import Step, ascend
from btd_ppl.pta.factors import Factors, Ranks, clip_to_fibres, price, swap
from btd_ppl.pta.solver.decoupled import shared_noise_start
from btd_ppl.pta.solver.solution import Solver, log_units


@dataclass(frozen=True, eq=False)
class Candidate:
    """Factors, with the solver whose samples are divided by the noise levels that go with them."""

    solver: Solver
    factors: Factors

    def __str__(self) -> str:
        return str(self.factors)

    @property
    def criterion(self) -> float:
        """In the user's units, so that candidates with different levels compare."""
        solver, factors = self.solver, self.factors
        paid = solver.penalty(factors) + levels_penalty(solver, solver.samples.levels.modes, solver.criterion)
        return factors.objective + log_units(solver.samples) + paid

    def swept(self) -> "Candidate":
        solver = self.solver
        return Candidate(solver, solver.sweep(self.factors) if all(self.factors.ranks) else solver.empty())


Sweep = Callable[[Candidate], Candidate]


def levels_penalty(solver: Solver, modes: list[int], criterion: str) -> float:
    """Each level is a parameter, informed by the entries of its slice."""
    shape, entries = solver.samples.shape, solver.samples.entries
    return sum((shape[d] - 1) * price(criterion, entries / shape[d]) for d in modes)


def settled(start: Candidate, sweep: Sweep, tolerance: float, rival: float = math.inf) -> Candidate:
    """After sweeps until the criterion settles, or shows that it will not reach a rival's."""

    def step(candidate: Candidate) -> Step[Candidate]:
        candidate = sweep(candidate)
        return Step(candidate, -candidate.criterion, candidate.solver.cost(candidate.factors))

    return ascend(
        start,
        step,
        lambda _, __, gain: abs(gain) < tolerance,
        start.solver.budget(tuning.PTA_ROUND_SHARE).at_most(tuning.PTA_TRIAL_SWEEPS),
        outpaced=lambda score, gain: score + tuning.PTA_TRIAL_SWEEPS * abs(gain) < -rival,
    ).state


def grown(solver: Solver, caps: Ranks, fixed: bool, sweep: Sweep = Candidate.swept) -> Candidate:
    """A rough fit; or, if the ranks outgrow the solver's largest core, an unfitted start that shows it."""
    rough = tuning.PTA_LEAST_GAIN + tuning.ROUGH_GAIN * solver.samples.entries
    best, was_clipped = settled(Candidate(solver, solver.empty()), sweep, rough), False
    growth = tuning.GROWTH
    for _ in range(tuning.MOST_DOUBLINGS):
        solver, ranks = best.solver, best.factors.ranks
        complete = solver.as_complete(best.factors)[0]
        limits = [min(max(growth * rank, rank + 1), cap) for rank, cap in zip(ranks, caps)]
        start = shared_noise_start(complete, solver.criterion, clip_to_fibres(complete.dof, limits), fixed)
        if (within := _within(start.ranks, solver.largest_core)) != start.ranks and was_clipped:
            return Candidate(solver, solver.adopted(complete, start.factors()))
        was_clipped = within != start.ranks
        start = replace(start, ranks=clip_to_fibres(complete.dof, within))
        trial = settled(Candidate(solver, solver.adopted(complete, start.factors())), sweep, rough)
        unfinished = was_clipped or not all(ranks) or (fixed and ranks != caps)
        if unfinished or trial.criterion < best.criterion - rough:
            best = trial
        elif any(new > old + 1 for new, old in zip(start.ranks, ranks)):
            growth = 1  # the best ranks lie between
        else:
            return min(best, trial, key=lambda candidate: candidate.criterion)
    return best


def _within(ranks: Ranks, size: float) -> Ranks:
    while math.prod(ranks) > size:
        ranks = swap(ranks, ranks.index(max(ranks)), max(ranks) - 1)
    return ranks
