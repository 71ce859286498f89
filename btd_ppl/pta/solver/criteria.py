"""AIC and BIC of the joint model, and their curves along each mode's rank."""

import math
from collections.abc import Sequence

import numpy as np

from btd_ppl.core import tuning
from btd_ppl.observations.samples import Samples
from btd_ppl.pta.factors import Factors, fibre_count, marginal, penalty, swap
from btd_ppl.pta.solver.likelihood import resized, strength_step

CRITERIA = ("bic", "aic")


def penalties(shape: Sequence[int], dof: int, factors: Factors) -> dict[str, float]:
    """What each criterion adds to -2 log L, for the loadings and the noise level."""
    noise = {"aic": 2, "bic": math.log(dof * math.prod(shape))}
    return {name: penalty(name, shape, dof, factors) + noise[name] for name in CRITERIA}


def curves(samples: Samples, factors: Factors, mode: int) -> dict[str, np.ndarray]:
    """Each criterion at ranks 1, 2, ... of one mode, less its value at the fitted rank.

    Lower ranks drop the weakest columns, and higher ones add the best directions left. Only the added
    strengths and the overall scale are refitted, so away from the fitted rank a curve is an upper bound.
    """
    rank, m = factors.ranks[mode], samples.dof
    if not rank:
        return dict.fromkeys(CRITERIA, np.zeros(0))
    most = min(samples.store.shape[mode + 1], fibre_count(m, factors.ranks, mode))
    last = min(rank + max(rank, tuning.CURVE_SPARE_RANKS), most)
    wide = resized(samples, factors, swap(factors.ranks, mode, max(last, rank)))
    E = samples.energies(wide.directions)
    outside = samples.outside(wide.directions, E.sum())
    W = wide.loadings[mode]  # only the strengths matter from here on
    for _ in range(tuning.CURVE_ROUNDS * (last > rank)):
        added = strength_step(wide.strengths, wide.noise, E / m, mode)[rank:]
        wide = wide.with_mode(mode, W, np.append(factors.strengths[mode], added))
    ratio, g = wide.signal / wide.noise, wide.strengths[mode]
    dropped = np.append(marginal(E, mode)[:0:-1].cumsum()[::-1], 0)
    unexplained = outside + dropped + marginal(E / (1 + ratio), mode).cumsum()
    noise = np.maximum(unexplained / samples.entries, samples.floor)
    deviance = (
        samples.entries * np.log(noise) + unexplained / noise + m * marginal(np.log1p(ratio), mode).cumsum()
    )
    paid = [penalties(samples.shape, m, wide.with_mode(mode, W, g[:r])) for r in range(1, len(g) + 1)]
    totals = {name: deviance + [each[name] for each in paid] for name in CRITERIA}
    return {name: total - total[rank - 1] for name, total in totals.items()}
