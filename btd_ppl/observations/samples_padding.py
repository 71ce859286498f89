"""Padding and dead channels in some of the samples: whole fibres of exact zeros, which no noise could have given."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from btd_ppl.core import tuning
from btd_ppl.observations.store import Store, letter


def may_be_padded(block: Any) -> Any:
    """Every fibre crosses one of the block's first faces."""
    return sum((block[(slice(None),) * axis + (0,)] == 0).sum() for axis in range(block.ndim)) > 0


def without_padding(store: Store) -> tuple[Store, tuple[int, ...]]:
    """The store with its fibres of zeros masked, and the axes that they lie along.

    Zeros are data if they are common outside those fibres too, as in counts, or if the rest are all ones.
    """
    axes = [axis for axis, size in enumerate(store.shape) if size > 1]
    names = "".join(map(letter, range(len(store.shape))))
    signature = "->" + ",".join(2 * [names.replace(letter(axis), "*") for axis in axes])
    found = store.total(_kinds, signature, axis=store.cheapest_axis(), axes=tuple(axes))
    masks = {axis: zero & ~value for axis, zero, value in zip(axes, found, found[len(axes) :])}
    masks = {axis: mask for axis, mask in masks.items() if mask.any()}
    if not masks:
        return store, ()
    rest = replace(store, dead=tuple(masks.values()))
    zeros, ones, others = rest.total(_counts, "->", axis=store.cheapest_axis())
    if not others or zeros > tuning.RARE_ZEROS * (ones + others):
        return store, ()
    rate = zeros / (zeros + ones + others)
    masks = {
        axis: mask
        for axis, mask in masks.items()
        if mask.size * rate ** store.shape[axis] < tuning.CHANCE_PADDING * mask.sum()
    }
    return replace(store, dead=tuple(masks.values())), tuple(masks)


def padding_in(samples: np.ndarray, axes: Sequence[int], never_seen: np.ndarray) -> np.ndarray:
    """Where any samples are padded as the fitted ones were. Along axis 0, only those can tell."""
    empty = np.broadcast_to(never_seen, samples.shape)
    for axis in filter(None, axes):
        empty = empty | ~(abs(samples) > 0).any(axis, keepdims=True)
    return empty & (samples == 0)


def _kinds(block: Any, axes: tuple[int, ...]) -> list[Any]:
    return [kind.any(axis, keepdims=True) for kind in (block == 0, abs(block) > 0) for axis in axes]


def _counts(block: Any) -> list[Any]:
    return [(block == 0).sum(), (block == 1).sum(), ((abs(block) > 0) & (block != 1)).sum()]
