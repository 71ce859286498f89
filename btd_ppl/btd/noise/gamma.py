"""A Gamma(dof / 2, dof / 2) weight on the precision of each group of entries.

For a group of m real numbers whose errors add up to e noise variances, q is Gamma((dof + m) / 2, (dof + e) / 2).
The dof maximises the ELBO with q at that optimum. As it grows, the piece switches itself off.
"""

import math
from abc import abstractmethod
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np

from btd_ppl.btd.noise.census import Census
from btd_ppl.btd.noise.piece import Likelihood, Piece, newton_step
from btd_ppl.core import tuning
from btd_ppl.observations.errors import Errors

LEAST_WEIGHT = 1e-100  # of a draw: one from a prior of very few degrees of freedom can underflow


@dataclass(frozen=True, eq=False, kw_only=True)
class GammaWeights(Piece):
    """`weights` are q's means, and `bound` is E[log p - log q] plus the likelihood's m E[log weight] / 2."""

    dof: float = tuning.FIRST_DOF
    sizes: Any = 0  # m

    parameters, copies = "dof sizes", tuning.GAMMA_COPIES
    site: ClassVar[str]
    dof_range: ClassVar[tuple[float, float]]

    @abstractmethod
    def groups(self, errors: Errors, others: Any) -> tuple[Any, Any, Any]:
        """Each group's errors under the other pieces' weights, its m, and whether it has a weight at all."""

    def fitted_groups(self, errors: Errors, others: Any) -> tuple[Any, Any, Any]:
        """`groups`, with any safeguard that the updates have and the model has not."""
        return self.groups(errors, others)

    @classmethod
    def unfitted(cls, census: Census) -> Self:
        return cls(weights=np.ones((1,) * len(cls.axes)))

    @property
    def argument(self) -> float:
        return self.dof

    @classmethod
    def declare(cls, dof: float, likelihood: Likelihood) -> Likelihood:
        import numpyro

        shape = likelihood.signal.shape[-3:]
        prior = numpyro.distributions.Gamma(dof / 2, dof / 2).expand([shape[axis] for axis in cls.axes])
        weights = cls.broadcastable(numpyro.sample(cls.site, prior.to_event()))
        return likelihood._replace(precision=likelihood.precision * weights)

    def gamma(self) -> tuple[np.ndarray, np.ndarray]:
        """The shape and rate of q, which in a gap is the prior."""
        mean = np.asarray(self.weights)
        shape = (self.dof + self.sizes * (mean > 0)) / 2
        return shape, shape / np.where(mean > 0, mean, 1)

    def updated(self, errors: Errors, others: Any, beta: float, normalise: bool) -> tuple[Self, Errors]:
        from scipy.special import gammaln

        squares, sizes, present = self.fitted_groups(errors, others)
        xp, count, squares = squares.__array_namespace__(), float(present.sum()), beta * squares

        def collapsed(dof: float) -> float:
            shape = (dof + sizes) / 2
            constant = np.mean(gammaln(shape) - shape * math.log(dof / 2)) + dof / 2 * math.log(dof / 2)
            return count * (constant - math.lgamma(dof / 2)) - float((shape * xp.log1p(squares / dof)).sum())

        dof, best = newton_step(collapsed, self.dof, self.dof_range)
        weights = present * (dof + sizes) / (dof + squares)
        size, factor = count * np.mean(sizes), count / float(weights.sum()) if normalise else 1.0
        bound = best + float((weights * squares).sum()) / 2
        bound += ((count * dof + size) * math.log(factor) + count * dof * (1 / factor - 1)) / 2
        gain = best - size / 2 * (math.log(size / float(squares.sum())) - 1)
        weights *= factor
        return type(self)(weights=weights, dof=dof, sizes=sizes, bound=float(bound), gain=gain), errors

    def drawn(
        self, errors: Errors, others: Any, beta: float, rng: np.random.Generator
    ) -> tuple[Self, Errors]:
        squares, sizes, present = self.groups(errors, others)
        shape = np.broadcast_to((self.dof + sizes * present) / 2, squares.shape)
        weights = rng.standard_gamma(shape) / ((self.dof + beta * squares) / 2)
        return replace(self, weights=weights.clip(LEAST_WEIGHT)), errors

    def reweighed(self, errors: Errors, others: Any, beta: float) -> tuple[Self, Errors]:
        if 2 not in self.axes:
            return self, errors
        squares, sizes, present = self.fitted_groups(errors, others)
        weights = present * (self.dof + sizes) / (self.dof + beta * squares)
        return replace(self, weights=weights, sizes=sizes), errors
