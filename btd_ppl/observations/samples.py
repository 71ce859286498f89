"""The statistics of complete samples that PTA needs, each from one pass or two."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np

from btd_ppl.core import tuning
from btd_ppl.core.linalg import eigen
from btd_ppl.core.memory import require_memory
from btd_ppl.observations import samples_passes as passes
from btd_ppl.observations.intake import store_of
from btd_ppl.observations.samples_levels import Levels, divided, rounding_variances
from btd_ppl.observations.samples_products import Matrices
from btd_ppl.observations.store import Store


@dataclass(frozen=True)
class Eigensystem:
    """A fibre scatter's eigenvalues in descending order, and `leading(k)`, its first k eigenvectors."""

    values: np.ndarray
    leading: Callable[[int], np.ndarray]


@dataclass(frozen=True, eq=False)
class Samples:
    """`store` gives Y = (data - mean) / scale over the noise `levels`, or a compressed copy of it.

    `shape` (of one sample), `dof` (n, less one if centred) and `energy` (the sum of Y²) describe the whole.
    """

    store: Store
    mean: np.ndarray
    scale: float
    shape: tuple[int, ...]
    dof: int
    energy: float
    levels: Levels
    floor: float = tuning.PTA_NOISE_FLOOR  # of the noise variance
    discarded: float = 0.0  # the energy that compression left out of `store`

    counts = None  # with gaps, how many samples have each entry
    padded_axes = ()

    @property
    def entries(self) -> int:
        return self.dof * math.prod(self.shape)

    @property
    def size(self) -> int:
        return self.store.size

    @property
    def row_counts(self) -> list[np.ndarray]:
        """The observations that the mean leaves in each row of each mode."""
        return [np.full(size, self.entries / size) for size in self.shape]

    def whitened(self, levels: Levels) -> Self:
        """Over these levels instead, and again of unit variance."""
        store = divided(self.store, levels.entry_stds / self.levels.entry_stds)
        energy = passes.energy(store)
        rms = math.sqrt(energy / self.entries) or 1.0
        store = replace(store, scale=store.scale * rms).cached(tuning.MEMORY_BLOCK)
        return replace(self, store=store, scale=self.scale * rms, energy=energy / rms**2, levels=levels)

    def rounding_variances(self) -> list[np.ndarray]:
        return rounding_variances(self.store)

    def spectra(self, matrices: Matrices, modes: Sequence[int]) -> list[Eigensystem]:
        """Each mode's spectrum after contracting the other modes, in one pass unless a mode is long."""
        count, *sizes = self.store.shape
        widths = [size if matrix is None else matrix.shape[1] for size, matrix in zip(sizes, matrices)]
        fibres = {d: count * math.prod(widths) // widths[d] for d in modes}
        side = max(min(sizes[d], fibres[d]) for d in modes)
        if side > tuning.LARGEST_SCATTER:
            raise ValueError(
                f"samples of shape {self.store.shape} need the eigenvectors of a {side} x {side} matrix, and the "
                f"limit is {tuning.LARGEST_SCATTER}; fold the longest mode into two"
            )
        if side**2 > tuning.MEMORY_BLOCK:
            require_memory(40 * side**2, f"a {side} x {side} scatter", "fold the longest mode into two")
        short = tuple(d for d in modes if sizes[d] <= max(fibres[d], tuning.SHORT_MODE))
        scatters = dict(zip(short, passes.scatters(self.store, matrices, short)))
        live = {d: fibres[d] // count * min(count, self.dof) for d in modes}
        return [
            _spectrum(scatters[d], live[d], partial(passes.scatter_within, self.store, matrices, d))
            if d in short
            else self._long_spectrum(matrices, d, live[d])
            for d in modes
        ]

    def energies(self, matrices: Sequence[np.ndarray]) -> np.ndarray:
        """The sum over samples of each squared entry of Y contracted on every mode."""
        return passes.energies(self.store, matrices)

    def resolves(self, difference: float) -> bool:
        """Whether `energy` less some part of it is clear of rounding. If not, the residuals must be formed."""
        return difference >= tuning.ROUNDING_PER_ENTRY * self.entries * self.energy

    def misfit(self, loadings: Sequence[np.ndarray], gain: np.ndarray) -> float:
        """The sum of squares of Y less the signal of the cores gain * (Y contracted)."""
        return self.discarded + float(passes.residual_squares(self.store, loadings, gain)[0].sum())

    def outside(self, bases: Sequence[np.ndarray], inside: float) -> float:
        """The energy outside orthonormal bases, given that inside them."""
        rest = self.energy - inside
        return rest if self.resolves(rest) else self.misfit(bases, np.ones([Q.shape[1] for Q in bases]))

    def worth_compressing(self, widths: Sequence[int]) -> bool:
        """Whether a copy compressed to these widths is much smaller than the data."""
        count, size, entries = self.store.shape[0], math.prod(widths), self.size
        n_bytes = 8 * size * (size if _folds(count, size) else count)
        room = entries * max(4, self.store.array.dtype.itemsize) * tuning.COMPRESSED_SHARE
        return entries > tuning.SMALLEST_COMPRESSED and n_bytes <= min(room, tuning.LARGEST_COMPRESSED_BYTES)

    def compressed(self, bases: Sequence[np.ndarray]) -> Self:
        """Y in orthonormal bases. Very many samples are replaced by a few with the same scatter."""
        widths = [basis.shape[1] for basis in bases]
        size = math.prod(widths)
        if _folds(self.store.shape[0], size):
            gram = passes.core_gram(self.store, bases).reshape(size, size)
            norms = (
                np.sqrt(gram.diagonal()) + tuning.FADED
            )  # as correlations, faint entries keep their digits
            values, vectors = np.linalg.eigh(gram / np.outer(norms, norms))
            cores = (np.sqrt(np.maximum(values, 0))[:, None] * vectors.T * norms).reshape(size, *widths)
        else:
            cores = passes.contracted(self.store, bases)
        return replace(
            self, store=store_of(cores), discarded=self.outside(bases, float(np.vdot(cores, cores)))
        )

    def folded(self) -> Self:
        """If there are very many samples, a few with the same scatter."""
        many = _folds(self.store.shape[0], math.prod(self.shape))
        return self.compressed([np.eye(size) for size in self.shape]) if many else self

    def _long_spectrum(self, matrices: Matrices, mode: int, live: int) -> Eigensystem:
        gram = partial(passes.fibre_gram, self.store, matrices, mode)
        small = _spectrum(gram(), live, gram)
        size = self.store.shape[mode + 1]

        def leading(count: int) -> np.ndarray:
            weights = small.leading(count)
            mixtures = passes.fibre_mixtures(self.store, matrices, mode, weights)
            return np.linalg.qr(np.pad(mixtures, ((0, 0), (0, min(count, size) - weights.shape[1]))))[0]

        return Eigensystem(np.pad(small.values, (0, max(0, size - len(small.values))))[:size], leading)


def _spectrum(scatter: np.ndarray, live: int, within: Callable[[np.ndarray], np.ndarray]) -> Eigensystem:
    """Squaring loses half the digits, so if any of the `live` eigenvalues is faint, they are measured again alone."""
    values, vectors = eigen(scatter)
    faint = values < tuning.FAINT_EIGENVALUE * values[0]
    if faint[:live].any():
        values[faint], turn = eigen(within(vectors[:, faint]))
        vectors[:, faint] = vectors[:, faint] @ turn
    return Eigensystem(np.maximum(values, 0), lambda count: vectors[:, :count])


def _folds(count: int, core_size: int) -> bool:
    return tuning.COMPRESSED_SHARE * count > core_size and core_size <= tuning.LARGEST_CORE_GRAM
