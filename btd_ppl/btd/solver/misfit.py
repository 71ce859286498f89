"""The signs that a fit owes its size to a remainder."""

import math

import numpy as np

from btd_ppl.btd.noise.limits import Censoring
from btd_ppl.btd.posterior import Posterior
from btd_ppl.btd.terms.pruning import column_strengths, floors
from btd_ppl.btd.terms.term import smoothness
from btd_ppl.core import tuning
from btd_ppl.observations.dense import Dense
from btd_ppl.observations.store import cut
from btd_ppl.observations.tensor import outer


def has_remainder(q: Posterior, data: Dense) -> bool:
    """Whether it shows in the residuals or, once the fit has absorbed it, as many weak columns that are smooth."""
    if (columns := sum(q.ranks)) >= tuning.MANY_WEAK_TERMS:
        heights = _heights(q)
        weak_terms = sum(heights[block].max() < tuning.CLEAR_PLATEAU_DB for block in q.partition.blocks)
        are_many = (columns >= tuning.MANY_COLUMNS and heights.min() < tuning.CLEAR_PLATEAU_DB) or (
            weak_terms >= tuning.MANY_WEAK_TERMS and heights.max() > tuning.WIDE_RANGE_DB
        )
        weak = np.argsort(heights)[: columns // 2]
        if are_many and any(
            smoothness(x.mean[:, weak]).mean() * x.size**0.5 > tuning.SMOOTH_COLUMNS for x in (q.A, q.B)
        ):
            return True
    return neighbours_are_alike(q, data)


def may_run_on(q: Posterior, is_cut_short: bool = False) -> bool:
    """Whether its columns may be misfit beneath a plateau: they start far above the noise, and come to no clear end."""
    is_open = (
        is_cut_short or sum(q.ranks) > min(q.A.size, q.B.size) or faint_columns(q) >= tuning.FEWEST_FAINT
    )
    return is_open and bool(_heights(q).max(initial=0) > tuning.WIDE_RANGE_DB)


def faint_columns(q: Posterior) -> int:
    """Those just above the noise. Misfit has many, as its columns run on down to it."""
    shares = q.A.signal_share * q.B.signal_share
    return int(np.count_nonzero(shares < floors(q.A.size, q.B.size).share_before_gap[0]))


def neighbours_are_alike(q: Posterior, data: Dense) -> bool:
    """Whether residuals are correlated with the next along some axis, in a block from the middle of the data."""
    (I, J, K), data = data.shape, q.noise.observe(data)
    share = min(math.sqrt(max(tuning.SAMPLE_ENTRIES / K, tuning.FEWEST_FIBRES) / (I * J)), 1)
    rows = min(max(round(share * I), math.ceil(share**2 * I)), I)
    columns = min(math.ceil(share**2 * I * J / rows), J)
    index = tuple(slice((n - size) // 2, (n + size) // 2) for n, size in ((I, rows), (J, columns)))
    values, weights = data.block(index)
    targets = values if q.noise.targets is None else np.asarray(q.noise.targets[index])
    residuals = targets - outer(q.partition.maps(q.A.mean[index[0]], q.B.mean[index[1]]), q.C.mean)
    if weights is not None or q.noise.pieces:  # the scores, which have no bias whatever the noise
        residuals *= (
            (1 if weights is None else weights) * data.slice_weights * cut(q.noise.variance, index) ** 0.5
        )
    for piece in q.noise.pieces:
        residuals *= piece.tells_noise(values, index) | isinstance(piece, Censoring)
    flat = residuals.ravel()
    if (energy := np.vdot(flat, flat).real) <= tuning.RESOLUTION * len(flat):
        return False
    for stride, induced in zip((columns * K, K, 1), _induced_correlations(q, data.count)):
        products = (flat[stride:] * flat[:-stride].conj()).real
        if products.sum() - induced * energy > tuning.CORRELATED * math.sqrt(products @ products):
            return True
    return False


def _heights(q: Posterior) -> np.ndarray:
    """Of the columns above the noise's edge, in dB."""
    return 10 * np.log10(column_strengths(q) / floors(q.A.size, q.B.size).singular_value[0] ** 2 + 1e-300)


def _induced_correlations(q: Posterior, count: int) -> list[float]:
    """For each axis, a bound on what the fit itself gives white noise, by taking out columns that zigzag."""
    (I, J, K), ranks = (factor.size for factor in q.factors), q.partition.ranks
    bounds = []
    for factor, parameters in zip(q.factors, (J + K, I + K, (I + J) * ranks)):
        lagged = np.vecdot(factor.mean[1:].T, factor.mean[:-1].T).real / factor.energy
        bounds.append(tuning.INDUCED_MARGIN * float(np.sum(parameters * (-lagged).clip(0))) / count)
    return bounds
