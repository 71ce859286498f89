"""The NumPyro distributions that the pieces of the noise declare."""

from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
from jax.scipy.special import log_ndtr
from numpyro.distributions import Distribution, Normal, constraints

from btd_ppl.btd.noise.census import side_of


class _Recorded(Distribution):
    """A measurement of a symmetric law, as it was written down."""

    support = constraints.real

    def __init__(self, law: Callable[[Any, Any], Any], location: Any, scale: Any) -> None:
        self.law, self.location, self.scale = law, location, scale
        super().__init__(jnp.broadcast_shapes(jnp.shape(location), jnp.shape(scale)))

    def sample(self, key: Any, sample_shape: tuple[int, ...] = ()) -> Any:
        return self.law(self.location, self.scale).sample(key, sample_shape)


class Binned(_Recorded):
    """The `tied` values are known but for a jitter of the given variance and entropy."""

    def __init__(self, law: Any, tied: Any, jitter: float, entropy: float, location: Any, scale: Any) -> None:
        self.tied, self.jitter, self.jitter_entropy = tied, jitter, entropy
        super().__init__(law, location, scale)

    def log_prob(self, value: Any) -> Any:
        residual = value - self.location
        widened = jnp.where(self.tied, jnp.sqrt(residual**2 + self.jitter + 1e-300), residual)
        return self.law(0.0, self.scale).log_prob(widened) + self.tied * self.jitter_entropy


class Censored(_Recorded):
    """Clipped to the limits."""

    def __init__(self, law: Any, low: Any, high: Any, location: Any, scale: Any) -> None:
        self.low, self.high = low, high
        super().__init__(law, location, scale)

    def sample(self, key: Any, sample_shape: tuple[int, ...] = ()) -> Any:
        return super().sample(key, sample_shape).clip(self.low, self.high)

    def log_prob(self, value: Any) -> Any:
        side, standard = side_of(value, self.low, self.high), self.law(0.0, 1.0)
        limit = jnp.where(side > 0, self.high, jnp.where(side < 0, self.low, 0))
        beyond = jnp.where(side == 0, 1.0, side * (self.location - limit) / self.scale)
        while isinstance(standard, Binned):
            standard = standard.law(0.0, 1.0)
        log_chance = log_ndtr(beyond) if isinstance(standard, Normal) else jnp.log(standard.cdf(beyond))
        return jnp.where(side == 0, self.law(self.location, self.scale).log_prob(value), log_chance)
