"""Search for the structure under each plausible noise model, and keep the best."""

import math
from dataclasses import dataclass, field, replace

import numpy as np

from btd_ppl.btd.noise import Noise
from btd_ppl.btd.noise.levels import SliceLevels
from btd_ppl.btd.noise.tails import Student
from btd_ppl.btd.posterior import Posterior
from btd_ppl.btd.solver import symptoms
from btd_ppl.btd.solver.climbs import Climb, allowance, climb_evidence, seeded
from btd_ppl.btd.solver.rounds import search_in_rounds
from btd_ppl.btd.solver.search import search
from btd_ppl.btd.solver.sweeps import vague_finish
from btd_ppl.btd.solver.symptoms import Residuals
from btd_ppl.btd.terms.limits import Limits
from btd_ppl.btd.terms.term import Term, terms_of
from btd_ppl.core import tuning
from btd_ppl.core.ascent import Stop, Work
from btd_ppl.observations.dense import Dense

# The pieces that the default tries: what suggests each, and the dof from which a fitted one may be needless.
# Outliers mimic uneven slices, so they go first.
SUSPECTS = (
    (Student, Residuals.have_heavy_tails, tuning.PLAUSIBLY_GAUSSIAN_DOF),
    (SliceLevels, Residuals.are_uneven, tuning.PLAUSIBLY_EVEN_DOF),
)


@dataclass(frozen=True, eq=False)
class NoiseChoice:
    """`evidence` gathers the best score of each noise model that is tried."""

    data: Dense
    limits: Limits
    rng: np.random.Generator
    evidence: dict[str, float] = field(default_factory=dict)

    def run(self, named: Noise | None, warm: list[Term], budget: Work) -> Climb:
        """Under the named noise or, if that is None, the one with the most evidence."""
        if not self.data.energy:
            return climb_evidence(seeded([], self.data, 1.0), self.data, self.limits, budget)
        first = named
        if first is None or (first.tails.robust and not warm):  # heavy tails need a rival fit to start from
            first = Noise((SliceLevels.unfitted(),) if symptoms.plainly_uneven(self.data) else ())
        best = self._fit(first, seeded(warm, self.data, 1.0), budget, tuning.TRIAL_SHARE, afresh=not warm)
        if named and first is not named:
            best = best.then(self._after(best.state, named, budget - best.work))
        while not named and not budget.reached(best.work) and (suspect := self._next_suspect(best.state)):
            try:
                trial = self._after(best.state, suspect, budget - best.work)
            except MemoryError:
                if symptoms.spike_columns(
                    best.state
                ).any():  # outliers have become terms, so this fit is wrong
                    raise
                self.evidence[suspect.name] = math.nan
            else:
                best = best.versus(trial, margin(best.state, trial.state))
        if best.stop == Stop.WORK_LIMIT and not budget.reached(best.work):
            more = self._fit(
                best.state.noise, best.state, budget - best.work, tuning.WINNER_SHARE, afresh=False
            )
            best = replace(best.versus(more), stop=more.stop)
        return best

    def _after(self, rival: Posterior, noise: Noise, budget: Work) -> Climb:
        """Fit another noise model, from a rival fit.

        Student-t noise has two traps, so it also starts from nothing. From the rival it may keep outliers that
        the maps absorbed, and from nothing it may call a strong, local term outliers.
        """
        start = without_absorbed_noise(rival)
        if not (noise.tails.robust and tuning.FRESH_SHARE):
            return self._fit(noise, start, budget, tuning.TRIAL_SHARE, afresh=True)
        fresh = self._fit(noise, seeded([], self.data, 1.0), budget, tuning.FRESH_SHARE, afresh=True)
        best = self._fit(noise, start, budget - fresh.work, tuning.TRIAL_SHARE, afresh=True)
        best = best.versus(fresh, tuning.WORTHWHILE)
        self.evidence[noise.name] = best.score
        return best

    def _fit(self, noise: Noise, start: Posterior, budget: Work, share: float, afresh: bool) -> Climb:
        """The best structure under one noise model, within a share of its allowance."""
        learnt = Noise(tuple(start.noise.get(type(piece)) or piece for piece in noise.pieces))
        data, start = noise.view(self.data), replace(start, noise=learnt)
        budget = budget.at_most(operations=share * allowance(data, noise))
        if start.is_white(data.count):
            best = search(data, self.limits, budget, self.rng, terms_of(start), afresh)
            q, score, _ = vague_finish(best.state, data)  # frees C from the subspace
            best = replace(best, state=q, score=score)
        else:
            limits = self.limits.at_most(math.inf, data.most_columns)
            best = search_in_rounds(start, data, limits, budget, self.rng, afresh)
        self.evidence[noise.name] = best.score
        return best

    def _next_suspect(self, q: Posterior) -> Noise | None:
        """An untried model that differs in one piece."""
        residuals = Residuals.of(q, q.noise.observe(q.noise.view(self.data)))
        for kind, suggests, needless_dof in SUSPECTS:
            wanted = piece.dof < needless_dof if (piece := q.noise.get(kind)) else suggests(residuals)
            suspect = Noise.named(q.noise.having(kind, kind.unfitted() if wanted else None).name)
            if suspect.name not in self.evidence:
                return suspect
        return None


def without_absorbed_noise(q: Posterior) -> Posterior:
    """Without the columns that may only be fitting outliers or a noisy slice, which would hide them."""
    return q.columns(np.flatnonzero(~(symptoms.spike_columns(q) | symptoms.noise_like_columns(q))))


def margin(old: Posterior, new: Posterior) -> float:
    """The nats by which a fit under another noise model must win."""
    saved, now_robust = sum(old.ranks) - sum(new.ranks), new.noise.tails.robust > old.noise.tails.robust
    if new.ranks and saved > 0 and now_robust and symptoms.outliers_lie_in_fibres(new, saved):
        # A lone bad fibre costs about as much as a column as it does as outliers, and it is not a column.
        exact = new.beta > tuning.EXACT_PRECISION
        return -math.inf if exact else -saved * old.term_size.min() * math.log1p(old.beta * old.C.size)
    return tuning.DECISIVE * (len(new.noise.pieces) - len(old.noise.pieces))
