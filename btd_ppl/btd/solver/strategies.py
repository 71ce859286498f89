"""The two ways from observations to a converged posterior. They share every update."""

import math
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from btd_ppl.btd.noise import WEIGHTINGS, NoiseModel
from btd_ppl.btd.noise.binary import Bernoulli
from btd_ppl.btd.noise.census import Census
from btd_ppl.btd.noise.remainder import Remainder
from btd_ppl.btd.options import Options
from btd_ppl.btd.posterior import Posterior, Relevance
from btd_ppl.btd.solver.climbs import Climb, allowance, climb_elbo, constrained, seeded
from btd_ppl.btd.solver.fitter import Fitter
from btd_ppl.btd.solver.leading import Leading, continued, leading_terms, with_remainder
from btd_ppl.btd.solver.nesting import Nesting
from btd_ppl.btd.solver.noise_choice import NoiseChoice
from btd_ppl.btd.solver.path import CloseFit
from btd_ppl.btd.solver.sweeps import table_one_sweep, update_maps, update_vectors_and_noise
from btd_ppl.btd.solver.unseen_rows import rows_filled, terms_with_copied_rows, with_copied_rows
from btd_ppl.btd.solver.warm import Warm, revived
from btd_ppl.btd.terms.limits import Limits
from btd_ppl.btd.terms.scales import flat_scales
from btd_ppl.btd.terms.term import Term
from btd_ppl.core import tuning
from btd_ppl.core.ascent import Stop, Work, ascend
from btd_ppl.observations.dense import Dense
from btd_ppl.observations.weighted import by_entry


class Outcome(NamedTuple):
    """`data` is what the posterior refers to: the observations, divided once more by `rescaled`."""

    climb: Climb
    data: Dense
    noise_evidence: dict[str, float]
    rescaled: float = 1.0
    leading: Leading | None = None  # the terms to fit beside a remainder, if the climb is only a close fit
    close: CloseFit | None = None  # once that is done


def solve(data: Dense, scale: float, warm: Warm, options: Options, rng: np.random.Generator) -> Outcome:
    """For data that was divided by `scale`."""
    if options.n_terms and not data.energy:
        raise ValueError("data is all zeros, so it has no terms; leave out ranks and n_terms")
    limits = options.limits(data.shape)
    # Rows of which nothing was seen keep their prior variance, which would pass for doubt about every column.
    seen, kept = data.cropped()
    warm = warm.cropped(kept)
    census = Census(seen, scale)
    noise = options.noise.stated(census, kept) if data.energy else NoiseModel()
    if options.nonnegative is True and (law := noise.get(Bernoulli)):
        noise = NoiseModel((law.linear(nonnegative=True),))
    if options.strategy == "paper":
        outcome = _solve_paper(seen, noise, warm.terms, options, limits, rng)
    else:
        nesting = Nesting(Fitter(seen, limits, rng), census, noise, WEIGHTINGS * options.noise.is_open)
        outcome = _solve_auto(nesting, warm, options)
    if outcome.leading:
        outcome = _with_remainder(
            outcome, outcome.leading, data.divided(outcome.rescaled), kept, options, rng
        )
    elif seen is not data:
        outcome = _uncropped(outcome, data, kept, options)
    if options.noise.has_remainder is False or options.strategy == "paper":
        return outcome
    return outcome._replace(climb=rows_filled(outcome.climb, outcome.data, options, rng))


def resume(
    q: Posterior, close: CloseFit | None, data: Dense, options: Options, rng: np.random.Generator
) -> Outcome:
    """Go on with a fit that has a remainder."""
    data = by_entry(data.on_host())
    climb = continued(
        revived(q, data), data, options, options.budget, q.noise.get(Remainder).beside_plateau, rng
    )
    return Outcome(rows_filled(climb, data, options, rng), data, {}, close=close)


def _with_remainder(
    outcome: Outcome,
    leading: Leading,
    data: Dense,
    kept: list[np.ndarray],
    options: Options,
    rng: np.random.Generator,
) -> Outcome:
    found = outcome.climb
    q, data = with_copied_rows(found.state, kept), data.on_host()
    q = replace(q, noise=q.noise.each(lambda piece: piece.on_host()))
    close, leading = (
        CloseFit.of(q, data.count),
        leading._replace(terms=terms_with_copied_rows(leading.terms, kept)),
    )
    climb = with_remainder(q, close, leading, data, options, options.budget - found.work, rng)
    return outcome._replace(climb=found.then(climb), data=by_entry(data), close=close)


def _uncropped(outcome: Outcome, data: Dense, kept: list[np.ndarray], options: Options) -> Outcome:
    """Each unseen row starts as a copy of its neighbour, and one update of the factors gives it the prior."""
    q, data = with_copied_rows(outcome.climb.state, kept), data.divided(outcome.rescaled)
    seen = q.noise.observe(data)
    q = update_vectors_and_noise(update_maps(q, seen), seen)
    left = options.budget - outcome.climb.work
    budget = left.at_most(tuning.SEARCH_SWEEPS, tuning.FINAL_SHARE * allowance(data, q.noise))
    climb = climb_elbo(q, data, Limits(fixed=True), budget, options.priors, options.tol)
    return outcome._replace(climb=replace(climb, stop=outcome.climb.stop), data=data)


