"""A noise level for each index of one axis: the slices, or the rows or the columns of the maps."""

import math
from typing import Any

import numpy as np

from btd_ppl.btd.noise.piece import Piece
from btd_ppl.core import tuning
from btd_ppl.observations.view import Errors


class Levels(Piece):
    dof_range = tuning.LEVEL_DOF_RANGE

    def groups(self, errors: Errors, others: Any) -> tuple[Any, Any, Any]:
        squares, counts = self._summed(errors, others), errors.data.counts[self.axes[0]]
        typical = np.median(squares[counts > 0] / counts[counts > 0])
        squares = np.maximum(squares, tuning.QUIETEST_LEVEL * counts * typical)
        return squares, errors.C.parts * counts, np.ones(len(counts))

    @property
    def variance(self) -> np.ndarray:  # type: ignore[override]
        """Where nothing was seen, the mean of the rest."""
        variance, seen = 1 / self.weights, self.sizes > 0
        return self.broadcastable(np.where(seen, variance, variance[seen].mean()))

    def efficiency(self) -> float:
        """Welch and Satterthwaite's, for a mean of variances."""
        variances, sizes = 1 / self.weights[self.sizes > 0], self.sizes[self.sizes > 0]
        return variances.sum() ** 2 / (variances**2 @ (sizes.sum() / sizes))

    def describe(self, noise_std: np.ndarray) -> str:
        levels = np.sqrt(np.mean(noise_std**2, tuple({0, 1, 2} - {*self.axes})))
        return f"from {levels.min():.3g} to {levels.max():.3g} by {self.tag.removesuffix('s')}"

    def _summed(self, errors: Errors, others: Any) -> np.ndarray:
        weighted = errors.data.tensor.like(math.prod(others, start=errors.by_entry))
        return weighted.project(np.ones((weighted.shape[2], 1)))[0].sum(1 - self.axes[0])


class RowLevels(Levels):
    tag, site, keyword, axes = "rows", "w_row", "row_dof", (0,)


class ColumnLevels(Levels):
    tag, site, keyword, axes = "columns", "w_column", "column_dof", (1,)


class SliceLevels(Levels):
    tag, site, keyword, axes = "slices", "w", "slice_dof", (2,)

    def _summed(self, errors: Errors, others: Any) -> np.ndarray:
        return errors.by_slice
