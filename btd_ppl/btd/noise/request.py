"""`Noise`: what a user says of the noise."""

import math
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, Self

import numpy as np

from btd_ppl.btd.noise import PIECES, NoiseModel
from btd_ppl.btd.noise.census import Census, side_of
from btd_ppl.btd.noise.discrete import Discrete
from btd_ppl.btd.noise.known import KnownSigma
from btd_ppl.btd.noise.limits import Censoring
from btd_ppl.btd.noise.piece import Piece
from btd_ppl.btd.noise.remainder import Remainder
from btd_ppl.btd.noise.signal import SignalVariance
from btd_ppl.btd.noise.tails import Student
from btd_ppl.btd.noise.ties import Ties
from btd_ppl.core import tuning
from btd_ppl.core.labels import Labels, is_labelled, labels_of, require_same_coords
from btd_ppl.observations.dense import Dense
from btd_ppl.observations.weighted import by_entry

KINDS = {kind.tag: kind for kind in PIECES}


@dataclass(frozen=True, eq=False)
class Noise:
    """What is known of the noise, for `fit_btd(data, noise=Noise(...))`.

    Args:
        model: Any name that `noise=` takes. With "auto", the data chooses what is not stated here.
        sigma: The standard deviation of each entry's noise, in the data's units.
        limits: (low, high), of which one may be None. A value at or past one says only that it lay beyond.
        remainder: False keeps "auto" from adding one, so that all structure above the noise becomes terms.

    `sigma` and the limits are numbers, or arrays that broadcast to the data.
    """

    model: str = "auto"
    _: KW_ONLY
    sigma: Any = None
    limits: Any = None
    remainder: bool = True

    def __post_init__(self) -> None:
        tags = [tag for tag in str(self.model).split("+") if self.model not in ("auto", "gaussian")]
        if unknown := [tag for tag in tags if tag not in KINDS]:
            choices = ", ".join(map(repr, ["auto", "gaussian", *(tag for tag in KINDS if tag != "sigma")]))
            raise ValueError(
                f"noise must be one of {choices}, a sum such as 'slices+student', or a Noise, got {unknown[0]!r}"
            )
        if "sigma" in tags and self.sigma is None:
            raise ValueError("noise='sigma' needs the uncertainties themselves: pass Noise(sigma=...)")
        if self.limits is not None and not (isinstance(self.limits, tuple | list) and len(self.limits) == 2):
            raise ValueError("limits must be a pair (low, high), with None for an open end")
        if self.remainder not in (True, False):
            raise TypeError(f"remainder must be True or False, got {self.remainder!r}")
        if Remainder.tag in tags and not self.remainder:
            raise ValueError(f"noise={self.model!r} names a remainder, but remainder=False")
        laws = [kind.tag for kind in self.kinds if issubclass(kind, Discrete)]
        if laws and len(self.kinds) > 1:
            other = next(kind.tag for kind in self.kinds if kind.tag != laws[0])
            raise ValueError(f"{laws[0]!r} fixes all of the noise, so it cannot be combined with {other!r}")
        if {KnownSigma, SignalVariance} <= {*self.kinds}:
            raise ValueError("sigma gives each entry's variance, so 'signal' cannot learn it; leave one out")

    @property
    def is_open(self) -> bool:
        """Whether the data may add pieces."""
        return self.model == "auto"

    @property
    def has_remainder(self) -> bool | None:
        """None leaves that to the data."""
        return None if self.is_open and self.remainder else Remainder.tag in str(self.model).split("+")

    @property
    def zeros_are_values(self) -> bool:
        """Once `aligned`: whether that is so by the law that it names, or as what a low limit leaves."""
        is_cut_off = self.limits is not None and bool(np.any(self.limits[0] >= 0))
        return is_cut_off or any(issubclass(kind, Discrete) for kind in self.kinds)

    @property
    def asked(self) -> str:
        first = {None: ["auto"], True: [Remainder.tag], False: ["auto without remainder"] * self.is_open}
        return "+".join(first[self.has_remainder] + [kind.tag for kind in self.kinds])

    @property
    def kinds(self) -> list[type[Piece]]:
        """Those of the noise itself, which the close fit has."""
        stated = {"sigma": self.sigma, "limits": self.limits}
        named = set(str(self.model).split("+")) - {Remainder.tag}
        return [kind for tag, kind in KINDS.items() if tag in named or stated.get(tag) is not None]

    def aligned(self, labels: Labels, order: tuple[int, ...]) -> Self:
        """With each array checked, and given the three axes in the solver's `order`."""

        def shaped(name: str, value: Any) -> np.ndarray:
            if is_labelled(value) and set(value.dims) <= set(labels.dims):
                own = labels_of(value, value.shape).axes
                require_same_coords(name, [labels.axes[labels.dims.index(axis.name)] for axis in own], own)
                value = value.expand_dims([dim for dim in labels.dims if dim not in value.dims])
                value = value.transpose(*labels.dims)
            try:
                array: np.ndarray = np.ma.filled(np.ma.array(value, float, copy=True), np.nan)
                np.broadcast_to(array, labels.shape)
            except (TypeError, ValueError):
                raise ValueError(
                    f"{name} must be real numbers that broadcast to the data's shape {labels.shape}, "
                    f"got {type(value).__name__} of shape {np.shape(value)}"
                ) from None
            return np.array(array, ndmin=3).transpose(order)

        sigma, limits = self.sigma, self.limits
        if sigma is not None:
            sigma = shaped("sigma", sigma)
        if limits is not None:
            ends = (shaped("limits", np.nan if end is None else end) for end in limits)
            limits = tuple(np.where(np.isnan(end), far, end) for end, far in zip(ends, (-np.inf, np.inf)))
            if np.any(limits[0] >= limits[1]):
                raise ValueError("limits must be (low, high), with low under high")
        return replace(self, sigma=sigma, limits=limits)

    def agrees_with(self, fitted: NoiseModel, scale: float) -> bool:
        """Once `aligned`: whether a fit that has the pieces was given the same numbers for them."""
        pairs: list[tuple[np.ndarray, np.ndarray]] = []
        if self.limits is not None:
            pairs += zip(self.limits, fitted.get(Censoring).argument)
        if self.sigma is not None:
            pairs.append((self.sigma, fitted.get(KnownSigma).argument ** -0.5))
        return all(
            a.shape == b.shape and np.all(np.isclose(a / scale, b, atol=0) | np.isnan(a)) for a, b in pairs
        )

    def rms(self, data: Dense) -> float:
        """That of data of unit RMS, weighted by `sigma`: an entry known to be all noise must not set the scale."""
        if self.sigma is None or self.sigma.size == 1:
            return 1.0
        sigma = np.where(self.sigma > 0, self.sigma, np.inf)
        weighted = by_entry(data).weighted_by_entry((min(sigma.min(), 1e300) / sigma) ** 2)
        return math.sqrt(weighted.energy / (float(weighted.weights.array.sum()) or 1)) or 1.0

    def stated(self, census: Census, kept: list[np.ndarray]) -> NoiseModel:
        """Its unfitted pieces, once `aligned`, for data that was cropped to the `kept` rows of each axis."""
        data, pieces = census.data, dict[str, Piece]()
        is_complex, rows = data.dtype is np.complex128, [np.flatnonzero(mask) for mask in kept]
        if is_complex and (real := [kind.tag for kind in self.kinds if kind.tag in ("limits", "ties")]):
            raise ValueError(f"{real[0]} need real data, got complex")
        if (
            Student in self.kinds
            and not {Ties, Censoring} & {*self.kinds}
            and census.tied_share > tuning.REFUSED_TIES
        ):
            raise ValueError(
                f"{census.tied_share:.0%} of the values are tied, and Student-t noise would call the rest outliers; "
                'use noise="auto" or "ties+student", or mark them as missing with NaN'
            )
        if self.limits is not None:
            low, high = (end / census.scale for end in self.limits)
            pieces["limits"] = Censoring.of(low, high, census).taken(rows)
            limits = pieces["limits"].argument
            if not by_entry(data).count_where(lambda values: side_of(values, *limits) == 0):
                raise ValueError("every value lies at or beyond the limits; give them in the data's units")
        if self.sigma is not None:
            sigma = self.sigma[
                np.ix_(*(index if size > 1 else [0] for index, size in zip(rows, self.sigma.shape)))
            ]
            usable = np.isfinite(sigma) & (sigma > 0)
            if not usable.all() and (wrong := int((by_entry(data).seen & ~usable).sum())):
                raise ValueError(
                    f"sigma must be positive and finite wherever the data has a value, and is not at {wrong} "
                    "entries; to leave those out, set the data to NaN there"
                )
            sigma = np.where(usable, sigma, np.median(sigma[usable]))
            pieces["sigma"] = KnownSigma.of(sigma / census.scale, 1 + is_complex)
        return NoiseModel.of(pieces.get(kind.tag) or kind.unfitted(census) for kind in self.kinds)
