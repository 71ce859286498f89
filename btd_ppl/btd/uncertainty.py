"""Posterior variances of what the data identify: the signal, each map, each unit vector and the noise level."""

import math

import numpy as np

from btd_ppl.btd.coupling import coupling_factors
from btd_ppl.btd.factors import TruncatedFactor
from btd_ppl.btd.posterior import MapMoments, Posterior, folded_vector_pairs
from btd_ppl.core.intervals import normal_width
from btd_ppl.core.threads import one_blas_thread
from btd_ppl.observations.tensor import outer


def signal_variance(q: Posterior) -> np.ndarray:
    maps = MapMoments(q)
    variance = np.ascontiguousarray(outer(maps.pairs, folded_vector_pairs(q)).real)
    for row, mean in zip(variance, maps.mean.swapaxes(0, 1)):
        row -= np.abs(mean.T @ q.C.mean.T) ** 2
    variance *= widening(q)
    return np.maximum(variance, 0, out=variance)


def term_variances(q: Posterior, observed_share: float) -> tuple[np.ndarray, np.ndarray]:
    """Of the maps, which carry each term's size, and of the unit vectors."""
    maps, R = MapMoments(q), len(q.ranks)
    squares = np.abs(q.C.mean) ** 2
    length = np.maximum(squares.sum(0), 1e-200)
    c_variance = np.broadcast_to(
        q.C.covariance(slice(None), slice(None)).diagonal(0, 1, 2).real, squares.shape
    )
    along = (c_variance * squares).sum(0) / length
    map_variance = np.empty(maps.mean.shape)
    for r in range(R):
        mean_square = np.abs(maps.mean[r]) ** 2
        map_variance[r] = length[r] * (maps.pair(r, r).real - mean_square) + along[r] / q.parts * mean_square
    unit = squares / length
    vector_variance = (c_variance * (1 - 2 * unit / q.parts) + unit * along / q.parts) / length
    with one_blas_thread():
        map_factor, vector_factor = (factor * widening(q) for factor in coupling_factors(q, observed_share))
    return map_variance.clip(0) * map_factor[:, None, None], (vector_variance * vector_factor).clip(0, 1)


def half_width(
    q: Posterior, variance: np.ndarray, level: float, noise: np.ndarray | None = None
) -> np.ndarray:
    """Overwrites `variance`. `noise` adds each slice's squared noise scale, for a predictive interval."""
    normal = heavy = normal_width(level)
    if noise is not None and q.entries:
        from scipy.special import stdtrit

        heavy = stdtrit(q.entries.dof, (1 + level) / 2)
    variance *= normal**2 / q.parts
    if noise is not None:
        variance += noise * heavy**2 / q.parts
    return np.sqrt(variance, out=variance)


def slice_noise_variance(q: Posterior, counts: np.ndarray) -> np.ndarray:
    """Mean-field pays for each term's rotation and scale as if they could fit noise, so 1 / beta is a little high."""
    variance = q.parts / (q.beta * q.slice_weights) * (1 - _gauge_size(q) / _residual_size(q, counts))
    return np.where(counts > 0, variance, variance[counts > 0].mean())


def noise_bounds(q: Posterior, counts: np.ndarray, level: float) -> tuple[float, float]:
    """Factors on the noise sd. Fitted parameters use up entries, which mean-field forgets.

    Under Student-t noise or non-negativity, mean-field also reads part of its own spread as noise: less than
    the parameters' share of the entries, by which the lower bound is extended.
    """
    information = _residual_size(q, counts)
    if q.slices:
        variances = 1 / q.slices.mean[counts > 0]
        information *= variances.sum() ** 2 / (variances**2 @ (counts.sum() / counts[counts > 0]))
    if q.entries:
        information *= 0.5 * q.entries.dof / (q.entries.dof + q.parts + 2)
    spread = normal_width(level) / math.sqrt(2 * information)
    biased = q.entries or isinstance(q.A, TruncatedFactor)
    bias = min(q.term_size.sum() / (q.parts * counts.sum()), 1) if biased else 0
    return math.exp(-spread - bias), math.exp(spread)


def widening(q: Posterior) -> float:
    """Mean-field takes Student-t weights as known, and its variances fall short of the sandwich's by this factor."""
    if not q.entries:
        return 1.0
    u, dof, parts = q.entries.mean, q.entries.dof, q.parts
    total = float(u.sum())
    pull = (
        (dof + parts) * total - dof * float((u * u).sum())
    ) / parts  # the sum of u^2 times the squared residual
    return max(total * pull / max(total - 2 * pull / (dof + parts), total / 4) ** 2, 1.0)


def _gauge_size(q: Posterior) -> int:
    """Real parameters that leave the signal as it is. Non-negativity rules out the rotations."""
    ranks = q.layout.ranks
    return q.parts * int((1 + (ranks if isinstance(q.A, TruncatedFactor) else ranks**2)).sum())


def _residual_size(q: Posterior, counts: np.ndarray) -> float:
    return max(q.parts * counts.sum() - q.term_size.sum() + _gauge_size(q), 2 * _gauge_size(q), 1)
