"""The sweeps: each runs every closed-form update once. They differ in how they set the scales, and in their score."""

from dataclasses import replace

from btd_ppl.btd.elbo import elbo, evidence
from btd_ppl.btd.posterior import Posterior
from btd_ppl.btd.priors import BTDPriors
from btd_ppl.btd.terms.pruning import credit
from btd_ppl.btd.terms.rotation import rotated_freely, rotated_under_scales
from btd_ppl.btd.terms.scales import flat_scales, solved_scales, table_one_scales
from btd_ppl.core import tuning
from btd_ppl.core.ascent import Step
from btd_ppl.observations.errors import Errors
from btd_ppl.observations.view import Observations


def vague_sweep(q: Posterior, data: Observations) -> Step[Posterior]:
    """Under vague priors, scored by the evidence: the sweep by which structures are compared."""
    seen = q.noise.observe(data)
    return vague_finish(rotated_freely(update_maps(q, seen)), seen)


def vague_finish(q: Posterior, seen: Observations) -> Step[Posterior]:
    q = update_vectors_and_noise(q, seen, normalise=True)
    q = flat_scales(q, seen.count, seen.energy / seen.count or 1)
    return Step(q, evidence(q, seen.count) + credit(q), _cost(q, seen))


def exact_sweep(q: Posterior, data: Observations, priors: BTDPriors, tol: float) -> Step[Posterior]:
    """Under the user's priors, scored by the ELBO."""
    seen = q.noise.observe(data)
    q = update_vectors_and_noise(rotated_under_scales(update_maps(q, seen)), seen)
    q = solved_scales(q, data.count, priors, tol)
    return Step(q, elbo(q, data.count, priors), _cost(q, data))


def table_one_sweep(q: Posterior, data: Observations, priors: BTDPriors) -> Step[Posterior]:
    """As the paper has it: one step on each scale, and no rotation."""
    seen = q.noise.observe(data)
    q = table_one_scales(update_vectors_and_noise(update_maps(q, seen), seen), data.count, priors)
    return Step(q, elbo(q, data.count, priors))


def update_maps(q: Posterior, seen: Observations) -> Posterior:
    """q(A), then q(B), from one pass over the data. Column n has the prior precision beta s_n zeta_r."""
    equations, prior = seen.map_equations(q.C, q.partition), q.s.mean * q.zeta.mean[q.partition.term]
    A = q.A.refit(equations(q.A, q.B, 0), prior, q.beta)
    return replace(q, A=A, B=q.B.refit(equations(A, q.B, 1), prior, q.beta))


def update_vectors(q: Posterior, seen: Observations) -> Errors:
    """The errors that the best q(C) leaves, with that q, from one pass over the data."""
    maps = q.map_moments
    equations = seen.vector_equations(maps)
    return Errors(seen, maps, q.C.refit(equations, q.zeta.mean, q.beta), equations)


def update_vectors_and_noise(q: Posterior, seen: Observations, normalise: bool = False) -> Posterior:
    errors = update_vectors(q, seen)
    noise, error = q.noise.updated(errors, q.beta, normalise)
    return replace(q, C=errors.C, noise=noise, error=error, beta=noise.beta or q.beta)


def _cost(q: Posterior, data: Observations) -> float:
    cost = data.sweep_cost(len(q.ranks), sum(q.ranks))
    cost += len(q.noise.pieces) * tuning.piece_cost(data.shape if q.noise.is_by_entry else data.shape[2:])
    return cost * q.parts**2 + sum(factor.column_cost * factor.mean.shape[1] for factor in q.factors)
