"""A noise level for each slice, for each row or column of the maps, or for each pixel."""

from typing import Any

import numpy as np

from btd_ppl.btd.noise.gamma import GammaWeights
from btd_ppl.core import tuning
from btd_ppl.observations.errors import Errors


class Levels(GammaWeights):
    dof_range = tuning.LEVEL_DOF_RANGE

    def groups(self, errors: Errors, others: Any) -> tuple[Any, Any, Any]:
        counts = errors.data.counts_along(self.axes)
        return errors.summed(self.axes, others), errors.C.parts * counts, np.ones(counts.shape)

    def fitted_groups(self, errors: Errors, others: Any) -> tuple[Any, Any, Any]:
        squares, sizes, present = self.groups(errors, others)
        typical = np.median(squares[sizes > 0] / sizes[sizes > 0])
        return np.maximum(squares, tuning.QUIETEST_LEVEL * sizes * typical), sizes, present

    @property
    def variance(self) -> np.ndarray:
        """Where nothing was seen, the mean of the rest."""
        variance, seen = 1 / self.weights, self.sizes > 0
        return self.broadcastable(np.where(seen, variance, variance[seen].mean()))

    def efficiency(self) -> float:
        """Welch and Satterthwaite's, for a mean of variances."""
        variances, sizes = 1 / self.weights[self.sizes > 0], self.sizes[self.sizes > 0]
        return variances.sum() ** 2 / (variances**2 @ (sizes.sum() / sizes))

    def describe(self, noise_std: np.ndarray, scale: float) -> str:
        levels = np.sqrt(np.mean(noise_std**2, tuple({0, 1, 2} - {*self.axes})))
        return f"from {levels.min():.3g} to {levels.max():.3g} by {self.tag.removesuffix('s')}"


class RowLevels(Levels):
    tag, site, keyword, axes = "rows", "w_row", "row_dof", (0,)


class ColumnLevels(Levels):
    tag, site, keyword, axes = "columns", "w_column", "column_dof", (1,)


class SliceLevels(Levels):
    tag, site, keyword, axes = "slices", "w", "slice_dof", (2,)
    copies = 0


class PixelLevels(Levels):
    tag, site, keyword, axes = "pixels", "w_pixel", "pixel_dof", (0, 1)
    discounts = True
