"""Error bars for pixels that were seen in no slice.

Only the low rank of the maps fills those in. Where ranks are high, as on real scenes, that fill is far worse than
the posterior believes. So the same pattern of holes is cut elsewhere, the data is fitted again, and the errors there
set the extra variance.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from btd_ppl.core import tuning
from btd_ppl.core.intervals import normal_width
from btd_ppl.observations.store import Store

if TYPE_CHECKING:
    from btd_ppl.btd.result.fit import BTDFit


@dataclass(frozen=True, eq=False)
class Unseen:
    """An I x J mask, and the variance to add there in each slice, in scaled units."""

    pixels: np.ndarray
    variance: np.ndarray


def probe_unseen(
    fit: "BTDFit", store: Store, refit: Callable[[np.ndarray], "BTDFit"], rng: np.random.Generator
) -> Unseen | None:
    """`store` is what was fitted, and `refit` fits an I x J x K array in the same way."""
    (I, J, _), rank = store.shape, max(fit.ranks, default=0)
    fills_well = fit.converged and rank * (I + J - rank) <= tuning.LOW_RANK * I * J
    if fills_well or not (rank and store.on_host and fit.slice_counts.sum() < store.size):
        return None
    values = store.load()
    seen = ~np.isnan(values).all(2)
    # A wholly unseen row already has the prior's width.
    holes = ~seen & seen.any(0) & seen.any(1, keepdims=True)
    if not holes.any():
        return None
    probes = _probes(holes, seen, rng)
    if not 0 < probes.sum() < seen.sum():
        return None
    trial = refit(np.where(probes[:, :, None], np.nan, values))
    low, high = (bound[probes] for bound in trial.interval(predictive=True))
    errors = np.ma.masked_invalid(np.abs(values[probes] - (low + high) / 2))
    if (errors <= np.abs(high - low) / 2).mean() >= tuning.ENOUGH_COVERAGE:
        return None
    rms = np.sqrt((errors**2).mean(0)).filled(errors.mean()) + 1e-300
    tails = max(np.quantile((errors / rms).compressed(), tuning.SAFE_QUANTILE) / normal_width(0.95), 1)
    return Unseen(holes, (tails * rms / fit.scale) ** 2)


def _probes(holes: np.ndarray, seen: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Seen pixels in the shape of the holes, shifted at random, until there are enough."""
    probes = np.zeros_like(holes)
    for _ in range(10 * tuning.FEWEST_PROBES):
        probes |= np.roll(holes, rng.integers(holes.shape), (0, 1)) & seen
        if probes.sum() >= min(
            max(tuning.FEWEST_PROBES, tuning.PROBES_PER_HOLE * holes.sum()), tuning.MOST_PROBED * seen.sum()
        ):
            break
    return probes
