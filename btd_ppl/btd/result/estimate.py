"""The point estimate that a fit reports, in a form that does not depend on how it was reached."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from btd_ppl.btd.noise import NoiseModel
from btd_ppl.btd.noise.limits import Censoring
from btd_ppl.btd.noise.signal import SignalVariance
from btd_ppl.btd.noise.ties import Ties
from btd_ppl.btd.posterior import Posterior
from btd_ppl.btd.solver.sweeps import update_maps, update_vectors
from btd_ppl.btd.terms.term import terms_of
from btd_ppl.core import tuning
from btd_ppl.observations.dense import Dense
from btd_ppl.observations.errors import Errors

UNBOUNDED = -np.inf, np.inf
SHARP = 1e40  # a factor on every precision that leaves each update its mode


@dataclass(frozen=True, eq=False)
class Estimate:
    """The factors, for scaled data, and the share of its sum of squares that they explain."""

    A: np.ndarray
    B: np.ndarray
    C: np.ndarray
    explained_variance: float
    support: tuple[float, float] = UNBOUNDED  # to which the signal is clipped
    remainder_share: float = 0.0  # the part of the explained share that the terms alone lack


def estimate(q: Posterior, data: Any, may_clip: bool) -> Estimate:
    """Posterior means or, for non-negative factors, the mode under the fitted scales.

    A truncated mean is positive where the truth is zero, and over many columns that bias adds up.
    """
    errors, means = Errors(data, q.map_moments, q.C), [factor.mean for factor in q.factors]
    if biased := any(factor.nonnegative for factor in q.factors):
        q, seen = replace(q, beta=q.beta * SHARP), q.noise.observe(data)
        for _ in range(tuning.MODE_SWEEPS):
            q = update_maps(q, seen) if q.A.nonnegative else q
            q = replace(q, C=update_vectors(q, seen).C)
    # Of a row that was never seen, the mode is only that of the prior.
    A, B, C = (
        np.where(n[:, None] > 0, now.mode, then) for now, then, n in zip(q.factors, means, data.counts)
    )
    if not (data.energy and (q.ranks or q.noise.remainder)):
        return Estimate(A, B, C, 0.0)
    if q.is_white(data.count) and not biased:  # which spares a pass over the data
        return Estimate(A, B, C, 1 - q.misfit / data.energy)
    if not q.noise.is_by_entry:
        return Estimate(A, B, C, data.explained(q.partition.maps(A, B), C))
    terms, law = data.tensor.outer(q.partition.maps(A, B), C), q.noise.law
    support = _support(q.noise, data) if may_clip and q.parts == 1 else UNBOUNDED

    def explained(total: Any) -> float:
        fitted = law.expected(total, lambda: errors.spread) if law else total
        if limits := q.noise.get(Censoring):  # what lies beyond one is no misfit
            fitted = fitted.clip(limits.low, limits.high)
        return data.explained_by(fitted if support == UNBOUNDED else fitted.clip(*support))

    share = explained(terms)
    whole = explained(terms + q.noise.remainder.mean) if q.noise.remainder else share
    return Estimate(A, B, C, whole, support, whole - share)


def _support(noise: NoiseModel, data: Dense) -> tuple[float, float]:
    """Ratings keep to their scale. Amounts, whose noise fades or is cut off towards zero, are never negative."""
    (low, high), limits, ties = data.extremes(), noise.get(Censoring), noise.get(Ties)
    if limits and ties and not len(ties.piles):
        return low if np.isfinite(limits.low).all() else -np.inf, high if np.isfinite(
            limits.high
        ).all() else np.inf
    return (0.0, np.inf) if (limits or noise.get(SignalVariance)) and low >= 0 else UNBOUNDED


def canonical(q: Posterior) -> Posterior:
    """Strongest term and column first, with the largest entry of each c and each a positive."""
    terms = terms_of(q)
    place = np.argsort(np.argsort([-term.energy for term in terms], stable=True))
    strengths = np.concatenate([[], *(term.strengths for term in terms)])
    q = q.columns(np.lexsort((-strengths, place[q.partition.term])))
    a_phase, c_phase = (_leading_phase(factor.mean) for factor in (q.A, q.C))
    b_phase = a_phase * c_phase[q.partition.term]
    return replace(q, A=q.A.scaled(a_phase.conj()), B=q.B.scaled(b_phase), C=q.C.scaled(c_phase.conj()))


def _leading_phase(columns: np.ndarray) -> np.ndarray:
    size = np.abs(columns)
    first_largest = (size >= (1 - 1e-6) * size.max(0)).argmax(0)  # so that rounding cannot break a tie
    leading = columns[first_largest, np.arange(columns.shape[1])]
    return np.sign(np.where(np.abs(leading) < 1e-200, 1, leading))
