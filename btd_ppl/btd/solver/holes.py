"""Wide holes in a scene. Maps of high rank can take any value there, and their leading columns inherit that.

So terms that are only a summary start from the field's own fill. Where the finished fit then differs from that fill,
two fits that suit the data disagree, which is doubt that neither shows.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from btd_ppl.btd.noise.remainder import Remainder
from btd_ppl.btd.posterior import Posterior
from btd_ppl.btd.solver.climbs import seeded
from btd_ppl.btd.solver.remainder import fit_remainder
from btd_ppl.btd.terms.limits import Limits
from btd_ppl.core import tuning
from btd_ppl.core.ascent import Work
from btd_ppl.observations.weighted import Weighted


@dataclass(frozen=True, eq=False)
class Holes:
    """An I x J mask, and the fill there in each slice."""

    pixels: np.ndarray
    fill: np.ndarray

    @classmethod
    def of(cls, q: Posterior, data: Weighted, budget: Work, rng: np.random.Generator) -> Self | None:
        """None if the unseen pixels are mostly scattered."""
        from scipy.ndimage import binary_opening

        unseen = ~data.seen.any(2)
        pixels = binary_opening(unseen, np.ones((tuning.WIDE_HOLE,) * 2))
        if 2 * pixels.sum() <= unseen.sum():
            return None
        start, budget = seeded([], data, q.parts / q.beta, q.noise), budget.at_most(tuning.HOLE_ROUNDS)
        field = fit_remainder(start, data, Limits(), budget, False, rng).state.noise.get(Remainder)
        return cls(pixels, field.mean[pixels])

    def widened(self, q: Posterior) -> Posterior:
        remainder = q.noise.get(Remainder)
        fitted = q.maps[:, self.pixels].T @ q.C.mean.T + remainder.mean[self.pixels]
        spread = remainder.spread.copy()
        spread[self.pixels] *= 1 + np.mean(abs(fitted - self.fill) ** 2, 0) / spread[self.pixels].mean(0)
        return q.under(q.noise.having(Remainder, replace(remainder, spread=spread)))
