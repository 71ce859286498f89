"""A law for whole numbers, in the place of all other noise. It has no level to learn.

The factors take a step of Fisher scoring: each entry's weight is the information that it carries under q, and its
target is where the score leads. The law's expected log-probability takes the place of the Gaussian's in the ELBO.
"""

import math
from abc import abstractmethod
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from btd_ppl.btd.noise.piece import Likelihood, Piece
from btd_ppl.core import tuning
from btd_ppl.core.intervals import Interval
from btd_ppl.observations.errors import Errors


@dataclass(frozen=True, eq=False, kw_only=True)
class Discrete(Piece):
    """`beta` is only the unit of the weights."""

    beta: float

    @abstractmethod
    def scoring(self, errors: Errors) -> tuple[Any, Any, Any]:
        """Each entry's information, its target if that is not its value, and its expected log-probability."""

    @abstractmethod
    def log_likelihood(self, signal: np.ndarray, values: np.ndarray) -> np.ndarray:
        """Of each value in the declared model, up to a constant. It corrects Gibbs draws from the Gaussian stand-in."""

    @abstractmethod
    def link(self, signal: np.ndarray) -> np.ndarray:
        """From the sum of the terms to the data's mean."""

    @abstractmethod
    def predictive(self, mean: np.ndarray, variance: np.ndarray, level: float) -> Interval:
        """Bounds on a new value, given the moments of the sum of the terms."""

    @abstractmethod
    def is_impossible(self, values: Any) -> Any: ...

    def declared_link(self, signal: np.ndarray) -> np.ndarray:
        """`link` as the model has it, with its corners rounded."""
        import jax
        from numpyro.distributions import Normal

        with jax.enable_x64(True):
            return np.asarray(
                self.declare(self.argument, Likelihood(signal, 1, Normal, np.zeros(()), False)).signal
            )

    def baseline(self, mean: float) -> float:
        """What the terms must add up to on average, if without them the law could not give data of this mean."""
        return mean

    def expected(self, mean: Any, variance: Any) -> Any:
        """The data's mean. `variance` is a function that gives that of the sum of the terms."""
        return self.link(mean)

    def std(self, mean: np.ndarray, std: np.ndarray) -> np.ndarray:
        """That of the data's mean, from that of the sum of the terms."""
        return std

    def updated(self, errors: Errors, others: Any, beta: float, normalise: bool) -> tuple[Self, Errors]:
        information, targets, log_probability = self.scoring(errors)
        seen, count = errors.data.seen, errors.data.count
        beta = float((information * seen).sum()) / count if normalise else beta
        bound = float((log_probability * seen).sum()) - count / 2 * math.log(beta / (2 * math.pi))
        piece = replace(self, weights=information / beta, targets=targets, beta=beta, bound=bound)
        return piece, errors.having(0.0 * seen)


def rectified(x: Any) -> Any:
    """max(x, 0), with its corner rounded so that a sampler can pass it."""
    xp, corner = x.__array_namespace__(), tuning.LINK_CORNER
    return corner * xp.exp(xp.arcsinh(x / (2 * corner)))


def positive_part(mean: Any, errors: Errors) -> Any:
    """An estimate of a quantity that cannot be negative, which keeps a posterior sd away from zero."""
    return (mean.clip(0) ** 2 + errors.spread + errors.data.count**-2.0) ** 0.5


def skew(mean: Any, part: Any, errors: Errors) -> Any:
    """What the third derivative adds to a target under q, for a variance that is proportional to `part` of this mean.

    Without it, sparse counts would be shrunk by one for each parameter.
    """
    return errors.spread * mean.clip(0) / part**2
