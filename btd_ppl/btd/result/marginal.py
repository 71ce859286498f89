"""The factors' covariances with the remainder integrated out.

Mean-field holds the remainder still, and so is far too sure of the terms. In the field's eigenvectors, field and noise
together are independent, so each row's covariance is the inverse information there or, for terms that were fitted by
plain least squares, the sandwich of that fit. An amplitude that varies counts at its mean.
"""

from dataclasses import replace
from functools import partial

import numpy as np

from btd_ppl.btd.factors.gaussian import GaussianFactor
from btd_ppl.btd.noise.remainder import Remainder
from btd_ppl.btd.posterior import Posterior
from btd_ppl.btd.solver.remainder import rotated
from btd_ppl.observations.dense import Dense
from btd_ppl.observations.intake import store_of
from btd_ppl.observations.tensor import Tensor
from btd_ppl.observations.weighted import by_entry


def marginal(q: Posterior, remainder: Remainder) -> Posterior:
    """A row that mean-field doubts more, as one that was hardly seen, keeps its own."""
    covariance, units = remainder.covariance, remainder.units
    blank = by_entry(Dense.of(Tensor(store_of(np.zeros_like(remainder.mean)))))
    variances, inverse = (
        covariance.spectrum.astype(float) + remainder.nugget,
        partial(np.linalg.pinv, hermitian=True),
    )

    def grams(q: Posterior, data: Dense) -> list[np.ndarray]:
        maps = data.map_equations(q.C, q.partition)
        equations = maps(q.A, q.B, 0), maps(q.A, q.B, 1), data.vector_equations(q.map_moments)
        return [np.broadcast_to(gram.conj(), (len(target), *gram.shape[1:])) for gram, target in equations]

    if remainder.generalised:
        whitened = rotated(q, covariance, [1 / unit for unit in units], blank)
        rows = list(map(inverse, grams(whitened, blank.weighted_by_entry(1 / variances))))
    else:
        breads = (inverse(gram[0]) for gram in grams(q, blank))
        meats = grams(rotated(q, covariance, units, blank), blank.weighted_by_entry(variances))
        rows = [bread @ meat @ bread for bread, meat in zip(breads, meats)]
    factors = []
    for factor, each, axis, unit in zip(q.factors, rows, covariance.axes, units):
        wide, own = q.parts * axis.spread(each, 0) * unit[:, None, None] ** 2, factor.covariance()
        is_wider = (wide - own).trace(axis1=1, axis2=2).real > 0
        factors.append(GaussianFactor(factor.mean, np.where(is_wider[:, None, None], wide, own), factor.size))
    return replace(q, A=factors[0], B=factors[1], C=factors[2])
