"""The marginal likelihood of each rank of a matrix in white noise, from its singular values.

Column l meets the matrix that the stronger ones leave: its directions are integrated exactly there, and its strength
against the prior on the whole spectrum, by sequential importance sampling from a fixed seed.
"""

import math

import numpy as np
from scipy.integrate import cumulative_trapezoid
from scipy.special import logsumexp

from btd_ppl.core.evidence.spectra import log_prior
from btd_ppl.core.evidence.spherical import spike
from btd_ppl.core.noise_edge import noise_edge

DRAWS = 512  # stratified, which gives a ratio of two ranks' evidence to about 0.05 nats
FEWER, MORE = 2, 3  # columns beside those in question; a search errs low, since it keeps only what it can see
FARTHEST = 10  # columns from the fitted rank: importance sampling thins out with each one
TILT = 2  # proposals go as this power of the strength, between the two priors' powers
LOOSENESS = 0.3  # of the squared strength at the edge, under which a column turns freely; matches brute force
LEAST_FREEDOM = 0.05  # of the entries are taken to measure the noise, however many parameters there are


def nearby_ranks(rank: int, values: np.ndarray, shape: tuple[float, float]) -> range:
    """Those around this rank and around the number of `values` that noise would not give."""
    most = int(min(shape))
    taken = np.arange(most)
    clear = int(np.cumprod(values[:most] > noise_edge(shape[0] - taken, shape[1] - taken)).sum())
    low, high = sorted((rank, int(np.clip(clear, rank - FARTHEST, rank + FARTHEST))))
    return range(max(low - FEWER, 1), min(high + MORE, most) + 1)


def log_evidences(values: np.ndarray, rows: float, ranks: range, parts: int = 1) -> np.ndarray:
    """For each of the `ranks`, over the likelihood of a perfect fit, with a flat prior on the signal's energy.

    The matrix has so many `rows`, a column for each of the singular `values`, and noise of unit variance.
    """
    rng, shape, found = np.random.default_rng(0), (rows, len(values)), []
    strengths, weight, repulsion = np.empty((1, 0)), np.zeros(1), np.zeros(1)
    for rank in range(1, ranks.stop):
        grid, log_likelihood = spike(values[rank - 1 :], rows - rank + 1, parts)
        mass = cumulative_trapezoid(
            np.exp(log_likelihood - log_likelihood.max()) * grid**TILT, grid, initial=0
        )
        if rank in ranks:
            allowed = np.interp(strengths[:, -1], grid, mass) if rank > 1 else mass[-1:]
            shares = (rng.permutation(DRAWS) + 0.5) / DRAWS
        else:  # a column that every rank has is held at its median
            allowed, shares = mass[-1:], np.full(1, 0.5)
        d = np.interp(shares * allowed, mass, grid)[:, None]
        weight = weight + log_likelihood.max() + np.log(allowed + 1e-300) - TILT * np.log(d[:, 0])
        # Turning towards a stronger column costs less than the deflated matrix says, since that column follows.
        gaps, loose = abs(strengths - d) * (strengths + d), LOOSENESS * math.sqrt(math.prod(shape))
        weight = weight - parts / 2 * np.log((gaps + loose) / (strengths**2 + loose)).sum(1)
        repulsion = repulsion + np.log(gaps + 1e-300).sum(1)
        strengths = np.hstack([np.broadcast_to(strengths, gaps.shape), d])
        if rank in ranks:
            total = logsumexp(weight + log_prior(strengths, repulsion, shape, parts)) - math.log(DRAWS)
            found.append(total - parts / 2 * (values[rank:] ** 2).sum())
    return np.array(found)


def freedom(entries: float, parameters: float) -> float:
    return max(entries - parameters, LEAST_FREEDOM * entries)


def hidden_energy(shape: tuple[int, ...]) -> float:
    """In noise variances, that under which a search misses a tensor's component: twice what shows in an unfolding."""
    return 2 * math.sqrt(math.prod(shape))
