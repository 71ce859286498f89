"""`btd_model` for real measurements: uneven noise, outliers, complex values and non-negative factors."""

from typing import Any

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from jax import Array
from jax.typing import ArrayLike

from btd_ppl.btd.factors import BY_OPTION
from btd_ppl.btd.noise import declare_noise
from btd_ppl.btd.noise.piece import Likelihood
from btd_ppl.btd.priors import VAGUE, BTDPriors


def measured_model(
    data: ArrayLike,
    ranks: tuple[int, ...],
    priors: BTDPriors = VAGUE,
    *,
    nonnegative: bool | str = False,
    marginal: bool = False,
    beta: Any = None,
    **noise: Any,
) -> None:
    """With no options and real data, this is `btd_model`.

    Each keyword of `noise` adds a piece of it, as docs/noise.md lists: `slice_dof` gives slice k the precision
    beta w_k, and `dof` multiplies each entry's by u_ijk, which makes the noise Student-t. `marginal` integrates u out,
    for NUTS. Where the noise has no level to learn, `beta` is a number and not a site.
    `nonnegative` is True or "C".
    For complex data, A, B, C, signal and y have a leading axis for the real and the imaginary part.
    """
    I, J, K = jnp.shape(data)
    L = np.array(ranks, int)
    term = np.repeat(np.arange(len(L)), L)
    parts = (2,) if jnp.iscomplexobj(data) else ()
    d = sum(parts) or 1
    seen = ~jnp.isnan(data)
    families = dict(zip("ABC", BY_OPTION[nonnegative]))

    def factor(name: str, rows: int, precision: Array) -> Array:
        prior = families[name].declare(precision)
        value = numpyro.sample(name, prior.expand((*parts, rows, len(precision))).to_event())
        return value[0] + 1j * value[1] if parts else value

    def real(values: Array) -> Array:
        return jnp.stack([values.real, values.imag]) if parts else values

    beta = beta or numpyro.sample("beta", dist.Gamma(priors.kappa, priors.theta))
    rho = numpyro.sample("rho", dist.Gamma(priors.mu, priors.nu).expand(L.shape).to_event())
    zeta = numpyro.sample("zeta", dist.InverseGamma((d * ((I + J) * L + K) + 1) / 2, rho / 2).to_event())
    delta = numpyro.sample("delta", dist.Gamma(priors.psi, priors.tau).expand(term.shape).to_event())
    s = numpyro.sample("s", dist.InverseGamma((d * (I + J) + 1) / 2, delta / 2).to_event())
    C = factor("C", K, beta * zeta)
    A = factor("A", I, beta * s * zeta[term])
    B = factor("B", J, beta * s * zeta[term])
    terms = real(jnp.einsum("in,jn,kn->ijk", A, B, C[:, term]))

    # The two parts of a complex entry share u, so there it stays a site.
    white = Likelihood(terms, beta, dist.Normal, real(jnp.where(seen, data, 0)), marginal and not parts)
    signal, precision, law, observed, _ = declare_noise(white, noise)
    signal = numpyro.deterministic("signal", signal)
    numpyro.sample("y", law(signal, precision**-0.5).mask(seen), obs=observed)
