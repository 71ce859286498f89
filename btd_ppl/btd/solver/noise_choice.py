"""The search together with its noise: white first, and then whatever the residuals ask for."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from btd_ppl.btd.noise import NoiseModel
from btd_ppl.btd.noise.binary import Bernoulli
from btd_ppl.btd.noise.floor import Floor
from btd_ppl.btd.noise.levels import PixelLevels, SliceLevels
from btd_ppl.btd.noise.signal import SignalVariance
from btd_ppl.btd.noise.tails import Student
from btd_ppl.btd.noise.ties import Ties
from btd_ppl.btd.posterior import Posterior
from btd_ppl.btd.solver import prediction, symptoms
from btd_ppl.btd.solver.climbs import Climb, climb_evidence, seeded
from btd_ppl.btd.solver.fitter import Fitter
from btd_ppl.btd.solver.local_terms import predictable_terms
from btd_ppl.btd.solver.misfit import faint_columns, has_remainder
from btd_ppl.btd.solver.nesting import Nesting
from btd_ppl.btd.solver.prediction import HeldOut
from btd_ppl.btd.terms.term import terms_of
from btd_ppl.core import tuning
from btd_ppl.core.ascent import Stop, Work
from btd_ppl.observations.errors import Errors
from btd_ppl.observations.weighted import by_entry

PLAIN = (SignalVariance, SliceLevels)  # the weights that discount no place in the maps


@dataclass(eq=False)
class NoiseChoice:
    """`evidence` gathers the best score of each noise model that is fitted."""

    nesting: Nesting
    budget: Work
    nonnegative: bool
    may_have_remainder: bool
    evidence: dict[str, float] = field(default_factory=dict)

    def run(self, warm: Posterior) -> Climb:
        """A `warm` start that has a noise of its own is an earlier fit of this data, which goes on."""
        fitter = self._fitter
        if not fitter.data.energy:
            return climb_evidence(fitter.nothing(NoiseModel()), fitter.data, fitter.limits, self.budget)
        steps = (
            (self._plainer, self._completed, self._with_local_terms) if self._is_open else (self._completed,)
        )
        if warm.noise.pieces:
            self.nesting, steps = replace(self.nesting, optional=()), (self._completed,)
        best = Climb(warm, -math.inf, stop=Stop.WORK_LIMIT) if warm.noise.pieces else self._chosen(warm)
        for step in steps:
            best = best if self.budget.reached(best.work) else step(best)
        self._noted(best)
        return best

    def _chosen(self, warm: Posterior) -> Climb:
        rival, is_stand_in = self._first(warm)
        best, stated = rival, self.nesting.stated
        if self._is_open:
            candidates = self.nesting.candidates(rival.state, rival.stop == Stop.SIZE_LIMIT, self.nonnegative)
        elif (law := stated.get(Bernoulli)) and law.logit:
            candidates = iter([NoiseModel((law.linear(self.nonnegative),))])
        else:
            candidates = iter([stated] * is_stand_in)
        for noise in candidates:
            if self.budget.reached(best.work) and noise is not stated:
                break
            if (
                best.state.noise.law and not noise.law
            ):  # most often that is the answer, and a search is spared
                glimpse = self._fitter.glimpse(best.state, noise, self.budget - best.work)
                if self._comparable(glimpse) < self._comparable(best) + tuning.DECISIVE:
                    continue
            trial = self._after(rival, noise, self.budget - best.work)
            lead = self._comparable(trial) - self._comparable(best) - margin(best.state, trial.state)
            best = (
                best.then(trial)
                if lead > 0 or (is_stand_in and best.state is rival.state)
                else trial.then(best)
            )
        return best

    def _first(self, warm: Posterior) -> tuple[Climb, bool]:
        """A fit under the plainest noise, and whether it only stands in for the next."""
        fitter, stated, afresh = self._fitter, self.nesting.stated, not warm.ranks
        if (
            self._is_open
            and not stated.pieces
            and self.nesting.census.is_mostly_tied
            and fitter.has_room(Ties)
        ):
            return fitter.pilot(warm, self.budget), True
        is_stand_in = stated.discounts and afresh  # such noise needs a rival fit to start from
        noise = stated.each(lambda piece: None if is_stand_in and piece.discounts else piece)
        if (self._is_open or is_stand_in) and not noise.pieces and symptoms.plainly_uneven(fitter.data):
            noise = self.nesting.adding({SliceLevels}, noise)
        first = fitter.fit(warm.under(noise), self.budget, afresh=afresh)
        return first if is_stand_in else self._noted(first), is_stand_in

    def _after(self, rival: Climb, noise: NoiseModel, budget: Work) -> Climb:
        """Fit another noise model, from a rival fit or, if that is overgrown, from a pilot.

        Student-t noise has two traps, so it also starts from nothing. From the rival it may keep outliers that the
        maps absorbed, and from nothing it may call a strong, local term outliers.
        """
        fitter, revise = self._fitter, self.nesting.revised
        start = Climb(fitter.nothing(noise) if noise.law else rival.state, -math.inf)
        if noise.is_by_entry and rival.stop == Stop.WORK_LIMIT and sum(start.state.ranks) > tuning.OVERGROWN:
            start = fitter.pilot(fitter.nothing(NoiseModel()), budget)
        q = symptoms.without_absorbed_noise(start.state).under(noise)
        best = start.then(fitter.fit(q, budget - start.work, revise=revise))
        if tuning.FRESH_SHARE and best.state.noise.tails.robust and not budget.reached(best.work):
            fresh = fitter.fit(fitter.nothing(noise), budget - best.work, tuning.FRESH_SHARE, revise=revise)
            before, after = (symptoms.spike_columns(each.state).sum() for each in (best, fresh))
            best = best.versus(fresh, math.inf if after > before else tuning.WORTHWHILE)
        return self._noted(best)

    def _plainer(self, best: Climb) -> Climb:
        """What the weights discount may be misfit, and not noise. A plainer noise then predicts better."""
        q, fitter, champion = best.state, self._fitter, None
        for noise, nesting in self._plainer_options(best):
            trial = fitter.glimpse(q, noise, left := self.budget - best.work)
            trial = trial.then(
                fitter.fit(trial.state, left - trial.work, afresh=False, revise=nesting.revised)
            )
            if champion is None:
                held_out = HeldOut.of(fitter.view(q.noise), fitter.rng)
                trial = (champion := held_out.refitted(q, left - trial.work)).then(trial)
            challenger = held_out.refitted(trial.state, left - trial.work)
            if held_out.advantage(challenger.state, champion.state) > tuning.FLOOR_LEAD * bool(
                noise.get(Floor)
            ):
                self.nesting = nesting
                if noise.get(Floor):
                    self.evidence.clear()  # a floor's score is comparable with no other
                return best.then(challenger).then(trial)
            best = trial.then(challenger).then(best)
        return best

    def _plainer_options(self, best: Climb) -> Iterator[tuple[NoiseModel, Nesting]]:
        q, nesting = best.state, self.nesting
        if not q.noise.is_by_entry or q.noise.beta:
            return
        given = q.noise.each(
            lambda piece: piece if piece.gain == math.inf or nesting.stated.get(type(piece)) else None
        )
        if self._fitter.has_room(Floor) and prediction.is_ruled_by_quiet_places(
            q, self._fitter.view(q.noise)
        ):
            yield (
                nesting.adding({Floor}, given.having(Student, q.noise.get(Student))),
                replace(nesting, optional=(SliceLevels, Student)),
            )
        plain = q.noise.each(lambda piece: piece if isinstance(piece, PLAIN) else given.get(type(piece)))
        if plain.name != q.noise.name and (best.stop == Stop.WORK_LIMIT or prediction.fades_into_noise(q)):
            yield plain, replace(nesting, optional=PLAIN)

    def _completed(self, best: Climb) -> Climb:
        if best.stop != Stop.WORK_LIMIT:
            return best
        q = best.state
        if self.may_have_remainder and faint_columns(q) and has_remainder(q, self._fitter.view(q.noise)):
            return best  # more columns would only go to the remainder
        left, revise = self.budget - best.work, self.nesting.revised
        more = self._fitter.fit(best.state, left, tuning.WINNER_SHARE, afresh=False, revise=revise)
        return replace(best.versus(more, -tuning.DECISIVE), stop=more.stop)

    def _with_local_terms(self, best: Climb) -> Climb:
        """The evidence would rather discount them, since the prior charges for all of their zeros."""
        q, fitter, data = best.state, self._fitter, self._fitter.view(best.state.noise)
        if not (q.noise.discounts and (local := predictable_terms(q, by_entry(data), fitter.limits))):
            return best
        start = seeded(terms_of(q) + local, data, q.parts / q.beta, q.noise)
        noise = q.noise.reweighed(Errors(data, start.map_moments, start.C), q.beta)
        noise = noise.each(
            lambda piece: piece.unfitted(self.nesting.census) if isinstance(piece, PixelLevels) else piece
        )
        left = self.budget - best.work
        return best.then(
            fitter.fit(start.under(noise), left, tuning.FRESH_SHARE, afresh=False, revise=self.nesting.lean)
        )

    def _comparable(self, climb: Climb) -> float:
        return climb.score + self.nesting.log_bins(climb.state)

    def _noted(self, climb: Climb) -> Climb:
        self.evidence[climb.state.noise.name] = self._comparable(climb)
        return climb

    @property
    def _fitter(self) -> Fitter:
        return self.nesting.fitter

    @property
    def _is_open(self) -> bool:
        return bool(self.nesting.optional)


def margin(old: Posterior, new: Posterior) -> float:
    """The nats by which a fit under another noise model must win."""
    saved, now_robust = sum(old.ranks) - sum(new.ranks), new.noise.tails.robust > old.noise.tails.robust
    if new.ranks and saved > 0 and now_robust and symptoms.outliers_lie_in_fibres(new, saved):
        # A lone bad fibre costs about as much as a column as it does as outliers, and it is not a column.
        exact = new.beta > tuning.EXACT_PRECISION
        return -math.inf if exact else -saved * old.term_size.min() * math.log1p(old.beta * old.C.size)
    before, after = (sum(piece.gain < math.inf for piece in q.noise.pieces) for q in (old, new))
    return tuning.DECISIVE * (after - before)
