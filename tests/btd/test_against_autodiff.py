"""At convergence, autodiff finds nothing left to gain in an ELBO that is written out afresh, entry by entry."""

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
import pytest
from btd_cases import CASES, INFORMATIVE
from jax.scipy.special import digamma, gammaln, log_ndtr
from jax.scipy.stats import norm

from btd_ppl import BTDPriors, fit_btd
from btd_ppl.btd.guide import gamma_sites


def gaussian(mean, root):
    parts, root = 1 + jnp.iscomplexobj(mean), jnp.tril(root)
    log_det = jnp.log(jnp.abs(root.diagonal(0, 1, 2))).sum() * len(mean) / len(root)
    return mean, root @ root.conj().swapaxes(1, 2), parts * (log_det + mean.size / 2 * (1 - np.log(parts)))


def truncated(location, log_scale):
    scale = jnp.exp(log_scale)
    z = location / scale
    hazard = jnp.exp(norm.logpdf(z) - log_ndtr(z))
    variance = scale**2 * (1 - hazard * (z + hazard))
    entropy = log_scale + log_ndtr(z) + (1 - z * hazard) / 2 + np.log(2)
    return location + scale * hazard, variance[:, :, None] * np.eye(z.shape[1]), entropy.sum()


# For each family: its free parameters, and from them the means, the rows' covariances and the entropy.
FAMILIES = {
    "gaussian": (lambda factor: (factor.mean, np.linalg.cholesky(factor.cov)), gaussian),
    "nonnegative": (lambda factor: (factor.location, np.log(factor.scale)), truncated),
}


def parameters(fit):
    q = fit.posterior.q
    sites = gamma_sites(q, fit.priors, fit.slice_counts.sum())
    p = {name: np.log(np.broadcast_arrays(*site)) for name, site in sites.items()}
    p |= {name: np.log([r.mean, r.shape]) for name, r in (("s", q.s), ("zeta", q.zeta))}
    p |= {piece.keyword: np.log(piece.dof) for piece in q.noise.pieces}
    return p | {name: FAMILIES[factor.tag][0](factor) for name, factor in zip("ABC", q.factors)}


def analytic_elbo(p, fit, values):
    """The log joint is linear in each of x, 1 / x and log x for a scale x, and the log terms of s and zeta cancel
    against their entropies, so expectations can be written down directly.
    """
    q, priors, (I, J, K), parts = fit.posterior.q, fit.priors, values.shape, 1 + np.iscomplexobj(values)
    term, seen, y = np.repeat(np.arange(fit.n_terms), fit.ranks), ~np.isnan(values), np.nan_to_num(values)
    total, means, moments = 0, {}, {}
    for name, factor in zip("ABC", q.factors):
        means[name], covariance, entropy = FAMILIES[factor.tag][1](*p[name])
        moments[name] = means[name].conj()[:, :, None] * means[name][:, None, :] + covariance
        total += entropy

    hyper = {
        "beta": (priors.kappa, priors.theta),
        "delta": (priors.psi, priors.tau),
        "rho": (priors.mu, priors.nu),
    }
    hyper |= {piece.site: (jnp.exp(p[piece.keyword]) / 2,) * 2 for piece in q.noise.pieces}
    gammas = {name: dist.Gamma(*jnp.exp(p[name])) for name in hyper}
    logs = {name: digamma(gamma.concentration) - jnp.log(gamma.rate) for name, gamma in gammas.items()}
    total -= sum(dist.kl_divergence(gammas[name], dist.Gamma(*prior)).sum() for name, prior in hyper.items())
    for name, scale, size in (("s", "delta", I + J), ("zeta", "rho", (I + J) * np.array(fit.ranks) + K)):
        (mean, shape), half = jnp.exp(p[name]), (parts * size + 1) / 2
        prior = (
            half * (logs[scale] - np.log(2)) - gammaln(half) - gammas[scale].mean * (1 / mean + 1 / shape) / 2
        )
        total += (prior + (1 + jnp.log(2 * np.pi / shape)) / 2).sum()

    (s, _), (zeta, _), beta = jnp.exp(p["s"]), jnp.exp(p["zeta"]), gammas["beta"].mean
    energy = {name: jnp.einsum("inn->n", moments[name]).real for name in "ABC"}
    total += parts * sum(mean.size for mean in means.values()) / 2 * logs["beta"]
    total -= beta / 2 * ((s * zeta[term]) @ (energy["A"] + energy["B"]) + zeta @ energy["C"])

    precision, log_precision = beta, logs["beta"] - np.log(2 * np.pi)
    for piece in q.noise.pieces:
        shape = [size if axis in piece.axes else 1 for axis, size in enumerate(values.shape)]
        precision *= gammas[piece.site].mean.reshape(shape)
        log_precision += logs[piece.site].reshape(shape)
    mean = jnp.einsum("in,jn,kn->ijk", means["A"], means["B"], means["C"][:, term])
    square = jnp.einsum("inm,jnm,knm->ijk", moments["A"], moments["B"], moments["C"][:, term][:, :, term])
    errors = (abs(y) ** 2 - 2 * y.conj() * mean + square).real
    return total + (seen * (parts * log_precision - precision * errors)).sum() / 2


QUICK = ("plain", "complex, everything", "nonnegative vectors")


@pytest.mark.parametrize(
    ("case", "priors"),
    [
        *(pytest.param(case, INFORMATIVE, marks=[pytest.mark.slow] * (case not in QUICK)) for case in CASES),
        ("gaps", BTDPriors()),
    ],
)
def test_the_gradient_vanishes_at_convergence(case, priors, monkeypatch):
    monkeypatch.setattr("btd_ppl.core.tuning.BASE_WORK", 1e13)
    values, options = CASES[case]
    fit = fit_btd(values, **{"noise": "gaussian"} | options, priors=priors, tol=1e-12)
    at_a_limit = [piece.keyword for piece in fit.posterior.q.noise.pieces if piece.dof in piece.dof_range]
    with jax.enable_x64(True):
        differentiate = jax.jit(jax.value_and_grad(lambda p: analytic_elbo(p, fit, values / fit.scale)))

        def steepest(p):
            gradient = differentiate(p)[1] | dict.fromkeys(at_a_limit, 0)
            return max(float(np.abs(part).max()) for part in jax.tree.leaves(gradient))

        p = parameters(fit)
        assert float(differentiate(p)[0]) == pytest.approx(fit.elbo, abs=1e-5)
        assert steepest(p) < 5e-3 < 1 < steepest(p | {"beta": p["beta"] + [0, 0.05]})
