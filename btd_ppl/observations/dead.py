"""Dead fibres and padding: both are usually saved as zeros, which no noise could have given."""

from dataclasses import replace
from itertools import combinations
from typing import Any

import numpy as np

from btd_ppl.core import tuning
from btd_ppl.observations.store import Store


def without_dead_fibres(store: Store) -> Store:
    """Mask whole slices of exact zeros, and whole fibres along one or two axes, if that leaves zeros rare.

    Otherwise zeros are values, as in counts, binary data and sparse signals.
    """
    faces = ((slice(None),) * axis + (slice(1),) for axis in range(3))  # every fibre crosses one
    if all(abs(store.part(face)).min() > 0 for face in faces):
        return store
    values, zeros = _tallies(store)
    if not (values[0].any() and zeros[0].any()):
        return store
    by_slice = ([x[axis].sum((axis + 1) % 3, keepdims=True) for axis in range(3)] for x in (values, zeros))
    if slices := _empty(store, *by_slice):
        values, zeros = _tallies(replace(store, dead=slices))
    fibres = _empty(store, values, zeros)
    for chosen in combinations(fibres, min(len(fibres), 2)) if slices or fibres else ():
        masked = replace(store, dead=(*slices, *chosen))
        left, ones, fractions = masked.total(_leftovers, "->", axis=store.cheapest_axis())[0]
        if left + (0 if fractions else ones) <= tuning.RARE_ZEROS * values[0].sum():
            return masked
    return store


def _tallies(store: Store) -> tuple[Any, Any]:
    """For the fibres along each axis, how many entries are non-zero numbers, and how many are zeros."""
    counts = store.total(_tally, "->*jk,i*k,ij*,*jk,i*k,ij*", axis=store.cheapest_axis())
    return counts[:3], counts[3:]


def _tally(block: Any) -> list[Any]:
    return [kind.sum(axis, keepdims=True) for kind in (abs(block) > 0, block == 0) for axis in range(3)]


def _leftovers(block: Any) -> list[Any]:
    """Zeros, ones and fractions. Where whole numbers are often one, zero is as likely."""
    kinds = block == 0, block == 1, abs(block - block.round()) > 0
    return [block.__array_namespace__().stack([kind.sum() for kind in kinds])]


def _empty(store: Store, values: list[np.ndarray], zeros: list[np.ndarray]) -> tuple[np.ndarray, ...]:
    masks = ((value == 0) & (zero > 0) for value, zero in zip(values, zeros))
    return tuple(mask for mask in masks if mask.any() and store.size >= tuning.SHORTEST_FIBRE * mask.size)
