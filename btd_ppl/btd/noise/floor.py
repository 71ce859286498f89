"""A floor under the noise of quiet pixels, at the level of those that hold the signal.

An object's outline is not of low rank. A fit that had to vanish in a quiet frame as exactly as the noise there does
would give up the object for it. So a quiet pixel's values count as if jittered up to that level.
"""

from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Self

import numpy as np

from btd_ppl.btd.noise.piece import Likelihood, Piece
from btd_ppl.observations.errors import Errors
from btd_ppl.observations.moments import pixel_contrast
from btd_ppl.observations.store import cut


@dataclass(frozen=True, eq=False, kw_only=True)
class Floor(Piece):
    jitter: np.ndarray = field(default_factory=lambda: np.zeros((1, 1, 1)))  # its variance at each pixel

    tag, keyword, parameters = "floor", "floor", "jitter"

    def updated(self, errors: Errors, others: Any, beta: float, normalise: bool) -> tuple[Self, Errors]:
        """A geometric mean resists outliers. Pixels that are low by chance alone are left as they are."""
        counts = errors.data.counts_along((0, 1))
        levels = errors.summed((0, 1), []) / np.maximum(counts, 1)
        signal = pixel_contrast(errors.maps.mean, errors.C.gram, counts / (levels + 1e-100))
        typical = np.exp(np.average(np.log(levels + 1e-300), weights=signal)) if signal.any() else 0
        jitter = np.where(
            levels < typical * np.exp(-3 * np.sqrt(2 / np.maximum(counts, 1))), typical - levels, 0
        )
        return replace(self, jitter=jitter[:, :, None]).reweighed(errors, others, beta)

    def reweighed(self, errors: Errors, others: Any, beta: float) -> tuple[Self, Errors]:
        return self, errors.having(errors.by_entry + self.jitter * errors.measured)

    def drawn(
        self, errors: Errors, others: Any, beta: float, rng: np.random.Generator
    ) -> tuple[Self, Errors]:
        """The model adds the jitter's variance to the squared error, and so has nothing to draw."""
        return self.reweighed(errors, others, beta)

    def tells_noise(self, values: np.ndarray, index: tuple[slice, ...]) -> np.ndarray:
        return cut(self.jitter, index) == 0

    def divided(self, factor: float) -> Self:
        return replace(self, jitter=self.jitter / factor**2)

    @property
    def argument(self) -> np.ndarray:
        return self.jitter

    @classmethod
    def declare(cls, jitter: np.ndarray, likelihood: Likelihood) -> Likelihood:
        from btd_ppl.btd.noise.distributions import Binned

        parts = 2 if likelihood.signal.ndim == 4 else 1
        return likelihood._replace(law=partial(Binned, likelihood.law, jitter > 0, jitter / parts, 0.0))

    def describe(self, noise_std: np.ndarray, scale: float) -> str:
        return f"{np.mean(self.jitter > 0):.0%} of the pixels are quieter, and trusted no more than the rest"
