"""Run a kernel over stacked samples, centred and scaled block by block, wherever they are stored."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

from btd_ppl.core.threads import all_blas_threads
from btd_ppl.observations.blocks import MEMORY_BLOCK_ENTRIES, blocks
from btd_ppl.observations.intake import on_device
from btd_ppl.observations.samples_products import Matrices, multiply, projections, scatters

Kernel = Callable[..., list]
FEW_SAMPLES = 32
THREADED_LENGTH = 256  # products along shorter modes are too small to share between threads


@dataclass(frozen=True, eq=False)
class Source:
    """Y = (array - mean) / scale, or `array` itself once `standardised`."""

    array: Any
    mean: np.ndarray
    scale: float
    standardised: bool

    def blocks(self, axis: int = 0) -> Iterator[tuple[slice, np.ndarray]]:
        for span, block in blocks(self.array, axis):
            if not self.standardised:
                mean = self.mean[(slice(None),) * (axis - 1) + (span,)] if axis else self.mean
                block = np.subtract(block, mean, order="C")
                block *= 1 / self.scale
            yield span, block

    def project(self, matrices: Sequence[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
        """Y contracted on every mode, and each sample's sum of squares."""
        count = self.array.shape[0]
        cores, squares = np.empty((count, *(matrix.shape[1] for matrix in matrices))), np.empty(count)
        for span, (core, square) in self.each(projections, (), matrices):
            cores[span], squares[span] = core[:, *corner(matrices)], square
        return cores, squares

    def total(
        self, kernel: Kernel, modes: tuple[int, ...], *operands: Any, axis: int = 0
    ) -> list[np.ndarray]:
        """The kernel's results, summed over blocks."""
        if axis == 0 and self.needs_slabs(operands[0]):
            return [part for mode in modes or (None,) for part in self._by_slabs(kernel, mode, *operands)]
        parts = (part for _, part in self.each(kernel, modes, *operands, axis=axis))
        totals = next(parts)
        for part in parts:
            for total, addend in zip(totals, part):
                total += addend
        return totals

    def each(
        self, kernel: Kernel, modes: tuple[int, ...], matrices: Matrices, *operands: Any, axis: int = 0
    ) -> Iterator[tuple[slice, list[np.ndarray]]]:
        """The kernel's results for each block. On a device, axes that ranks set come back zero-padded."""
        if on_device(self.array):
            from btd_ppl.observations.device import padded, reduce

            matrices = [None if each is None else padded(each, 1)[:, : len(each)] for each in matrices]
            is_gram = axis or (kernel is scatters and self.array.shape[0] >= self.array.sharding.num_devices)
            mean = (
                self.mean if self.mean.any() else 0.0
            )  # one sample's size is not small if there is only one
            centring = _centring(kernel, modes, _along(self.array, axis) if is_gram else None)
            yield slice(None), reduce(centring, self.array, mean, self.scale, matrices, *operands)
        elif self.standardised and self.array.size <= MEMORY_BLOCK_ENTRIES:
            yield slice(None), kernel(self.array, modes, matrices, *operands)
        else:
            with all_blas_threads() if max(self.array.shape[1:]) >= THREADED_LENGTH else nullcontext():
                for span, block in self.blocks(axis):
                    yield span, kernel(block, modes, matrices, *operands)

    def padded(self, weights: np.ndarray) -> np.ndarray:
        """An array over the core's entries, padded as `each` pads the matrices."""
        if on_device(self.array):
            from btd_ppl.observations.device import padded

            for mode, size in enumerate(self.array.shape[1:]):
                weights = padded(weights, mode)[(slice(None),) * mode + (slice(size),)]
        return weights

    def needs_slabs(self, matrices: Matrices) -> bool:
        """Whether to read across the samples. That saves nothing once the contraction is about their size."""
        kept = [matrix.shape[1] / len(matrix) for matrix in matrices if matrix is not None]
        if on_device(self.array):  # too few samples to share out
            return len(matrices) > 1 and not kept and self.array.shape[0] < self.array.sharding.num_devices
        return (
            len(matrices) > 1 and has_few_large_samples(self.array) and (not kept or math.prod(kept) < 1 / 8)
        )

    def contracted(self, matrices: Matrices, skip: int | None = None) -> np.ndarray:
        """Y contracted on every mode but `skip`, read in slabs across the samples."""
        axis = self._slab_axis(skip)
        matrix, rest = (
            matrices[axis - 1],
            [None if d + 1 == axis else each for d, each in enumerate(matrices)],
        )
        parts, total = [], np.zeros(())
        for span, slab in self.blocks(axis):
            part = multiply(slab, rest, skip)
            if matrix is None:
                parts.append(part)
            else:
                total = total + multiply(part, [None] * (axis - 1) + [matrix[span]])
        return np.concatenate(parts, axis) if parts else total

    def _by_slabs(self, kernel: Kernel, mode: int | None, matrices: Matrices, *operands: Any) -> list:
        modes = () if mode is None else (mode,)
        if all(matrix is None for matrix in matrices):  # nothing is contracted, so slabs add up
            return self.total(kernel, modes, matrices, *operands, axis=self._slab_axis(mode))
        left = [matrix if d == mode else None for d, matrix in enumerate(matrices)]
        return kernel(self.contracted(matrices, mode), modes, left, *operands)

    def _slab_axis(self, whole: int | None) -> int:
        """The first that is long enough to cut, since its slabs are the most contiguous."""
        shape = self.array.shape
        others = (axis for axis in range(1, len(shape)) if axis - 1 != whole)
        return max(others, key=lambda axis: min(shape[axis], FEW_SAMPLES))


def has_few_large_samples(array: Any) -> bool:
    """Then a block of whole samples would be a good part of the data."""
    count, *shape = array.shape
    return count < FEW_SAMPLES and math.prod(shape) > MEMORY_BLOCK_ENTRIES and not on_device(array)


def corner(matrices: Sequence[np.ndarray]) -> tuple[slice, ...]:
    """The index that removes a device's padding."""
    return tuple(slice(matrix.shape[1]) for matrix in matrices)


@cache
def _centring(kernel: Kernel, modes: tuple[int, ...], sharding: Any) -> Kernel:
    def centred(array: Any, mean: Any, scale: float, *operands: Any) -> list:
        from jax.lax import with_sharding_constraint

        y = (array - mean) / scale
        return kernel(y if sharding is None else with_sharding_constraint(y, sharding), modes, *operands)

    return centred


def _along(array: Any, axis: int) -> Any:
    """Shards along the axis that a Gram product sums over. Devices then swap parts, and none gets the whole."""
    from jax.sharding import NamedSharding, PartitionSpec

    if not isinstance(array.sharding, NamedSharding):
        return None
    mesh = array.sharding.mesh
    return NamedSharding(mesh, PartitionSpec(*[None] * axis, mesh.axis_names))
