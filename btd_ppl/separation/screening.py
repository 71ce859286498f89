"""Find a sensor's faults before the fit, which would spend terms on them."""

from typing import Any

import numpy as np

from btd_ppl.core import tuning
from btd_ppl.core.memory import require_memory
from btd_ppl.observations.intake import store_of


def screen(array: Any, vector_mode: int) -> tuple[Any, np.ndarray]:
    """The cube with NaN for its faults, copied only if it has any, and the pixels that hold a measurement.

    Scenes are often padded with zeros, which are no measurement.
    """
    rows, columns = (mode for mode in range(3) if mode != vector_mode)
    filled = _filled_pixels(array, rows, vector_mode)
    lit = np.zeros(filled.shape, bool)
    screened = array
    for span, block in store_of(array).blocks(rows):
        faults = np.broadcast_to(np.expand_dims(filled[span], vector_mode), block.shape)
        if filled[span].any():
            block = np.where(faults, np.nan, block)
        measured = np.isfinite(block) & (block != 0)
        lit[span] = measured.any(vector_mode)
        if measured.any():
            height = tuning.SPIKE_HEIGHT * np.quantile(abs(block[measured]), tuning.MOSTLY)
            faults = faults | _spikes(block, (columns, vector_mode), height) & measured
        if faults.any():
            if screened is array:
                require_memory(8.0 * np.prod(array.shape), "Masking the cube's faults", "unmix a crop")
                screened = np.array(array, float)
            screened[(slice(None),) * rows + (span,)][faults] = np.nan
    return screened, lit


def _filled_pixels(array: Any, rows: int, vector_mode: int) -> np.ndarray:
    """Pixels that hold a no-data value, such as -9999: the same in every band, and negative or out of range."""
    ranges = [
        (np.fmin.reduce(block, vector_mode), np.fmax.reduce(block, vector_mode))
        for _, block in store_of(array).blocks(rows)
    ]
    low, high = np.concatenate(ranges, axis=1)
    varies = low < high
    if not varies.any():
        return varies
    outside = (low < max(low[varies].min(), 0)) | (high >= high[varies].max())
    return (low == high) & outside & np.isfinite(low) & (low != 0)


def _spikes(block: np.ndarray, axes: tuple[int, int], height: float) -> np.ndarray:
    """Entries that differ by more than `height` from most of their neighbours, in the next bands and pixels."""
    spikes = np.zeros(block.shape, bool)
    for _ in range(3):  # masking a spike uncovers one beside it
        rest = np.where(spikes | np.isinf(block), np.nan, block)
        votes = np.zeros(block.shape, np.int8)
        for axis in axes:
            steps = abs(np.diff(np.moveaxis(rest, axis, 0), axis=0, prepend=np.nan, append=np.nan))
            far = (steps > height).astype(np.int8) - (steps <= height)
            votes += np.moveaxis(far[:-1] + far[1:], 0, axis)
        if votes.max() < 2:
            break
        spikes |= votes >= 2
    return spikes
