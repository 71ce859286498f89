"""The first look at stacked samples: which slices vary, and their mean and scale."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from btd_ppl.core import tuning
from btd_ppl.core.memory import require_memory
from btd_ppl.observations.samples import Samples
from btd_ppl.observations.samples_gaps import GappySamples, gappy_samples
from btd_ppl.observations.samples_levels import Levels
from btd_ppl.observations.samples_padding import may_be_padded, without_padding
from btd_ppl.observations.samples_products import multiply
from btd_ppl.observations.store import Store, is_safe, letter

Rows = tuple[np.ndarray, ...]


def require_readable(store: Store) -> None:
    """With room for their mean."""
    store.require_readable()
    if store.shape[0] > 1:
        n_bytes = 24 * math.prod(store.shape[1:])
        require_memory(n_bytes, f"the mean of samples of shape {store.shape[1:]}", "crop or bin them")


def observe_samples(store: Store, center: bool) -> Samples | GappySamples:
    """Centred and of unit variance, with any padding as gaps. Ordinary data takes a single pass."""
    mean, energy, has_zeros = _spread(store, center)
    padded_axes: tuple[int, ...] = ()
    if energy and (has_zeros or not math.isfinite(energy)):
        store, padded_axes = without_padding(store)
    if padded_axes or not is_safe(energy):
        store, has_gaps = store.survey("samples")
        if has_gaps:
            return replace(gappy_samples(store, center), padded_axes=padded_axes)
        mean, energy, _ = _spread(store, center)
        mean = mean * store.scale if center else mean
    count, *shape = store.shape
    entries, levels = (count - center) * math.prod(shape), Levels.even(shape)
    scale = float(store.scale * math.sqrt(energy / entries) or max(mean.max(), -mean.min()) or 1)
    standard = replace(store, mean=mean[None] if center else None, scale=scale).cached(tuning.MEMORY_BLOCK)
    return Samples(standard, mean, scale, tuple(shape), count - center, entries if energy else 0, levels)


def varying_rows(store: Store, center: bool) -> Rows:
    """Each mode's rows, less those whose slice is never seen, the same in every sample or, if uncentred, zero.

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
        if center and varies[0].any():  # an entry seen once is not known to be constant
            varies = [found | part for found, part in zip(varies, _by_row(entry_counts(store) == 1))]
    return tuple(np.flatnonzero(found | ~varies[0].any()) for found in varies)


def entry_counts(store: Store) -> np.ndarray:
    """How many samples have each entry."""
    axes = "".join(map(letter, range(1, len(store.shape))))
    return store.total(_counts, f"->{axes}", axis=int(store.is_shallow))[0]


def first_values(store: Store) -> np.ndarray:
    """A sample with a value for every entry that has one in any sample."""
    found = np.full(store.shape[1:], np.nan)
    for _, (peak,) in store.each(_peak, "->"):
        if not np.isnan(found := np.fmax(found, peak)).any():
            break
    return found


def is_in_memory(store: Store) -> bool:
    return isinstance(store.array, np.ndarray) and not isinstance(store.array, np.memmap)


def fingerprint(store: Store) -> tuple[float, float]:
    """A weighted sum of the entries, which nearly any change moves, and the most that rounding could move it."""
    weights = [2 + np.sin(np.arange(size) * (1.0 + axis)) for axis, size in enumerate(store.shape)]
    axis, total, size = 1 if store.is_shallow else store.cheapest_axis(), 0.0, 0.0
    for span, block in store.blocks(axis):
        first, *rest = (w[span if d == axis else slice(None), None] / len(w) for d, w in enumerate(weights))
        if np.isnan(sums := multiply(block, rest).ravel()).any():
            sums = multiply(np.nan_to_num(block), rest).ravel()
        total, size = total + sums @ first[:, 0], size + abs(sums) @ first[:, 0]
    return float(total), 1e-12 * float(size)


def _spread(store: Store, center: bool) -> tuple[np.ndarray, float, bool]:
    """The mean; the squared deviations from it, pooled over blocks by Chan's formula; and a hint of padding."""
    shape = store.shape[1:]
    axis = 1 + int(np.argmax(shape)) if store.is_shallow else 0
    mean, energy = np.zeros(shape) if center else np.broadcast_to(0.0, shape), 0.0
    has_zeros = False
    with np.errstate(invalid="ignore", over="ignore"):
        for span, (squares, zeros, *centre) in store.each(_deviations, "->", axis=axis, center=center):
            energy, has_zeros = energy + float(squares), has_zeros or bool(zeros)
            if center and axis:
                mean[(slice(None),) * (axis - 1) + (span,)] = centre[0]
            elif center:
                shift, share = centre[0] - mean, 1 - span.start / span.stop
                mean += shift * share
                energy += float(np.vdot(shift, shift)) * span.start * share if span.start else 0
            if not math.isfinite(energy):
                break
    return mean, energy, has_zeros


def _deviations(block: Any, center: bool) -> list[Any]:
    centre, zeros = [], may_be_padded(block)
    if center:
        first = block[0]
        block = block - first  # so that identical samples leave exact zeros
        shift = block.mean(0)
        block -= shift
        centre = [first + shift]
    return [block.__array_namespace__().tensordot(block, block, block.ndim), zeros, *centre]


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
