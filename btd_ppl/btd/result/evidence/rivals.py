"""The structures that sweeps cannot reach from a fit's own, and the scores of all of them together."""

import math
from dataclasses import dataclass
from itertools import chain
from typing import Self

import numpy as np

from btd_ppl.btd.result.evidence.nearby import SWITCHED_OFF, Evidence
from btd_ppl.btd.solver.climbs import climb_evidence, seeded
from btd_ppl.btd.terms.limits import Limits
from btd_ppl.btd.terms.moves import Moves
from btd_ppl.btd.terms.term import Term, terms_of
from btd_ppl.core.ascent import Work
from btd_ppl.core.evidence.structures import NOISE_ODDS, Ranks, Scores, combined, neighbours, rank_log_prior
from btd_ppl.observations.compressed import Compressed

TRIAL = Work(60, 2e9)  # for each rival: it starts near its best, and a large fit must not take minutes
GROWTHS = 2  # rounds, each of which adds any number of columns; the second sees the noise that the first left


@dataclass(frozen=True)
class Rivals:
    """`centre` is `own` with any columns that are plainly missing, which several terms would claim at once."""

    own: Evidence
    centre: Evidence
    others: list[Evidence]  # each plausible merger, split and addition

    @classmethod
    def of(cls, terms: list[Term], data: Compressed) -> Self:
        terms = grown = climbed(terms, data)
        for _ in range(GROWTHS):
            for proposal in _moves(grown, data).grow():
                grown = climbed(proposal, data)
        own, moves = Evidence.of(terms, data), _moves(grown, data)
        proposals = chain(moves.merge(), moves.split(), moves.add())
        others = [Evidence.of(climbed(each, data), data) for each in proposals]
        return cls(own, own if grown is terms else Evidence.of(grown, data), others)

    def scores(self, power: float) -> Scores:
        """Two of them that reach the same ranks have mostly found the same terms, which must count once."""
        best, others = _scores(self.centre, power), [_scores(each, power, whole=True) for each in self.others]
        if self.own is not self.centre:
            near = neighbours(self.own.ranks, in_order)
            others.append({ranks: x for ranks, x in _scores(self.own, power).items() if ranks in near})
        for scores in others:
            best |= {ranks: score for ranks, score in scores.items() if score > best.get(ranks, -math.inf)}
        return best


def climbed(terms: list[Term], data: Compressed) -> list[Term]:
    """At their best on this data. Those that are switched off stay as they are."""
    better = iter(terms_of(climb_evidence(_moves(terms, data).q, data, Limits(fixed=True), TRIAL).state))
    return [next(better) if term.energy > SWITCHED_OFF else term for term in terms]


def posterior_tables(evidence: Evidence, power: float) -> tuple[float, list[dict[int, float]]]:
    """Its tables, with the prior on the ranks. Without its strongest term, a fit has only noise."""
    (constant, tables), most = evidence.tables(power), min(evidence.shape[:2])
    tables = [{rank: score + rank_log_prior(rank, most) for rank, score in each.items()} for each in tables]
    tables[0][0] += math.log(NOISE_ODDS)
    return constant, tables


def in_order(ranks: Ranks) -> Ranks:
    """The one name of a structure: highest rank first, and no zeros."""
    return tuple(sorted(filter(None, ranks), reverse=True))


def _moves(terms: list[Term], data: Compressed) -> Moves:
    q = seeded([term for term in terms if term.energy > SWITCHED_OFF], data, 1.0)
    return Moves(q, data, Limits(max_rank=min(data.shape[:2])), np.random.default_rng(0))


def _scores(evidence: Evidence, power: float, whole: bool = False) -> Scores:
    """`whole` keeps every term: without one, a rival is only a worse fit of the others."""
    constant, tables = posterior_tables(evidence, power)
    for rank, table in zip(evidence.ranks, tables):
        if rank and whole:
            del table[0]
    return {ranks: constant + score for ranks, score in combined(tables, evidence.ranks, in_order).items()}
