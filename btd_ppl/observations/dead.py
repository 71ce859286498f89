"""Dead fibres and padding: both are usually saved as zeros, which no noise could have given."""

from dataclasses import replace
from typing import Any

import numpy as np

from btd_ppl.core import tuning
from btd_ppl.observations.store import Store


def without_dead_fibres(store: Store) -> Store:
    """Mask whole slices of exact zeros and, while zeros are rare, whole fibres of them."""
    faces = ((slice(None),) * axis + (slice(1),) for axis in range(3))  # every fibre crosses one
    if store.size > tuning.MOST_SCREENED or all(abs(store.part(face)).min() > 0 for face in faces):
        return store
    values, zeros = _counts(store)
    if not (values[0].any() and zeros[0].any()):
        return store
    by_slice = ([x[axis].sum((axis + 1) % 3, keepdims=True) for axis in range(3)] for x in (values, zeros))
    if (store := _masked(store, *by_slice)).dead:
        values, zeros = _counts(store)
    return _masked(store, values, zeros) if zeros[0].sum() <= tuning.RARE_ZEROS * values[0].sum() else store


def _counts(store: Store) -> tuple[Any, Any]:
    """For the fibres along each axis, how many entries are non-zero numbers, and how many are zeros."""
    counts = store.total(_count, "->*jk,i*k,ij*,*jk,i*k,ij*", axis=store.cheapest_axis())
    return counts[:3], counts[3:]


def _count(block: Any) -> list[Any]:
    return [kind.sum(axis, keepdims=True) for kind in (abs(block) > 0, block == 0) for axis in range(3)]


def _masked(store: Store, values: list[np.ndarray], zeros: list[np.ndarray]) -> Store:
    masks = [(value == 0) & (zero > 0) for value, zero in zip(values, zeros)]
    found = [mask for mask in masks if mask.any() and store.size >= tuning.SHORTEST_FIBRE * mask.size]
    return replace(store, dead=(*store.dead, *found))
