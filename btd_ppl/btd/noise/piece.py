"""A piece of the noise: a Gamma(dof / 2, dof / 2) weight on the precision of each group of entries.

For a group of m real numbers whose errors add up to e noise variances, q is Gamma((dof + m) / 2, (dof + e) / 2).
The dof maximises the ELBO with q at that optimum.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np

from btd_ppl.core import tuning
from btd_ppl.core.records import Record, record, values
from btd_ppl.observations.dense import Dense
from btd_ppl.observations.view import Errors


@dataclass(frozen=True, eq=False)
class Piece(ABC):
    """The class declares the site, and an instance is its q."""

    weights: Any  # their means
    dof: float = tuning.FIRST_DOF
    sizes: Any = 0  # m
    bound: float = 0  # its terms of the ELBO: E[log p - log q], and the likelihood's m E[log weight] / 2

    tag: ClassVar[str]  # in `noise=` and in saved files
    site: ClassVar[str]
    keyword: ClassVar[str]  # of `measured_model`, for the dof
    axes: ClassVar[tuple[int, ...]]  # of the I x J x K data, along which the weights vary
    dof_range: ClassVar[tuple[float, float]]
    marginal: ClassVar[Any] = (
        None  # the NumPyro law, by dof, location and scale, with the site integrated out
    )
    variance: ClassVar[Any] = 1.0  # its factor on each entry's squared noise scale

    @abstractmethod
    def groups(self, errors: Errors, others: Any) -> tuple[Any, Any, Any]:
        """Each group's errors under the other pieces' weights, its m, and whether it has a weight at all."""

    @abstractmethod
    def efficiency(self) -> float:
        """The information on the noise level, over what white noise would give."""

    @abstractmethod
    def describe(self, noise_std: np.ndarray) -> str:
        """A clause for the summary, given each entry's noise level."""

    @classmethod
    def declare(cls, dof: float, shape: tuple[int, ...]) -> Any:
        import numpyro

        prior = numpyro.distributions.Gamma(dof / 2, dof / 2).expand([shape[axis] for axis in cls.axes])
        return cls.broadcastable(numpyro.sample(cls.site, prior.to_event()))

    def gamma(self) -> tuple[np.ndarray, np.ndarray]:
        """The shape and rate of q, which in a gap is the prior."""
        mean = np.asarray(self.weights)
        shape = (self.dof + self.sizes * (mean > 0)) / 2
        return shape, shape / np.where(mean > 0, mean, 1)

    def observe(self, data: Dense) -> Dense:
        return data.weighted(self.weights if self.axes == (2,) else self.broadcastable(self.weights))

    def updated(self, errors: Errors, others: Any, beta: float, normalise: bool) -> tuple[Self, float]:
        """A q and a dof of higher ELBO, and the weighted sum of the errors under them."""
        from scipy.special import gammaln

        squares, sizes, present = self.groups(errors, others)
        xp, count, squares = squares.__array_namespace__(), float(present.sum()), beta * squares

        def collapsed(dof: float) -> float:
            shape = (dof + sizes) / 2
            constant = np.mean(gammaln(shape) - shape * math.log(dof / 2)) + dof / 2 * math.log(dof / 2)
            return count * (constant - math.lgamma(dof / 2)) - float((shape * xp.log1p(squares / dof)).sum())

        dof, bound = _newton_step(collapsed, self.dof, self.dof_range)
        weights = present * (dof + sizes) / (dof + squares)
        error, factor = float((weights * squares).sum()), count / float(weights.sum()) if normalise else 1.0
        bound += error / 2 + count * ((dof + np.mean(sizes)) * math.log(factor) + dof * (1 / factor - 1)) / 2
        weights *= factor
        return type(self)(weights, dof, sizes, float(bound)), factor * error / beta

    def reweighed(self, errors: Errors, others: Any, beta: float) -> Self:
        """The best q with the dof held."""
        squares, sizes, present = self.groups(errors, others)
        return replace(self, weights=present * (self.dof + sizes) / (self.dof + beta * squares), sizes=sizes)

    def taken(self, indices: Sequence[np.ndarray]) -> Self:
        """For the data at these indices of each axis."""
        return replace(self, weights=self.weights[np.ix_(*(indices[axis] for axis in self.axes))])

    @classmethod
    def unfitted(cls, dof: float = tuning.FIRST_DOF) -> Self:
        return cls(np.ones((1,) * len(cls.axes)), dof)

    @classmethod
    def broadcastable(cls, values: Any) -> Any:
        return values[tuple(slice(None) if axis in cls.axes else None for axis in range(3))]

    def record(self) -> Record:
        return record(self.tag, self, "dof sizes", weights=np.asarray(self.weights))

    @classmethod
    def from_record(cls, saved: Record) -> Self:
        return cls(**values(saved))


def _newton_step(
    objective: Callable[[float], float], dof: float, limits: tuple[float, float]
) -> tuple[float, float]:
    """One Newton step in log(dof), by finite differences, kept only if it gains."""
    h = 0.02
    below, here, above = (objective(dof * math.exp(step)) for step in (-h, 0, h))
    slope, bend = (above - below) / (2 * h), (2 * here - above - below) / h**2
    step = slope / max(bend, abs(slope) / tuning.LARGEST_LOG_STEP, 1e-12)
    for fraction in (1, 0.25):
        trial = min(max(dof * math.exp(fraction * step), limits[0]), limits[1])
        if (value := objective(trial)) >= here:
            return trial, value
    return dof, here
