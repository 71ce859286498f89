"""Expected squared residuals, E|y - x|^2, as finely as the noise asks for them."""

import math
from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from btd_ppl.core import tuning
from btd_ppl.observations.moments import MapMoments, vector_pairs


@dataclass(eq=False)
class Errors:
    """A sum that is found by subtraction is kept above its rounding error.

    Only `Weighted` observations have the arrays of the data's size.
    """

    data: Any
    maps: MapMoments
    C: Any  # its `Moments`
    equations: Any = None  # the vectors' `Equations`, which spare the sums a pass over the data

    @property
    def total(self) -> float:
        """Weighted."""
        (G, M), C = self.equations, self.C
        fitted = G * (C.gram if len(G) == 1 else C.second_moments())
        error = self.data.energy - 2 * np.vdot(M, C.mean).real + fitted.sum().real
        return max(float(error), tuning.RESOLUTION * self.data.energy)

    @cached_property
    def by_slice(self) -> np.ndarray:
        """Weighted, but not by the slices' weights."""
        (G, M), data = self.equations, self.data
        change = (G * self.C.second_moments()).sum((1, 2)).real - 2 * np.vecdot(M, self.C.mean).real
        floor = tuning.RESOLUTION * data.slice_energy.sum() * data.counts[2] / data.count
        return np.maximum(data.slice_energy + change / data.slice_weights, floor)

    @cached_property
    def mean(self) -> Any:
        """Of x."""
        return self.data.tensor.outer(self.maps.mean, self.C.mean)

    @cached_property
    def spread(self) -> Any:
        """The variance of x."""
        data, maps = self.data, self.maps
        spread = data.tensor.outer(maps.pairs, vector_pairs(self.C, maps.partition, folded=True)).real
        spread -= (self.mean.conj() * self.mean).real
        return spread.clip(tuning.RESOLUTION * data.slice_energy.sum() / data.count + 1e-60)

    @cached_property
    def by_entry(self) -> Any:
        """Unweighted, and zero in the gaps."""
        errors = self.data.tensor.array - self.mean
        errors = (errors.conj() * errors).real
        errors += self.spread
        errors *= self.data.seen
        return errors

    @cached_property
    def measured(self) -> Any:
        """The entries that have a value of their own."""
        return self.data.seen

    def forget_moments(self) -> None:
        """To make room, once only `by_entry` is needed."""
        for name in ("mean", "spread"):
            vars(self).pop(name, None)

    def shifted(self, mean: Any, spread: Any) -> Self:
        """With an independent addition to x."""
        errors = type(self)(self.data, self.maps, self.C)
        errors.mean, errors.spread = self.mean + mean, self.spread + spread
        return errors

    def having(self, by_entry: Any, measured: Any = None) -> Self:
        errors = copy(self)
        errors.by_entry, errors.measured = by_entry, self.measured if measured is None else measured
        return errors

    def summed(self, axes: tuple[int, ...], weights: Sequence[Any]) -> np.ndarray:
        """For each index of the slices, or of one or both axes of the maps, under these weights."""
        if axes == (2,) and not weights:
            return self.by_slice
        errors = self.data.tensor.like(weighted(self.by_entry, weights))
        I, J, K = errors.shape
        if axes == (2,):
            return errors.contract(np.ones((1, I, J)))[:, 0]
        return errors.project(np.ones((K, 1)))[0].sum(tuple({0, 1} - {*axes}))


def weighted(array: Any, weights: Sequence[Any]) -> Any:
    """Their product, the smallest first."""
    return math.prod(sorted([*weights, array], key=np.size)) if weights else array
