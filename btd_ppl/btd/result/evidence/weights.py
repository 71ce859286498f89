"""Noise with a weight for each entry, brought as near as it goes to one for each row, column and slice."""

import math
from typing import Any

import numpy as np

from btd_ppl.btd.field.covariance import along_axes
from btd_ppl.btd.noise.remainder import Remainder
from btd_ppl.btd.posterior import Posterior
from btd_ppl.btd.solver.remainder import rotated
from btd_ppl.observations.dense import Dense, Whitened
from btd_ppl.observations.weighted import by_entry

HEAVIEST = 2.0  # times that product; it leaves Student-t weights, which are bounded, as they are
WILDEST = 4.0  # sds, which normal residuals seldom reach, and a count at a low rate often does
FLIPS = 4  # of the residuals' signs: the largest singular value varies by only a few percent


def decorrelated(q: Posterior, remainder: Remainder, seen: Any) -> tuple[Posterior, Dense]:
    """In the remainder's eigenvectors, where it and the noise together are one weight for each entry."""
    covariance, unit = remainder.covariance, along_axes(remainder.units) * remainder.amplitude
    score = q.beta * seen.slice_weights * _pull(seen, seen.tensor.outer(q.maps, q.C.mean))
    residual = remainder.mean / unit + remainder.nugget * score * unit
    q = rotated(q, covariance, [1 / each for each in remainder.units], seen)
    values = seen.tensor.outer(q.maps, q.C.mean) + covariance.inward(residual[None])[0]
    weights = 1 / (covariance.spectrum.astype(float) + remainder.nugget)
    return q, by_entry(Dense.of(seen.tensor.like(values))).weighted_by_entry(weights)


def evened(q: Posterior, seen: Any) -> Dense:
    """With no weight far above that product, and no wild residual, either of which would pass for a column."""
    roots, fitted = np.sqrt(seen.weights.array), seen.tensor.outer(q.maps, q.C.mean)
    standard = _pull(seen, fitted) / roots.clip(1e-100)
    sizes = abs(standard) * np.sqrt(seen.slice_weights)
    standard *= np.minimum(WILDEST * np.linalg.norm(sizes) / math.sqrt(seen.count) / sizes.clip(1e-100), 1)
    product = np.ones(seen.shape)
    for counts, others in zip(seen.counts, ((1, 2), (0, 2), (0, 1))):
        product *= np.expand_dims((roots / product).sum(others) / counts.clip(1), others).clip(1e-50)
    roots = np.minimum(roots, math.sqrt(HEAVIEST) * product)
    return seen.weighted_by_entry(roots**2, fitted + standard / roots.clip(1e-100))


def trusted_power(q: Posterior, completed: Whitened, shape: tuple[int, ...]) -> float:
    """The power of the likelihood at which noise that is still uneven has the edge of white noise.

    Residuals with random signs keep their sizes and lose all structure, so they show where that edge is.
    """
    (white, rows, columns), rng = completed, np.random.default_rng(0)
    gain = np.sqrt(white.slice_weights)
    residual = (white.tensor.array - white.tensor.outer(q.maps * rows * columns.T, q.C.mean)) * gain
    vectors = np.column_stack([q.C.mean * gain[:, None], np.ones(white.depth)])
    vectors = vectors.conj() / np.linalg.norm(vectors, axis=0).clip(1e-100)
    flipped = (residual * rng.choice([-1.0, 1.0], residual.shape) @ vectors for _ in range(FLIPS))
    top = np.mean([np.linalg.svdvals(np.moveaxis(maps, 2, 0))[:, 0] for maps in flipped], 0).max()
    edge = np.sqrt(shape[:2]).sum() * np.linalg.norm(residual) / math.sqrt(math.prod(shape))
    return float(edge / top) ** 2 if top > edge else 1.0


def _pull(seen: Any, fitted: np.ndarray) -> np.ndarray:
    """The residuals times their weights."""
    return seen.products.array - seen.weights.array * fitted
