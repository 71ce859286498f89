"""Rows, columns and slices in which nothing was seen. They are left out of the search, and put back here.

A factor whose rows resemble their neighbours is itself a field with gaps, and is kriged like one.
"""

from dataclasses import replace

import numpy as np

from btd_ppl.btd.elbo import elbo
from btd_ppl.btd.factors.factor import Factor
from btd_ppl.btd.field.covariance import Kronecker
from btd_ppl.btd.field.kriging import Kriging, draw_probes
from btd_ppl.btd.field.learning import improved
from btd_ppl.btd.noise.remainder import joined_parts, real_parts
from btd_ppl.btd.options import Options
from btd_ppl.btd.posterior import Posterior
from btd_ppl.btd.solver.climbs import Climb
from btd_ppl.btd.terms.term import Term
from btd_ppl.core import tuning
from btd_ppl.observations.dense import Dense


def copied_rows(kept: list[np.ndarray]) -> list[np.ndarray]:
    """For each axis, the index among the `kept` rows of each row, or of its neighbour."""
    return [(rows.cumsum() - 1).clip(0) for rows in kept]


def with_copied_rows(q: Posterior, kept: list[np.ndarray]) -> Posterior:
    indices = copied_rows(kept)
    A, B, C = (factor.at(factor.mean[rows], len(rows)) for factor, rows in zip(q.factors, indices))
    return replace(q, A=A, B=B, C=C, noise=q.noise.each(lambda piece: piece.taken(indices)))


def terms_with_copied_rows(terms: list[Term], kept: list[np.ndarray]) -> list[Term]:
    return [Term(*(factor[rows] for factor, rows in zip(term, copied_rows(kept)))) for term in terms]


def rows_filled(climb: Climb, data: Dense, options: Options, rng: np.random.Generator) -> Climb:
    """The data says nothing of them, so only the ELBO's terms for the priors change."""
    A, B, C = factors = tuple(
        _kriged(factor, n > 0, rng) for factor, n in zip(climb.state.factors, data.counts)
    )
    if factors == climb.state.factors:
        return climb
    q = replace(climb.state, A=A, B=B, C=C)
    score = elbo(q, data.count, options.priors)
    return replace(climb, state=q, score=score, trace=(score,))


def _kriged(factor: Factor, seen: np.ndarray, rng: np.random.Generator) -> Factor:
    """As it was, unless that tells much more than its prior does."""
    if seen.all() or not factor.mean.size or seen.sum() < tuning.SHORTEST_AXIS:
        return factor
    known = factor.mean[seen]
    centre, steps = known.mean(0), np.diff(known, axis=0)
    sizes = np.sqrt(np.mean(abs(steps) ** 2, 0)) + 1e-100
    if np.median(sizes**2 / (np.mean(abs(known) ** 2, 0) + 1e-100)) > tuning.ALIKE_ROWS:
        return factor
    values = real_parts((factor.mean - centre) / sizes * seen[:, None])[..., None]
    mask, nugget = np.broadcast_to(seen[:, None, None], values.shape[1:]), tuning.FIRST_NUGGET
    covariance, probes, kriging = Kronecker.first(mask.shape), draw_probes(mask.shape, rng), None
    for _ in range(tuning.ROW_ROUNDS):
        kriging = Kriging.of(covariance, values, mask / nugget, probes, kriging)
        left = np.sum(mask * (values - kriging.fields[: len(values)]) ** 2) / len(values) / nugget
        change = max(
            left / kriging.noise_freedom, tuning.LEAST_NOISE_SHARE * mask.sum() / kriging.noise_freedom
        )
        covariance, nugget = improved(kriging, change, free_step=0)[0], nugget * change
    kriging = Kriging.of(covariance, values, mask / nugget, probes, kriging)
    mean = centre + sizes * joined_parts(kriging.fields[: len(values)])[~seen, :, 0]
    variance = len(values) * (kriging.variance()[~seen].mean(1) + nugget)
    return factor.with_rows(~seen, mean, variance[:, None] * (steps.conj().T @ steps) / len(steps))
