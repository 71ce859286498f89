"""The remainder: what is systematic, but is no term. It is a Gaussian field that is added to the terms.

Its covariance is W_0 W_0' ⊗ W_1 W_1' ⊗ W_2 W_2', with the loadings W plugged in, as PTA's would be for one sample.
q is normal and independent on the standard normal core. `solver/remainder.py` fits it.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from types import SimpleNamespace
from typing import Any, Self

import numpy as np

from btd_ppl.btd.field.covariance import AxisCovariance, Kronecker, along_axes
from btd_ppl.btd.noise.piece import Likelihood, Piece
from btd_ppl.checks.kernels import reflection, standard_normal
from btd_ppl.core import tuning
from btd_ppl.core.records import Record, record, values
from btd_ppl.observations.errors import Errors
from btd_ppl.observations.samples_products import expand, multiply

FAINTEST = (
    1e-30  # of a coefficient's variance: nothing beside any noise, and its root is safe in single precision
)
NOISIEST = (
    0.005  # the share of the entries that are too few to form a region, so that their neighbours hold them
)
# In posterior sds under even weights. Quiet entries need short steps, and long ones cost conjugate gradients more.
SHORTEST_REACH, LONGEST_REACH = 0.7, 16.0
# A rotation with the arithmetic around it, in the units of `Subject.gibbs_work`, as measured.
ROTATION_OVERHEAD, BYTE_WORK, BYTE_WORK_BY_LENGTH = 1e5, 1.5, 0.015


@dataclass(frozen=True, eq=False, kw_only=True)
class Remainder(Piece):
    covariance: Kronecker
    units: tuple[
        np.ndarray, ...
    ]  # of each axis's rows: the field is their product times one of that covariance
    amplitude: np.ndarray  # a further factor on each entry, which follows the terms
    mean: np.ndarray
    spread: np.ndarray  # each entry's posterior variance
    precision: float  # with which q takes each coefficient of the core to be measured, in those units
    nugget: float  # the variance of white noise that would tell as much as the data does
    noise_efficiency: float = 1.0
    beside_plateau: bool = False  # whether the terms are one, or only a summary
    generalised: bool = False  # whether the terms were fitted under its covariance

    tag, keyword = "remainder", "remainder"
    parameters = "units amplitude mean spread precision nugget noise_efficiency beside_plateau generalised"
    copies = tuning.REMAINDER_COPIES
    site = "remainder_core"

    def updated(self, errors: Errors, others: Any, beta: float, normalise: bool) -> tuple[Self, Errors]:
        """Only its terms of the ELBO. The later pieces read the true `spread`, and not q's, which is put right here."""
        mean, std = self.core()
        divergence = ((mean**2 + std**2 - 1) / 2 - np.log(std)).sum()
        under_q = len(mean) * self.covariance.spread(self.covariance.spectrum * std**2) * self._unit**2
        excess = (errors.data.weights.array * errors.data.slice_weights * (under_q - self.spread)).sum()
        return replace(self, bound=-float(divergence + beta * excess / 2)), errors.shifted(
            self.mean, self.spread
        )

    def reweighed(self, errors: Errors, others: Any, beta: float) -> tuple[Self, Errors]:
        return self, errors.shifted(self.mean, self.spread)

    def drawn(
        self, errors: Errors, others: Any, beta: float, rng: np.random.Generator
    ) -> tuple[Self, Errors]:
        """The pieces are drawn given the field, which `Field` draws once they have said what the values mean."""
        return self, errors.shifted(self.mean, 0.0)

    def core(self) -> tuple[np.ndarray, np.ndarray]:
        """q's means, with a leading axis for the real parts, and its sds."""
        spectrum = self.covariance.spectrum.astype(float)
        mean = self.covariance.inward(real_parts(self.mean / self._unit))
        return mean / np.sqrt(spectrum), (1 + self.precision * spectrum) ** -0.5

    def core_of(self, fields: np.ndarray) -> np.ndarray:
        """The values of its site that give these real fields, which may have any leading axes."""
        cores = self.covariance.inward((fields / self._unit).reshape(-1, *self.mean.shape))
        return cores.reshape(fields.shape) / np.sqrt(Field.of(self).variances)

    @property
    def _unit(self) -> np.ndarray:
        return along_axes(self.units) * self.amplitude

    @property
    def prior_variance(self) -> np.ndarray:
        parts = 1 + np.iscomplexobj(self.mean)
        return parts * along_axes([axis.diagonal for axis in self.covariance.axes]) * self._unit**2

    def draw(self, n: int, rng: np.random.Generator) -> np.ndarray:
        mean, std = self.site_moments()
        return rng.normal(mean, std, (n, *mean.shape))

    def site_moments(self) -> tuple[np.ndarray, np.ndarray]:
        """`core`, in the shape of its site."""
        mean, std = self.core()
        return mean if len(mean) == 2 else mean[0], std

    def efficiency(self) -> float:
        return self.noise_efficiency

    @property
    def argument(self) -> tuple[list[np.ndarray], np.ndarray]:
        return [
            unit[:, None] * axis.loadings for axis, unit in zip(self.covariance.axes, self.units)
        ], self.amplitude

    @classmethod
    def declare(cls, argument: Any, likelihood: Likelihood) -> Likelihood:
        import numpyro

        (loadings, amplitude), shape = argument, likelihood.signal.shape
        core = numpyro.sample(cls.site, numpyro.distributions.Normal().expand(shape).to_event())
        field = expand(core.reshape(-1, *shape[-3:]), loadings).reshape(shape)
        return likelihood._replace(signal=likelihood.signal + amplitude * field)

    def for_new_slices(self) -> None:  # type: ignore[override]
        return None

    def describe(self, noise_std: np.ndarray, scale: float) -> str:
        return ""  # it has a line of its own

    def record(self) -> Record:
        axes = tuple(record("axis", axis, "variances vectors confidence") for axis in self.covariance.axes)
        return record(self.tag, self, self.parameters, axes=axes)

    @classmethod
    def from_record(cls, saved: Record) -> Self:
        covariance = Kronecker(tuple(AxisCovariance(**values(axis)) for axis in saved["axes"]))
        return cls(covariance=covariance, **values(saved, cls.parameters))


