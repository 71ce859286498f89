"""The evidence lower bound, and the score by which structures are compared."""

import math
from collections import Counter

import numpy as np

from btd_ppl.btd.posterior import Posterior, Relevance
from btd_ppl.btd.priors import BTDPriors


def elbo(q: Posterior, count: int, priors: BTDPriors) -> float:
    """The ELBO of `btd_model` for `count` observed entries, with q(delta) and q(rho) at their best."""
    observed = q.parts * count
    shape, rate = q.beta_shape(count, priors), q.beta_rate(priors)
    noise = _gamma_terms(priors.kappa, priors.theta, shape, shape / q.beta) + shape - q.beta * rate
    if q.noise.beta:
        noise = (shape - priors.kappa) * math.log(q.beta) - q.beta * (rate - priors.theta)
    columns = _hierarchy_terms(q.s, np.full(len(q.s.mean), q.column_size), priors.psi, priors.tau)
    terms = _hierarchy_terms(q.zeta, q.term_size, priors.mu, priors.nu)
    return float(-observed / 2 * math.log(2 * math.pi) + noise + columns + terms + _entropies(q))


def evidence(q: Posterior, count: int) -> float:
    """The ELBO under vague priors, without their arbitrary charge of about 15 nats a column.

    F = n (log(beta / 2 pi) - 1) / 2 + sum over the columns and vectors of m (log(m / energy) - 1) / 2 + entropies,
    for n real observations, and m real numbers in each. A column that has been switched off adds nothing to it.
    It reads beta as `flat_scales` sets it. A known beta is no site of the model.
    """
    observed, sizes = q.parts * count, (q.column_size, q.parts * q.C.size)
    fit = observed / 2 * (math.log(q.beta / (2 * math.pi)) - 1)
    if q.noise.beta:
        fit += (observed - q.beta * q.error) / 2
    priors = sum(
        size / 2 * (np.log(size / energy).sum() - len(energy))
        for size, energy in zip(sizes, (q.A.energy + q.B.energy, q.C.energy))
    )
    return float(fit + priors + _entropies(q))


def _entropies(q: Posterior) -> float:
    return q.A.entropy + q.B.entropy + q.C.entropy + q.noise.bound


def _hierarchy_terms(relevance: Relevance, sizes: np.ndarray, shape: float, rate: float) -> float:
    """The terms in s and delta, or in zeta and rho. Every E[log s] cancels."""
    half = (sizes + 1) / 2
    constant = sum(
        count * _hierarchy_constant(value, shape, rate) for value, count in Counter(half.tolist()).items()
    )
    return (
        constant
        - np.log(relevance.shape).sum() / 2
        - (shape + half) @ np.log(rate + relevance.inverse_mean / 2)
    )


def _hierarchy_constant(half: float, shape: float, rate: float) -> float:
    inverse_gaussian = (1 + math.log(2 * math.pi)) / 2
    return (
        inverse_gaussian - math.lgamma(half) - half * math.log(2) + _gamma_terms(shape, rate, shape + half, 1)
    )


def _gamma_terms(shape: float, rate: float, posterior_shape: float, posterior_rate: float) -> float:
    """The log normaliser of a Gamma posterior less that of its prior."""
    prior = math.lgamma(shape) - shape * math.log(rate)
    return math.lgamma(posterior_shape) - posterior_shape * math.log(posterior_rate) - prior
