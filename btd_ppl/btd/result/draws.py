"""Draws from the stated posterior: the guide's, with the corrections that the error bars have."""

import math
from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from btd_ppl.btd.noise.remainder import Remainder, joined_parts
from btd_ppl.btd.result.linear_response import coupling
from btd_ppl.btd.result.linearised import Factors
from btd_ppl.core import tuning
from btd_ppl.core.intervals import normal_width
from btd_ppl.core.threads import one_blas_thread
from btd_ppl.observations.tensor import outer

if TYPE_CHECKING:
    from btd_ppl.btd.result.mean_field import MeanField


@dataclass(frozen=True, eq=False)
class Draws:
    """`widening` multiplies the variances of each term's map and vector, and leaves the signal's as it is."""

    belief: "MeanField"
    widening: np.ndarray
    count: int
    seed: int

    def sites(self, names: Collection[str] | None) -> dict[str, np.ndarray]:
        """Factors that go with a remainder's core must be the guide's, since they move together."""
        belief, rng = self.belief, np.random.default_rng(self.seed)
        draws = belief.draw_guide(self.count, rng, names)
        if Remainder.site in draws:
            return draws
        if belief.ranks and draws.keys() & set("ABC"):
            factors = zip("ABC", self._values(self._widened(rng)))
            draws |= {name: _by_part(values, 1) for name, values in factors if name in draws}
        if "beta" in draws:
            low, high = np.log(belief.noise_bounds(0.95))
            levels = rng.lognormal((low + high) / 2, (high - low) / 2 / normal_width(0.95), self.count)
            draws["beta"] = belief.q.parts / belief.white_variance / levels**2
        if names and "signal" in names:
            draws["signal"] = np.stack([self.signal(draw) for draw in range(self.count)])
        return draws

    @property
    def signal_is_product(self) -> bool:
        """Whether the factors' draws multiply out to the signal's."""
        is_plain = not self.belief.remainder and self.belief.undetected < tuning.NOTABLE_DOUBT
        return is_plain and bool((self.widening == 1).all())

    def signal(self, draw: int) -> np.ndarray:
        """The model's site of that name: the terms' deviation as far as it counts, and a field for the rest."""
        q, remainder, (share, rest) = self.belief.q, self.belief.remainder, self._signal_parts
        A, B, C = (values[draw] for values in self._together)
        mean = outer(q.maps, q.C.mean)
        total = mean + share * (outer(q.partition.maps(A, B), C) - mean) + rest * self._field(draw)
        total = total + remainder.mean if remainder else total
        return _by_part(q.noise.law.declared_link(total) if q.noise.law else total, 0)

    @cached_property
    def _signal_parts(self) -> tuple[np.ndarray, np.ndarray]:
        belief = self.belief
        stated, drawn = belief.signal_variance(), belief.terms_variance(belief.marginal)
        own = stated - (belief.remainder.spread if belief.remainder else belief.undetected_variance)
        return np.sqrt(own.clip(0) / drawn.clip(1e-300)), np.sqrt((stated - own).clip(0))

    def _field(self, draw: int) -> np.ndarray:
        """Of unit variance, and correlated as the remainder's errors are."""
        q, remainder = self.belief.q, self.belief.remainder
        shape = q.parts, *(factor.size for factor in q.factors)
        noise = np.random.default_rng([self.seed, 2, draw]).standard_normal(shape) / math.sqrt(q.parts)
        if remainder:
            covariance = remainder.covariance
            variances = 1 / (1 / covariance.spectrum + 1 / remainder.nugget)
            noise = covariance.outward(noise * variances**0.5) / covariance.spread(variances) ** 0.5
        return joined_parts(noise)

    @cached_property
    def _together(self) -> Factors:
        return self._values(self._joint)

    @cached_property
    def _joint(self) -> Factors:
        deviations, q = self._deviations(np.random.default_rng([self.seed, 1])), self.belief.q
        if not q.ranks:
            return deviations
        with one_blas_thread():
            added = coupling(self.belief.linearised, deviations)
        return [own + _freedom(factor) * more for factor, own, more in zip(q.factors, deviations, added)]

    def _widened(self, rng: np.random.Generator) -> Factors:
        if (self.widening == 1).all():
            return self._joint
        maps, vectors = np.sqrt((self.widening - 1) * self.belief.response_factors)
        columns, (dA, dB, dC) = maps[self.belief.q.partition.term], self._deviations(rng)
        mean = self.belief.q.C.mean
        C = mean + self._joint[2]
        turned = C + vectors * dC
        turned *= np.linalg.norm(C, axis=1, keepdims=True) / np.linalg.norm(turned, axis=1, keepdims=True)
        return [self._joint[0] + columns * dA, self._joint[1] + columns * dB, turned - mean]

    def _deviations(self, rng: np.random.Generator) -> Factors:
        root = self.belief.sandwich_factor**0.5
        return [
            root * (factor.draw(self.count, rng) - factor.mean) for factor in self.belief.marginal.factors
        ]

    def _values(self, deviations: Factors) -> Factors:
        values = ((factor, factor.mean + each) for factor, each in zip(self.belief.q.factors, deviations))
        return [abs(each) if factor.nonnegative else each for factor, each in values]


def _freedom(factor: Any) -> Any:
    """An entry that is held at zero hardly responds to the others."""
    return factor.variance / factor.scale**2 if factor.nonnegative else 1


def _by_part(values: np.ndarray, axis: int) -> np.ndarray:
    return np.stack([values.real, values.imag], axis) if np.iscomplexobj(values) else values
