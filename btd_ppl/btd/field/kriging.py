"""The field's posterior, given its covariance and each entry's noise precision.

Arrays of values have a leading axis: the data's one or two real parts, and then any probes. A probe is a draw from
the model that is kriged as the data is, so it shows what the model expects of any statistic, without a determinant.
The work is in single precision, which is ample for a residual of unit RMS.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from btd_ppl.btd.field.conjugate_gradients import solve
from btd_ppl.btd.field.covariance import Kronecker, along_axes
from btd_ppl.core import tuning


@dataclass(frozen=True, eq=False)
class Kriging:
    covariance: Kronecker
    weights: np.ndarray  # the noise's precisions: zero in a gap, and a single one if all are alike
    cores: np.ndarray  # the posterior means, in the covariance's eigenvectors
    truths: np.ndarray  # the probes' own fields
    noises: np.ndarray  # and their noise, in sds
    operations: float

    @classmethod
    def of(
        cls,
        covariance: Kronecker,
        values: np.ndarray,
        weights: np.ndarray,
        probes: np.ndarray,
        start: "Kriging | None" = None,
        tolerance: float = tuning.FINAL_KRIGING_GAIN,
    ) -> Self:
        """`probes` are two stacks of standard normals, which even weights do not need."""
        spectrum, values = covariance.spectrum, values.astype(np.float32)
        cost = tuning.rotation_cost(spectrum.shape)
        if np.ptp(weights) <= 1e-6 * weights.max():
            weight = np.float32(weights.max()).reshape(1, 1, 1)
            cores = covariance.inward(values) * (spectrum / (spectrum + 1 / weight))
            return cls(covariance, weight, cores, values[:0], values[:0], 2 * cost * len(values))
        weights, (signals, noises) = weights.astype(np.float32), probes
        # Coloured by the symmetric root, a probe changes little when the covariance does.
        truths = covariance.outward(np.sqrt(spectrum) * covariance.inward(signals))
        weighted = np.concatenate([weights * values, weights * truths + np.sqrt(weights) * noises])
        fields = np.zeros_like(weighted)
        if start and len(start.truths):
            fields = np.concatenate([start.fields[: len(values)], truths - start._misses])
        cores, rotations = solve(covariance, weights, weighted, fields, tolerance)
        return cls(covariance, weights, cores, truths, noises, (rotations + 3) * cost * len(cores))

    @property
    def parts(self) -> int:
        return len(self.cores) - len(self.truths)

    @cached_property
    def fields(self) -> np.ndarray:
        return self.covariance.outward(self.cores)

    @cached_property
    def scores(self) -> np.ndarray:
        """The log-likelihood's gradient in the values, as cores."""
        return self.cores / self.covariance.spectrum

    @cached_property
    def information(self) -> np.ndarray:
        """The variance that the model expects of each of the `scores`."""
        if not len(self.truths):
            return 1 / (self.covariance.spectrum + self.nugget)
        return np.mean(self.scores[self.parts :] ** 2, 0)

    @cached_property
    def nugget(self) -> np.float32:
        """The variance of the white noise, without gaps, that would leave the field as many degrees of freedom."""
        spectrum, nugget = self.covariance.spectrum, 1 / self.weights.mean()
        if len(self.truths):
            wanted = (spectrum * self.information).sum()
            for _ in range(tuning.NUGGET_STEPS):  # of Newton's method, in its log
                share = spectrum / (spectrum + nugget)
                nugget *= np.exp(
                    np.clip((share.sum() - wanted) / ((share * (1 - share)).sum() + 1e-20), -2, 2)
                )
        return nugget

    @property
    def noise_freedom(self) -> float:
        """The weighted sum of squares that the model expects the field to leave, in each part."""
        if not len(self.truths):
            return float((self.nugget * self.information).sum())
        left = np.sqrt(self.weights) * self._misses + self.noises * (self.weights > 0)
        return float(np.vdot(left, left)) / len(left)

    @cached_property
    def even_variance(self) -> np.ndarray:
        """Of each entry in each part, if the others were all seen through the `nugget`."""
        covariance = self.covariance
        variance = covariance.spread(1 / (1 / covariance.spectrum + 1 / self.nugget))
        prior = along_axes([axis.diagonal for axis in covariance.axes]).astype(np.float32)
        return 1 / (np.maximum(1 / variance - 1 / self.nugget, 1 / (prior + variance)) + self.weights)

    def variance(self) -> np.ndarray:
        """`even_variance`, raised or lowered in each kind of gap to the probes' mean squared miss there."""
        gaps, variance = self.weights == 0, self.even_variance.copy()
        if gaps.any():
            kinds, ratios = _kinds_of_gap(gaps), np.mean(self._misses[:, gaps] ** 2, 0) / variance[gaps]
            doubt = tuning.FEWEST_MISSES / len(self.truths)
            pooled = (np.bincount(kinds, ratios) + doubt * ratios.mean()) / (np.bincount(kinds) + doubt)
            variance[gaps] *= pooled[kinds]
        return variance

    @property
    def _misses(self) -> np.ndarray:
        return self.truths - self.fields[self.parts :]


def draw_probes(shape: tuple[int, ...], rng: np.random.Generator) -> np.ndarray:
    count = np.clip(round(tuning.PROBED_ENTRIES / np.prod(shape)), *tuning.PROBES)
    return rng.standard_normal((2, count, *shape), np.float32)


def _kinds_of_gap(gaps: np.ndarray) -> np.ndarray:
    """A label for each, from its depth and, along each axis, how many neighbours or whether all entries are missing."""
    from scipy.ndimage import convolve1d, distance_transform_cdt

    kinds = np.log2(distance_transform_cdt(gaps, "taxicab")[gaps]).astype(int)
    for axis in range(3):
        neighbours = convolve1d(gaps.astype(np.int8), [1, 0, 1], axis, mode="constant", cval=1)
        kinds = 4 * kinds + np.where(gaps.all(axis, keepdims=True), 3, neighbours)[gaps]
    return kinds
