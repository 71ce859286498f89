"""Dense data projected on the few directions of the vector mode that hold signal.

Restricting the mean of C to those directions leaves every update and the ELBO exact, so the search
for the structure runs here and never touches the full tensor.
"""

import math
from dataclasses import dataclass

import numpy as np

from btd_ppl.core.linalg import KRYLOV_WIDTH, RESOLUTION, eigen, krylov
from btd_ppl.core.noise_edge import Scree
from btd_ppl.observations.dense import Dense

SPARE_DIRECTIONS = 2


@dataclass(frozen=True, eq=False)
class Compressed:
    """`slices[q]` is the data times `gain`, projected on `basis[:, q]`. `shape` and `energy` are the whole's."""

    slices: np.ndarray
    basis: np.ndarray
    gain: np.ndarray
    shape: tuple[int, ...]
    energy: float
    spectrum: Scree

    @classmethod
    def of(cls, data: Dense, gain: np.ndarray, most: int, rng: np.random.Generator) -> "Compressed":
        """Keep the directions above the noise, up to `most`, and a few spare ones."""
        I, J, K = data.shape
        energy = float(data.slice_energy @ gain**2)
        width = KRYLOV_WIDTH
        while True:
            values, basis = _leading_directions(data, gain, width, rng)
            spectrum = Scree.of(values, energy, K, I * J)
            if len(values) >= min(K, I * J) or min(spectrum.rank, most) + SPARE_DIRECTIONS <= width:
                break
            width *= 2
        kept = min(spectrum.rank, most) + SPARE_DIRECTIONS
        if spectrum.live <= most and (spectrum.is_singular or spectrum.rank == 0):
            kept = max(kept, spectrum.live)  # there may be no noise-only direction to judge the others by
        basis = basis[:, :kept]
        return cls(data.project(basis * gain[:, None]), basis, gain, data.shape, energy, spectrum)

    @property
    def count(self) -> int:
        return math.prod(self.shape)

    @property
    def dtype(self) -> np.dtype:
        return self.slices.dtype

    def project(self, vectors: np.ndarray) -> np.ndarray:
        return (vectors.conj().T @ self._rows).reshape(vectors.shape[1], *self.shape[:2])

    def contract(self, maps: np.ndarray) -> np.ndarray:
        return self._rows @ maps.reshape(len(maps), self._rows.shape[1]).conj().T

    def residual(self, maps: np.ndarray, vectors: np.ndarray) -> np.ndarray:
        return self.slices - np.tensordot(vectors, maps, 1)

    def misfit(self, maps: np.ndarray, vectors: np.ndarray) -> float:
        residual = self.residual(maps, vectors)
        change = np.vdot(residual, residual).real - np.vdot(self.slices, self.slices).real
        return max(self.energy + change, RESOLUTION * self.energy)

    def inward(self, vector: np.ndarray) -> np.ndarray:
        return self.basis.conj().T @ (vector * self.gain)

    def outward(self, vectors: np.ndarray) -> np.ndarray:
        return self.basis @ vectors / self.gain[:, None]

    @property
    def _rows(self) -> np.ndarray:
        return self.slices.reshape(len(self.slices), -1)


def _leading_directions(
    data: Dense, gain: np.ndarray, width: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    I, J, K = data.shape
    if data.gram is not None:
        values, basis = eigen(data.gram * np.outer(gain, gain))
        return values[: I * J], basis[:, : I * J]

    def to_maps(vectors: np.ndarray) -> np.ndarray:
        return data.project(vectors * gain[:, None]).reshape(-1, I * J)

    def to_vectors(maps: np.ndarray) -> np.ndarray:
        return data.contract(maps.reshape(-1, I, J)) * gain[:, None]

    if K <= I * J:
        return krylov(
            lambda vectors: data.tensor.gram_times(vectors * gain[:, None]) * gain[:, None], K, width, rng
        )
    values, maps = krylov(lambda maps: to_maps(to_vectors(maps.T)).T, I * J, width, rng)
    live = max(1, np.count_nonzero(values > RESOLUTION * values[0]))
    return values, np.linalg.qr(to_vectors(maps.T[: min(live, width)]))[0]
