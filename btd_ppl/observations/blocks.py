"""Where to cut an array that is large or on disk, so that its blocks are cheap to read."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from btd_ppl.core import tuning


@dataclass(frozen=True, eq=False)
class Selection:
    """An array with some rows of each axis after the first left out, read on demand."""

    array: Any
    rows: Sequence[np.ndarray]

    @property
    def shape(self) -> tuple[int, ...]:
        return (self.array.shape[0], *map(len, self.rows))

    @property
    def dtype(self) -> np.dtype:
        return self.array.dtype

    def __getitem__(self, spans: tuple[slice, ...]) -> np.ndarray:
        picked = [rows[span] for rows, span in zip(self.rows, spans[1:] + (slice(None),) * len(self.rows))]
        box = np.asarray(self.array[spans[0], *(slice(rows[0], rows[-1] + 1) for rows in picked)])
        return box[:, *np.ix_(*(rows - rows[0] for rows in picked))]


def spans(array: Any, axis: int) -> Iterator[slice]:
    length = array.shape[axis]
    entries = tuning.MEMORY_BLOCK if isinstance(array, np.ndarray) else tuning.DISK_BLOCK
    chunk = _chunks(array)[axis] if _slab(array, axis) <= tuning.LARGEST_SLAB else 1
    step = max(1, entries * length // math.prod(array.shape) // chunk) * chunk
    return (slice(start, min(start + step, length)) for start in range(0, length, step))


def cheapest_axis(array: Any, preferred: Sequence[int]) -> int:
    """The axis along which to read blocks: a preferred one, unless the storage makes its blocks huge."""
    affordable = [axis for axis in preferred if _slab(array, axis) <= tuning.LARGEST_SLAB]
    if not affordable:
        return min(range(len(array.shape)), key=lambda axis: _slab(array, axis))
    strides = array.strides if isinstance(array, np.ndarray) else range(len(array.shape), 0, -1)
    return max(affordable, key=lambda axis: abs(strides[axis]))


def _slab(array: Any, axis: int) -> int:
    """The entries in the thinnest block of whole chunks."""
    return math.prod(array.shape) // array.shape[axis] * _chunks(array)[axis]


def _chunks(array: Any) -> tuple[int, ...]:
    """The stored chunk's shape, which HDF5 and Zarr must read whole."""
    encoding = getattr(array, "encoding", {})
    chunks = getattr(array, "chunks", None) or encoding.get("chunksizes") or encoding.get("chunks")
    if not chunks or len(chunks) != len(array.shape):
        return (1,) * len(array.shape)
    return tuple(min(int(np.max(chunk)), size) for chunk, size in zip(chunks, array.shape))


def sample_grid(shape: tuple[int, ...]) -> tuple[slice, slice]:
    """Every so many rows and columns of a three-way array, whose fibres are an ample sample."""
    I, J, K = shape
    thinning = max(1.0, I * J / max(tuning.SAMPLE_ENTRIES // K, tuning.FEWEST_FIBRES))
    step = max(1, min(round(math.sqrt(thinning * I / J)), int(thinning)))
    return slice(None, None, step), slice(None, None, max(1, round(thinning / step)))
