"""The distributions that the guide needs and NumPyro lacks. Import this only where JAX is wanted."""

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from numpyro.distributions import constraints
from numpyro.distributions.util import promote_shapes

from btd_ppl.core.linalg import lower_root


class InverseGaussian(dist.Distribution):
    """GIG(-1/2), by its mean and shape."""

    arg_constraints = {"loc": constraints.positive, "concentration": constraints.positive}  # noqa: RUF012
    support = constraints.positive

    def __init__(self, loc: jax.typing.ArrayLike, concentration: jax.typing.ArrayLike) -> None:
        self.loc, self.concentration = promote_shapes(jnp.asarray(loc), jnp.asarray(concentration))
        super().__init__(jnp.broadcast_shapes(self.loc.shape, self.concentration.shape))

    def sample(self, key: jax.Array, sample_shape: tuple[int, ...] = ()) -> jax.Array:
        shape = sample_shape + self.batch_shape
        return self.concentration * jax.random.wald(key, self.loc / self.concentration, shape)

    def log_prob(self, value: jax.Array) -> jax.Array:
        normaliser = (jnp.log(self.concentration / (2 * jnp.pi)) - 3 * jnp.log(value)) / 2
        return normaliser - self.concentration * (value / self.loc - 1) ** 2 / (2 * value)

    @property
    def mean(self) -> jax.Array:
        return jnp.broadcast_to(self.loc, self.batch_shape)

    @property
    def variance(self) -> jax.Array:
        return self.loc**3 / self.concentration


class PositiveNormal(dist.Distribution):
    """A normal truncated at zero. NumPyro's own sampler underflows when the location is far below zero."""

    arg_constraints = {"loc": constraints.real, "scale": constraints.positive}  # noqa: RUF012
    support = constraints.positive

    def __init__(self, loc: jax.typing.ArrayLike, scale: jax.typing.ArrayLike) -> None:
        self.loc, self.scale = promote_shapes(jnp.asarray(loc), jnp.asarray(scale))
        super().__init__(jnp.broadcast_shapes(self.loc.shape, self.scale.shape))

    def sample(self, key: jax.Array, sample_shape: tuple[int, ...] = ()) -> jax.Array:
        z, excess = self.loc / self.scale, jax.random.exponential(key, sample_shape + self.batch_shape)
        near = z - jax.scipy.special.ndtri(jax.scipy.special.ndtr(jnp.maximum(z, -8)) * jnp.exp(-excess))
        far = jnp.minimum(z, -8) + 1 / jnp.minimum(z, -8)  # a tail is exponential, to this order in 1 / z
        tail = 2 * excess / (jnp.sqrt(far**2 + 2 * excess) - far)
        return self.scale * jnp.maximum(jnp.where(z < -8, tail, near), 1e-30)

    def log_prob(self, value: jax.Array) -> jax.Array:
        return dist.Normal(self.loc, self.scale).log_prob(value) - jax.scipy.special.log_ndtr(
            self.loc / self.scale
        )


class CircularRows(dist.Distribution):
    """Independent circular complex Gaussian rows, as a real array of shape (2, rows, columns)."""

    support = constraints.independent(constraints.real, 3)
    pytree_data_fields = ("rows",)

    def __init__(self, mean: np.ndarray, cov: np.ndarray) -> None:
        pairs = np.block([[cov.real, cov.imag], [-cov.imag, cov.real]]) / 2
        self.rows = dist.MultivariateNormal(np.hstack([mean.real, mean.imag]), scale_tril=lower_root(pairs))
        super().__init__(event_shape=(2, *mean.shape))

    def sample(self, key: jax.Array, sample_shape: tuple[int, ...] = ()) -> jax.Array:
        return jnp.stack(jnp.split(self.rows.sample(key, sample_shape), 2, axis=-1), axis=-3)

    def log_prob(self, value: jax.Array) -> jax.Array:
        return self.rows.log_prob(jnp.concatenate([value[..., 0, :, :], value[..., 1, :, :]], axis=-1)).sum(
            -1
        )
