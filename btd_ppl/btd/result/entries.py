"""From the sum of the terms to each entry of the data: through the link, within the support, and zero where dead."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from btd_ppl.btd.noise.discrete import Discrete
from btd_ppl.btd.result.belief import Belief
from btd_ppl.btd.result.estimate import UNBOUNDED
from btd_ppl.core.intervals import Interval, around, normal_width


@dataclass(frozen=True, eq=False)
class Entries:
    """I x J x K arrays, for data of unit RMS. `total` and `variance` make those of the sum of the terms."""

    belief: Belief
    total: Callable[[], np.ndarray]
    variance: Callable[[], np.ndarray]
    support: tuple[float, float]
    dead: tuple[np.ndarray, ...]

    def mean(self) -> np.ndarray:
        mean = self._law.expected(self.total(), self.variance) if self._law else self._clipped(self.total())
        for mask in self.dead:
            np.copyto(mean, 0, where=mask)
        return mean

    def std(self) -> np.ndarray:
        """A dead entry is reported as zero, and its sd is the RMS distance of the signal from that."""
        variance = self.variance()
        for mask in self.dead:
            np.maximum(variance, self.variance() + abs(self.total()) ** 2, out=variance, where=mask)
        std = np.sqrt(variance, out=variance)
        return self._law.std(self.total(), std) if self._law else std

    def interval(self, level: float, predictive: bool) -> Interval:
        """Those of a dead entry hold both zero and the signal that it may have missed."""
        width, half = normal_width(level), self.variance()
        if predictive and self._law:
            return self._law.predictive(self.total(), half, level)
        half *= width**2
        if predictive:
            half += self.belief.tails.width(level) ** 2 * self.belief.noise_variance
        low, high = around(
            self.total(), np.sqrt(half, out=half), self.belief.nonnegative is True and not predictive
        )
        if self._law:
            return Interval(self._law.link(low), self._law.link(high))
        if predictive and self.belief.censoring:
            low, high = self.belief.censoring.recordable(Interval(low, high))
        elif self.belief.censoring and self.support != UNBOUNDED:  # the signal may go on beyond it
            low, high = np.minimum(low, self.support[1]), np.maximum(high, self.support[0])
        else:
            low, high = self._clipped(low), self._clipped(high)
        for mask in self.dead:
            for part in (np.real, np.imag)[: 1 + np.iscomplexobj(low)]:
                np.minimum(part(low), 0, out=part(low), where=mask)
                np.maximum(part(high), 0, out=part(high), where=mask)
        return Interval(low, high)

    @property
    def _law(self) -> Discrete | None:
        return self.belief.law

    def _clipped(self, values: Any) -> np.ndarray:
        return values if self.support == UNBOUNDED else values.clip(*self.support, out=values)
