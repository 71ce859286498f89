"""The data wherever it lives, with its mask. A pass over it is a kernel, written once for NumPy and JAX arrays.

A kernel takes a block of the data and small operands, and returns a list of small arrays. Its signature names their
axes, as in "kR->Rij": i, j, k, ... are the data's, along which blocks are cut; capitals are ranks, which devices pad
to a few widths; any other axis is left alone.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from functools import cache, cached_property
from itertools import zip_longest
from typing import Any, ClassVar, Self

import numpy as np

from btd_ppl.core import tuning
from btd_ppl.core.memory import require_memory
from btd_ppl.observations.blocks import Selection, cheapest_axis, sample_grid, spans

Kernel = Callable[..., Sequence[Any]]
Index = tuple[slice, ...]


@dataclass(frozen=True, eq=False)
class Store:
    """Y = (array - mean) / scale, in double precision, with its axes in `order` and NaN wherever a `dead` mask is set.

    The mean and the masks have Y's axes, of length one where they do not vary. `array` is in memory or on disk.
    """

    array: Any
    order: tuple[int, ...]
    mean: np.ndarray | None = None
    scale: float = 1.0
    dead: tuple[np.ndarray, ...] = ()

    on_host: ClassVar = True
    devices: ClassVar[Any] = 1

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.array.shape[axis] for axis in self.order)

    @property
    def size(self) -> int:
        return math.prod(self.array.shape)

    @property
    def dtype(self) -> type:
        return working_dtype(self.array)

    @property
    def is_resident(self) -> bool:
        """Whether `array` is Y itself, in one piece of memory."""
        array, plain = self.array, self.mean is None and self.scale == 1 and not self.dead
        usable = isinstance(array, np.ndarray) and array.dtype == self.dtype and array.flags.aligned
        return plain and usable and array.flags.forc

    @property
    def is_shallow(self) -> bool:
        """Whether the first axis is too short to share the data out along, so that it must be cut across, in slabs."""
        return self.shape[0] < tuning.FEW_SAMPLES and self.size > tuning.MEMORY_BLOCK * self.shape[0]

    @cached_property
    def sample(self) -> np.ndarray:
        return self.part(sample_grid(self.shape))

    def require_readable(self) -> None:
        """Refuse at once what could never be fitted, such as a file that declares a vast array and holds none of it."""
        if self.size > tuning.MOST_ENTRIES:
            raise ValueError(
                f"data of shape {self.array.shape} has {self.size:.3g} entries, and a fit reads each several times; "
                f"the limit is {tuning.MOST_ENTRIES:.0e}, so fit a part of it"
            )

    def holding(self, array: Any) -> Self:
        """A store of an array that was computed from this one's, and so lives where it does."""
        return type(self)(array, tuple(range(array.ndim)))

    def cached(self, most: int) -> Self:
        """In memory and in order, if there are at most so many entries."""
        ready = self.is_resident and self.array.transpose(self.order).flags.c_contiguous
        return self if ready or self.size > most else self.holding(self.load())

    def selected(self, rows: Sequence[np.ndarray]) -> Self:
        """With only these rows of each axis after the first, before any mean or mask is set."""
        return replace(self, array=Selection(self.array, rows))

    def part(self, index: Index = ()) -> np.ndarray:
        """Y[index] on the host. It may be a view: do not write to it."""
        picks = dict(zip(self.order, index))
        raw = self.array[tuple(picks.get(axis, slice(None)) for axis in range(len(self.order)))]
        mean = None if self.mean is None else cut(self.mean, index)
        dead = [cut(mask, index) for mask in self.dead]
        return standardised(np.asarray(raw, self.dtype).transpose(self.order), mean, self.scale, dead)

    def blocks(self, axis: int = 0) -> Iterator[tuple[slice, np.ndarray]]:
        for span in spans(self.array, self.order[axis]):
            yield span, self.part((slice(None),) * axis + (span,))

    def cheapest_axis(self, preferred: Sequence[int] | None = None) -> int:
        axes = self.order if preferred is None else [self.order[axis] for axis in preferred]
        return self.order.index(cheapest_axis(self.array, axes))

    def each(
        self, kernel: Kernel, signature: str, *operands: Any, axis: int = 0, **static: Any
    ) -> Iterator[tuple[slice, Sequence[np.ndarray]]]:
        """The kernel's results for each block along an axis. `static` are further, hashable arguments of it."""
        for span, block in self.blocks(axis):
            named = zip_longest(operands, parse(signature)[0], fillvalue="")
            parts = (x if x is None else x[_along(axes, axis, span)] for x, axes in named)  # type: ignore[index]
            yield span, kernel(block, *parts, **static)

    def total(
        self, kernel: Kernel, signature: str, *operands: Any, axis: int | None = 0, **static: Any
    ) -> Sequence[np.ndarray]:
        """The results for the whole: side by side where they have the axis, else summed. `None` makes one block."""
        if axis is None or self.size <= tuning.MEMORY_BLOCK:
            return kernel(self.part(), *operands, **static)
        totals: list[np.ndarray] = []
        for span, parts in self.each(kernel, signature, *operands, axis=axis, **static):
            for n, (part, axes) in enumerate(zip(parts, parse(signature)[1] + ("",) * len(parts))):
                if n == len(totals):
                    sizes = zip_longest(part.shape, axes)
                    shape = [self.shape[axis] if name == letter(axis) else size for size, name in sizes]
                    totals.append(np.zeros(shape, part.dtype))
                totals[n][_along(axes, axis, span)] += part
        return totals

    def regrouped(self, axis: int) -> Self:
        """For a kernel that pairs up entries along every axis but this one, and so needs them together."""
        return self

    def produce(self, kernel: Callable[..., Any], signature: str, *operands: Any) -> Any:
        """`kernel(*operands)`, which has the shape of `array` and is placed as it is."""
        return kernel(*operands)

    def load(self) -> Any:
        """A copy of Y, where this store computes."""
        whole: np.ndarray = np.empty(self.shape, self.dtype)
        axis = self.cheapest_axis()
        for span, block in self.blocks(axis):
            whole[(slice(None),) * axis + (span,)] = block
        return whole

    def masked(self, copies: int, purpose: str, way_forward: str) -> tuple[Any, Any]:
        """Y with zeros in its gaps, and which entries were seen, if there is room to work on so many copies."""
        if self.on_host:
            require_memory(copies * self.size * np.dtype(self.dtype).itemsize, purpose, way_forward)
        values = self.load()
        xp = values.__array_namespace__()
        seen = ~xp.isnan(values)
        return xp.where(seen, values, 0), seen

    def survey(self, argument: str) -> tuple[Self, bool]:
        """Y brought to a size whose squares are safe, by a power of two, and whether it has gaps."""
        parts = [part for _, part in self.each(_extremes, "->", axis=self.cheapest_axis())]
        largest, gaps = float(max(part[0] for part in parts)), sum(int(part[1]) for part in parts)
        if math.isinf(largest):
            raise ValueError(f"infinite values in {argument}; replace them with NaN to leave them out")
        if gaps == self.size:
            raise ValueError(f"every entry of {argument} is NaN or masked; at least one must be a number")
        return replace(self, scale=self.scale * 2.0 ** max(math.frexp(largest)[1] - 1, -1000)), gaps > 0

    def double_precision(self) -> AbstractContextManager[Any]:
        """A context in which arithmetic on what `load` gives keeps 64 bits."""
        return nullcontext()