@dataclass(frozen=True, eq=False)
class Field:
    """The remainder as the Gibbs sampler holds it: coefficients in its covariance's eigenvectors.

    Noise and its precisions are in the field's own units, those of the data over `unit`. Arrays may be complex.
    """

    covariance: Kronecker
    units: tuple[np.ndarray, ...]
    amplitude: np.ndarray
    precision: float  # the fit's, on average
    doubt: np.ndarray  # each entry's posterior variance, over what even weights would leave
    work: SimpleNamespace  # a running count of its rotations' `operations`, by which chains are budgeted
    turns: tuple[np.ndarray | None, ...] = (None,) * 3  # from the site's axes to those of the coefficients

    @classmethod
    def of(cls, remainder: Remainder) -> Self:
        covariance, spectrum = remainder.covariance, remainder.covariance.spectrum
        even = covariance.spread(spectrum / (1 + remainder.precision * spectrum)) * remainder._unit**2
        doubt = remainder.spread / even / len(real_parts(remainder.mean))
        return cls(
            covariance,
            remainder.units,
            remainder.amplitude,
            remainder.precision,
            doubt,
            SimpleNamespace(operations=0),
        )

    @cached_property
    def unit(self) -> np.ndarray:
        return along_axes(self.units) * self.amplitude

    @cached_property
    def variances(self) -> np.ndarray:
        return along_axes([axis.variances for axis in self.covariance.axes]).clip(FAINTEST)

    def rescaled(self, gains: dict[int, np.ndarray]) -> Self:
        """The same field, in units that are smaller by these factors along some axes, and so in other eigenvectors."""
        axes, units, turns = list(self.covariance.axes), list(self.units), list(self.turns)
        for axis, gain in gains.items():
            vectors, roots, turn = np.linalg.svd(gain[:, None] * axes[axis].loadings)
            axes[axis], units[axis], turns[axis] = (
                AxisCovariance(roots**2, vectors),
                units[axis] / gain,
                turn.T,
            )
        return replace(self, covariance=Kronecker(tuple(axes)), units=tuple(units), turns=tuple(turns))

    def coefficients(self, core: np.ndarray) -> np.ndarray:
        return multiply(core[None], self.turns)[0] * np.sqrt(self.variances)

    def core(self, coefficients: np.ndarray) -> np.ndarray:
        back = [turn if turn is None else turn.T for turn in self.turns]
        return multiply((coefficients / np.sqrt(self.variances))[None], back)[0]

    def inward(self, array: np.ndarray, axes: tuple[int, ...] = (0, 1, 2)) -> np.ndarray:
        return self._rotated(array, axes, back=False)

    def outward(self, array: np.ndarray, axes: tuple[int, ...] = (0, 1, 2)) -> np.ndarray:
        return self._rotated(array, axes, back=True)

    def step(
        self, coefficients: np.ndarray, noise: np.ndarray, precision: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        """Its Gibbs draw, as a change of the coefficients. Under even weights they are independent."""
        even = precision.mean()
        sd = (1 / self.variances + even) ** -0.5
        gradient = sd * (self.inward(single(precision * noise)) - coefficients / self.variances)
        if is_even(precision):
            return sd * (gradient + standard_normal(gradient, rng))
        root, excess = single(sd), single(precision - even)

        def curvature(x: np.ndarray) -> np.ndarray:
            return x + root * self.inward(excess * self.outward(root * x))

        # Gaps and noisy regions are in more doubt than even weights would leave, and need longer steps.
        doubt = max(
            self.doubt[precision == 0].max(initial=1), even / np.quantile(precision[precision > 0], NOISIEST)
        )
        longest = float(np.clip(np.sqrt(doubt), 1, LONGEST_REACH))
        return sd * reflection(single(gradient), curvature, (SHORTEST_REACH, longest), rng)

    def _rotated(self, array: np.ndarray, axes: tuple[int, ...], back: bool) -> np.ndarray:
        """As the covariance rotates it, but without a copy of the eigenvectors each time. The work is counted."""
        length = sum(min(array.shape[axis], tuning.LONG_AXIS) for axis in axes)
        self.work.operations += ROTATION_OVERHEAD + array.nbytes * (BYTE_WORK + BYTE_WORK_BY_LENGTH * length)
        self.work.operations += length**2 / 2  # reading the eigenvectors, which counts for a thin slab
        for axis in axes:
            own = self.covariance.axes[axis]
            if own.vectors is None:
                array = own.outward(array, axis) if back else own.inward(array, axis)
            else:
                vectors = self._single_vectors[axis] if array.real.itemsize == 4 else own.vectors
                array = multiply(array[None], [*[None] * axis, vectors.T if back else vectors])[0]
        return array

    @cached_property
    def _single_vectors(self) -> dict[int, np.ndarray]:
        axes = enumerate(self.covariance.axes)
        return {n: single(axis.vectors) for n, axis in axes if axis.vectors is not None}


def is_even(array: np.ndarray) -> bool:
    return bool(np.ptp(array) <= 1e-10 * array.max())


def single(array: np.ndarray) -> np.ndarray:
    """In single precision, which is ample for a step and twice as fast."""
    return array.astype(np.complex64 if np.iscomplexobj(array) else np.float32)


def real_parts(array: np.ndarray) -> np.ndarray:
    return np.stack([array.real, array.imag]) if np.iscomplexobj(array) else array[None]


def joined_parts(parts: np.ndarray) -> np.ndarray:
    return parts[0] + 1j * parts[1].astype(float) if len(parts) == 2 else parts[0].astype(float)