def _solve_auto(nesting: Nesting, warm: Warm, options: Options) -> Outcome:
    fitter, budget = nesting.fitter, options.budget
    choice = NoiseChoice(
        nesting, budget, options.nonnegative is True, options.noise.has_remainder is not False
    )
    limits = fitter.limits
    found = choice.run(seeded(warm.terms, fitter.data, warm.variance, warm.noise))
    q, data, rescaled = found.state, fitter.view(found.state.noise), 1.0
    if warm.noise is None:  # a fit that goes on keeps its scale, and with it the meaning of its ELBO
        q, data, rescaled = on_robust_scale(q, data)
    may_go_on = options.noise.has_remainder or not (warm.noise or budget.reached(found.work))
    if may_go_on and (leading := leading_terms(replace(found, state=q), data, nesting, options)):
        return Outcome(replace(found, state=q), data, choice.evidence, rescaled, leading)
    evidence = choice.evidence | dict.fromkeys(nesting.too_large - {*choice.evidence}, math.nan)
    limits = replace(
        limits.at_most(math.inf, q.noise.observe(data).most_columns), fixed=bool(options.n_terms)
    )
    most_terms = max(tuning.MOST_TERMS, (options.n_terms or options.max_terms or 0) + 1)
    if options.ranks is None and replace(limits, max_terms=most_terms).is_full(q.ranks):
        found = replace(found, stop=Stop.SIZE_LIMIT)
    share = 1 if options.nonnegative or options.n_terms else tuning.FINAL_SHARE
    left = (budget - found.work).at_most(operations=share * allowance(data, q.noise))
    held = constrained(q, data, options, limits, left, fitter.rng)
    last = held.then(climb_elbo(held.state, data, limits, left - held.work, options.priors, options.tol))
    stop = budget.reached(found.work + last.work) or (last if found.stop == Stop.CONVERGED else found).stop
    return Outcome(replace(found.then(last), stop=stop), data, evidence, rescaled)


def on_robust_scale(q: Posterior, data: Dense) -> tuple[Posterior, Dense, float]:
    """Divided by the weighted RMS, since a wild value must not set the scale that the priors refer to."""
    if not q.noise.tails.robust or q.noise.beta:
        return q, data, 1.0
    rms = math.sqrt(by_entry(data).weighted_by_entry(q.noise.tails.weights).energy / data.count)
    q = replace(q, C=q.C.scaled(np.full(len(q.ranks), 1 / rms)), error=q.error / rms**2)
    q = replace(q, noise=q.noise.each(lambda piece: piece.divided(rms)))
    return flat_scales(q, data.count), data.divided(rms), rms


def _solve_paper(
    data: Dense,
    noise: NoiseModel,
    warm: list[Term],
    options: Options,
    limits: Limits,
    rng: np.random.Generator,
) -> Outcome:
    """Table I: sweep from a random over-complete start, then keep the columns of non-negligible energy."""
    data = noise.view(data)
    sweep = partial(table_one_sweep, data=data, priors=options.priors)

    def settled(*states: Posterior) -> bool:
        before, after = (
            -q.noise.bound if noise.law else q.misfit if q.is_white(data.count) else q.error for q in states
        )
        return abs(before - after) <= tuning.PAPER_TOLERANCE * options.tol * abs(after)

    q = seeded(warm or _random_terms(data.shape, options, limits, rng), data, 1.0, noise)
    if not warm:
        columns, terms = np.ones(sum(q.ranks)), np.ones(len(q.ranks))
        q = replace(q, s=Relevance(columns, columns), zeta=Relevance(terms, terms))
    budget = Work((options.max_iter or tuning.PAPER_SWEEPS) - 1, math.inf)
    found = Climb(q, math.nan, stop=Stop.MAX_ITER)
    if budget.sweeps:  # the last sweep follows the pruning
        found = ascend(q, sweep, lambda before, after, _: settled(before, after), budget)
    q = found.state
    if options.ranks is None:
        a, b, c = (np.linalg.norm(factor.mean, axis=0) for factor in q.factors)
        energy = (a * b * c[q.partition.term]) ** 2
        keep = energy > tuning.NEGLIGIBLE_ENERGY * data.count
        if options.n_terms:
            keep[[block.start + energy[block].argmax() for block in q.partition.blocks]] = True
        q = q.columns(np.flatnonzero(keep))
    q, score, _ = sweep(q)
    return Outcome(replace(found, state=q, score=score, trace=(*found.trace, score)), data, {})


def _random_terms(
    shape: tuple[int, ...], options: Options, limits: Limits, rng: np.random.Generator
) -> list[Term]:
    I, J, K = shape
    count = min(options.n_terms or options.max_terms or tuning.PAPER_START, limits.max_terms)
    ranks = options.ranks or (min(options.max_rank or tuning.PAPER_START, limits.max_rank),) * count
    return [Term(*(rng.standard_normal(size) for size in ((I, rank), (J, rank), K))) for rank in ranks]
