"""The closed-form mean-field posterior as a NumPyro guide for `pta_model(..., cores=True)`."""

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist

from btd_ppl.observations.samples_levels import Levels
from btd_ppl.observations.samples_products import multiply
from btd_ppl.pta.factors import Factors
from btd_ppl.pta.priors import PTAPriors
from btd_ppl.pta.solver.variational import noise_shape, relevance
from btd_ppl.pta.solver.variational_gaps import Cores, mean_variances


def pta_guide(
    samples: np.ndarray, posterior: Factors, priors: PTAPriors, levels: Levels, free_mean: bool
) -> None:
    """`posterior` is that of the whitened samples. The levels are point estimates."""
    seen, noise = ~np.isnan(samples), posterior.noise
    shape = noise_shape(priors, int(seen.sum()))
    numpyro.sample("tau", dist.Gamma(shape, shape * noise))
    for d in levels.modes:
        numpyro.sample(f"log_level_{d}", dist.Delta(jnp.asarray(levels.logs[d]), event_dim=1))
    if free_mean:
        std = levels.entry_stds * np.sqrt(mean_variances(seen.sum(0), noise))
        numpyro.sample("mean", dist.Normal(0, std).to_event())
    for d, (W, g, std) in enumerate(zip(posterior.loadings, posterior.strengths, levels.stds)):
        numpyro.sample(f"alpha_{d}", dist.Gamma(*relevance(priors, len(W), g)).to_event())
        covariances = std[:, None, None] ** 2 * posterior.covariances[d]
        rows = dist.MultivariateNormal(jnp.asarray(std[:, None] * W), jnp.asarray(covariances))
        numpyro.sample(f"W_{d}", rows.to_event(1))

    with numpyro.plate("sample", len(samples)):
        numpyro.sample("X", _cores(np.nan_to_num(samples) / levels.entry_stds, seen, posterior))


def _cores(values: np.ndarray, seen: np.ndarray, posterior: Factors) -> dist.Distribution:
    """A core's entries are independent, unless gaps couple them."""
    total, noise = posterior.signal + posterior.noise, posterior.noise
    if seen.all():
        return dist.Normal(multiply(values, posterior.loadings) / total, np.sqrt(noise / total)).to_event(
            total.ndim
        )
    cores = Cores.of(values, seen.astype(float), posterior)
    means = jnp.asarray(cores.means.reshape(len(values), total.size))
    flat = dist.MultivariateNormal(means, precision_matrix=jnp.asarray(cores.precisions))
    return dist.TransformedDistribution(flat, dist.transforms.ReshapeTransform(total.shape, (total.size,)))
