"""Coordinate ascent at one structure, with pruning: under vague priors in the search, and the user's at its end."""

import math
from dataclasses import replace
from functools import partial

import numpy as np

from btd_ppl.btd.elbo import elbo
from btd_ppl.btd.factors import BY_OPTION, Families
from btd_ppl.btd.noise import NoiseModel
from btd_ppl.btd.options import Options
from btd_ppl.btd.posterior import Posterior, Relevance
from btd_ppl.btd.priors import BTDPriors
from btd_ppl.btd.solver.sweeps import exact_sweep, vague_sweep
from btd_ppl.btd.terms.constraints import nonnegative_terms, with_ranks
from btd_ppl.btd.terms.limits import Limits
from btd_ppl.btd.terms.pruning import prune
from btd_ppl.btd.terms.scales import flat_scales, solved_scales
from btd_ppl.btd.terms.term import Term, terms_of
from btd_ppl.core import tuning
from btd_ppl.core.ascent import Ascent, Work, ascend
from btd_ppl.observations.dense import Dense
from btd_ppl.observations.view import Observations

Climb = Ascent[Posterior]


def seeded(
    terms: list[Term],
    data: Observations,
    variance: float,
    noise: NoiseModel | None = None,
    families: Families = BY_OPTION[False],
) -> Posterior:
    """A posterior concentrated on the given terms and noise variance."""
    rows = (*data.shape[:2], data.depth)
    means = (np.column_stack([np.empty((rows[m], 0), data.dtype), *(t[m] for t in terms)]) for m in range(3))
    A, B, C = (family.at(mean, size) for family, mean, size in zip(families, means, data.shape))
    unset, ranks = Relevance(np.empty(0), np.empty(0)), tuple(term.rank for term in terms)
    q = Posterior(
        ranks, A, B, C, unset, unset, A.parts / variance, variance * data.count, noise or NoiseModel()
    )
    return flat_scales(q, data.count, 0)


def climb_evidence(
    q: Posterior,
    data: Observations,
    limits: Limits,
    budget: Work,
    sweeps: int = tuning.SEARCH_SWEEPS,
    rival: float = -math.inf,
) -> Climb:
    """A trial that cannot catch up with its rival's score is given up early."""
    return ascend(
        q,
        partial(vague_sweep, data=data),
        partial(_gains_little, tuning.SEARCH_TOLERANCE),
        budget.at_most(sweeps),
        outpaced=lambda score, gain: score + tuning.CATCH_UP_SWEEPS * gain < rival,
        prune=None if limits.fixed else prune,
        extrapolate=momentum,
    )


def climb_elbo(
    q: Posterior, data: Observations, limits: Limits, budget: Work, priors: BTDPriors, tol: float
) -> Climb:
    q = solved_scales(q, data.count, priors, tol)
    return ascend(
        q,
        partial(exact_sweep, data=data, priors=priors, tol=tol),
        partial(_gains_little, tol),
        budget,
        score=elbo(q, data.count, priors),
        prune=None if limits.fixed else lambda q, _: prune(q, settled=False),
        extrapolate=momentum,
    )


def constrained(
    q: Posterior, data: Dense, options: Options, limits: Limits, budget: Work, rng: np.random.Generator
) -> Climb:
    """In line with what the user fixed: the ranks, their number, or the signs."""
    ranks = options.ranks or q.ranks + (1,) * ((options.n_terms or 0) - len(q.ranks))
    ranks_hold = sorted(ranks) == sorted(q.ranks)
    if ranks_hold and not options.nonnegative:
        return Climb(q, math.nan)
    terms = terms_of(q) if ranks_hold else with_ranks(q, ranks, rng)
    if options.nonnegative:
        terms = nonnegative_terms(terms, maps_too=options.families[0].nonnegative)
    q = seeded(terms, data, q.parts / q.beta, q.noise, options.families)
    return climb_evidence(q, data, limits, budget, tuning.CONSTRAINED_SWEEPS)


def momentum(earlier: Posterior, q: Posterior) -> Posterior | None:
    """On C alone: terms with similar vectors trade signal slowly, and the maps follow C in one update."""
    C = q.C.extrapolated(earlier.C) if len(earlier.ranks) == len(q.ranks) else None
    return replace(q, C=C) if C else None


def allowance(data: Dense, noise: NoiseModel) -> float:
    """The operations that a search may use. They grow with the data, so that a large clean tensor never meets them."""
    per_entry = tuning.WORK_PER_ROBUST_ENTRY if noise.is_by_entry else data.work_per_entry
    return tuning.BASE_WORK + per_entry * math.prod(data.shape)


def _gains_little(tolerance: float, _: Posterior, q: Posterior, gain: float) -> bool:
    return abs(gain) <= tolerance * (q.term_size.sum() + 1)
