"""Error bars for pixels that were seen in no slice.

Only the low rank of the maps fills those in. Where ranks are high, as on real scenes, that fill is far worse than
the posterior believes. So the same pattern of holes is cut elsewhere, the data is fitted again, and the errors there
set the extra variance.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from btd_ppl.core.intervals import normal_width
from btd_ppl.observations.dense import Dense
from btd_ppl.observations.weighted import Weighted

if TYPE_CHECKING:
    from btd_ppl.btd.result import BTDFit

LOW_RANK = 0.2  # the most parameters for each pixel at which a converged map fills holes as it claims to
FEWEST_PROBES = 40
ENOUGH_COVERAGE = 0.9
SAFE_QUANTILE = 0.99  # of a few dozen probes, so as to bound 95% of other pixels


@dataclass(frozen=True, eq=False)
class Unseen:
    """An I x J mask, and the variance to add there in each slice, in scaled units."""

    pixels: np.ndarray
    variance: np.ndarray


def probe_unseen(
    fit: "BTDFit", data: Dense | Weighted, refit: Callable[[np.ndarray], "BTDFit"], rng: np.random.Generator
) -> Unseen | None:
    """`data` is what was fitted, in any units, and `refit` fits an I x J x K array in the same way."""
    if not (isinstance(data, Weighted) and isinstance(data.seen, np.ndarray) and fit.ranks):
        return None
    (I, J, _), rank, seen = data.shape, max(fit.ranks), np.asarray(data.seen.any(2))
    holes = (
        ~seen & seen.any(0) & np.any(seen, axis=1, keepdims=True)
    )  # a wholly unseen row already has the prior's width
    if not holes.any() or (fit.converged and rank * (I + J - rank) <= LOW_RANK * I * J):
        return None
    probes = _probes(holes, seen, rng)
    if not 0 < probes.sum() < seen.sum():
        return None
    trial = refit(np.where(data.seen & ~probes[:, :, None], data.tensor.array, np.nan))
    low, high = (bound[probes] for bound in trial.interval(predictive=True))
    errors = np.ma.array(np.abs(data.tensor.array[probes] - (low + high) / 2), mask=~data.seen[probes])
    if (errors <= np.abs(high - low) / 2).mean() >= ENOUGH_COVERAGE:
        return None
    rms = np.sqrt((errors**2).mean(0)).filled(errors.mean()) + 1e-300
    tails = max(np.quantile((errors / rms).compressed(), SAFE_QUANTILE) / normal_width(0.95), 1)
    return Unseen(holes, (tails * rms) ** 2)


def _probes(holes: np.ndarray, seen: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Seen pixels in the shape of the holes, shifted at random, until there are enough or a tenth of all."""
    probes = np.zeros_like(holes)
    for _ in range(10 * FEWEST_PROBES):
        probes |= np.roll(holes, rng.integers(holes.shape), (0, 1)) & seen
        if probes.sum() >= min(max(FEWEST_PROBES, 3 * holes.sum()), seen.sum() / 10):
            break
    return probes
