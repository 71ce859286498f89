"""Data with every entry present and equally trusted."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from btd_ppl.core.linalg import RESOLUTION
from btd_ppl.observations.tensor import Tensor

# Past this many slices, a few block Krylov passes cost less than the Gram matrix.
GRAM_SLICES = 256
FEWEST_REGRESSORS = 6
WIDEST_RANGE = 1e6


@dataclass(frozen=True, eq=False)
class Dense:
    tensor: Tensor
    slice_energy: np.ndarray
    gram: np.ndarray | None

    @classmethod
    def of(cls, tensor: Tensor) -> "Dense":
        """One pass over the data. A NaN, an infinity or an overflow shows in `energy`."""
        I, J, K = tensor.shape
        with np.errstate(all="ignore"):
            if min(GRAM_SLICES, 4 * I * J) < K or not tensor.has_whole_fibres:
                return cls(tensor, tensor.slice_energy(), None)
            gram = tensor.gram()
        return cls(tensor, gram.diagonal().real, gram)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.tensor.shape

    @property
    def dtype(self) -> type:
        return self.tensor.dtype

    @property
    def slice_counts(self) -> np.ndarray:
        return np.full(self.shape[2], self.shape[0] * self.shape[1])

    @property
    def count(self) -> int:
        return self.tensor.size

    @cached_property
    def energy(self) -> float:
        return float(self.slice_energy.sum())

    def divided(self, factor: float) -> "Dense":
        gram = None if self.gram is None else self.gram / factor**2
        return Dense(self.tensor.divided(factor), self.slice_energy / factor**2, gram)

    def unexplained_by_other_slices(self) -> np.ndarray | None:
        """Each slice's residual when regressed on the rest: a measure of its noise that needs no model."""
        I, J, K = self.shape
        if self.gram is None or not FEWEST_REGRESSORS < K < I * J / 2:
            return None
        ridge = RESOLUTION * self.energy / K * np.eye(K)
        variances = 1 / np.linalg.inv(self.gram + ridge).diagonal().real
        return np.maximum(variances, np.median(variances) / WIDEST_RANGE)

    def project(self, vectors: np.ndarray) -> np.ndarray:
        return self.tensor.project(vectors)

    def contract(self, maps: np.ndarray) -> np.ndarray:
        return self.tensor.contract(maps)
