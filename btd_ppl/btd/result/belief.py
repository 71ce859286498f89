"""All that a `BTDFit` reads of its posterior."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import partial
from typing import Any, Protocol

import numpy as np

from btd_ppl.btd.priors import BTDPriors
from btd_ppl.core.records import Record
from btd_ppl.observations.dense import Dense


@dataclass(frozen=True, eq=False)
class NewSlices:
    """New rows of `fit.C` with their sds, and how well each slice is explained.

    `score` is the residual's size over what the fit leads one to expect: near 1 for a slice that belongs,
    and NaN for one with no entries. `flagged` marks those that chance would give once in a thousand.
    """

    C: np.ndarray
    std: np.ndarray
    score: np.ndarray
    flagged: np.ndarray


class Belief(Protocol):
    """For I x J x K data of unit RMS, with the vector mode last."""

    q: Any  # the closed-form posterior, from which other fits can start
    ranks: Any
    nonnegative: Any
    priors: BTDPriors
    slice_counts: np.ndarray
    seen_shape: tuple[int, ...]  # the rows, columns and slices in which anything was seen
    noise: Any  # its name
    noise_variance: Any  # each entry's squared scale, in a shape that broadcasts to the data
    tails: Any  # with the `dof` and `weights` of Student-t noise, and the `width` that holds a share of it
    noise_information: Any  # the mean precision with which an entry measures the sum of the terms
    law: Any  # of counts or binary data, or None
    remainder: Any  # or None
    censoring: Any  # or None
    term_variances: Any  # of the maps, which carry each term's size, and of the unit vectors

    def signal_variance(self, terms_only: bool = False) -> np.ndarray: ...

    def noise_bounds(self, level: float) -> tuple[float, float]:
        """As factors on the noise level."""

    def describe_noise(self, scale: float) -> list[str]: ...
    def new_slices(self, data: Dense) -> NewSlices: ...
    def determinacy(self, close: Any, converged: bool) -> Any:
        """For each term, the `causes` that leave it undetermined, and the `widening` of its variances."""

    def draws(self, widening: np.ndarray, count: int, seed: int) -> Any:
        """Which give their `sites`, and each one's `signal`."""

    def draw_guide(
        self, n: int, rng: np.random.Generator, sites: Collection[str] | None
    ) -> dict[str, np.ndarray]: ...
    def model(self, data: np.ndarray) -> partial: ...
    def guide(self) -> Callable[[], None]: ...
    def record(self) -> Record: ...
