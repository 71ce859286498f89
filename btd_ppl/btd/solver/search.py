"""Find the number of terms and their ranks: start, sweep, and keep each move that raises the evidence."""

import math
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from btd_ppl.btd.solver.climbs import Climb, climb_evidence, seeded
from btd_ppl.btd.terms.limits import Limits
from btd_ppl.btd.terms.moves import Moves, Proposals
from btd_ppl.btd.terms.starts import unmixing_starts
from btd_ppl.btd.terms.term import Term, maps_of, vectors_of
from btd_ppl.core import tuning
from btd_ppl.core.ascent import Work
from btd_ppl.observations.compressed import Compressed
from btd_ppl.observations.dense import Dense

Move = Callable[[Moves], Proposals]

LOCAL_MOVES: tuple[Move, ...] = (Moves.grow, Moves.remix, Moves.merge, Moves.extract, Moves.add, Moves.split)


def search(
    data: Dense, limits: Limits, budget: Work, rng: np.random.Generator, warm: list[Term], afresh: bool
) -> Climb:
    """The best structure from the `warm` terms and, if `afresh`, from the data alone."""
    small = Compressed.of(data, limits.max_terms, rng)
    starts = list(unmixing_starts(small, limits)) if afresh else []
    if warm or not starts:
        vectors = small.inward(vectors_of(warm, data.depth))
        misfit = small.misfit(maps_of(warm, data.shape), vectors)
        starts.insert(
            0, ([term._replace(c=c) for term, c in zip(warm, vectors.T)], math.sqrt(misfit / data.count or 1))
        )
    best = StructureSearch(small, limits, rng).run(starts, budget)
    C: Any = best.state.C
    return replace(best, state=replace(best.state, C=replace(C, mean=small.outward(C.mean)))).within(budget)


class Trials(NamedTuple):
    """From one fit: what each kind of move proposes, and the climb from a proposal within a `budget`."""

    proposals: Callable[[Move], Proposals]
    climb: Callable[..., Climb]


def improved(
    best: Climb, kinds: tuple[Move, ...], budget: Work, trials_from: Callable[[Climb], Trials]
) -> Climb:
    """Go round the kinds of move until none changes the structure."""
    trials, waiting, in_vain = trials_from(best), list(kinds), Counter[Move]()
    while waiting:
        kind, before = waiting.pop(0), best
        for terms in () if budget.reached(best.work) else trials.proposals(kind):
            trial = trials.climb(terms, budget=budget - best.work)
            best = best.versus(trial, tuning.WORTHWHILE)
            if best.state is trial.state or budget.reached(best.work):
                break
        in_vain[kind] += best is not before
        trials = trials if best.state is before.state else trials_from(best)
        if sorted(best.state.ranks) != sorted(before.state.ranks):
            turn, in_vain[kind] = kinds.index(kind) + 1, 0
            waiting = [each for each in kinds[turn:] + kinds[:turn] if in_vain[each] < tuning.PATIENCE]
    return best


@dataclass(frozen=True, eq=False)
class StructureSearch:
    data: Compressed
    limits: Limits
    rng: np.random.Generator

    def run(self, starts: list[tuple[list[Term], float]], budget: Work) -> Climb:
        """Each start is terms and a noise sd."""
        best = self._climb(*starts[0], budget)
        for terms, std in starts[1:]:
            best = best.versus(self._climb(terms, std, budget - best.work, rival=best.score))
        best = self._improved(best, LOCAL_MOVES, budget)
        for terms in (moves := self._moves(best)).restart():
            if budget.reached(best.work) or sum(best.state.ranks) <= len(terms):
                break
            left = budget - best.work
            trial = self._climb(terms, moves.std, left, sweeps=tuning.PENCIL_SWEEPS)
            trial = self._improved(self._improved(trial, (Moves.merge,), left), LOCAL_MOVES, left)
            best = best.versus(trial, 0 if len(trial.state.ranks) <= self.limits.max_terms else math.inf)
        return best

    def _improved(self, best: Climb, kinds: tuple[Move, ...], budget: Work) -> Climb:
        def trials(best: Climb) -> Trials:
            moves = self._moves(best)
            return Trials(lambda kind: kind(moves), partial(self._climb, std=moves.std, rival=best.score))

        return improved(best, kinds, budget, trials)

    def _moves(self, best: Climb) -> Moves:
        return Moves(best.state, self.data, self.limits, self.rng)

    def _climb(self, terms: list[Term], std: float, budget: Work, **options: Any) -> Climb:
        terms = [
            term._replace(c=np.concatenate([term.c, np.zeros(self.data.depth - len(term.c))]))
            for term in terms
        ]
        return climb_evidence(seeded(terms, self.data, std**2), self.data, self.limits, budget, **options)
