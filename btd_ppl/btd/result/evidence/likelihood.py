"""The likelihood of a fit's posterior means, under its own noise."""

import math
from dataclasses import replace

from btd_ppl.btd.factors.gaussian import GaussianFactor
from btd_ppl.btd.noise.ties import Ties
from btd_ppl.btd.posterior import Posterior
from btd_ppl.core import tuning
from btd_ppl.observations.dense import Dense
from btd_ppl.observations.errors import Errors
from btd_ppl.observations.weighted import by_entry


def likelihood(q: Posterior, seen: Dense, freedom: float) -> tuple[float, float]:
    """The noise's variance, and the log-likelihood of the scaled data: the ELBO's, without the factors' spread.

    A level that is learnt has this many degrees of freedom. It is integrated out, under a density of one in its log.
    """
    errors = _errors(q, seen)
    noise, error = q.noise.updated(errors, q.beta, False)
    A, B, C = (GaussianFactor.at(factor.mean, factor.size) for factor in q.factors)
    squares = error - errors.total + _errors(replace(q, A=A, B=B, C=C), seen).total
    beta, width = noise.beta or q.beta, 0.0
    if not (noise.beta or noise.remainder):
        beta = q.parts * freedom / max(squares, tuning.RESOLUTION * (seen.energy or 1))
        width = math.log(4 * math.pi / (q.parts * freedom)) / 2
    density = q.parts * seen.count * math.log(beta / (2 * math.pi)) - beta * squares
    return q.parts / beta, density / 2 + noise.bound + width


def densities(q: Posterior, data: Dense) -> int:
    """How many real numbers have a density, which depends on the units. Counts, ties and limits have a probability."""
    if q.noise.law or ((ties := q.noise.get(Ties)) and not len(ties.piles)):
        return 0
    if not q.noise.is_by_entry:
        return q.parts * data.count
    told = (piece.tells_noise(data.tensor.array, (slice(None),) * 3) for piece in q.noise.pieces)
    return q.parts * int(math.prod(told, start=by_entry(data).seen).sum())


def _errors(q: Posterior, seen: Dense) -> Errors:
    return Errors(seen, maps := q.map_moments, q.C, seen.vector_equations(maps))
