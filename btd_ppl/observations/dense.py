"""Data with every entry present, and trusted alike within each slice."""

from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from btd_ppl.core import tuning
from btd_ppl.observations.equations import MapEquations, with_shared_gram
from btd_ppl.observations.moments import MapMoments, Moments, Partition
from btd_ppl.observations.tensor import Tensor
from btd_ppl.observations.view import Uncompressed


@dataclass(eq=False)
class Dense(Uncompressed):
    tensor: Tensor
    slice_energy: np.ndarray
    gram: np.ndarray | None  # of the slices, if it is cheap
    slice_weights: np.ndarray = field(default_factory=lambda: np.ones(1))

    work_per_entry = tuning.WORK_PER_ENTRY

    @classmethod
    def of(cls, tensor: Tensor) -> Self:
        """One pass over the data. A NaN, an infinity or an overflow shows in `energy`."""
        I, J, K = tensor.shape
        cheap = min(tuning.GRAM_SLICES, tuning.GRAM_SLICES_PER_PIXEL * I * J) >= K and tensor.has_whole_fibres
        with np.errstate(all="ignore"):
            gram = tensor.gram() if cheap else None
            return cls(
                tensor,
                tensor.slice_energy() if gram is None else gram.diagonal().real,
                gram,
            )

    @property
    def counts(self) -> tuple[np.ndarray, ...]:  # type: ignore[override]
        return tuple(np.full(size, self.tensor.store.size // size) for size in self.tensor.shape)

    def weighted(self, weights: Any) -> Self:
        return replace(self, slice_weights=self.slice_weights * weights)

    def divided(self, factor: float) -> Self:
        tensor = replace(self.tensor, scale=self.tensor.scale * factor)
        gram = None if self.gram is None else self.gram / factor**2
        return replace(self, tensor=tensor, slice_energy=self.slice_energy / factor**2, gram=gram)

    def map_equations(self, C: Moments, partition: Partition) -> MapEquations:
        w = self.slice_weights
        H = w * C.gram if len(w) == 1 else np.tensordot(w, C.second_moments(), 1)
        return with_shared_gram(self.tensor.project(w[:, None] * C.mean), H, partition)

    def contract(self, maps: np.ndarray) -> np.ndarray:
        return self.tensor.contract(maps)

    def slice_grams(self, maps: MapMoments) -> np.ndarray:
        return maps.gram[None]

    def completed(self, maps: np.ndarray, vectors: np.ndarray) -> Self:
        return self

    def explained(self, maps: np.ndarray, vectors: np.ndarray) -> float:
        fitted = np.tensordot(maps.conj(), maps, ((1, 2), (1, 2))) * (vectors.conj().T @ vectors)
        return float(
            (2 * np.vdot(self.contract(maps), vectors) - fitted.sum()).real / self.slice_energy.sum()
        )

    def unexplained_by_other_slices(self) -> np.ndarray | None:
        I, J, K = self.shape
        if self.gram is None or not self.energy or not tuning.FEWEST_REGRESSORS < K < I * J / 2:
            return None
        ridge = tuning.RESOLUTION * self.slice_energy.mean() * np.eye(K)
        variances = 1 / np.linalg.inv(self.gram + ridge).diagonal().real
        return np.maximum(variances, tuning.QUIETEST_LEVEL * np.median(variances))
