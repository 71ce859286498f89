"""The closed-form mean-field posterior as a NumPyro guide for `pta_model(..., cores=True)`."""

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist

from btd_ppl.observations.samples_products import multiply
from btd_ppl.pta.factors import Factors
from btd_ppl.pta.priors import PTAPriors
from btd_ppl.pta.solver.variational import noise_shape, relevance


def pta_guide(samples: np.ndarray, posterior: Factors, priors: PTAPriors) -> None:
    shape = noise_shape(priors, samples.size)
    numpyro.sample("tau", dist.Gamma(shape, shape * posterior.noise))
    for d, (W, g, covariance) in enumerate(
        zip(posterior.loadings, posterior.strengths, posterior.covariances)
    ):
        numpyro.sample(f"alpha_{d}", dist.Gamma(*relevance(priors, len(W), g)).to_event())
        rows = dist.MultivariateNormal(jnp.asarray(W), jnp.asarray(covariance))
        numpyro.sample(f"W_{d}", rows.to_event(1))

    total = posterior.signal + posterior.noise
    cores = dist.Normal(multiply(samples, posterior.loadings) / total, np.sqrt(posterior.noise / total))
    with numpyro.plate("sample", len(samples)):
        numpyro.sample("X", cores.to_event(total.ndim))
