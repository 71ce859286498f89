"""The density that NUTS and SVI explore: the declared model, reparameterised and whitened."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from numpyro.infer.util import ParamInfo

from btd_ppl.checks.declared import Declared, quick_jit
from btd_ppl.checks.subject import Arrays, Reparameterisation
from btd_ppl.checks.whitening import Whitening, whiten

MOST_DENSE = 500  # coordinates whitened jointly; beyond this the product costs more than the model


class Packing:
    """Named arrays as one vector, the smallest first: hyperparameters are the most entangled."""

    def __init__(self, like: Arrays) -> None:
        self.shapes = {
            name: np.shape(like[name]) for name in sorted(like, key=lambda name: np.size(like[name]))
        }
        self.ends = np.cumsum([np.size(like[name]) for name in self.shapes])

    def pack(self, arrays: Arrays) -> np.ndarray:
        return np.concatenate([np.ravel(arrays[name]) for name in self.shapes])

    def unpack(self, vector: Any) -> Arrays:
        spans = zip(self.shapes.items(), [0, *self.ends], self.ends)
        return {name: vector[start:end].reshape(shape) for (name, shape), start, end in spans}


class Target:
    """A density over one vector, near a standard normal if the coordinates and their start are good."""

    def __init__(self, declared: Declared, coordinates: Reparameterisation) -> None:
        self.declared, self.coordinates, self.packing = declared, coordinates, Packing(coordinates.start)
        self.size = int(self.packing.ends[-1])
        self._potential = jax.jit(self._unwhitened_potential)  # so that it is traced and differentiated once
        self._evaluate = quick_jit(jax.value_and_grad(self._potential))
        self.whitening = self._whiten()

    def potential(self, u: jax.Array) -> jax.Array:
        return self._potential(self.whitening(u))

    def evaluate(self, u: np.ndarray) -> ParamInfo:
        """The potential and its gradient, for use outside compiled code."""
        potential, gradient = jax.device_get(self._evaluate(self.whitening(u)))
        return ParamInfo(u, potential, self.whitening.gradient(gradient))

    def draws(self, points: np.ndarray, names: list[str]) -> Arrays:
        """The named sites at `points`, whose axes are chain, draw and coordinate."""
        chains = [jax.device_get(self._sites(chain, tuple(names))) for chain in points]
        return {name: np.stack([chain[name] for chain in chains]) for name in names}

    @cached_property
    def _sites(self) -> Callable[..., Arrays]:
        def one(u: jax.Array, names: tuple[str, ...]) -> Arrays:
            unconstrained, _ = self.coordinates.to_sites(self.packing.unpack(self.whitening(u)))
            return self.declared.constrain(unconstrained, names)

        return quick_jit(lambda points, names: jax.lax.map(lambda u: one(u, names), points), static_argnums=1)

    def _unwhitened_potential(self, x: jax.Array) -> jax.Array:
        unconstrained, log_jacobian = self.coordinates.to_sites(self.packing.unpack(x))
        return self.declared.potential(unconstrained) - log_jacobian

    def _whiten(self) -> Whitening:
        def gradient(x: np.ndarray) -> np.ndarray:
            return np.asarray(self._evaluate(x)[1])

        centre = self.packing.pack(self.coordinates.start)
        if not np.isfinite(gradient(centre)).all():
            self.declared.refuse_start(self.coordinates.to_sites(self.packing.unpack(jnp.asarray(centre)))[0])
        dense = int(self.packing.ends[self.packing.ends <= MOST_DENSE].max(initial=0))
        return whiten(gradient, centre, dense)
