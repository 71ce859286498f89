"""The first look at stacked samples: which slices vary, and their mean and scale."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from btd_ppl.core import tuning
from btd_ppl.observations.samples import Samples
from btd_ppl.observations.samples_gaps import GappySamples, gappy_samples
from btd_ppl.observations.store import Store, is_safe, letter

Rows = tuple[np.ndarray, ...]


def observe_samples(store: Store, center: bool) -> Samples | GappySamples:
    """Centred and of unit variance. Ordinary data takes a single pass."""
    mean, energy = _spread(store, center)
    if not is_safe(energy):
        store, has_gaps = store.survey("samples")
        if has_gaps:
            return gappy_samples(store, center)
        mean, energy = _spread(store, center)
        mean = mean * store.scale if center else mean
    count, *shape = store.shape
    entries = (count - center) * math.prod(shape)
    scale = float(store.scale * math.sqrt(energy / entries) or max(mean.max(), -mean.min()) or 1)
    standard = replace(store, mean=mean[None] if center else None, scale=scale).cached(tuning.MEMORY_BLOCK)
    return Samples(standard, mean, scale, tuple(shape), count - center, entries if energy else 0)


def varying_rows(store: Store, center: bool) -> Rows:
    """Each mode's rows, less those whose slice is the same in every sample or, if uncentred, zero.

    Padding or a dead channel has no noise, so a likelihood with one noise level would keep every other dimension
    to isolate it. The pass ends as soon as every row has varied, which is nearly always in its first block.
    """
    sizes, axis = store.shape[1:], int(store.is_shallow)
    axes = "".join(map(letter, range(1, len(store.shape))))
    varies = [np.zeros(size, bool) for size in sizes]
    reference = first_values(store) if center else None
    for span, parts in store.each(_differences, f"{axes}->", reference, axis=axis):
        for mode, part in enumerate(parts):
            varies[mode][span if mode + 1 == axis else slice(None)] |= part
        if all(found.all() for found in varies):
            break
    else:
        if center and varies[0].any():  # an entry seen once, or never, is not known to be constant
            rare = store.total(_counts, f"->{axes}", axis=axis)[0] < 2
            varies = [found | part for found, part in zip(varies, _by_row(rare))]
    return tuple(np.flatnonzero(found | ~varies[0].any()) for found in varies)


def first_values(store: Store) -> np.ndarray:
    """A sample with a value for every entry that has one in any sample."""
    found = np.full(store.shape[1:], np.nan)
    for _, (peak,) in store.each(_peak, "->"):
        if not np.isnan(found := np.fmax(found, peak)).any():
            break
    return found


def _spread(store: Store, center: bool) -> tuple[np.ndarray, float]:
    """The mean, and the sum of squared deviations from it, pooled over blocks by Chan's formula."""
    shape = store.shape[1:]
    axis = 1 + int(np.argmax(shape)) if store.is_shallow else 0
    mean, energy = np.zeros(shape) if center else np.broadcast_to(0.0, shape), 0.0
    with np.errstate(invalid="ignore", over="ignore"):
        for span, (squares, *centre) in store.each(_deviations, "->", axis=axis, center=center):
            energy += float(squares)
            if center and axis:
                mean[(slice(None),) * (axis - 1) + (span,)] = centre[0]
            elif center:
                shift, share = centre[0] - mean, 1 - span.start / span.stop
                mean += shift * share
                energy += float(np.vdot(shift, shift)) * span.start * share if span.start else 0
            if not math.isfinite(energy):
                break
    return mean, energy


def _deviations(block: Any, center: bool) -> list[Any]:
    centre = []
    if center:
        first = block[0]
        block = block - first  # so that identical samples leave exact zeros
        shift = block.mean(0)
        block -= shift
        centre = [first + shift]
    return [block.__array_namespace__().tensordot(block, block, block.ndim), *centre]


def _differences(block: Any, reference: Any) -> list[Any]:
    return _by_row(((block == block) & (block != (0 if reference is None else reference))).any(0))


def _counts(block: Any) -> list[Any]:
    return [(block == block).sum(0)]


def _peak(block: Any) -> list[Any]:
    xp = block.__array_namespace__()
    peak = xp.where(block == block, block, -np.inf).max(0)
    return [xp.where(peak > -np.inf, peak, np.nan)]


def _by_row(flags: Any) -> list[Any]:
    return [flags.any(tuple(d for d in range(flags.ndim) if d != mode)) for mode in range(flags.ndim)]
