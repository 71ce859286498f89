"""The probabilities of a fit's ranks and of their neighbours."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain
from typing import TYPE_CHECKING

import numpy as np

from btd_ppl.btd.result.evidence.nearby import SWITCHED_OFF, Evidence
from btd_ppl.btd.result.evidence.whitened import stand_in
from btd_ppl.btd.solver.climbs import climb_evidence, seeded
from btd_ppl.btd.terms.limits import Limits
from btd_ppl.btd.terms.moves import Moves
from btd_ppl.btd.terms.term import Term, terms_of
from btd_ppl.core.ascent import Work
from btd_ppl.core.evidence.structures import (
    NOISE_ODDS,
    Ranks,
    Rejected,
    Scores,
    Structures,
    combined,
    listed,
    neighbours,
    normalised,
    rank_log_prior,
)
from btd_ppl.core.noise_edge import noise_edge
from btd_ppl.core.threads import one_blas_thread
from btd_ppl.observations.compressed import Compressed
from btd_ppl.observations.dead import without_dead_fibres
from btd_ppl.observations.dense import Dense
from btd_ppl.observations.intake import intake, store_of
from btd_ppl.observations.observe import observe
from btd_ppl.observations.store import Store

if TYPE_CHECKING:
    from btd_ppl.btd.result.fit import BTDFit

TRIAL = Work(60, 2e9)  # for each rival: it starts near its best, and a large fit must not take minutes
GROWTHS = 2  # rounds, each of which adds any number of columns; the second sees the noise that the first left
MISFIT_POWERS = 10 ** -np.linspace(
    0, 1, 6
)  # beside a remainder, whose covariance may understate misfit tenfold


def structures_of(fit: BTDFit) -> Structures:
    if fit.data is None:
        raise ValueError(
            "a loaded fit does not hold its data, which the evidence needs; use fit.with_data(data)"
        )
    store = store_of(intake(fit.data)[0], fit.vector_mode)
    with one_blas_thread(), store.double_precision():
        data, terms, offset, power = stand_in(fit.posterior.q, _observed(fit, store), fit.scale)
        own = Evidence.of(terms := _climbed(terms, data), data)
        grown = _grown(terms, data)
        centre, rivals = own if grown is terms else Evidence.of(grown, data), list(_rivals(grown, data))
        powers = power * MISFIT_POWERS if fit.posterior.remainder else [power]
        chances = defaultdict[Ranks, float](float)
        for each in powers:
            for ranks, chance in normalised(_best_scores(own, centre, rivals, each)).items():
                chances[ranks] += chance / len(powers)
        named = listed(chances, neighbours(own.ranks, _name))
        probabilities = {fit.ranks if ranks == _name(fit.ranks) else ranks: p for ranks, p in named.items()}
        return Structures(probabilities, float(offset + own.log_evidence), _rejected(own, powers))


def _observed(fit: BTDFit, store: Store) -> Dense:
    """Read where it lies, in the fit's units."""
    store = without_dead_fibres(store) if fit._dead is None else replace(store, dead=fit._dead)
    data, scale = observe(store)
    if not fit._was_fitted_to(scale * data.fingerprint()):
        raise ValueError(
            "the data is not what was fitted, or has been changed since; refit, or attach the original by with_data"
        )
    return data.divided(fit.scale / scale)


def _climbed(terms: list[Term], data: Compressed) -> list[Term]:
    """At their best on this data. Those that are switched off stay as they are."""
    q = climb_evidence(_moves(terms, data).q, data, Limits(fixed=True), TRIAL).state
    better = iter(terms_of(q))
    return [next(better) if term.energy > SWITCHED_OFF else term for term in terms]


def _moves(terms: list[Term], data: Compressed) -> Moves:
    q = seeded([term for term in terms if term.energy > SWITCHED_OFF], data, 1.0)
    return Moves(q, data, Limits(max_rank=min(data.shape[:2])), np.random.default_rng(0))


def _grown(terms: list[Term], data: Compressed) -> list[Term]:
    """With the columns that are plainly missing, which several terms would otherwise claim at once."""
    for _ in range(GROWTHS):
        for proposal in _moves(terms, data).grow():
            terms = _climbed(proposal, data)
    return terms


def _rivals(terms: list[Term], data: Compressed) -> Iterator[Evidence]:
    moves = _moves(terms, data)
    for proposal in chain(moves.merge(), moves.split(), moves.add()):
        yield Evidence.of(_climbed(proposal, data), data)


def _best_scores(own: Evidence, centre: Evidence, rivals: list[Evidence], power: float) -> Scores:
    """Two candidates that reach the same ranks have mostly found the same terms, which must count once."""
    best = _scores(centre, power)
    # Without one of its terms, a rival is only a worse fit of the others.
    others = [_scores(rival, power, whole=True) for rival in rivals]
    if own is not centre:
        near = neighbours(own.ranks, _name)
        others.append({ranks: score for ranks, score in _scores(own, power).items() if ranks in near})
    for scores in others:
        best |= {ranks: score for ranks, score in scores.items() if score > best.get(ranks, -math.inf)}
    return best


def _scores(evidence: Evidence, power: float, whole: bool = False) -> Scores:
    constant, tables = _tables(evidence, power)
    for rank, table in zip(evidence.ranks, tables):
        if rank and whole:
            del table[0]
    return {ranks: constant + score for ranks, score in combined(tables, evidence.ranks, _name).items()}


def _tables(evidence: Evidence, power: float) -> tuple[float, list[dict[int, float]]]:
    """With the prior on the ranks. Without its strongest term, a fit has only noise."""
    constant, tables = evidence.tables(power)
    most = min(evidence.shape[:2])
    tables = [{rank: score + rank_log_prior(rank, most) for rank, score in each.items()} for each in tables]
    tables[0][0] += math.log(NOISE_ODDS)
    return constant, tables


def _rejected(own: Evidence, powers: Iterable[float]) -> tuple[Rejected | None, ...]:
    """A new term's vector is chosen to fit the noise too, so it has a higher edge to pass."""
    (I, J, K), tables = own.shape, [_tables(own, power)[1] for power in powers]

    def nearest(r: int) -> Rejected | None:
        if r == len(own.ranks) or (rank := own.ranks[r]) >= min(I, J):
            return None
        edge = noise_edge(I - rank, J - rank) + (not rank) * math.sqrt(K)
        chance = np.mean([sum(p for n, p in normalised(each[r]).items() if n > rank) for each in tables])
        return Rejected(float(own.values[r, rank] / edge), float(chance))

    return tuple(map(nearest, [*np.argsort(own.order), len(own.order)]))


def _name(ranks: Ranks) -> Ranks:
    return tuple(sorted(filter(None, ranks), reverse=True))
