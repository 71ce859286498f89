"""The passes that BTD makes over a three-way store. Their results are small host arrays."""

from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from btd_ppl.core import tuning
from btd_ppl.core.threads import all_blas_threads
from btd_ppl.observations.store import Kernel, Store


@dataclass(frozen=True, eq=False)
class Tensor:
    """Y = store / scale, of shape I x J x K. The scale is applied to the small arrays, so no block is copied for it."""

    store: Store
    scale: float = 1.0

    @cached_property
    def shape(self) -> tuple[int, ...]:
        return self.store.shape

    @property
    def has_whole_fibres(self) -> bool:
        """Whether each block spans the vector mode, as `gram` needs."""
        return self._axis != 2

    @property
    def array(self) -> Any:
        """Y itself, for a tensor that `like` made."""
        return self.store.array

    def like(self, array: Any) -> Self:
        return type(self)(self.store.holding(array))

    def project(self, vectors: np.ndarray) -> np.ndarray:
        """Z[r, i, j] = sum_k Y[i, j, k] conj(vectors[k, r])."""
        return np.ascontiguousarray(self._pass(_project, "kR->Rij", vectors.conj() / self.scale))

    def contract(self, maps: np.ndarray) -> np.ndarray:
        """M[k, r] = sum_ij Y[i, j, k] conj(maps[r, i, j])."""
        return self._pass(_contract, "Rij->Rk", maps.conj()).T / self.scale

    def gram(self) -> np.ndarray:
        """G[k, l] = sum_ij Y[i, j, k] conj(Y[i, j, l])."""
        return replace(self, store=self.store.regrouped(0))._pass(_gram, "->") / self.scale**2

    def gram_times(self, vectors: np.ndarray) -> np.ndarray:
        """`gram() @ vectors`, which reads each block once where blocks hold whole fibres."""
        if not self.has_whole_fibres:
            return self.contract(self.project(vectors))
        return self._pass(_gram_times, "kR->Rk", vectors.conj()).T / self.scale**2

    def slice_energy(self) -> np.ndarray:
        return self._pass(_slice_energy, "->k") / self.scale**2

    @cached_property
    def sample(self) -> np.ndarray:
        return self.store.sample / self.scale

    def outer(self, maps: np.ndarray, vectors: np.ndarray) -> Any:
        """`outer`, placed where the data is."""
        with self._threads():
            return self.store.produce(outer, "Rij,kR->ijk", maps, vectors)

    def _pass(self, kernel: Kernel, signature: str, *operands: np.ndarray) -> np.ndarray:
        with self._threads():
            return self.store.total(kernel, signature, *operands, axis=self._axis)[0]

    @cached_property
    def _axis(self) -> int | None:
        """None where BLAS can take the whole array as a matrix of fibres."""
        store = self.store
        return None if store.is_resident and store.order[2] != 1 else store.cheapest_axis((0, 1))

    def _threads(self) -> AbstractContextManager[None]:
        return all_blas_threads() if self.store.size > tuning.SMALL_TENSOR else nullcontext()


def outer(maps: Any, vectors: Any) -> Any:
    """X[i, j, k] = sum_r maps[r, i, j] vectors[k, r]."""
    return maps.__array_namespace__().tensordot(maps, vectors, (0, 1))


def _project(block: Any, vectors: Any) -> list[Any]:
    i, j = _pixel_axes(block)
    maps = block.__array_namespace__().tensordot(vectors, block.transpose(i, j, 2), (0, 2))
    return [maps.transpose(0, i + 1, j + 1)]


def _contract(block: Any, maps: Any) -> list[Any]:
    i, j = _pixel_axes(block)
    return [block.__array_namespace__().tensordot(maps, block, ((i + 1, j + 1), (i, j)))]


def _gram(block: Any) -> list[Any]:
    return _contract(block.conj(), block.transpose(2, 0, 1))


def _gram_times(block: Any, conjugate_vectors: Any) -> list[Any]:
    return _contract(block, _project(block, conjugate_vectors)[0].conj())


def _slice_energy(block: Any) -> list[Any]:
    return [block.__array_namespace__().einsum("ijk,ijk->k", block, block.conj()).real]


def _pixel_axes(block: Any) -> tuple[int, int]:
    """In the order that merges them without a copy: MATLAB's arrays have the first axis fastest."""
    strides = getattr(block, "strides", (1, 0))
    return (0, 1) if abs(strides[0]) >= abs(strides[1]) else (1, 0)
