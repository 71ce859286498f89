"""Dense data projected on the few directions of the vector mode that hold signal.

Restricting the mean of C to those directions leaves every update and the ELBO exact, so the search
for the structure runs here and never touches the full tensor.
"""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from btd_ppl.core import tuning
from btd_ppl.core.linalg import eigen, krylov
from btd_ppl.core.noise_edge import Scree
from btd_ppl.observations.dense import Dense
from btd_ppl.observations.equations import Equations, MapEquations, with_shared_gram
from btd_ppl.observations.moments import MapMoments, Moments, Partition
from btd_ppl.observations.view import Observations


@dataclass(eq=False)
class Compressed(Observations):
    """`slices[q]` is the data times `gain`, the roots of its slices' weights, projected on `basis[:, q]`."""

    slices: np.ndarray
    basis: np.ndarray
    gain: np.ndarray
    shape: tuple[int, ...]
    energy: float
    scree: Scree

    def __post_init__(self) -> None:
        self.count, self.dtype, self.depth = math.prod(self.shape), self.slices.dtype, len(self.slices)
        self._rows = self.slices.reshape(self.depth, -1)

    @classmethod
    def of(cls, data: Dense, most: int, rng: np.random.Generator) -> Self:
        """Keep the directions above the noise, up to `most`, and a few spare ones."""
        I, J, K = data.shape
        gain, width = np.broadcast_to(np.sqrt(data.slice_weights), K)[:, None], tuning.KRYLOV_WIDTH
        while True:
            values, basis = _leading_directions(data, gain, width, rng)
            scree = Scree.of(values, data.energy, K, I * J)
            kept = min(scree.rank, most) + tuning.SPARE_DIRECTIONS
            if len(values) >= min(K, I * J) or kept <= width:
                break
            width *= 2
        if scree.live <= most and (scree.is_singular or scree.rank == 0):
            kept = max(kept, scree.live)  # there may be no noise-only direction to judge the others by
        basis = basis[:, :kept]
        return cls(data.tensor.project(basis * gain), basis, gain, data.shape, data.energy, scree)

    def map_equations(self, C: Moments, partition: Partition) -> MapEquations:
        return with_shared_gram(self.project(C.mean), C.gram, partition)

    def vector_equations(self, maps: MapMoments) -> Equations:
        rows = maps.mean.reshape(len(maps.mean), self._rows.shape[1])
        return Equations(maps.gram[None], self._rows @ rows.conj().T)

    def project(self, vectors: np.ndarray) -> np.ndarray:
        return (vectors.conj().T @ self._rows).reshape(vectors.shape[1], *self.shape[:2])

    def residual(self, maps: np.ndarray, vectors: np.ndarray) -> np.ndarray:
        return self.slices - np.tensordot(vectors, maps, 1)

    def misfit(self, maps: np.ndarray, vectors: np.ndarray) -> float:
        residual = self.residual(maps, vectors)
        change = np.vdot(residual, residual).real - np.vdot(self.slices, self.slices).real
        return max(self.energy + change, tuning.RESOLUTION * self.energy)

    def inward(self, vectors: np.ndarray) -> np.ndarray:
        return self.basis.conj().T @ (vectors * self.gain)

    def outward(self, vectors: np.ndarray) -> np.ndarray:
        return self.basis @ vectors / self.gain


def _leading_directions(
    data: Dense, gain: np.ndarray, width: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    (I, J, K), tensor, steps = data.shape, data.tensor, tuning.DATA_KRYLOV_STEPS
    if data.gram is not None:
        values, basis = eigen(data.gram * (gain * gain.T))
        return values[: I * J], basis[:, : I * J]
    if K <= I * J:
        return krylov(lambda vectors: tensor.gram_times(vectors * gain) * gain, K, width, rng, steps)

    def to_vectors(maps: np.ndarray) -> np.ndarray:
        return tensor.contract(maps.T.reshape(-1, I, J)) * gain

    values, maps = krylov(
        lambda maps: tensor.project(to_vectors(maps) * gain).reshape(-1, I * J).T, I * J, width, rng, steps
    )
    live = max(1, np.count_nonzero(values > tuning.RESOLUTION * values[0]))
    return values, np.linalg.qr(to_vectors(maps[:, : min(live, width)]))[0]
