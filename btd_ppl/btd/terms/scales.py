"""Updates of the scale hierarchy: s and delta, zeta and rho, and the noise precision beta."""

from dataclasses import replace
from typing import Any

import numpy as np

from btd_ppl.btd.elbo import elbo
from btd_ppl.btd.posterior import Posterior, Relevance
from btd_ppl.btd.priors import VAGUE, BTDPriors
from btd_ppl.core import tuning


def flat_scales(q: Posterior, count: int, power: float = 1.0) -> Posterior:
    """The joint optimum of all the scales as the priors turn vague, for data of mean square `power`.

    beta = n / error, beta zeta_r = K / E|c_r|^2 and beta zeta_r s_n = (I + J) / E[|a_n|^2 + |b_n|^2].
    """
    beta = q.noise.beta or q.parts * count / (2 * VAGUE.theta * power + q.error)
    term_precision = q.parts * q.C.size / q.C.energy
    s = q.column_size / (q.A.energy + q.B.energy) / term_precision[q.partition.term]
    zeta = term_precision / beta
    return replace(q, s=Relevance(s, q.column_size * s), zeta=Relevance(zeta, q.term_size * zeta), beta=beta)


def table_one_scales(q: Posterior, count: int, priors: BTDPriors) -> Posterior:
    """One coordinate step on each, as the paper has them: equations (37) to (51)."""
    q = replace(q, s=_step(q.s, _column_rate(q), q.column_size, priors.psi, priors.tau))
    q = replace(q, zeta=_step(q.zeta, q.beta * q.prior_energy, q.term_size, priors.mu, priors.nu))
    return update_beta(q, count, priors)


def solved_scales(q: Posterior, count: int, priors: BTDPriors, tol: float = 0) -> Posterior:
    """The same optimum as repeating `table_one_scales`, for any priors, in far fewer sweeps.

    A relative change of x in a precision gains about x^2 / 4 nats a parameter, which is held against `tol`.
    """
    q = max(q, flat_scales(q, count), key=lambda option: elbo(option, count, priors))
    for _ in range(tuning.SCALE_CYCLES):
        before = q.beta * q.zeta.mean
        q = replace(q, s=_solve(_column_rate(q), q.column_size, priors.psi, priors.tau))
        q = replace(q, zeta=_solve(q.beta * q.prior_energy, q.term_size, priors.mu, priors.nu))
        q = update_beta(q, count, priors)
        if np.abs(q.beta * q.zeta.mean / before - 1).max(initial=0) ** 2 < tuning.SCALE_TOLERANCE * tol:
            break
        q = _rebalance(q)
    return q


def update_beta(q: Posterior, count: int, priors: BTDPriors) -> Posterior:
    return replace(q, beta=q.noise.beta or float(q.beta_shape(count, priors) / q.beta_rate(priors)))


def _rebalance(q: Posterior) -> Posterior:
    """Each c_r times the best t for the current scales, and its map over t. That t is the root of a cubic."""
    precision = q.beta * q.zeta.mean
    vectors = precision * q.C.energy
    maps = precision * q.prior_energy - vectors
    excess = q.term_size - 3 * q.parts * q.C.size
    t = np.ones(len(q.ranks))
    for _ in range(3):  # Newton's method in log t, on a concave function
        t *= np.exp(
            (maps / t - 2 * vectors * t**2 - excess) / (maps / t + 4 * vectors * t**2 + np.abs(excess))
        )
    share = t[q.partition.term] ** -0.5
    return replace(q, A=q.A.scaled(share), B=q.B.scaled(share), C=q.C.scaled(t))


def _column_rate(q: Posterior) -> np.ndarray:
    return q.beta * q.zeta.mean[q.partition.term] * (q.A.energy + q.B.energy)


def _step(old: Relevance, rate: np.ndarray, size: Any, prior_shape: float, prior_rate: float) -> Relevance:
    scale = np.divide(*old.scale_posterior(size, prior_shape, prior_rate))
    return Relevance(np.sqrt(scale / rate), scale)


def _solve(rate: np.ndarray, size: Any, prior_shape: float, prior_rate: float) -> Relevance:
    """The fixed point of `_step`: mean = 2 m / (a + sqrt(a^2 + 8 tau a m)), for a = `rate` and m = size + 2 psi."""
    m = size + 2 * prior_shape
    mean = 2 * m / (rate + np.sqrt(rate**2 + 8 * prior_rate * rate * m))
    return Relevance(mean, rate * mean**2)
