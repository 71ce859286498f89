"""Noise levels beside a remainder.

Where the field is louder than the noise, the two fix each other: a level given the field hardly moves. So the field
follows the level, keeping its place in the conditional that even weights would give it. Under even weights that
integrates it out, and otherwise it nearly does. For the level of one row, column or slice, only that one follows.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from btd_ppl.btd.noise.gamma import GammaWeights
from btd_ppl.btd.noise.remainder import Field, is_even, single
from btd_ppl.checks.kernels import slice_step

BRACKET = 12.0  # in the log of a precision: noise that the field drowns can be at any level down to its prior's wall
LONGEST_EVENED = 128  # past it, an axis's SVD costs more than the steps of conjugate gradients that it saves
DROWNED = 4.0  # times the fit's precision: levels need help only where the noise is quiet
MOST_LEVELS = 32  # moved in a sweep along one axis. A longer one has few entries for each, which hold it less


@dataclass(eq=False)
class FieldLevels:
    """Its moves change these arrays in place. They are in the field's units, and gaps hold a draw of the noise.

    `jitter` is what ties and a floor add to each squared error.
    """

    field: Field
    coefficients: np.ndarray
    noise: np.ndarray
    precision: np.ndarray
    jitter: np.ndarray

    def evened(self, axes: list[int]) -> "FieldLevels":
        """In units where the precisions have no trend along these axes. Levels alone then leave them even."""
        logs, field = np.log(self.precision) / 2, self.field
        gains = {
            axis: np.exp(logs.mean(tuple({0, 1, 2} - {axis})) - logs.mean())
            for axis in axes
            if logs.shape[axis] <= LONGEST_EVENED
        }
        if not gains:
            return self
        new = field.rescaled(gains)
        gain, coefficients = field.unit / new.unit, new.coefficients(field.core(self.coefficients))
        return FieldLevels(
            new, coefficients, self.noise * gain, self.precision / gain**2, self.jitter * gain**2
        )

    def overall(self, log_prior: Callable[[float], float], rng: np.random.Generator) -> float:
        """A factor on every precision, whose log has this prior."""
        everything = (slice(None),) * 3
        factor, change = self._moved(
            everything, (0, 1, 2), self.coefficients, self.field.variances, log_prior, rng
        )
        self.coefficients += change
        return factor

    def of_piece(self, piece: GammaWeights, rng: np.random.Generator) -> np.ndarray:
        """New weights for a piece that has one for each index of an axis."""
        (axis,), weights, half = piece.axes, piece.weights.copy(), piece.dof / 2
        own, others = self.field.covariance.axes[axis], tuple({0, 1, 2} - {axis})
        shape = [-1 if n == axis else 1 for n in range(3)]
        for index in rng.permutation(len(weights))[:MOST_LEVELS]:
            row = own.inward(1.0 * (np.arange(len(weights)) == index), 0).reshape(shape)
            pull = row / self.field.variances
            variance = 1 / (row * pull).sum(axis, keepdims=True)  # of this slab, given the rest of the field
            deviation = variance * (pull * self.coefficients).sum(axis, keepdims=True)
            where = tuple(slice(index, index + 1) if n == axis else slice(None) for n in range(3))

            def log_prior(t: float, weight: float = weights[index]) -> float:
                return half * (t - weight * math.exp(t))

            factor, change = self._moved(where, others, deviation, variance, log_prior, rng)
            weights[index] *= factor
            self.coefficients += row * change
        return weights

    def of_the_quiet(
        self, piece: GammaWeights, log_prior: Callable[[float], float], rng: np.random.Generator
    ) -> tuple[float, np.ndarray]:
        """A factor on beta, whose log has this prior, and weights that undo it at the piece's few loudest indices.

        Where the field drowns the rest, those few would hold beta back. The rest keep their noise in sds.
        """
        weights, half = piece.weights, piece.dof / 2
        count = min(rng.geometric(0.5), len(weights) - 1)
        if not count:
            return 1.0, weights
        loudest, quiet = np.sort(weights), weights > np.sort(weights)[count - 1]
        where = piece.broadcastable(quiet)
        noise, jitter = (
            self.field.inward(single(where * self.noise)),
            (where * self.precision * self.jitter).sum(),
        )
        slope, bend = (np.vdot(noise, x / self.field.variances).real for x in (self.coefficients, noise))

        def log_density(t: float) -> float:
            if loudest[count] * math.exp(t) <= loudest[count - 1]:  # the way back would hold other indices
                return -math.inf
            lost, held = -math.expm1(-t / 2), half * (count * t + loudest[:count].sum() * math.exp(-t))
            return log_prior(t) - held - lost * (slope + lost * bend / 2) - math.exp(t) * jitter / 2

        factor = math.exp(slice_step(log_density, BRACKET, rng))
        self.coefficients += (1 - factor**-0.5) * noise
        self.noise *= np.where(where, factor**-0.5, 1)
        self.precision *= np.where(where, factor, 1)
        return factor, np.where(quiet, weights, weights / factor)

    def _moved(
        self,
        where: tuple[slice, ...],
        axes: tuple[int, ...],
        deviation: np.ndarray,
        variance: np.ndarray,
        log_prior: Callable[[float], float],
        rng: np.random.Generator,
    ) -> tuple[float, np.ndarray]:
        """The factor on these entries' precisions, and the change in their field's `deviation` from its prior mean.

        That has independent coefficients of this `variance`, in the eigenvectors of `axes`.
        """
        noise, precision, parts = self.noise[where], self.precision[where], 1 + np.iscomplexobj(deviation)
        both, even = (
            deviation + self.field.inward(single(noise), axes),
            float(np.exp(np.log(precision).mean())),
        )
        ratio, jitter = variance * even, float((precision * self.jitter[where]).sum())
        is_exact = is_even(precision)
        pull = 0.0 if is_exact else self._pull(both, variance, precision / even - 1, axes)

        def conditional(t: float) -> tuple[np.ndarray, np.ndarray]:
            """The noise's mean, and the share of the field's variance that is left."""
            left = 1 / (1 + math.exp(t) * ratio)
            return left * both - (1 - left) * left.mean() * pull, left

        def noise_at(t: float) -> tuple[np.ndarray, np.ndarray]:
            mean, left = conditional(t)
            return mean + np.sqrt(left) * innovation, left

        def log_density(t: float) -> float:
            turned, left = noise_at(t)
            entries, field = turned if is_exact else self.field.outward(single(turned), axes), both - turned
            error = math.exp(t) * (np.vdot(entries, precision * entries).real + jitter)
            volume = parts * (noise.size * t + np.log(left).sum())
            return log_prior(t) + (volume - error - np.vdot(field, field / variance).real) / 2

        mean, left = conditional(0)
        innovation = (both - deviation - mean) / np.sqrt(left)
        t = slice_step(log_density, BRACKET, rng)
        turned = noise_at(t)[0]
        self.noise[where], self.precision[where] = (
            self.field.outward(single(turned), axes),
            math.exp(t) * precision,
        )
        return math.exp(t), both - turned - deviation

    def _pull(
        self, both: np.ndarray, variance: np.ndarray, excess: np.ndarray, axes: tuple[int, ...]
    ) -> np.ndarray:
        """What weights that are uneven by this `excess` add to the field's mean, for each unit of the share left.

        It is right to first order, at a level that is fixed so that the move does not depend on where it starts.
        """
        left = 1 / (1 + DROWNED * self.field.precision * variance)
        gain = single(excess / (1 + (1 - left.mean()) * excess))
        return self.field.inward(gain * self.field.outward(single(left * both), axes), axes) / left.mean()
