"""Passes over a three-way array, wherever it lives: in memory, on disk or on JAX devices."""

import math
from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from functools import cached_property
from importlib import import_module
from typing import Any, Literal

import numpy as np

from btd_ppl.core.threads import all_blas_threads
from btd_ppl.observations.blocks import blocks, cheapest_axis
from btd_ppl.observations.intake import on_device, working_dtype

SMALL_ENTRIES = 1 << 20  # below this, a copy is free and a second BLAS thread is not


@dataclass(frozen=True, eq=False)
class Tensor:
    """`array / scale` seen as I x J x K, with `vector_mode` last. Results are small host arrays."""

    array: Any
    vector_mode: int = 2
    scale: float = 1.0

    @classmethod
    def of(cls, array: Any, vector_mode: int) -> "Tensor":
        if on_device(array):
            return cls(_kernels().placed(array, vector_mode))
        tensor = cls(array, vector_mode)
        usable = tensor._is_one_block and tensor._layout == "C" and vector_mode == 2
        return tensor if usable or tensor.size > SMALL_ENTRIES else cls(tensor.load())

    @cached_property
    def order(self) -> tuple[int, ...]:
        return (*(axis for axis in range(3) if axis != self.vector_mode), self.vector_mode)

    @cached_property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.array.shape[axis] for axis in self.order)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def dtype(self) -> type:
        return working_dtype(self.array)

    @property
    def has_whole_fibres(self) -> bool:
        """Whether each block spans the vector mode, as `gram` needs."""
        return on_device(self.array) or self._is_one_block or self._block_axis != self.vector_mode

    def divided(self, factor: float) -> "Tensor":
        return replace(self, scale=self.scale * factor)

    def project(self, vectors: np.ndarray) -> np.ndarray:
        """Z[r, i, j] = sum_k Y[i, j, k] conj(vectors[k, r])."""
        R, operand = vectors.shape[1], vectors.conj() / self.scale
        if on_device(self.array):
            return _kernels().project(self.array, operand)
        with self._threads():
            if self._is_one_block:
                return np.ascontiguousarray(
                    (operand.T @ self._unfolded.T).reshape(R, *self.shape[:2], order=self._layout)
                )
            result = np.zeros((R, *self.shape[:2]), np.result_type(self.dtype, operand))
            for (i, j, k), block in self._blocks():
                part = result[:, i, j]
                part += (operand[k].T @ block.T).reshape(part.shape, order=self._layout)
        return result

    def contract(self, maps: np.ndarray) -> np.ndarray:
        """M[k, r] = sum_ij Y[i, j, k] conj(maps[r, i, j])."""
        R, operand = len(maps), maps.conj()
        if on_device(self.array):
            return _kernels().contract(self.array, operand) / self.scale
        result = np.zeros((self.shape[2], R), np.result_type(self.dtype, operand))
        with self._threads():
            for (i, j, k), block in self._blocks():
                result[k] += (operand[:, i, j].reshape(R, len(block), order=self._layout) @ block).T
        return result / self.scale

    def gram(self) -> np.ndarray:
        """G[k, l] = sum_ij Y[i, j, k] conj(Y[i, j, l])."""
        if on_device(self.array):
            return _kernels().gram(self.array) / self.scale**2
        with self._threads():
            return sum(block.T @ block.conj() for _, block in self._blocks()) / self.scale**2  # type: ignore[return-value]

    def gram_times(self, vectors: np.ndarray) -> np.ndarray:
        """`gram() @ vectors`, which reads each block once where blocks hold whole fibres."""
        if on_device(self.array) or self._block_axis == self.vector_mode:
            return self.contract(self.project(vectors))
        with self._threads():
            products = ((vectors.T @ block.conj().T) @ block for _, block in self._blocks())
            return sum(products).T / self.scale**2  # type: ignore[union-attr]

    def slice_energy(self) -> np.ndarray:
        if on_device(self.array):
            return _kernels().slice_energy(self.array) / self.scale**2
        result = np.zeros(self.shape[2])
        for (_, _, k), block in self._blocks():
            result[k] += np.einsum("nk,nk->k", block, block.conj()).real
        return result / self.scale**2

    def survey(self) -> tuple[float, int]:
        """The largest magnitude, which is infinite if any entry is, and the number of NaNs."""
        if on_device(self.array):
            return _kernels().survey(self.array)
        parts = [
            (np.fmax.reduce(np.abs(block), axis=None, initial=0), np.isnan(block).sum())
            for _, block in self._blocks()
        ]
        return float(max(part[0] for part in parts)), int(sum(part[1] for part in parts))

    def grid(self, step_i: int, step_j: int) -> np.ndarray:
        """The fibres at every `step_i`-th row and `step_j`-th column."""
        if on_device(self.array):
            return _kernels().grid(self.array, step_i, step_j) / self.scale
        steps = dict(zip(self.order, (step_i, step_j, 1)))
        sample = self.array[tuple(slice(None, None, steps[axis]) for axis in range(3))]
        return np.asarray(sample, self.dtype).transpose(self.order) / self.scale

    def load(self) -> Any:
        """A whole, scaled copy in double precision: on its devices if it is there, or else in memory."""
        if on_device(self.array):
            return self.array.astype(self.dtype) / self.scale
        result: np.ndarray = np.empty(self.shape, self.dtype)
        for index, block in self._blocks():
            np.divide(block.reshape(result[index].shape, order=self._layout), self.scale, out=result[index])
        return result

    def outer(self, maps: np.ndarray, vectors: np.ndarray) -> Any:
        """sum_r maps[r] o vectors[:, r], placed as `load` places the data."""
        if on_device(self.array):
            return _kernels().outer(self.array, maps, vectors)
        with self._threads():
            return outer(maps, vectors)

    def _blocks(self) -> Iterator[tuple[tuple[slice, ...], np.ndarray]]:
        """Each block's place in (i, j, k), and its entries with one fibre a row."""
        if self._is_one_block:
            yield (slice(None),) * 3, self._unfolded
            return
        for span, block in blocks(self.array, self._block_axis):
            index = tuple(span if axis == self._block_axis else slice(None) for axis in self.order)
            yield (
                index,
                block.transpose(self.order).reshape(-1, block.shape[self.vector_mode], order=self._layout),
            )

    @cached_property
    def _is_one_block(self) -> bool:
        array = self.array
        usable = isinstance(array, np.ndarray) and array.dtype == self.dtype and array.flags.aligned
        return usable and array.flags.forc and self.vector_mode != 1

    @property
    def _unfolded(self) -> np.ndarray:
        return np.asarray(self.array).transpose(self.order).reshape(-1, self.shape[2], order=self._layout)

    @cached_property
    def _layout(self) -> Literal["C", "F"]:
        """The order of the fibres that needs no copy: MATLAB's arrays have the first axis fastest."""
        strides = self.array.strides if isinstance(self.array, np.ndarray) else (3, 2, 1)
        return "C" if abs(strides[self.order[0]]) >= abs(strides[self.order[1]]) else "F"

    @cached_property
    def _block_axis(self) -> int:
        return cheapest_axis(self.array, self.order[:2])

    def _threads(self) -> AbstractContextManager[None]:
        return all_blas_threads() if self.size > SMALL_ENTRIES else nullcontext()


def outer(maps: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    """X[i, j, k] = sum_r maps[r, i, j] vectors[k, r], on the host."""
    R, I, J = maps.shape
    return (maps.reshape(R, I * J).T @ vectors.T).reshape(I, J, len(vectors))


def double_precision(array: Any) -> AbstractContextManager[Any]:
    """A context in which arithmetic on the array keeps 64 bits."""
    return _kernels().jax.enable_x64(True) if on_device(array) else nullcontext()


def _kernels() -> Any:
    return import_module("btd_ppl.observations.kernels")  # it imports JAX, so only on demand