def working_dtype(array: Any) -> type:
    return np.complex128 if array.dtype.kind == "c" else np.float64


def letter(axis: int) -> str:
    return chr(ord("i") + axis)


@cache
def parse(signature: str) -> tuple[tuple[str, ...], ...]:
    """The axes of each operand, and of each result."""
    return tuple(tuple(side.split(",")) if side else () for side in signature.split("->"))


def is_safe(energy: float) -> bool:
    """False for a sum of squares that met a NaN or an infinity, or came near overflow or underflow."""
    return 1e-200 < energy < 1e200


def standardised(block: Any, mean: Any, scale: Any, dead: Sequence[Any]) -> Any:
    if mean is not None:
        block = block - mean
        block *= 1 / scale
    elif not isinstance(scale, float) or scale != 1:  # on a device it is traced
        block = block * (1 / scale)
    for mask in dead:
        block = block.__array_namespace__().where(mask, np.nan, block)
    return block


def cut(array: np.ndarray, index: Index) -> np.ndarray:
    """array[index], for one that broadcasts to the data."""
    return array[tuple(span if size > 1 else slice(None) for span, size in zip(index, array.shape))]


def _along(axes: str, axis: int, span: slice) -> Index:
    return tuple(span if name == letter(axis) else slice(None) for name in axes)


def _extremes(block: Any) -> list[Any]:
    gaps = block != block
    return [block.__array_namespace__().where(gaps, 0, abs(block)).max(), gaps.sum()]
