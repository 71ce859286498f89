"""Find a sensor's faults before the fit, which would spend terms on them. Bands or channels are the last axis."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from scipy.special import pdtrc

from btd_ppl.core import tuning
from btd_ppl.observations.store import Store


def no_data(store: Store) -> np.ndarray:
    """Entries that hold a value such as -9999, in any units: their channel's extreme, and far from all the rest."""
    found = np.zeros(store.shape, bool)
    for _ in range(tuning.SCREENING_ROUNDS):
        rest = without(store, found)
        fills = _far_extremes(rest)
        if np.isnan(fills).all():
            break
        for span, block in rest.blocks():
            found[span] |= (block == fills[0]) | (block == fills[1])
    return found


def scene_faults(store: Store) -> np.ndarray:
    """The entries of a cube that are no measurement: padding with zeros, no-data values and lone spikes."""
    faults = np.zeros(store.shape, bool)
    for find in (_filled_fibres, no_data, _filled_fibres, _lone_spikes):
        faults |= find(without(store, faults))
    return faults


def without(store: Store, gaps: np.ndarray) -> Store:
    return replace(store, dead=(gaps,)) if gaps.any() else store


def _fibres(store: Store) -> Iterator[np.ndarray]:
    return (block.reshape(-1, block.shape[-1]) for _, block in store.blocks())


def _bounds(parts: Iterator[np.ndarray]) -> np.ndarray:
    """The least and the greatest value of each column, (2, columns)."""
    ends = np.array([(np.fmin.reduce(part), np.fmax.reduce(part)) for part in parts])
    return np.array([np.fmin.reduce(ends[:, 0]), np.fmax.reduce(ends[:, 1])])


def _far_extremes(store: Store) -> np.ndarray:
    """Each channel's least and greatest value where that is a fill, and otherwise NaN."""
    ends = _bounds(_fibres(store))
    inner, counts = [], np.zeros((4, ends.shape[1]))
    for part in _fibres(store):
        inside = (ends[0] < part) & (part < ends[1])
        inner.append(_bounds(iter([np.where(inside, part, np.nan)])))
        kinds = part == ends[0], part == ends[1], inside, inside[1:] & (part[1:] == part[:-1])
        counts += [np.count_nonzero(kind, axis=0) for kind in kinds]
    rest, (held, (others,), (repeats,)) = _bounds(iter(inner)), np.split(counts, [2, 3])
    gaps, width = abs(ends - rest), rest[1] - rest[0]
    far = np.isfinite(ends) & (gaps > tuning.SPIKE_HEIGHT * width)
    negative = (
        (ends[0] < 0) & (rest[0] > 0) & (held[0] >= tuning.FEWEST_PIXELS)
    )  # and may lie nearer, as -1 does
    far[0] |= negative & (gaps[0] > (1 - tuning.MOSTLY) * width)
    # A signal of few levels has far extremes too: its other values repeat, or it swings between the two.
    levels = (2 * repeats >= others) | (far.all(0) & (held.sum(0) >= others / 2))
    return np.where(far & ~levels, ends, np.nan)


def _filled_fibres(store: Store) -> np.ndarray:
    """Pixels and bands that hold one value, which is zero, negative or out of range, and pixels below all others."""
    floor, ceiling = _bounds(_fibres(store))
    pixels = [(_bounds(iter([part.T])), ~(part > floor).any(1)) for part in _fibres(store)]
    low, high = np.hstack([bounds for bounds, _ in pixels])
    lowest = np.hstack([below for _, below in pixels]) & (high < 0)
    return (_is_fill(low, high) | lowest).reshape(*store.shape[:2], 1) | _is_fill(floor, ceiling)


def _is_fill(low: np.ndarray, high: np.ndarray) -> np.ndarray:
    varies = low < high
    if not varies.any():
        return (low == 0) & (high == 0)
    outside = (low == 0) | (low < max(low[varies].min(), 0)) | (low >= high[varies].max())
    return (low == high) & np.isfinite(low) & outside


def _lone_spikes(store: Store) -> np.ndarray:
    """Spikes, but for those that recur in one band all over the scene, as the line of a particle does."""
    spikes, positive = np.zeros((2, *store.shape), bool)
    for span, block in store.blocks():
        measured = np.isfinite(block) & (block != 0)
        if measured.any():
            steps = abs(np.diff(values := block[measured], prepend=0))
            bright, noise = np.quantile(abs(values), tuning.MOSTLY), np.median(steps)
            height = max(tuning.SPIKE_HEIGHT * bright, tuning.SPIKE_OVER_NOISE * noise)
            spikes[span] = _spikes(block, height) & measured
            positive[span] = spikes[span] & (block > 0)
    places = np.minimum(
        positive.any(0).sum(0), positive.any(1).sum(0)
    )  # a bad detector keeps to one row or column
    usual = np.minimum(places, np.median(places) + 1).mean()
    lines = (places >= tuning.FEWEST_PIXELS) & (pdtrc(places - 1, usual) < tuning.FALSE_LINE)
    return spikes & ~(positive & lines)


def _spikes(block: np.ndarray, height: float) -> np.ndarray:
    """Entries that differ by more than `height` from most of their neighbours, in the next bands and pixels."""
    spikes = np.zeros(block.shape, bool)
    for _ in range(tuning.SCREENING_ROUNDS):
        rest = np.where(spikes | np.isinf(block), np.nan, block)
        votes = np.zeros(block.shape, np.int8)
        for axis in (1, 2):
            steps = abs(np.diff(np.moveaxis(rest, axis, 0), axis=0, prepend=np.nan, append=np.nan))
            far = (steps > height).astype(np.int8) - (steps <= height)
            votes += np.moveaxis(far[:-1] + far[1:], 0, axis)
        if votes.max() < 2:
            break
        spikes |= votes >= 2
    return spikes
