"""Tied values, each of which stands for a bin. A density cannot judge them: a fit through them could raise it forever.

So each counts as if jittered within its bin, which adds the jitter's variance to its error and the jitter's entropy
to the ELBO. On a coarse scale the bin is the step. A pile on a fine scale gets the typical error of the other entries.
"""

import math
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np

from btd_ppl.btd.noise.census import Census, is_one_of
from btd_ppl.btd.noise.piece import Likelihood, Piece
from btd_ppl.observations.errors import Errors, weighted


@dataclass(frozen=True, eq=False, kw_only=True)
class Ties(Piece):
    piles: np.ndarray  # none on a coarse scale, where every value is tied
    jitter: float  # its variance
    untied: float = 1.0  # the share of the entries outside the piles

    tag, keyword, parameters = "ties", "ties", "piles jitter untied"

    @classmethod
    def unfitted(cls, census: Census) -> Self:
        return cls(piles=census.piles, jitter=census.step**2 / 12)

    def updated(self, errors: Errors, others: Any, beta: float, normalise: bool) -> tuple[Self, Errors]:
        if not len(self.piles):
            return self.reweighed(errors, others, beta)
        rest = 1.0 * (errors.measured & ~self._tied(errors))
        weights, untied = weighted(rest, others), max(float(rest.sum()), 1) / errors.data.count
        typical = float((weights * errors.by_entry).sum()) / (float(weights.sum()) or 1)
        return replace(self, jitter=typical, untied=untied).reweighed(errors, others, beta)

    def reweighed(self, errors: Errors, others: Any, beta: float) -> tuple[Self, Errors]:
        tied = self._tied(errors)
        piece = replace(self, bound=float(tied.sum()) * jitter_entropy(self.piles, self.jitter))
        return piece, errors.having(errors.by_entry + self.jitter * tied)

    def drawn(
        self, errors: Errors, others: Any, beta: float, rng: np.random.Generator
    ) -> tuple[Self, Errors]:
        """The model adds the jitter's variance to the squared error, and so has nothing to draw."""
        return self.reweighed(errors, others, beta)

    def efficiency(self) -> float:
        return self.untied

    def tells_noise(self, values: np.ndarray, index: tuple[slice, ...]) -> np.ndarray:
        return ~is_one_of(values, self.piles)

    def divided(self, factor: float) -> Self:
        return replace(self, piles=self.piles / factor, jitter=self.jitter / factor**2)

    @property
    def argument(self) -> tuple[np.ndarray, float]:
        return self.piles, self.jitter

    @classmethod
    def declare(cls, argument: tuple[np.ndarray, float], likelihood: Likelihood) -> Likelihood:
        from btd_ppl.btd.noise.distributions import Binned

        piles, jitter = argument
        tied = is_one_of(likelihood.observed, piles) | (len(piles) == 0)
        return likelihood._replace(
            law=partial(Binned, likelihood.law, tied, jitter, jitter_entropy(*argument))
        )

    def describe(self, noise_std: np.ndarray, scale: float) -> str:
        if len(self.piles):
            return "values tied at " + " and ".join(f"{scale * value:.3g}" for value in self.piles)
        return f"values in steps of {scale * math.sqrt(12 * self.jitter):.3g}"

    def _tied(self, errors: Errors) -> Any:
        return errors.measured & (is_one_of(errors.data.tensor.array, self.piles) | (len(self.piles) == 0))


def jitter_entropy(piles: np.ndarray, variance: float) -> float:
    """That of a uniform jitter on a coarse scale, and of a normal one for piles."""
    return math.log(variance * (2 * math.pi * math.e if len(piles) else 12)) / 2 if variance else 0.0
