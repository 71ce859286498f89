"""The mean-field posterior, equation (17), by site name: as a NumPyro guide, and as draws without JAX."""

from collections.abc import Collection
from typing import Any

import numpy as np

from btd_ppl.btd.posterior import Posterior
from btd_ppl.btd.priors import BTDPriors


def btd_guide(q: Posterior, priors: BTDPriors, count: int) -> None:
    """For `btd_model` or `measured_model`, with `count` observed entries."""
    import numpyro
    import numpyro.distributions as dist

    from btd_ppl.btd.factors.distributions import InverseGaussian

    for name, (shape, rate) in gamma_sites(q, priors, count).items():  # (41), (44), (49)
        numpyro.sample(name, dist.Gamma(shape, rate).to_event())
    numpyro.sample("s", InverseGaussian(q.s.mean, q.s.shape).to_event())  # (37)
    numpyro.sample("zeta", InverseGaussian(q.zeta.mean, q.zeta.shape).to_event())  # (39)
    for name, factor in zip("ABC", q.factors):  # (19), (22), (25)
        empty = np.zeros((2,) * (q.parts - 1) + factor.mean.shape)
        numpyro.sample(name, (factor.guide() if q.ranks else dist.Normal(empty)).to_event())
    if remainder := q.noise.remainder:
        numpyro.sample(remainder.site, dist.Normal(*remainder.site_moments()).to_event())


def gamma_sites(
    q: Posterior, priors: BTDPriors, count: int, sites: Collection[str] | None = None
) -> dict[str, tuple[Any, Any]]:
    """The shape and rate of each Gamma factor. Of the noise's, only those among `sites`, if that is given."""
    shape = q.beta_shape(count, priors)
    return {
        **({} if q.noise.beta else {"beta": (shape, shape / q.beta)}),
        "rho": q.zeta.scale_posterior(q.term_size, priors.mu, priors.nu),
        "delta": q.s.scale_posterior(q.column_size, priors.psi, priors.tau),
        **{piece.site: piece.gamma() for piece in q.noise.sites if sites is None or piece.site in sites},
    }


def draw_sites(
    q: Posterior,
    priors: BTDPriors,
    count: int,
    n: int,
    rng: np.random.Generator,
    sites: Collection[str] | None,
) -> dict[str, np.ndarray]:
    """A site as large as the data is drawn only when named."""
    if sites is None:
        small = (piece.site for piece in q.noise.sites if len(piece.axes) < 3)
        sites = ["A", "B", "C", "beta", "rho", "delta", "s", "zeta", *small]
    draws = {}
    for name, factor in zip("ABC", q.factors):
        if name in sites:
            values = factor.draw(n, rng)
            draws[name] = np.stack([values.real, values.imag], axis=1) if q.parts == 2 else values
    for name, (shape, rate) in gamma_sites(q, priors, count, sites).items():
        draws[name] = rng.gamma(shape, 1 / rate, (n, *np.shape(rate)))
    for name, relevance in (("s", q.s), ("zeta", q.zeta)):
        draws[name] = rng.wald(relevance.mean, relevance.shape, (n, len(relevance.mean)))
    if (remainder := q.noise.remainder) and remainder.site in sites:
        draws[remainder.site] = remainder.draw(n, rng)
    return {name: values for name, values in draws.items() if name in sites}
