"""The law of an entry's error, in units of its level: normal, or Student-t by a weight for each entry."""

from functools import partial
from typing import Any

import numpy as np

from btd_ppl.btd.noise.gamma import GammaWeights
from btd_ppl.btd.noise.piece import Likelihood
from btd_ppl.core import tuning
from btd_ppl.core.intervals import normal_width
from btd_ppl.observations.errors import Errors, weighted


class Tails:
    """Normal ones, unless a piece of the noise overrides them."""

    robust = False  # whether a wild value is discounted
    weights: Any = None
    dof: Any = None
    sandwich_factor: Any = 1.0  # by which mean-field's variances fall short, for taking the weights as known

    def width(self, level: float) -> float:
        """How many scales on each side of its centre hold this share of the law."""
        return normal_width(level)

    def slice_errors(self, errors: Errors) -> tuple[np.ndarray, float]:
        """Each slice's sum of squared errors, as normal noise of the same scale would give; and its efficiency."""
        return errors.by_slice, 1.0


NORMAL = Tails()


class Student(GammaWeights, Tails):
    """`weights` is I x J x K, and zero in the gaps. `sizes` is the real numbers in one entry."""

    tag, site, keyword, axes = "student", "u", "dof", (0, 1, 2)
    dof_range = tuning.TAIL_DOF_RANGE
    robust = discounts = True
    variance = 1.0

    @classmethod
    def declare(cls, dof: float, likelihood: Likelihood) -> Likelihood:
        from numpyro.distributions import StudentT

        if likelihood.marginal:
            return likelihood._replace(law=partial(StudentT, dof))
        return super().declare(dof, likelihood)

    def groups(self, errors: Errors, others: Any) -> tuple[Any, Any, Any]:
        squares = weighted(errors.by_entry, others)
        errors.forget_moments()
        return squares, errors.C.parts, errors.data.seen

    def efficiency(self) -> float:
        return tuning.TAIL_EFFICIENCY * self.dof / (self.dof + self.sizes + 2)

    @property
    def sandwich_factor(self) -> float:
        """Huber's sum(psi^2) / sum(psi')^2 over mean-field's 1 / sum(u), where psi is u times the residual."""
        u, dof, parts = self.weights, self.dof, self.sizes
        total = float(u.sum())
        influence = ((dof + parts) * total - dof * float((u * u).sum())) / parts
        curvature = max(total - 2 * influence / (dof + parts), tuning.LEAST_CURVATURE * total)
        return max(total * influence / curvature**2, 1.0)

    def width(self, level: float) -> float:
        from scipy.special import stdtrit

        return stdtrit(self.dof, (1 + level) / 2)

    def slice_errors(self, errors: Errors) -> tuple[np.ndarray, float]:
        """By the median, since a few outliers do belong. The errors must be those under this piece's weights."""
        from scipy.special import fdtri

        data, counts = errors.data, errors.data.counts[2]
        squares = np.ma.divide(
            np.asarray(errors.by_entry * data.weights.array), np.asarray(self.weights * data.seen)
        )
        medians = np.ma.median(squares.reshape(-1, len(counts)), axis=0).filled(0)
        return medians * counts / fdtri(errors.C.parts, self.dof, 0.5), tuning.MEDIAN_EFFICIENCY

    def describe(self, noise_std: np.ndarray, scale: float) -> str:
        seen = self.weights > 0
        discounted = float((seen & (self.weights < 0.2)).sum() / seen.sum())
        return f"{self.dof:.3g} degrees of freedom, {discounted:.1%} of entries weighted under 0.2"
