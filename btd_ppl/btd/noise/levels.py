"""A noise level for each slice."""

from typing import Any

import numpy as np

from btd_ppl.btd.noise.piece import Piece
from btd_ppl.core import tuning
from btd_ppl.observations.view import Errors


class SliceLevels(Piece):
    tag, site, keyword, axes = "slices", "w", "slice_dof", (2,)
    dof_range = tuning.LEVEL_DOF_RANGE

    def groups(self, errors: Errors, others: Any) -> tuple[Any, Any, Any]:
        squares, counts = errors.by_slice, errors.data.counts[2]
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
        return f"from {noise_std.min():.3g} to {noise_std.max():.3g} by slice"
