"""Error bars for pixels that were seen in no slice, where there is no remainder to fill them.

Only the low rank of the maps does so then. If a map has nearly a parameter for each pixel, or its columns run on into
the noise, that fill is far worse than the posterior believes: about as good as a copy of the next pixel.
"""

from typing import Any, NamedTuple

import numpy as np

from btd_ppl.btd.posterior import Posterior
from btd_ppl.btd.solver.misfit import faint_columns, may_run_on
from btd_ppl.core import tuning


class Unseen(NamedTuple):
    """An I x J mask, and the variance to add there in each slice, in scaled units."""

    pixels: np.ndarray
    variance: np.ndarray


def doubtful_pixels(q: Posterior, data: Any) -> Unseen | None:
    if q.noise.remainder or not q.ranks or data.count == np.prod(data.shape, dtype=float):
        return None
    seen, rank = data.counts_along((0, 1)) > 0, max(q.ranks)
    rows, columns = seen.any(1, keepdims=True), seen.any(0)
    holes = ~seen & rows & columns  # a wholly unseen row has its own width
    is_full = rank * (rows.sum() + columns.sum() - rank) > tuning.FULL_MAP * seen.sum()
    runs_on = faint_columns(q) and may_run_on(q)
    if not (holes.any() and (is_full or runs_on)):
        return None
    steps = np.hstack(
        [np.diff(q.maps, axis=1)[:, seen[1:] & seen[:-1]], np.diff(q.maps)[:, seen[:, 1:] & seen[:, :-1]]]
    )
    steps = steps if steps.size else q.maps[:, seen]
    return Unseen(holes, np.vecdot(q.C.mean, q.C.mean @ (steps @ steps.conj().T)).real / steps.shape[1])
