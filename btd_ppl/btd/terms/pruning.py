"""Which columns stand above the noise.

For one column of an I x J map the variational optimum has a closed form. With x the product of the column's
second moments in noise variances, its observed squared singular value is (x + I)(x + J) / x, and the share of it
that lies in the posterior means is x^2 / ((x + I)(x + J)). So a test of a singular value against noise is a test
of that share, which also accounts for gaps, weights and overlap with other terms.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from btd_ppl.btd.posterior import Posterior
from btd_ppl.core import tuning
from btd_ppl.core.noise_edge import noise_edge


class Floors(NamedTuple):
    """For the first, second, ... column of a term."""

    singular_value: np.ndarray  # in noise sds
    singular_value_after_gap: np.ndarray
    share: np.ndarray
    share_after_gap: np.ndarray
    share_before_gap: np.ndarray
    credit: np.ndarray  # nats that make a column at the floor break even, summed over a term's columns


@lru_cache(maxsize=32)
def floors(I: int, J: int) -> Floors:
    def strength(singular_value: np.ndarray) -> np.ndarray:
        middle = (singular_value**2 - I - J) / 2
        return middle + np.sqrt(np.maximum(middle**2 - I * J, 0))

    taken, lowest = np.arange(min(I, J)), np.sqrt(I) + np.sqrt(J)
    edge = np.maximum(noise_edge(I - taken, J - taken), lowest)
    strict = np.maximum(noise_edge(I - taken, J - taken, tuning.STRICT_QUANTILE), lowest)
    x = strength(edge)
    deficit = (I * np.log1p(x / I) + J * np.log1p(x / J) - x) / 2
    shares = (strength(value) / value**2 for value in (edge, strict, tuning.GAP * edge))
    return Floors(edge, strict, *shares, np.cumsum(deficit) - deficit[0])  # type: ignore[call-arg]


def supported_rank(singular_values: np.ndarray, I: int, J: int, taken: int = 0) -> int:
    """How many of a map's singular values, in noise sds, stand above the noise. The first `taken` are granted."""
    table, count = floors(I, J), min(len(singular_values), I, J)
    values, edge = singular_values[:count], table.singular_value[:count]
    after_gap = np.append(False, values[:-1] > tuning.GAP * edge[1:])
    passes = values > np.where(after_gap, table.singular_value_after_gap[:count], edge)
    return taken + int(np.cumprod(passes[taken:]).sum())


def credit(q: Posterior) -> float:
    """Mean-field evidence is harsher on a weak column than the noise warrants; this is the difference."""
    return q.parts * float(floors(q.A.size, q.B.size).credit.take(q.partition.ranks - 1, mode="clip").sum())


def column_strengths(q: Posterior) -> np.ndarray:
    """x, for data without gaps."""
    vectors = (q.noise.precision_along(2) * np.abs(q.C.mean) ** 2).sum(0)
    return q.beta / q.parts * q.A.energy * q.B.energy * vectors[q.partition.term]


def prune(q: Posterior, settled: bool) -> Posterior:
    """Drop the columns on their way to zero and, once sweeps have settled, all those under the floor."""
    I, J, partition = q.A.size, q.B.size, q.partition
    share = q.A.signal_share * q.B.signal_share
    if settled:
        table, place = floors(I, J), partition.position.clip(max=min(I, J) - 1)
        after_gap = (place == 0) | (np.roll(share, 1) > table.share_before_gap[place])
        floor = np.where(after_gap, table.share_after_gap[place], table.share[place])
    else:
        floor = tuning.DYING / (2 + np.sqrt(I / J) + np.sqrt(J / I))
    keep = share > floor
    if q.A.nonnegative:  # a half-normal keeps its mean as it dies, so judge by size
        keep = column_strengths(q) > tuning.DYING * np.sqrt(I * J)
    return q if keep.all() else q.columns(np.flatnonzero(keep))


def undetected_share(q: Posterior, shape: tuple[int, ...], count: int) -> float:
    """How much of what passes for noise may be signal that escaped the search, with so many entries seen.

    The search sees a column once its strength passes the noise of an unfolding, and that matters as it nears the
    strength of all the entries. Beside terms that were found, columns hide only in the gaps, and only as far as the
    weakest one found lies near that threshold.
    """
    I, J, K = shape
    if q.ranks and count == I * J * K:
        return 0.0
    threshold = (np.sqrt(I * J) + np.sqrt(K)) ** 2
    share = count / (I * J * K)
    likely = (1 - share) * np.exp(-column_strengths(q).min() * share / threshold) if q.ranks else 1
    return float(likely * min(threshold / count, 1) ** 2)
