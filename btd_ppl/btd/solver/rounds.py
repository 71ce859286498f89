"""The search under gaps or noise weights.

Exact sweeps learn the weights. The weights then turn the data into a full tensor with nearly white noise,
on which the ordinary search proposes a structure. The two alternate while the evidence rises.
"""

from dataclasses import replace

import numpy as np

from btd_ppl.btd.noise.levels import SliceLevels
from btd_ppl.btd.noise.tails import Student
from btd_ppl.btd.posterior import Posterior
from btd_ppl.btd.solver.climbs import Climb, allowance, climb_evidence, seeded
from btd_ppl.btd.solver.search import search
from btd_ppl.btd.solver.symptoms import Residuals, regressed_variances
from btd_ppl.btd.terms.limits import Limits
from btd_ppl.btd.terms.pruning import column_strengths
from btd_ppl.btd.terms.term import terms_of
from btd_ppl.core import tuning
from btd_ppl.core.ascent import Work
from btd_ppl.observations.dense import Dense
from btd_ppl.observations.view import Errors


def search_in_rounds(
    start: Posterior, data: Dense, limits: Limits, budget: Work, rng: np.random.Generator, afresh: bool
) -> Climb:
    """The best structure from `start` and, if `afresh`, from the data alone."""

    def portion(share: float, used: Work) -> Work:
        return (budget - used).at_most(operations=share * allowance(data, start.noise))

    def proposed(q: Posterior, allowed: Limits, left: Work, restart: bool, first: bool) -> Climb:
        whole = q.noise.observe(data).completed(q.maps, q.C.mean)
        q, whole = with_regressed_levels(q, whole) if first else (q, whole)
        found = search(whole, allowed, left, rng, terms_of(q), restart)
        variance = q.parts / max(q.beta, found.state.beta * whole.count / data.count)
        return replace(found, state=seeded(terms_of(found.state), data, variance, q.noise))

    def alternated(q: Posterior) -> Climb:
        """A function of its own, since each state that it leaves behind may hold a tensor of weights."""
        q = with_outliers_discounted(q, data) if afresh and q.noise.tails.robust else q
        best = climb_evidence(q, data, limits, budget, tuning.ROUND_SWEEPS // 2)
        rough, restart = afresh, afresh
        for done in range(tuning.MOST_ROUNDS):
            q = best.state
            allowed = at_most_double(q, limits) if rough else limits
            left = portion(tuning.ROUGH_SHARE if rough else tuning.ROUND_SHARE, best.work)
            found = proposed(q, allowed, left, restart, afresh and not done)
            left = portion(tuning.ROUGH_SHARE, best.work + found.work)
            trial = found.then(climb_evidence(found.state, data, limits, left, tuning.ROUND_SWEEPS))
            gain, best = trial.score - best.score, best.versus(trial)
            same = (
                sorted(trial.state.ranks) == sorted(q.ranks)
                and gain < tuning.SAME_OPTIMUM * q.term_size.sum()
            )
            if budget.reached(best.work) or gain < tuning.WORTHWHILE or same:
                break
            rough = afresh and gain > tuning.STILL_ROUGH * data.count
            restart = rough or (allowed != limits and allowed.is_full(found.state.ranks))
        return best

    best = alternated(start.columns(np.sort(np.argsort(-column_strengths(start))[: limits.max_columns])))
    return best.versus(climb_evidence(best.state, data, limits, budget - best.work)).within(budget)


def with_outliers_discounted(q: Posterior, data: Dense) -> Posterior:
    """Weigh the entries before a sweep lets outliers into the factors, by a level that they have not touched."""
    residuals, tails = Residuals.of(q, data), q.noise.get(Student)
    if residuals.seen.any() and (typical := np.median(residuals.squares[residuals.seen])):
        q = replace(q, beta=q.parts / typical / 2)
    tails, _ = tails.updated(Errors(data, q.map_moments, q.C), q.noise.weights_beside(tails), q.beta, True)
    return replace(q, noise=q.noise.having(Student, tails))


def with_regressed_levels(q: Posterior, whole: Dense) -> tuple[Posterior, Dense]:
    """With slice levels that owe nothing to the fit so far, which often saves a round."""
    if not (levels := q.noise.get(SliceLevels)) or (variances := regressed_variances(whole)) is None:
        return q, whole
    weights = 1 / variances / np.mean(1 / variances)
    noise = q.noise.having(SliceLevels, replace(levels, weights=weights))
    return replace(q, noise=noise), replace(whole, slice_weights=weights)


def at_most_double(q: Posterior, limits: Limits) -> Limits:
    """What a poor fit leaves behind is far from white, and would draw in any number of columns."""
    return limits.at_most(
        max(tuning.FIRST_TERMS, 2 * len(q.ranks)), max(tuning.FIRST_COLUMNS, 2 * sum(q.ranks))
    )
