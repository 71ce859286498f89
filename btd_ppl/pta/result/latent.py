"""The exact posterior of each sample's core, and its likelihood, given fitted parameters. Scaled units."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from btd_ppl.core import tuning
from btd_ppl.observations.samples_gaps import GappySamples
from btd_ppl.observations.samples_levels import Levels
from btd_ppl.observations.samples_passes import projections
from btd_ppl.observations.samples_products import entry_variances, expand, multiply
from btd_ppl.observations.store import Store
from btd_ppl.pta.factors import Factors
from btd_ppl.pta.solver.cores import precisions, solve_cores


@dataclass(frozen=True, eq=False)
class Latent:
    """One row for each sample. `signal_variance` is that of the cores mapped to the sample's entries."""

    cores: np.ndarray
    variances: np.ndarray
    log_likelihood: np.ndarray
    signal_variance: np.ndarray


def infer(samples: Store, factors: Factors, want: str) -> Latent:
    """`want` is "cores", "score", "std" or "signal"; with gaps, what it does not need is left unset.

    The likelihood is that of the samples before they were divided by their scale.
    """
    G, noise, entries = factors.signal, factors.noise, math.prod(samples.shape[1:])
    with np.errstate(invalid="ignore", over="ignore"):
        F, squares = projections(samples, factors.loadings)
        cores = F / (G + noise)
        unexplained = squares - (F * cores).sum(tuple(range(1, F.ndim)))
    log_variances = math.log(2 * math.pi * noise) + 2 * np.log(samples.scale)
    determinant = entries * log_variances.mean() + np.log1p(G / noise).sum()
    spread = noise / (G + noise)
    signal = expand(spread[None], [W**2 for W in factors.loadings])[0] if want == "signal" else np.zeros(())
    count, gappy = len(cores), ~np.isfinite(squares)
    rows = (
        np.repeat if gappy.any() else lambda one, count, axis: np.broadcast_to(one, (count, *one.shape[1:]))
    )
    latent = Latent(
        cores,
        rows(spread[None], count, 0),
        -(determinant + unexplained / noise) / 2,
        rows(signal[None], count, 0),
    )
    if gappy.any():
        if want == "cores" and G.size > tuning.LARGEST_DIRECT_CORE:
            for indices, values in _rows(samples, gappy, G.size):
                latent.cores[indices], gappy[indices] = _iterated(values, factors)
        for indices, values in _rows(samples, gappy, G.size**2):
            _fill(latent, indices, values, factors, want, log_variances)
    return latent


def _fill(
    latent: Latent,
    indices: np.ndarray,
    values: np.ndarray,
    factors: Factors,
    want: str,
    log_variances: Any,
) -> None:
    seen = (~np.isnan(values)).astype(float)
    values = np.nan_to_num(values)
    count, ranks, noise = len(values), factors.ranks, factors.noise
    size = math.prod(ranks)
    precision = precisions(seen, factors)
    cores = np.linalg.solve(precision, multiply(values, factors.loadings).reshape(count, size, 1) / noise)
    latent.cores[indices] = cores.reshape(count, *ranks)
    if want == "score":
        residual = (values - seen * expand(latent.cores[indices], factors.loadings)).reshape(count, -1)
        determinant = (seen * log_variances).reshape(count, -1).sum(1) + np.linalg.slogdet(precision)[1]
        squares = (residual**2).sum(1) / noise + (cores**2).sum((1, 2))
        latent.log_likelihood[indices] = -(determinant + squares) / 2
    elif want != "cores":
        covariance = np.linalg.inv(precision)
        latent.variances[indices] = np.einsum("njj->nj", covariance).reshape(count, *ranks)
        if want == "signal":
            latent.signal_variance[indices] = entry_variances(covariance, factors.loadings)


def _iterated(values: np.ndarray, factors: Factors) -> tuple[np.ndarray, np.ndarray]:
    """The cores by conjugate gradients, and which of them have not converged and need the direct solution."""
    seen, values = (~np.isnan(values)).astype(float), np.nan_to_num(values)
    counts, levels, size = seen.sum(0), Levels.even(seen.shape[1:]), math.prod(factors.ranks)
    gappy = GappySamples(values, seen, counts, np.zeros(()), 1.0, False, len(seen), int(counts.sum()), levels)
    diagonals = gappy.gram_diagonals(factors.loadings)
    cores = solve_cores(gappy, replace(factors, cores=None), diagonals, tuning.NEW_CORE_STEPS, reduction=0)
    gradient = multiply(gappy.residual(cores, factors.loadings), factors.loadings) - factors.noise * cores
    left = (gradient**2 / (factors.noise + diagonals)).reshape(len(seen), -1).sum(1) / factors.noise
    return cores, (left > tuning.NEW_CORE_TOLERANCE * size) & (size <= tuning.LARGEST_DENSE_CORE)


def _rows(samples: Store, wanted: np.ndarray, cost: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """The wanted samples and their indices, in batches that need `cost` numbers for each."""
    step = max(1, tuning.MEMORY_BLOCK // max(cost, 1))
    for span, block in samples.blocks():
        local = np.flatnonzero(wanted[span])
        for start in range(0, len(local), step):
            batch = local[start : start + step]
            if np.isinf(block[batch]).any():
                raise ValueError("infinite values in samples; replace them with NaN to leave them out")
            yield span.start + batch, block[batch]
