"""The posterior of cores whose samples have gaps, which couple their entries."""

import math

import numpy as np

from btd_ppl.core import tuning
from btd_ppl.core.memory import require_memory
from btd_ppl.observations.samples_gaps import GappySamples
from btd_ppl.observations.samples_products import core_grams, expand, multiply
from btd_ppl.pta.factors import Factors


def precisions(seen: np.ndarray, factors: Factors) -> np.ndarray:
    """I + W'W / σ² over each sample's observed entries."""
    ranks, size = factors.ranks, math.prod(factors.ranks)
    if size > tuning.LARGEST_DENSE_CORE:
        raise ValueError(
            f"likelihoods and sds of samples with gaps need a core of at most {tuning.LARGEST_DENSE_CORE} entries, "
            f"and ranks {ranks} give {size}; refit with max_ranks"
        )
    n_bytes = 8 * sum(W.size * W.shape[1] for W in factors.loadings)
    require_memory(n_bytes, "the posterior of samples with gaps", "refit with max_ranks")
    return core_grams(seen, factors.loadings) / factors.noise + np.eye(size)


def log_determinants(seen: np.ndarray, factors: Factors) -> float:
    """The sum over samples of the log-determinants of `precisions`."""
    step = max(1, tuning.MEMORY_BLOCK // math.prod(factors.ranks) ** 2)
    parts = (precisions(seen[start : start + step], factors) for start in range(0, len(seen), step))
    return float(sum(np.linalg.slogdet(part)[1].sum() for part in parts))


def solve_cores(
    samples: GappySamples, factors: Factors, diagonals: np.ndarray, steps: int, reduction: float
) -> np.ndarray:
    """The cores' posterior means, by preconditioned conjugate gradients from `factors.cores`.

    It stops once the error has shrunk by `reduction`.
    """
    loadings, noise = factors.loadings, factors.noise
    cores = np.zeros_like(diagonals) if factors.cores is None else factors.cores
    inverse = 1 / (noise + diagonals)

    def precondition(gradient: np.ndarray) -> np.ndarray:
        step = inverse * gradient
        # A core common to all samples belongs to the mean, so the cores keep summing to zero.
        return step - inverse * (step.sum(0) / inverse.sum(0)) if samples.center else step

    gradient = multiply(samples.residual(cores, loadings), loadings) - noise * cores
    direction = precondition(gradient)
    gap = np.vdot(gradient, direction)
    enough = max(reduction * gap, 1e-14 * noise * cores.size)
    for _ in range(steps):
        if gap <= enough:
            break
        image = multiply(samples.observed_part(expand(direction, loadings)), loadings) + noise * direction
        length = gap / np.vdot(direction, image)
        cores, gradient = cores + length * direction, gradient - length * image
        step = precondition(gradient)
        gap, before = np.vdot(gradient, step), gap
        direction = step + gap / before * direction
    return cores
