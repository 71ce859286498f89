"""A covariance along each axis. Their Kronecker product is diagonal in the axes' eigenvectors, as PTA's signal is."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from btd_ppl.core import tuning
from btd_ppl.observations.samples_products import multiply


@dataclass(frozen=True, eq=False)
class AxisCovariance:
    """vectors diag(variances) vectors'. A long axis has no `vectors`: it is stationary, and they are the cosines."""

    variances: np.ndarray
    vectors: np.ndarray | None
    confidence: float = 0  # the degrees of freedom of its inverse-Wishart prior, beyond the axis's length

    @classmethod
    def first(cls, size: int, fibres: int) -> Self:
        """Stationary, with a spectrum halfway between white noise and a random walk."""
        spectrum, is_long = (
            1 / np.arange(1, size + 1),
            size > min(tuning.LONG_AXIS, tuning.ENTRIES_PER_FIBRE * fibres),
        )
        return cls(spectrum / spectrum.mean(), None if is_long else cosines(size), size)

    @property
    def loadings(self) -> np.ndarray:
        return (cosines(len(self.variances)) if self.vectors is None else self.vectors) * self.variances**0.5

    @property
    def diagonal(self) -> np.ndarray:
        if self.vectors is None:
            return np.full_like(self.variances, self.variances.mean())
        return self.vectors**2 @ self.variances

    @property
    def neighbour_correlation(self) -> float:
        size = len(self.variances)
        if self.vectors is None:
            alike = np.cos(np.pi * np.arange(size) / size)
        else:
            alike = np.vecdot(self.vectors[1:].T, self.vectors[:-1].T) * size / max(size - 1, 1)
        return float(np.clip(alike @ self.variances / self.variances.sum(), -1, 1))

    def inward(self, array: np.ndarray, axis: int) -> np.ndarray:
        """From entries to the eigenvectors' coefficients, along one axis of an array of any order."""
        from scipy.fft import dct

        return (
            dct(array, axis=axis, norm="ortho") if self.vectors is None else _times(array, self.vectors, axis)
        )

    def outward(self, array: np.ndarray, axis: int) -> np.ndarray:
        from scipy.fft import idct

        return (
            idct(array, axis=axis, norm="ortho")
            if self.vectors is None
            else _times(array, self.vectors.T, axis)
        )

    def spread(self, variances: np.ndarray, axis: int) -> np.ndarray:
        """`outward` for the variances of independent coefficients. Cosines are taken to share theirs evenly."""
        if self.vectors is None:
            return np.broadcast_to(variances.mean(axis, keepdims=True), variances.shape)
        return _times(variances, self.vectors.T**2, axis)


@dataclass(frozen=True, eq=False)
class Kronecker:
    """It rotates stacks of three-way arrays."""

    axes: tuple[AxisCovariance, ...]

    @classmethod
    def first(cls, shape: tuple[int, ...]) -> Self:
        return cls(tuple(AxisCovariance.first(size, math.prod(shape) // size) for size in shape))

    @cached_property
    def spectrum(self) -> np.ndarray:
        """The variance of each coefficient of the core."""
        return (
            along_axes([axis.variances for axis in self.axes]).clip(tuning.FAINTEST_FIELD).astype(np.float32)
        )

    def inward(self, stack: np.ndarray, axes: tuple[int, ...] = (0, 1, 2)) -> np.ndarray:
        for axis in axes:
            stack = self.axes[axis].inward(stack, axis + 1)
        return stack

    def outward(self, stack: np.ndarray, axes: tuple[int, ...] = (0, 1, 2)) -> np.ndarray:
        for axis in axes:
            stack = self.axes[axis].outward(stack, axis + 1)
        return stack

    def spread(self, variances: np.ndarray) -> np.ndarray:
        for position, axis in enumerate(self.axes):
            variances = axis.spread(variances, position)
        return variances


def cosines(size: int) -> np.ndarray:
    """As columns, slowest first: nearly the eigenvectors of every stationary covariance."""
    from scipy.fft import dct

    return dct(np.eye(size), norm="ortho")


def along_axes(vectors: list[np.ndarray] | tuple[np.ndarray, ...]) -> np.ndarray:
    """Their outer product."""
    return np.multiply.outer(np.outer(*vectors[:2]), vectors[2])


def _times(array: np.ndarray, matrix: np.ndarray, axis: int) -> np.ndarray:
    return multiply(array[None], [*[None] * axis, matrix.astype(array.real.dtype)])[0]
