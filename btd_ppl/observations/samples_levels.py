"""Noise levels along the modes of a sample. Dividing by them maps the PTA model to itself, with even noise."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any, Self

import numpy as np

from btd_ppl.core import tuning
from btd_ppl.observations.samples_products import row_totals
from btd_ppl.observations.store import Index, Store, letter


@dataclass(frozen=True, eq=False)
class Levels:
    """An entry's noise variance is proportional to the product of exp(`logs`) at its index in each mode.

    A mode's logs sum to zero, and their prior sd is its `spread`. Both are 0 where the noise is even.
    """

    logs: tuple[np.ndarray, ...]
    spreads: tuple[float, ...]

    @classmethod
    def even(cls, shape: Sequence[int]) -> Self:
        return cls(tuple(map(np.zeros, shape)), (0.0,) * len(shape))

    @property
    def modes(self) -> list[int]:
        """Those along which the noise varies."""
        return [d for d, spread in enumerate(self.spreads) if spread]

    @property
    def stds(self) -> list[np.ndarray]:
        return [np.exp(logs / 2) for logs in self.logs]

    @property
    def entry_stds(self) -> np.ndarray:
        """It broadcasts to a sample."""
        return reduce(np.multiply.outer, (s if on else np.ones(1) for s, on in zip(self.stds, self.spreads)))

    @property
    def mean_variance(self) -> float:
        return math.prod(float(np.exp(logs).mean()) for logs in self.logs)

    def log_volume(self, row_counts: Sequence[np.ndarray]) -> float:
        """What dividing by the levels takes off -2 log L, given the number of observations in each row."""
        return float(sum(map(np.dot, row_counts, self.logs)))

    def log_prior(self) -> float:
        """Each mode's logs are Gaussian in the subspace where they sum to zero."""
        terms = ((self.logs[d], self.spreads[d] ** 2) for d in self.modes)
        return -float(sum(x @ x / v + (len(x) - 1) * math.log(2 * math.pi * v) for x, v in terms)) / 2


def divided(store: Store, divisor: np.ndarray) -> Store:
    """The store with each sample divided by an array, as its blocks are read."""
    scale: Any = store.scale * divisor[None]
    return _Divided(**vars(store) | {"scale": scale}) if store.on_host else replace(store, scale=scale)


def rounding_variances(store: Store) -> list[np.ndarray]:
    """For each row of each mode, a noise variance below which its tied values say nothing. Without ties it is 0.

    Rounding to steps of q is a noise of q²/12. If a share t of neighbouring samples tie, t² times their mean squared
    difference is q²/2π where values range widely, and about twice the variance where they seldom change.
    """
    modes = range(1, len(store.shape))
    signature = "->" + ",".join(3 * [letter(axis) for axis in modes])
    whole_samples = 2 * math.prod(store.shape[1:]) <= tuning.MEMORY_BLOCK
    sums = store.total(_ties, signature, axis=0 if whole_samples else store.cheapest_axis(modes))
    ties, pairs, squares = (sums[k * len(modes) : (k + 1) * len(modes)] for k in range(3))
    return [
        tied**2 * total / np.maximum(count, 1.0) ** 3 / 12 for tied, count, total in zip(ties, pairs, squares)
    ]


class _Divided(Store):
    """`scale` is an array with Y's axes."""

    is_resident = False

    def holding(self, array: Any) -> Any:
        return Store(array, tuple(range(array.ndim)))

    def part(self, index: Index = ()) -> np.ndarray:
        scale = np.broadcast_to(self.scale, self.shape)[index]
        return replace(Store(**vars(self)), scale=1.0).part(index) / scale


def _ties(block: Any) -> list[Any]:
    steps = abs(block[1:] - block[:-1])
    kinds = steps == 0, steps >= 0, block.__array_namespace__().where(steps > 0, steps, 0) ** 2
    return [total for kind in kinds for total in row_totals(1.0 * kind.sum(0))]
