"""The search for a structure under any one noise model, on the form of the data that the model needs."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from btd_ppl.btd.noise import NoiseModel
from btd_ppl.btd.noise.piece import Piece
from btd_ppl.btd.posterior import Posterior
from btd_ppl.btd.solver.climbs import Climb, allowance, climb_evidence, seeded
from btd_ppl.btd.solver.rounds import Revision, search_in_rounds
from btd_ppl.btd.solver.search import search
from btd_ppl.btd.solver.sweeps import vague_finish
from btd_ppl.btd.terms.limits import Limits
from btd_ppl.btd.terms.term import Term, terms_of
from btd_ppl.core import tuning
from btd_ppl.core.ascent import Stop, Work
from btd_ppl.core.memory import free_memory, require_memory
from btd_ppl.observations.dense import Dense
from btd_ppl.observations.weighted import by_entry


@dataclass(frozen=True, eq=False)
class Fitter:
    data: Dense
    limits: Limits
    rng: np.random.Generator

    def fit(
        self,
        start: Posterior,
        budget: Work,
        share: float = tuning.TRIAL_SHARE,
        *,
        afresh: bool = True,
        revise: Revision = lambda q, _: q.noise,
    ) -> Climb:
        """The best structure from `start` and, if `afresh`, from the data alone, within a share of the allowance."""
        budget = budget.at_most(operations=share * allowance(self.view(start.noise), start.noise))
        start = start if start.ranks else self._with_baseline(start)
        if not start.is_white(self.data.count):
            return search_in_rounds(start, self.view, revise, self.limits, budget, self.rng, afresh)
        best = search(self.data, self.limits, budget, self.rng, terms_of(start), afresh)
        q, score, _ = vague_finish(best.state, self.data)  # frees C from the subspace
        return replace(best, state=q, score=score)

    def pilot(self, start: Posterior, budget: Work) -> Climb:
        """A few columns under white noise, which show what the noise is like before they can absorb it."""
        coarse = self.limits.at_most(tuning.FIRST_TERMS, tuning.FIRST_COLUMNS)
        best = replace(self, limits=coarse).fit(start, budget, tuning.ROUGH_SHARE)
        return replace(best, stop=Stop.SIZE_LIMIT) if coarse.is_full(best.state.ranks) else best

    def glimpse(self, q: Posterior, noise: NoiseModel, budget: Work) -> Climb:
        """A few sweeps of these terms under another noise."""
        data = self.view(noise)
        start = seeded(terms_of(q), data, q.parts / q.beta, noise)
        return climb_evidence(start, data, self.limits, budget, tuning.ROUND_SWEEPS)

    def nothing(self, noise: NoiseModel) -> Posterior:
        return seeded([], self.data, 1.0, noise)

    def view(self, noise: NoiseModel) -> Dense:
        if not noise.is_by_entry:
            return self.data
        self.require_room(max(noise.pieces, key=lambda piece: piece.copies))
        return self._by_entry

    def has_room(self, kind: Piece | type[Piece]) -> bool:
        return not kind.copies or kind.copies * self.bytes <= self._free

    def require_room(self, kind: Piece | type[Piece]) -> None:
        if not self.has_room(kind):
            purpose = f"Fitting {kind.tag!r} noise in a tensor of shape {self.data.shape}"
            require_memory(
                kind.copies * self.bytes, purpose, 'fit a part of it, or pass noise="gaussian" or "slices"'
            )

    def _with_baseline(self, empty: Posterior) -> Posterior:
        """A rate of zero has weights from which a search for sparse counts may never recover."""
        if not (law := empty.noise.law):
            return empty
        I, J, K = self.data.shape
        level = law.baseline(self.data.tensor.contract(np.ones((1, I, J))).sum() / self.data.count)
        constant = Term(np.ones((I, 1)), np.ones((J, 1)), np.full(K, level))
        return seeded([constant], self.data, 1.0, empty.noise) if level else empty

    @cached_property
    def _by_entry(self) -> Dense:
        return by_entry(self.data)

    @cached_property
    def _free(self) -> float:
        """Before any weights were made."""
        return free_memory() if self.data.tensor.store.on_host else math.inf

    @property
    def bytes(self) -> int:
        return math.prod(self.data.shape) * np.dtype(self.data.dtype).itemsize
