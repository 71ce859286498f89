"""From a close fit to the terms that lead it, with a remainder in the place of the rest."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from btd_ppl.btd.factors import BY_OPTION
from btd_ppl.btd.noise.remainder import Remainder
from btd_ppl.btd.options import Options
from btd_ppl.btd.posterior import Posterior
from btd_ppl.btd.solver.climbs import Climb, allowance, climb_elbo, climb_evidence, constrained, seeded
from btd_ppl.btd.solver.holes import Holes
from btd_ppl.btd.solver.misfit import faint_columns, has_remainder, may_run_on
from btd_ppl.btd.solver.nesting import Nesting
from btd_ppl.btd.solver.path import CloseFit
from btd_ppl.btd.solver.remainder import fit_remainder
from btd_ppl.btd.terms.constraints import nonnegative_terms
from btd_ppl.btd.terms.limits import Limits
from btd_ppl.btd.terms.term import Term, maps_of, terms_of, vectors_of
from btd_ppl.core import tuning
from btd_ppl.core.ascent import Stop, Work
from btd_ppl.core.memory import free_memory
from btd_ppl.observations.dense import Dense
from btd_ppl.observations.weighted import by_entry


class Leading(NamedTuple):
    terms: list[Term]
    are_a_plateau: bool
    column_price: float = math.inf  # in mean squared error


def leading_terms(best: Climb, data: Dense, nesting: Nesting, options: Options) -> Leading | None:
    """Those to fit beside a remainder, or None if the data has none."""
    q, fitter, wanted = best.state, nesting.fitter, options.noise.has_remainder
    if wanted is False or not fitter.data.energy:
        return None
    is_sure, is_cut_short = wanted or has_remainder(q, data), best.stop != Stop.CONVERGED
    if not (is_sure or may_run_on(q, is_cut_short)):
        return None
    if wanted:
        fitter.require_room(Remainder)
    elif Remainder.copies * fitter.bytes > free_memory():
        if is_sure or is_cut_short:
            nesting.too_large.add(f"{Remainder.tag}+{q.noise.name}".removesuffix("+gaussian"))
        return None
    close, limits = CloseFit.of(q, data.count), fitter.limits
    levels = close.levels(replace(limits, min_terms=0), tuning.PATH_SHARE * allowance(data, q.noise))
    levels = [level for level in levels if len(level.terms) >= limits.min_terms]
    if options.ranks:
        levels = [level for level in levels if sorted(level.ranks) == sorted(options.ranks)]
    level, is_plateau = close.choice(levels)
    is_coarser = limits.min_terms <= len(level.terms) and sum(level.ranks) < sum(q.ranks)
    if not (is_sure or (is_coarser and is_plateau) or (is_cut_short and faint_columns(q))):
        return None
    if options.ranks:
        return Leading(level.terms if is_coarser and level.terms else list(close.terms), True)
    if is_coarser:
        return Leading(level.terms, is_plateau, close.column_price(level))
    return Leading(list(close.terms), is_plateau)


def with_remainder(
    q: Posterior,
    close: CloseFit,
    leading: Leading,
    data: Dense,
    options: Options,
    budget: Work,
    rng: np.random.Generator,
) -> Climb:
    """Under q's noise. The terms start from their best fit to the close one, in line with what the user fixed."""
    data, limits = by_entry(data), replace(options.limits(data.shape), fixed=bool(options.n_terms))
    terms, whole = leading.terms, Climb(q, math.nan)
    holes = Holes.of(q, data, budget, rng) if terms and not leading.are_a_plateau else None
    if terms or options.n_terms:
        signal = data.tensor.outer(maps_of(close.terms, data.shape), vectors_of(close.terms, data.depth))
        if holes:
            signal[holes.pixels] = holes.fill
        smooth = Dense.of(data.tensor.like(signal))
        whole = climb_evidence(seeded(terms, smooth, close.variance), smooth, Limits(fixed=True), budget)
        whole = whole.then(constrained(whole.state, smooth, options, limits, budget - whole.work, rng))
        if options.nonnegative is True:
            whole = _grown(whole, smooth, leading.column_price, limits, budget)
        terms = terms_of(whole.state)
    start = seeded(terms, data, q.parts / q.beta, q.noise, options.families)
    if options.nonnegative and terms:  # the rounds hold them, so they are fitted now
        whole = whole.then(
            climb_evidence(start, data, limits, budget - whole.work, tuning.CONSTRAINED_SWEEPS)
        )
        start = seeded(terms_of(whole.state), data, q.parts / q.beta, q.noise, options.families)
    whole = whole.then(continued(start, data, options, budget - whole.work, leading.are_a_plateau, rng))
    return replace(whole, state=holes.widened(whole.state)) if holes else whole


def _grown(best: Climb, data: Dense, price: float, limits: Limits, budget: Work) -> Climb:
    """Non-negative maps may need more columns than signed ones did. Add those that are worth their price."""
    while price < math.inf and not budget.reached(best.work):
        q, work = best.state, best.work
        terms, residual = terms_of(q), data.tensor.array - data.tensor.outer(q.maps, q.C.mean)
        trials = []
        for r, term in enumerate(terms):
            if term.rank < limits.max_rank:
                wider = term.joined(Term.of(residual @ term.c / (term.c @ term.c), term.c).cut(1))
                start = [*terms[:r], *nonnegative_terms([wider], maps_too=True), *terms[r + 1 :]]
                trial = seeded(start, data, 1 / q.beta, families=BY_OPTION[True])
                trials.append(climb_evidence(trial, data, limits, budget - work, tuning.CONSTRAINED_SWEEPS))
                work += trials[-1].work
        closest = min(trials, key=lambda trial: trial.state.misfit, default=best)
        if q.misfit - closest.state.misfit < price * data.count:
            return replace(best, work=work)
        best = replace(closest, work=work)
    return best


def continued(
    q: Posterior, data: Dense, options: Options, budget: Work, are_a_plateau: bool, rng: np.random.Generator
) -> Climb:
    """The rounds, and then sweeps that give the factors their mean-field posterior under the finished remainder."""
    data, limits = by_entry(data), Limits(fixed=bool(options.n_terms))
    allowed = budget.at_most(tuning.MOST_FIELD_ROUNDS, tuning.REMAINDER_SHARE * allowance(data, q.noise))
    # Generalised least squares is for true terms, and rests on weights that a scaling of the axes makes nearly even.
    is_uneven = q.noise.having(Remainder, None).is_far_from_white
    rounds = fit_remainder(
        q, data, limits, allowed, are_a_plateau and not (options.nonnegative or is_uneven), rng
    )
    q = rounds.state
    q = q.under(q.noise.having(Remainder, replace(q.noise.get(Remainder), beside_plateau=are_a_plateau)))
    start = seeded(terms_of(q), data, q.parts / q.beta, q.noise, options.families)
    last = climb_elbo(
        start, data, Limits(fixed=True), Work(tuning.LAST_SWEEPS, math.inf), options.priors, options.tol
    )
    stop = Stop.CONVERGED if rounds.stop == Stop.CONVERGED else budget.reached(rounds.work) or Stop.WORK_LIMIT
    return replace(rounds.then(last), stop=stop, trace=last.trace[1:])
