"""Draws of a tensor kept as draws of its factors, and multiplied out only where they are read."""

import math
from functools import reduce
from typing import Any

import numpy as np
from xarray.backends import BackendArray
from xarray.core import indexing

from btd_ppl.core.memory import require_memory


def lazy_product(factors: list[np.ndarray]) -> Any:
    """Data for an xarray variable: the real part of the sum over n of f1[..., i, n] f2[..., j, n] ...

    The factors' leading axes, chain and draw, are broadcast together.
    """
    lead = np.broadcast_shapes(*(factor.shape[:-2] for factor in factors))
    return indexing.LazilyIndexedArray(_Product([np.broadcast_to(f, lead + f.shape[-2:]) for f in factors]))


class _Product(BackendArray):
    def __init__(self, factors: list[np.ndarray]) -> None:
        self.factors = factors
        self.shape = (*factors[0].shape[:2], *(factor.shape[2] for factor in factors))
        self.dtype = np.dtype(float)

    def __getitem__(self, key: indexing.ExplicitIndexer) -> np.ndarray:
        return indexing.explicit_indexing_adapter(key, self.shape, indexing.IndexingSupport.OUTER, self._read)

    def _read(self, key: tuple[Any, ...]) -> np.ndarray:
        picks = [np.arange(size)[part] for size, part in zip(self.shape, key)]
        chains, draws, *rows = map(np.atleast_1d, picks)
        shape = tuple(pick.size for pick in picks)
        require_memory(
            8 * math.prod(shape), "reading these draws", "select entries or draws first, with .isel"
        )
        values = np.empty((*shape[:2], math.prod(shape[2:])))
        for c, d in np.ndindex(shape[:2]):
            *firsts, last = (factor[chains[c], draws[d], row] for factor, row in zip(self.factors, rows))
            values[c, d] = (reduce(lambda x, y: x[..., None, :] * y, firsts) @ last.T).real.ravel()
        return values.reshape([pick.size for pick in picks if pick.ndim])
