"""The statistics of complete samples that PTA needs, each from one pass or two."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from btd_ppl.core.linalg import eigen
from btd_ppl.core.memory import require_memory
from btd_ppl.observations import samples_products as products
from btd_ppl.observations.blocks import MEMORY_BLOCK_ENTRIES
from btd_ppl.observations.samples_products import Matrices
from btd_ppl.observations.samples_source import Source, corner

SHORT_MODE = 128  # up to this length a scatter matrix is cheap, however few the fibres
LARGEST_SCATTER = 8192
LARGEST_CORE_GRAM = 2048
LARGEST_COMPRESSED_BYTES = 1 << 28


@dataclass(frozen=True)
class Eigensystem:
    """A fibre scatter's eigenvalues in descending order, and `leading(k)`, its first k eigenvectors."""

    values: np.ndarray
    leading: Callable[[int], np.ndarray]


@dataclass(frozen=True, eq=False)
class Samples(Source):
    """`shape` (of one sample), `dof` (n, less one if centred) and `energy` (the sum of Y²) describe the user's
    data, and stay so when `array` is a compressed copy of it.
    """

    shape: tuple[int, ...]
    dof: int
    energy: float

    @property
    def entries(self) -> int:
        return self.dof * math.prod(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.array.shape)

    def spectra(self, matrices: Matrices, modes: Sequence[int]) -> list[Eigensystem]:
        """Each mode's spectrum after contracting the other modes, in one pass unless a mode is long."""
        count, *sizes = self.array.shape
        widths = [size if matrix is None else matrix.shape[1] for size, matrix in zip(sizes, matrices)]
        fibres = {d: count * math.prod(widths) // widths[d] for d in modes}
        side = max(min(sizes[d], fibres[d]) for d in modes)
        if side > LARGEST_SCATTER:
            raise ValueError(
                f"samples of shape {self.array.shape} need the eigenvectors of a {side} x {side} matrix, and the "
                f"limit is {LARGEST_SCATTER}; fold the longest mode into two"
            )
        if side > 1024:
            require_memory(40 * side**2, f"a {side} x {side} scatter", "fold the longest mode into two")
        short = tuple(d for d in modes if sizes[d] <= max(fibres[d], SHORT_MODE))
        found = dict(
            zip(short, map(_spectrum, self.total(products.scatters, short, matrices) if short else ()))
        )
        return [found[d] if d in short else self._long_spectrum(matrices, d) for d in modes]

    def moments(
        self,
        loadings: Sequence[np.ndarray],
        gain: np.ndarray,
        others: Sequence[np.ndarray],
        modes: Sequence[int],
    ) -> list[tuple[np.ndarray, ...]]:
        """ZX', XX' and hXX' for these modes, where X = gain * (Y contracted) and `others` has every mode's h."""
        weights = [self.padded(np.broadcast_to(each, gain.shape)) for each in (gain, *others)]
        sums = self.total(products.moments, tuple(modes), loadings, *weights)
        ranks = [gain.shape[mode] for mode in modes]
        return [
            (A[:, :r], XX[:r, :r], hXX[:r, :r])
            for r, A, XX, hXX in zip(ranks, sums[::3], sums[1::3], sums[2::3])
        ]

    def energies(self, matrices: Sequence[np.ndarray]) -> np.ndarray:
        """The sum over samples of each squared entry of Y contracted on every mode."""
        return self.total(products.energies, (), matrices)[0][corner(matrices)]

    def worth_compressing(self, widths: Sequence[int]) -> bool:
        """Whether a copy compressed to these widths is much smaller than the data."""
        count, size, entries = self.array.shape[0], math.prod(widths), self.size
        n_bytes = 8 * size * (size if _folds(count, size) else count)
        room = min(entries * max(4, self.array.dtype.itemsize) / 4, LARGEST_COMPRESSED_BYTES)
        return entries > MEMORY_BLOCK_ENTRIES // 4 and n_bytes <= room

    def compressed(self, bases: Sequence[np.ndarray]) -> Self:
        """Y in orthonormal bases. Very many samples are replaced by a few with the same scatter."""
        widths = [basis.shape[1] for basis in bases]
        size = math.prod(widths)
        if not _folds(self.array.shape[0], size):
            cores = self.contracted(bases) if self.needs_slabs(bases) else self.project(bases)[0]
            return replace(self, array=cores, standardised=True)
        gram = self.total(products.core_gram, (), bases)[0][2 * corner(bases)]
        values, vectors = np.linalg.eigh(gram.reshape(size, size))
        root = np.sqrt(np.maximum(values, 0))[:, None] * vectors.T
        return replace(self, array=root.reshape(size, *widths), standardised=True)

    def _long_spectrum(self, matrices: Matrices, mode: int) -> Eigensystem:
        small = _spectrum(self.total(products.fibre_gram, (mode,), matrices, axis=mode + 1)[0])
        size = self.array.shape[mode + 1]

        def leading(count: int) -> np.ndarray:
            weights = small.leading(count)
            parts = self.each(products.fibre_mixtures, (mode,), matrices, weights, axis=mode + 1)
            mixtures = np.concatenate([part for _, (part,) in parts])[:, : weights.shape[1]]
            return np.linalg.qr(np.pad(mixtures, ((0, 0), (0, min(count, size) - weights.shape[1]))))[0]

        return Eigensystem(np.pad(small.values, (0, max(0, size - len(small.values))))[:size], leading)


def _spectrum(scatter: np.ndarray) -> Eigensystem:
    values, vectors = eigen(scatter)
    return Eigensystem(np.maximum(values, 0), lambda count: vectors[:, :count])


def _folds(count: int, core_size: int) -> bool:
    return count > 4 * core_size and core_size <= LARGEST_CORE_GRAM
