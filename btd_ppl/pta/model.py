"""The latent tensor model of Tao et al., eq. (1), with a relevance prior on its loadings. Copy it to edit it."""

import jax.numpy as jnp
import numpyro
import numpyro.distributions as dist
from jax.typing import ArrayLike

from btd_ppl.observations.samples_products import expand
from btd_ppl.pta.distribution import KroneckerNormal, outer_product
from btd_ppl.pta.priors import MEAN_STD, VAGUE, PTAPriors


def pta_model(
    samples: ArrayLike,
    ranks: tuple[int, ...],
    priors: PTAPriors = VAGUE,
    *,
    free_mean: bool = False,
    cores: bool = False,
    level_spreads: tuple[float, ...] = (),
) -> None:
    """y_i = X_i ×_1 W_0 ×_2 W_1 ... + noise, for centred samples of unit variance. NaN marks a missing entry.

    The standard normal cores X_i are integrated out, unless `cores` asks for them as a site.
    `free_mean` adds a mean, for samples whose gaps keep them from being centred exactly.
    A mode with a positive entry in `level_spreads` has a noise level for each row, which is the unit of that row.
    """
    count, *shape = jnp.shape(samples)
    tau = numpyro.sample("tau", dist.Gamma(priors.noise_shape, priors.noise_rate))
    levels = [jnp.ones(size) for size in shape]
    for d, spread in enumerate(level_spreads):
        if spread:  # the logs sum to zero, which leaves the overall level to tau
            levels[d] = jnp.exp(numpyro.sample(f"log_level_{d}", dist.ZeroSumNormal(spread, (shape[d],))))
    units = jnp.sqrt(outer_product(levels))
    mean = numpyro.sample("mean", dist.Normal(0, MEAN_STD * units).to_event()) if free_mean else 0.0
    W = []
    for d, (level, rank) in enumerate(zip(levels, ranks)):
        relevance = dist.Gamma(priors.column_shape, priors.column_rate)
        alpha = numpyro.sample(f"alpha_{d}", relevance.expand([rank]).to_event())
        W.append(numpyro.sample(f"W_{d}", dist.Normal(0, jnp.sqrt(level[:, None] / alpha)).to_event()))

    with numpyro.plate("sample", count):
        if not cores:
            numpyro.sample("y", KroneckerNormal(W, tau, mean, levels), obs=samples)
            return
        X = numpyro.sample("X", dist.Normal(0, 1).expand(ranks).to_event())
        seen = ~jnp.isnan(samples)
        entries = dist.Normal(mean + expand(X, W), units * tau**-0.5).mask(seen)
        numpyro.sample("y", entries.to_event(len(shape)), obs=jnp.where(seen, samples, 0))
