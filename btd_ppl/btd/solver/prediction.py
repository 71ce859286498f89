"""Fits compared by how well they predict, where the evidence would mislead.

The evidence is won in the entries that a noise model calls quiet. If the terms cannot describe the data exactly, it
pays to discount the places that they miss, and the signal there is given up.
"""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from btd_ppl.btd.noise.floor import Floor
from btd_ppl.btd.posterior import Posterior
from btd_ppl.btd.solver.climbs import Climb, climb_evidence
from btd_ppl.btd.terms.limits import Limits
from btd_ppl.core import tuning
from btd_ppl.core.ascent import Work
from btd_ppl.observations.moments import pixel_contrast
from btd_ppl.observations.weighted import Weighted


@dataclass(frozen=True, eq=False)
class HeldOut:
    """A random share of the entries, and the data without them."""

    data: Weighted
    shown: Weighted

    @classmethod
    def of(cls, data: Any, rng: np.random.Generator) -> Self:
        return cls(data, data.without(rng.random(data.shape, np.float32) < tuning.HELD_OUT_SHARE))

    def refitted(self, q: Posterior, budget: Work) -> Climb:
        """After sweeps in which it forgets them."""
        return climb_evidence(q, self.shown, Limits(), budget, tuning.FORGETTING_SWEEPS)

    def advantage(self, q: Posterior, other: Posterior) -> float:
        """By how many standard errors q predicts them better than the other.

        Each miss is measured in q's noise, raised by its mean so that quiet places cannot decide.
        """
        data, scale = self.data, q.parts / q.beta * (q.noise.variance + q.noise.variance.mean())
        judged = data.seen & ~self.shown.seen
        for piece in q.noise.pieces:
            judged &= piece.tells_noise(data.tensor.array, ()) | isinstance(piece, Floor)
        squares = (
            abs(data.tensor.array - data.tensor.outer(fit.maps, fit.C.mean)) ** 2 for fit in (q, other)
        )
        ours, theirs = ((each / scale).clip(0, tuning.WORST_MISS**2) * judged for each in squares)
        return float((theirs - ours).sum()) / (float(((theirs - ours) ** 2).sum()) ** 0.5 + 1e-300)


def fades_into_noise(q: Posterior) -> bool:
    """Whether the weakest columns lie near the noise, which may then be mostly columns that are weaker still."""
    return bool(min(q.A.signal_share * q.B.signal_share, default=1) < tuning.CLEAR_SHARE)


def is_ruled_by_quiet_places(q: Posterior, data: Any) -> bool:
    """Whether the mean weight is far above that of the pixels which hold the signal."""
    weights = q.noise.observe(data).weights.project(np.ones((data.shape[2], 1)))[0]
    signal = pixel_contrast(q.maps, q.C.gram, weights)
    return not signal.any() or weights[weights > 0].mean() > tuning.QUIET_RULE * np.average(
        weights, weights=signal
    )
