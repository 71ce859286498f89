"""Uncertainties that came with the data, which leave no noise level to learn."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from btd_ppl.btd.noise.piece import Likelihood, Piece
from btd_ppl.core import tuning
from btd_ppl.observations.errors import Errors


@dataclass(frozen=True, eq=False, kw_only=True)
class KnownSigma(Piece):
    """Entry ijk has the precision beta times its weight, in each of its parts."""

    beta: float

    tag, keyword, parameters = "sigma", "known_precision", "beta"
    copies = tuning.GAMMA_COPIES

    @classmethod
    def of(cls, sigma: np.ndarray, parts: int) -> Self:
        precision = parts / sigma**2
        return cls(weights=precision / precision.mean(), beta=float(precision.mean()))

    def updated(self, errors: Errors, others: Any, beta: float, normalise: bool) -> tuple[Self, Errors]:
        bound = errors.C.parts / 2 * float((errors.data.seen * np.log(self.weights)).sum())
        return replace(self, bound=bound), errors

    def drawn(
        self, errors: Errors, others: Any, beta: float, rng: np.random.Generator
    ) -> tuple[Self, Errors]:
        return self, errors

    def for_new_slices(self) -> Self:
        """They are taken to be as uncertain as the fitted ones were on average."""
        return replace(self, weights=1 / self.variance.mean(2, keepdims=True))

    @property
    def argument(self) -> np.ndarray:
        return self.beta * self.weights

    @classmethod
    def declare(cls, precision: np.ndarray, likelihood: Likelihood) -> Likelihood:
        return likelihood._replace(precision=precision)

    def describe(self, noise_std: np.ndarray, scale: float) -> str:
        return "as given"
