"""One nested noise model, whose pieces are switched on by the residuals and off by their own gains.

Only what the values mean is left to a contest: counts or measurements, a limit or a true value, and a link.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from btd_ppl.btd.noise import WEIGHTINGS, NoiseModel
from btd_ppl.btd.noise.binary import Bernoulli
from btd_ppl.btd.noise.census import Census, is_one_of, side_of
from btd_ppl.btd.noise.counts import NegativeBinomial
from btd_ppl.btd.noise.limits import Censoring
from btd_ppl.btd.noise.piece import Piece
from btd_ppl.btd.noise.signal import SignalVariance
from btd_ppl.btd.noise.tails import Student
from btd_ppl.btd.noise.ties import Ties, jitter_entropy
from btd_ppl.btd.posterior import Posterior
from btd_ppl.btd.solver.fitter import Fitter
from btd_ppl.btd.solver.symptoms import Residuals, spike_columns
from btd_ppl.core import tuning

Kinds = set[type[Piece]]


@dataclass(frozen=True, eq=False)
class Nesting:
    """`stated` is what the user named, to which the data may add the `optional` pieces."""

    fitter: Fitter
    census: Census
    stated: NoiseModel
    optional: tuple[type[Piece], ...] = WEIGHTINGS
    too_large: set[str] = field(default_factory=set)  # the models for which there was no room

    def candidates(self, q: Posterior, is_cut_short: bool, nonnegative: bool) -> Iterator[NoiseModel]:
        """What to fit after a first fit, which may have been cut short of the columns that it would take."""
        census, residuals = self.census, self._residuals(q)
        suspects = self._suspects(residuals)
        if residuals.are_rounding and not suspects:
            return
        has_ties = not self.stated.pieces and census.has_ties and self.fitter.has_room(Ties)
        if has_ties and census.are_binary:
            law = Bernoulli.unfitted(census)
            yield from (NoiseModel((each,)) for each in (law, law.linear(nonnegative))[nonnegative:])
            return
        is_coarse, grows = has_ties and bool(census.step), SignalVariance in suspects
        if not self.stated.pieces and (grows or is_coarse) and self._may_be_counts(q):
            yield self.adding({NegativeBinomial}, self.stated)
        base = self.stated if grows else q.noise
        # A scale whose noise grows from its lowest step ends there, as counts do.
        may_be_cut = has_ties and not (grows and is_coarse) and np.isfinite(census.limits).any()
        if may_be_cut and not residuals.fit_exactly(census.piles):
            yield self._with_ties(self.adding(suspects | {Censoring}, base))
        if suspects or is_cut_short:
            yield self._with_ties(self.adding(suspects, base))
        elif (lean := self.lean(q)).name != q.noise.name:
            yield lean

    def lean(self, q: Posterior, _: object = None) -> NoiseModel:
        """Without the pieces that gain too little."""
        return q.noise.each(
            lambda p: p if p.gain > tuning.DECISIVE or self.stated.get(type(p)) else p.simpler
        )

    def revised(self, q: Posterior, spent: Kinds) -> NoiseModel:
        """With the pieces that are suspected and not `spent` or, if there are none, `lean`."""
        suspects = set() if q.noise.law or not self.optional else self._suspects(self._residuals(q)) - spent
        return self.adding(suspects, q.noise) if suspects else self.lean(q)

    def adding(self, kinds: Kinds, noise: NoiseModel) -> NoiseModel:
        return NoiseModel.of([*noise.pieces, *(kind.unfitted(self.census) for kind in kinds)])

    def log_bins(self, q: Posterior) -> float:
        """What makes all scores comparable: a pile, or a value on a scale, has a probability and not a density."""
        census, noise = self.census, q.noise
        if noise.law or (noise.get(Ties) and census.step):
            return 0.0
        log_step = math.log(census.step or (1 / census.scale if census.look_like_counts else 1))
        readings, piles = [p for p in noise.pieces if isinstance(p, Censoring | Ties)], census.piles
        if not (readings or len(piles)):
            return census.data.count * log_step
        data, limits = self.fitter.view(noise), census.limits

        def has_density(values: Any) -> Any:
            return (
                math.prod((piece.tells_noise(values, ()) for piece in readings), start=values == values) > 0
            )

        piled = data.count_where(lambda values: has_density(values) & is_one_of(values, piles))
        in_piles = piled * jitter_entropy(piles, float(np.mean(noise.variance)) / q.beta)
        if not noise.get(
            Censoring
        ):  # a pile's bin overlaps the values beside it, so only its outer half counts
            in_piles -= math.log(2) * data.count_where(lambda values: side_of(values, *limits) != 0)
        return (data.count_where(has_density) - piled) * log_step + in_piles

    def _suspects(self, residuals: Residuals) -> Kinds:
        noise = residuals.q.noise
        kinds = {kind for kind in residuals.suspects(self.census.pedestal) if not noise.get(kind)}
        kinds &= {Student} if noise.beta else {*self.optional}
        if SignalVariance in kinds:  # levels would take a share of it, so they wait
            kinds &= {SignalVariance, Student}
        if (affordable := set(filter(self.fitter.has_room, kinds))) != kinds:
            if spike_columns(
                residuals.q
            ).any():  # outliers have become terms, so this fit is wrong without tails
                self.fitter.require_room(Student)
            self.too_large.add(self.adding(kinds, noise).name)
        return affordable

    def _residuals(self, q: Posterior) -> Residuals:
        return Residuals.of(q, q.noise.observe(self.fitter.view(q.noise)))

    def _with_ties(self, noise: NoiseModel) -> NoiseModel:
        """If there are any that no limit accounts for."""
        if noise.beta or not self.census.has_ties or not self.fitter.has_room(Ties):
            return noise
        ties = Ties.unfitted(self.census)
        if limits := noise.get(Censoring):
            ties = replace(
                ties, piles=ties.piles[side_of(ties.piles, limits.low.max(), limits.high.min()) == 0]
            )
        return noise.having(Ties, ties) if ties.jitter or len(ties.piles) else noise

    def _may_be_counts(self, q: Posterior) -> bool:
        """Counts scatter at least as much as Poisson's, though a fit of small ones may have absorbed that."""
        census, variance = self.census, np.mean(q.noise.variance) / q.beta
        if not (census.look_like_counts and self.fitter.has_room(NegativeBinomial)):
            return False
        are_small = bool(census.step) and not census.pedestal
        are_dispersed = variance * census.scale > tuning.LEAST_DISPERSION * census.sample.mean()
        return (are_small or are_dispersed) and census.are_counts
