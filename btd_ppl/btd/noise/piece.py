"""What a piece of the noise must provide.

Whatever the noise, the factors see Gaussian observations: targets, each of precision beta times a weight.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, fields, replace
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from btd_ppl.btd.noise.census import Census
from btd_ppl.core import tuning
from btd_ppl.core.records import Record, record, values
from btd_ppl.observations.errors import Errors


class Likelihood(NamedTuple):
    """The observed site, as the pieces build it up: `observed` follows law(signal, precision ** -0.5)."""

    signal: Any
    precision: Any
    law: Callable[[Any, Any], Any]
    observed: Any
    marginal: bool  # whether a site for each entry is to be integrated out


@dataclass(frozen=True, eq=False, kw_only=True)
class Piece(ABC):
    """The class declares it in NumPyro, and an instance is its fit, for data of unit RMS."""

    weights: Any = field(default_factory=lambda: np.ones((1, 1, 1)))  # on the precision
    bound: float = 0  # what it adds to the ELBO of Gaussian noise under those weights
    gain: float = math.inf  # the nats that would be lost without it
    targets: Any = None  # where they are not the data
    beta: float | None = None  # where the piece leaves no noise level to learn

    tag: ClassVar[str]  # in `noise=` and in saved files
    keyword: ClassVar[str]  # of `measured_model`
    parameters: ClassVar[str]  # the fields that are saved, beside the weights
    axes: ClassVar[tuple[int, ...]] = (0, 1, 2)  # of the I x J x K data, which the weights have
    copies: ClassVar[int] = tuning.LINEARISED_COPIES  # of the data, for which a fit needs room
    discounts: ClassVar[bool] = False  # whether it could take a local term for noise

    @classmethod
    def unfitted(cls, census: Census) -> Self:
        return cls()

    @abstractmethod
    def updated(self, errors: Errors, others: Any, beta: float, normalise: bool) -> tuple[Self, Errors]:
        """A better fit, given the other pieces' weights; and the errors as the later pieces are to read them.

        The data fix only beta times the weights. If beta's prior is vague, a mean weight of one is the best split.
        """

    def drawn(
        self, errors: Errors, others: Any, beta: float, rng: np.random.Generator
    ) -> tuple[Self, Errors]:
        """Its Gibbs draw: `updated`, where the signal is a point and the weights and targets are draws."""
        raise NotImplementedError

    @property
    @abstractmethod
    def argument(self) -> Any:
        """The value of its `keyword`."""

    @classmethod
    @abstractmethod
    def declare(cls, argument: Any, likelihood: Likelihood) -> Likelihood: ...

    @abstractmethod
    def describe(self, noise_std: np.ndarray, scale: float) -> str:
        """A clause for the summary, given each entry's noise level and the data's RMS."""

    @property
    def trust(self) -> Any:
        """The weights that the factors see."""
        return self.broadcastable(self.weights)

    @property
    def variance(self) -> Any:
        """Its factor on each entry's squared noise scale."""
        return 1 / np.asarray(self.broadcastable(self.weights))

    @property
    def simpler(self) -> "Piece | None":
        """What takes its place if it gains too little."""
        return None

    def efficiency(self) -> float:
        """The information on the noise level, over what white noise would give."""
        variance = self.variance
        return float(variance.mean() ** 2 / np.mean(variance**2))

    def tells_noise(self, values: np.ndarray, index: tuple[slice, ...]) -> Any:
        """Which of the data[index] leave a residual that is a draw of the noise."""
        return True

    def divided(self, factor: float) -> Self:
        """For the data divided by this."""
        return self

    def taken(self, indices: Sequence[np.ndarray]) -> Self:
        """For the data at these indices of each axis."""

        def take(array: Any) -> Any:
            rows = (indices[axis] if size > 1 else [0] for axis, size in zip(self.axes, array.shape))
            return array[np.ix_(*rows)]

        arrays = {each.name: getattr(self, each.name) for each in fields(self)}
        shaped = (name for name, array in arrays.items() if np.ndim(array) == len(self.axes))
        return replace(self, **{name: take(arrays[name]) for name in shaped})

    def on_host(self) -> Self:
        arrays = {each.name: getattr(self, each.name) for each in fields(self)}
        moved: dict[str, Any] = {
            name: np.asarray(array) for name, array in arrays.items() if getattr(array, "ndim", 0) == 3
        }
        return replace(self, **moved)

    def for_new_slices(self) -> Self:
        """Without what it holds of the fitted ones."""
        return replace(self, weights=np.ones((1,) * len(self.axes)), targets=None) if 2 in self.axes else self

    def reweighed(self, errors: Errors, others: Any, beta: float) -> tuple[Self, Errors]:
        """`updated`, with what was learnt from all slices held."""
        return self.updated(errors, others, beta, False)

    @classmethod
    def broadcastable(cls, values: Any) -> Any:
        return values[tuple(slice(None) if axis in cls.axes else None for axis in range(3))]

    def record(self) -> Record:
        return record(self.tag, self, self.parameters, weights=np.asarray(self.weights))

    @classmethod
    def from_record(cls, saved: Record) -> Self:
        return cls(**values(saved))


def special(array: Any) -> Any:
    """The special functions for an array, wherever it lives."""
    if isinstance(array, np.ndarray):
        import scipy.special

        return scipy.special
    import jax.scipy.special

    return jax.scipy.special


def newton_step(
    objective: Callable[[float], float], start: float, limits: tuple[float, float]
) -> tuple[float, float]:
    """One Newton step in the log of a parameter, by finite differences, kept only if it gains; and the objective."""
    h = 0.02
    below, here, above = (objective(start * math.exp(step)) for step in (-h, 0, h))
    slope, bend = (above - below) / (2 * h), (2 * here - above - below) / h**2
    step = slope / max(bend, abs(slope) / tuning.LARGEST_LOG_STEP, 1e-12)
    for fraction in (1, 0.25):
        trial = min(max(start * math.exp(fraction * step), limits[0]), limits[1])
        if (value := objective(trial)) >= here:
            return trial, value
    return start, here
