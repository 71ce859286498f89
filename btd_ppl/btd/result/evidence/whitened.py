"""Whatever a fit's noise: a small tensor in white noise of unit variance that says the same about the terms."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from btd_ppl.btd.posterior import Posterior
from btd_ppl.btd.result.evidence.likelihood import densities, likelihood
from btd_ppl.btd.result.evidence.weights import decorrelated, evened, trusted_power
from btd_ppl.btd.solver.warm import revived
from btd_ppl.btd.terms.term import Term, maps_of, terms_of, vectors_of
from btd_ppl.core.evidence.matrix import freedom
from btd_ppl.observations.compressed import Compressed
from btd_ppl.observations.dense import Dense, Whitened
from btd_ppl.observations.weighted import by_entry

LEAST_INFORMATION = 0.05  # of the weights' claim; a residual that is smaller still is rounding, and not noise


class StandIn(NamedTuple):
    data: Compressed
    terms: list[Term]
    offset: float  # takes -|residual|^2 / 2, for each real part, to the log-likelihood of the user's data
    power: float  # of its likelihood, which is under one where its noise is not quite white


def stand_in(q: Posterior, data: Dense, scale: float) -> StandIn:
    """`data` is the user's, divided by `scale`."""
    if is_by_entry := q.noise.is_by_entry:
        q = q.under(q.noise.each(lambda piece: piece.on_host()))
        data = by_entry(data.on_host())
    q, kept = revived(q, data), [counts > 0 for counts in data.counts]
    seen, (I, J, K) = q.noise.observe(data), (int(each.sum()) for each in kept)
    parameters = sum(rank * (I + J - rank) + K - 1 for rank in q.ranks)
    variance, offset = likelihood(q, seen, freedom(data.count, parameters))
    offset -= densities(q, data) * math.log(scale)
    if remainder := q.noise.remainder:
        (q, seen), variance = decorrelated(q, remainder, seen), q.parts
        kept = [np.ones(size, bool) for size in data.shape]
    completed = (evened(q, seen) if is_by_entry else seen).completed(q.maps, q.C.mean)
    small, terms = _compressed(q, completed, kept)
    small, terms, misfit = _standardised(small, terms, variance, freedom(small.count, parameters))
    power = trusted_power(q, completed, small.shape) if is_by_entry else 1.0
    return StandIn(small, terms, offset + q.parts * misfit / 2, power)


def _compressed(q: Posterior, completed: Whitened, kept: list[np.ndarray]) -> tuple[Compressed, list[Term]]:
    """On the terms' vectors and the data's leading directions, without the rows and columns that were never seen."""
    (white, *gains), (rows, columns, _) = completed, kept
    small = Compressed.of(white, len(q.ranks) + 1, np.random.default_rng(0))
    basis = np.linalg.qr(np.hstack([q.C.mean * small.gain, small.basis]))[0]
    slices = white.tensor.project(basis * small.gain)[:, rows][:, :, columns]
    small = replace(small, slices=slices, basis=basis, shape=tuple(int(each.sum()) for each in kept))
    scaled = (term.scaled(*gains).cut(min(small.shape[:2])) for term in terms_of(q))
    return small, [Term(A[rows], B[columns], small.inward(c[:, None])[:, 0]) for A, B, c in scaled]


def _standardised(
    data: Compressed, terms: list[Term], variance: float, dof: float
) -> tuple[Compressed, list[Term], float]:
    """With a residual of unit variance, whose sum of squares comes last.

    Gaps and heavy tails leave less information than their weights claim, by the share of `variance` that it had.
    """
    maps, vectors = maps_of(terms, data.shape), vectors_of(terms, data.depth)
    residual, misfit = data.residual(maps, vectors), data.misfit(maps, vectors) or 1.0
    std = math.sqrt(misfit / dof)
    gain = np.clip(std**2 / variance, LEAST_INFORMATION, 1) / std
    slices = gain * (data.slices - residual) + residual / std
    outside = max(misfit - np.linalg.norm(residual) ** 2, 0) / std**2
    data = replace(data, slices=slices, energy=float(np.linalg.norm(slices) ** 2 + outside))
    return data, [term._replace(A=gain * term.A) for term in terms], dof
