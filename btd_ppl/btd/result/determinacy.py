"""Which terms the data pins down, and how much wider the bars of the others must be.

Doubt is measured for each term's map and for its unit vector, as a variance over their energy: in arrays of 2 x R.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from enum import Enum
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from btd_ppl.btd.result.linear_response import flattest_directions
from btd_ppl.btd.result.rivals import rivals
from btd_ppl.btd.solver.misfit import faint_columns
from btd_ppl.btd.solver.path import CloseFit
from btd_ppl.btd.terms.term import Term, maps_of, terms_of, vectors_of
from btd_ppl.core import tuning

if TYPE_CHECKING:
    from btd_ppl.btd.result.mean_field import MeanField

UnitTerms = tuple[np.ndarray, np.ndarray]  # R x IJ maps that carry each term's size, and R x K unit vectors


class Cause(Enum):
    SWITCHED_OFF = "the data switched it off"
    FULL_RANK = "a map of full rank can absorb any other"
    CANCELS = "it nearly cancels another term"
    FLAT = "it can trade signal with other terms at almost no cost"
    REMAINDER = "the remainder could hold much of it"
    RIVALS = "other starts or new noise give other terms, of like evidence"
    SUMMARY = "finer fits have no such term"


class Determinacy(NamedTuple):
    causes: tuple[Cause | None, ...]
    widening: np.ndarray  # factors of at least 1 on the stated variances


def determinacy(belief: "MeanField", close: CloseFit | None, converged: bool) -> Determinacy:
    if not belief.ranks:
        return Determinacy((), np.ones((2, 0)))
    doubts, q, side = Doubts(belief, close), belief.q, min(belief.seen_shape[:2])
    stated, marginal = doubts.stated, doubts.relative(belief.mean_field_variances(belief.marginal))
    traded, flat = stated - marginal * belief.sandwich_factor, doubts.along_flat_directions()
    is_off = doubts.energy[0] <= doubts.noise_variance
    is_summary = bool(belief.remainder and not belief.remainder.beside_plateau)
    # With independent columns that stand clear of the noise, terms that cannot trade signal are unique.
    is_clear = (
        converged and not is_summary and sum(q.ranks) <= side and faint_columns(q) < tuning.FEWEST_FAINT
    )
    is_unique = len(q.ranks) == 1 or (is_clear and max(flat.max(), traded.max()) < tuning.NOTABLE_DOUBT)
    far = 0 * stated if is_unique or is_off.all() else doubts.between_rivals()
    far *= (far > np.minimum(tuning.RIVAL_EXCESS * stated, marginal + tuning.UNDETERMINED)).any()
    finer = doubts.towards(list(close.terms)) if close and is_summary else 0 * stated
    is_null = (flat > np.maximum(tuning.RIVAL_EXCESS * stated, tuning.NOTABLE_DOUBT)).any(0)

    def exceeds(doubt: np.ndarray) -> np.ndarray:
        return (doubt > (tuning.UNRESISTED * marginal).clip(tuning.NOTABLE_DOUBT, tuning.UNDETERMINED)).any(0)

    found = {
        Cause.SWITCHED_OFF: is_off,
        Cause.FULL_RANK: is_null & (max(q.ranks) >= side),
        Cause.CANCELS: doubts.congruences().min(0) < tuning.CANCELLING,
        Cause.REMAINDER: exceeds(marginal - doubts.plain),
        Cause.FLAT: is_null | exceeds(traded),
        Cause.RIVALS: exceeds(far),
        Cause.SUMMARY: exceeds(finer),
    }
    causes = tuple(next((cause for cause in found if found[cause][r]), None) for r in range(len(q.ranks)))
    least = tuning.UNDETERMINED * np.array([cause is not None for cause in causes])
    wanted = np.maximum(np.max([stated + far, flat, finer], 0), least).clip(max=1)
    return Determinacy(causes, np.where(is_off | (stated <= 0), 1, wanted / stated.clip(1e-300)).clip(1))


@dataclass(frozen=True, eq=False)
class Doubts:
    belief: "MeanField"
    close: CloseFit | None

    @cached_property
    def terms(self) -> UnitTerms:
        return self._unit(terms_of(self.belief.q))

    @cached_property
    def energy(self) -> np.ndarray:
        """No less than one entry's noise."""
        maps = np.vecdot(self.terms[0], self.terms[0]).real.clip(self.noise_variance)
        return np.array([maps, np.ones_like(maps)])

    @cached_property
    def noise_variance(self) -> float:
        """Of a typical entry, once the axes' levels are divided out."""
        gains = self.belief.linearised.gains
        return float(np.prod([np.mean(gain**2) for gain in gains]) / self.belief.noise_information)

    @cached_property
    def stated(self) -> np.ndarray:
        return self.relative(self.belief.term_variances)

    @cached_property
    def plain(self) -> np.ndarray:
        """That of the noise alone."""
        return self.relative(self.belief.mean_field_variances(self.belief.q))

    def relative(self, variances: tuple[np.ndarray, np.ndarray]) -> np.ndarray:
        """Without the tenth of the entries that are most in doubt, which may be those that were never seen."""
        maps, vectors = variances[0].reshape(len(variances[0]), -1), variances[1].T
        capped = (np.minimum(x, np.quantile(x, tuning.MOSTLY, 1, keepdims=True)) for x in (maps, vectors))
        return np.array([each.sum(1) for each in capped]) / self.energy

    def congruences(self) -> np.ndarray:
        maps, vectors = (each @ each.conj().T for each in self.terms)
        return (maps * vectors).real / np.sqrt(np.outer(self.energy[0], self.energy[0]))

    def along_flat_directions(self) -> np.ndarray:
        """Each is followed for one sd, or as far as is needed to show every term that it moves."""
        q, found = self.belief.q, []
        lengths = np.linalg.norm(q.C.mean, axis=0).clip(1e-100)[:, None]
        directions, costs = flattest_directions(self.belief.linearised)
        for dA, dB, dC, cost in zip(*directions, costs):
            maps = (q.partition.maps(dA, q.B.mean) + q.partition.maps(q.A.mean, dB)).reshape(len(lengths), -1)
            change = maps * lengths, dC.T / lengths
            size = np.sqrt(
                max(cost / self.noise_variance, self._size(change).max() / tuning.FARTHEST_CHANGE**2, 1e-300)
            )
            found += [self._allowed((sign * change[0] / size, sign * change[1] / size)) for sign in (1, -1)]
        return np.max(found, 0)

    def between_rivals(self) -> np.ndarray:
        q, gains, close = self.belief.q, self.belief.linearised.gains, self.close
        if close:
            gains = [np.ones((1, 1))] * 3
        own = [_scaled(term, gains) for term in terms_of(q)]
        close = close or CloseFit(tuple(own), self.noise_variance, self.belief.linearised.observed_share)
        found = (
            [_scaled(term, [1 / gain for gain in gains]) for term in each] for each in rivals(own, close)
        )
        return np.mean(list(map(self.towards, found)), 0)

    def towards(self, terms: list[Term]) -> np.ndarray:
        return self._allowed(self._change_to(terms))

    def _change_to(self, terms: list[Term]) -> UnitTerms:
        """From each term to its match or, where there are too few, to the one most like it."""
        from scipy.optimize import linear_sum_assignment

        maps, vectors = self.terms
        if not terms:
            return -maps, -vectors
        their_maps, their_vectors = self._unit(terms)
        overlaps = their_vectors.conj() @ vectors.T
        alike = (overlaps * (their_maps.conj() @ maps.T)).real / np.linalg.norm(their_maps, axis=1)[:, None]
        nearest, (theirs, ours) = (
            alike.argmax(0),
            linear_sum_assignment(alike / self.energy[0] ** 0.5, maximize=True),
        )
        nearest[ours] = theirs
        phases = np.exp(1j * np.angle(overlaps[nearest, range(len(maps))]))[:, None]
        phases = phases if np.iscomplexobj(maps) else phases.real
        return their_maps[nearest] / phases - maps, their_vectors[nearest] * phases - vectors

    def _allowed(self, change: UnitTerms) -> np.ndarray:
        """The size of as much of it as keeps non-negative terms so, within their noise."""
        q = self.belief.q
        held = [side for side, factor in enumerate((q.A, q.C)) if factor.nonnegative]

        def dips(step: float) -> Iterator[bool]:
            for side in held:
                below = np.minimum(self.terms[side] + step * change[side], 0)
                yield (np.vecdot(below, below) > self.plain[side] * self.energy[side]).any()

        step = next(
            (step for step in np.geomspace(1, tuning.FARTHEST_CHANGE**-2, 40) if not any(dips(step))), 0
        )
        return step**2 * self._size(change)

    def _size(self, change: UnitTerms) -> np.ndarray:
        return np.array([np.vecdot(each, each).real for each in change]) / self.energy

    def _unit(self, terms: list[Term]) -> UnitTerms:
        I, J, K = shape = tuple(factor.size for factor in self.belief.q.factors)
        vectors = vectors_of(terms, K).T
        lengths = np.linalg.norm(vectors, axis=1, keepdims=True).clip(1e-100)
        return maps_of(terms, shape).reshape(-1, I * J) * lengths, vectors / lengths


def _scaled(term: Term, gains: list[np.ndarray]) -> Term:
    return term.scaled(*gains[:2])._replace(c=term.c * gains[2][:, 0])
