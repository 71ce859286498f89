"""What the values themselves say of how they were recorded: as counts, on a coarse scale, or up to a limit."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from btd_ppl.core import tuning
from btd_ppl.observations.dense import Dense

SLACK = 1e-7  # of a value at a limit, which may have been saved in single precision


@dataclass(frozen=True, eq=False)
class Census:
    """Of data that was divided by `scale`. Complex values say nothing."""

    data: Dense
    scale: float

    @cached_property
    def sample(self) -> np.ndarray:
        values, weights = self.data.sample()
        if np.iscomplexobj(values):
            return np.empty(0)
        return values.ravel() if weights is None else values[weights > 0]

    @cached_property
    def tally(self) -> tuple[np.ndarray, np.ndarray]:
        """The sample's distinct values, and how often each occurs."""
        return np.unique(self.sample, return_counts=True)

    @cached_property
    def has_ties(self) -> bool:
        """At either end, or in a good share of the values. It spares continuous data the other questions."""
        if not len(sample := self.sample):
            return False
        few, run = self._glance, max(int(len(self._glance) * tuning.TIED_SHARE / 2), 1)
        at_ends = (np.count_nonzero(sample == end) for end in (sample.min(), sample.max()))
        return bool((few[run:] == few[:-run]).any() or max(at_ends) >= tuning.SMALLEST_PILE)

    @property
    def tied_share(self) -> float:
        """That of the commonest value, unless it is the only one."""
        return self.tally[1].max() / len(self.sample) if self.has_ties and len(self.tally[1]) > 1 else 0.0

    @cached_property
    def is_mostly_tied(self) -> bool:
        """Whether one value holds enough of the entries to mislead a density."""
        return self.tied_share >= tuning.TIED_SHARE

    @cached_property
    def pedestal(self) -> float:
        """Positive data may stand on one that has no noise."""
        return max(float(self.sample.min()), 0) if len(self.sample) else 0.0

    @cached_property
    def extremes(self) -> tuple[float, float]:
        return self.data.extremes() if len(self.sample) else (-np.inf, np.inf)

    @cached_property
    def look_like_counts(self) -> bool:
        return len(self.sample) > 0 and not is_no_count(self._glance * self.scale).any()

    @cached_property
    def are_counts(self) -> bool:
        return self.look_like_counts and not self.data.count_where(
            lambda values: is_no_count(values * self.scale)
        )

    @cached_property
    def are_binary(self) -> bool:
        if len(self.tally[0]) != 2:
            return False
        return not self.data.count_where(lambda values: ~is_one_of(values, self.tally[0]))

    @cached_property
    def step(self) -> float:
        """That of a scale so coarse that most values tie, and else 0."""
        if not self.is_mostly_tied:
            return 0.0
        values, counts = self.tally
        top = int(counts.argmax())
        beside = max((n for n in (top - 1, top + 1) if 0 <= n < len(values)), key=counts.__getitem__)
        is_scale = counts[beside] >= max(tuning.NEIGHBOUR_SHARE * (counts.sum() - counts[top]), 2)
        return float(abs(values[beside] - values[top])) if is_scale else 0.0

    @cached_property
    def piles(self) -> np.ndarray:
        """Values that are far more common than those beside them, on a fine scale."""
        if not self.tied_share or self.step:
            return np.empty(0)
        values, counts = self.tally
        beside = np.maximum(np.append(counts[1:], 0), np.append(0, counts[:-1]))
        least = np.full(len(counts), tuning.TIED_SHARE * counts.sum())
        least[[0, -1]] = 0  # however few are clipped, they bend the strongest peak
        return values[counts >= np.maximum(least, tuning.SMALLEST_PILE * beside)]

    @cached_property
    def limits(self) -> tuple[float, float]:
        """Where the scale ends, if values pile up beyond: at the last value before the pile, less half a step."""
        values, counts = self.tally
        ends = [-np.inf, np.inf]
        for end, before, sign in ((0, 1, -1), (-1, -2, 1)) if len(values) > 2 else ():
            piled = (
                counts[end] > tuning.CUT_OFF_SHARE * counts.sum() if self.step else values[end] in self.piles
            )
            if piled and sign * (self.extremes[end] - values[end]) <= 1e-9 * abs(values[end]):
                gap = abs(values[end] - values[before])
                ends[end] = (
                    values[before]
                    + sign * min(np.diff(values).min() if not self.step else self.step, gap) / 2
                )
        return ends[0], ends[1]

    @cached_property
    def _glance(self) -> np.ndarray:
        """A few values in order, at a stride that no axis is likely to share."""
        return np.sort(self.sample[:: len(self.sample) // tuning.GLANCE | 1])


def is_no_count(values: Any) -> Any:
    return (values < 0) | (values > tuning.MOST_COUNTS) | (abs(values - values.round()) > 1e-12 * values)


def is_one_of(values: np.ndarray, choices: np.ndarray) -> np.ndarray:
    """But for the rounding of their scaling."""
    return sum((abs(values - choice) <= 1e-12 * abs(choice) for choice in choices), start=0 * values) > 0


def side_of(values: Any, low: Any, high: Any) -> Any:
    """-1 at or below `low`, 1 at or above `high`, and else 0."""
    slack = SLACK * abs(values)
    return 1.0 * (values + slack >= high) - 1.0 * (values - slack <= low)
