"""The factors' covariances with the remainder integrated out. Mean-field holds it still, and so is far too sure."""

from dataclasses import replace

import numpy as np

from btd_ppl.btd.factors.gaussian import GaussianFactor
from btd_ppl.btd.noise.remainder import Remainder
from btd_ppl.btd.posterior import Posterior
from btd_ppl.btd.solver.beside_field import rotated_factors


def marginal(q: Posterior, remainder: Remainder) -> Posterior:
    """An amplitude counts at its mean. A row that mean-field doubts more, as one hardly seen, keeps its own."""
    covariance, units, factors = remainder.covariance, remainder.units, []
    inside = rotated_factors(q, covariance, units, remainder.nugget, remainder.generalised)
    for factor, each, axis, unit in zip(q.factors, inside, covariance.axes, units):
        wide, own = axis.spread(each.cov, 0) * unit[:, None, None] ** 2, factor.covariance()
        is_wider = (wide - own).trace(axis1=1, axis2=2).real > 0
        factors.append(GaussianFactor(factor.mean, np.where(is_wider[:, None, None], wide, own), factor.size))
    return replace(q, A=factors[0], B=factors[1], C=factors[2])
