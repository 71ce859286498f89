"""The distribution of one sample once its latent tensor is integrated out."""

from collections.abc import Sequence
from functools import reduce
from typing import ClassVar

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from jax.typing import ArrayLike

from btd_ppl.observations.samples_products import core_grams, expand, fibres, multiply
from btd_ppl.pta.factors import swap


class KroneckerNormal(dist.Distribution):
    """A Gaussian tensor with covariance W_1W_1' ⊗ ... ⊗ W_MW_M' + I / precision. NaN entries are integrated out.

    `levels` has a vector for each mode, and their outer product multiplies the noise variance of the entries.
    No matrix of the sample's size is formed.
    """

    arg_constraints: ClassVar[dict] = {}  # type: ignore[misc]
    pytree_data_fields = ("loadings", "precision", "loc", "stds")

    def __init__(
        self,
        loadings: Sequence[ArrayLike],
        precision: ArrayLike,
        loc: ArrayLike = 0.0,
        levels: Sequence[ArrayLike] | None = None,
    ) -> None:
        self.loadings = [jnp.asarray(W) for W in loadings]
        self.precision, self.loc = jnp.asarray(precision), jnp.asarray(loc)
        self.stds = [
            jnp.sqrt(jnp.atleast_1d(level)) for level in ([1.0] * len(loadings) if levels is None else levels)
        ]
        super().__init__((), tuple(len(W) for W in self.loadings), validate_args=False)

    @property
    def support(self) -> dist.constraints.Constraint:  # type: ignore[override]
        return dist.constraints.independent(dist.constraints.real, len(self.event_shape))

    def sample(self, key: jax.Array, sample_shape: tuple[int, ...] = ()) -> jax.Array:  # type: ignore[override]
        core_key, noise_key = jax.random.split(key)
        cores = jax.random.normal(
            core_key, (int(np.prod(sample_shape)), *(W.shape[1] for W in self.loadings))
        )
        signal = expand(cores, self.loadings).reshape(self.shape(sample_shape))
        noise = outer_product(self.stds) * jax.random.normal(noise_key, signal.shape)
        return self.loc + signal + noise / jnp.sqrt(self.precision)

    def log_prob(self, value: ArrayLike) -> jax.Array:  # type: ignore[override]
        batch = jnp.shape(value)[: jnp.ndim(value) - len(self.event_shape)]
        complete = not isinstance(value, jax.core.Tracer) and not np.isnan(np.asarray(value)).any()
        value = jnp.reshape(value, (-1, *self.event_shape))
        seen = ~jnp.isnan(value)
        std, loadings = outer_product(self.stds), [W / s[:, None] for W, s in zip(self.loadings, self.stds)]
        y = jnp.where(seen, jnp.nan_to_num(value) - self.loc, 0) / std
        explained, determinant = self._complete(y, loadings) if complete else self._gappy(y, seen, loadings)
        entries = tuple(range(1, y.ndim))
        squares = self.precision * (y**2).sum(entries) - explained
        constants = (seen * jnp.log(self.precision / (2 * jnp.pi * std**2))).sum(entries)
        return ((constants - determinant - squares) / 2).reshape(batch)

    def _complete(self, y: jax.Array, loadings: list[jax.Array]) -> tuple[jax.Array, jax.Array]:
        """The core's precision is diagonal in the eigenvectors of each W'W.

        Eigenvectors have no derivative where eigenvalues repeat, so they are held fixed. What is then off the
        diagonal is zero, but varies: a series in it to second order keeps gradients and Hessians exact.
        """
        loadings = [W @ jnp.linalg.eigh(jax.lax.stop_gradient(W.T @ W))[1] for W in loadings]
        grams, core = [W.T @ W for W in loadings], tuple(range(1, y.ndim))
        strengths = [jnp.diagonal(gram) for gram in grams]
        signal = self.precision * outer_product(strengths)
        F = self.precision * multiply(y, loadings)
        X = F / (1 + signal)
        coupled = self.precision * multiply(X, grams) - signal * X
        determinant = jnp.log1p(signal).sum()
        for d, (gram, g) in enumerate(zip(grams, strengths)):
            others = outer_product(swap(strengths, d, jnp.ones(1)))
            slopes = fibres((self.precision * others / (1 + signal))[None], d)
            determinant -= ((slopes @ (gram - jnp.diag(g)) ** 2) * slopes).sum() / 2
        return ((F - coupled) * X + coupled**2 / (1 + signal)).sum(core), determinant

    def _gappy(self, y: jax.Array, seen: jax.Array, loadings: list[jax.Array]) -> tuple[jax.Array, jax.Array]:
        """Each sample's core has a dense precision of its own."""
        gram = core_grams(seen.astype(y.dtype), loadings)
        root = jnp.linalg.cholesky(jnp.eye(gram.shape[1]) + self.precision * gram)
        F = self.precision * multiply(y, loadings).reshape(*gram.shape[:2], 1)
        whitened = jax.scipy.linalg.solve_triangular(root, F, lower=True)
        return (whitened**2).sum((1, 2)), 2 * jnp.log(jnp.diagonal(root, 0, 1, 2)).sum(1)


def outer_product(vectors: Sequence[jax.Array]) -> jax.Array:
    return reduce(lambda product, vector: product[..., None] * vector, vectors)
