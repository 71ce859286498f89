"""The remainder: what is systematic, but is no term. It is a Gaussian field that is added to the terms.

Its covariance is W_0 W_0' ⊗ W_1 W_1' ⊗ W_2 W_2', with the loadings W plugged in, as PTA's would be for one sample.
q is normal and independent on the standard normal core. `solver/remainder.py` fits it.
"""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from btd_ppl.btd.field.covariance import AxisCovariance, Kronecker, along_axes
from btd_ppl.btd.noise.piece import Likelihood, Piece
from btd_ppl.core import tuning
from btd_ppl.core.records import Record, record, values
from btd_ppl.observations.errors import Errors
from btd_ppl.observations.samples_products import expand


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

    def core(self) -> tuple[np.ndarray, np.ndarray]:
        """q's means, with a leading axis for the real parts, and its sds."""
        spectrum = self.covariance.spectrum.astype(float)
        mean = self.covariance.inward(real_parts(self.mean / self._unit))
        return mean / np.sqrt(spectrum), (1 + self.precision * spectrum) ** -0.5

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


def real_parts(array: np.ndarray) -> np.ndarray:
    return np.stack([array.real, array.imag]) if np.iscomplexobj(array) else array[None]


def joined_parts(parts: np.ndarray) -> np.ndarray:
    return parts[0] + 1j * parts[1].astype(float) if len(parts) == 2 else parts[0].astype(float)
