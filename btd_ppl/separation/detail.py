"""Give back the detail that low-rank maps leave out.

A large or finely textured scene needs more columns than a fit can afford. So each pixel's weights get a
Gaussian departure from the maps, with a covariance read from the residual. Where the residual is only noise,
that covariance is zero and the maps stand.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

from btd_ppl.btd.result.fit import BTDFit
from btd_ppl.observations.intake import store_of


def detailed_weights(array: Any, fit: BTDFit) -> tuple[np.ndarray, float]:
    """Each pixel's posterior mean weights (I, J, R) on `fit.C`, and the largest share of residual restored."""
    noise = fit.slice_noise_std[:, None]
    axes, triangle = np.linalg.qr(fit.C / noise)
    size = axes.shape[1]
    moments, exposure = np.zeros((size, size)), 0.0
    for _, residual, seen in _residuals(array, fit.vector_mode, fit.maps, fit.C):
        scores, shares = residual @ (axes / noise), seen.mean(1)
        moments += scores.T @ scores - shares.sum() * np.eye(size)
        exposure += shares @ shares
    variances, turn = np.linalg.eigh(moments / exposure)
    variances = np.maximum(variances, 0)
    design = axes @ turn * np.sqrt(variances)
    to_weights = np.linalg.pinv(triangle, 1e-10) @ turn * np.sqrt(variances)
    pairs = (design[:, :, None] * design[:, None, :]).reshape(len(design), -1)

    weights = np.moveaxis(fit.maps, 0, 2).copy()
    for span, residual, seen in _residuals(array, fit.vector_mode, fit.maps, fit.C):
        scores, gappy = residual @ (design / noise), ~seen.all(1)
        detail = scores / (1 + variances)
        precisions = (seen[gappy] @ pairs).reshape(-1, size, size) + np.eye(size)
        detail[gappy] = np.linalg.solve(precisions, scores[gappy, :, None])[..., 0]
        weights[span] += (detail @ to_weights.T).reshape(weights[span].shape)
    return weights, float(variances[-1] / (1 + variances[-1]))


def residual_energy(array: Any, vector_mode: int, maps: np.ndarray, vectors: np.ndarray) -> float:
    return sum(float(np.vdot(part, part)) for _, part, _ in _residuals(array, vector_mode, maps, vectors))


def _residuals(
    array: Any, vector_mode: int, maps: np.ndarray, vectors: np.ndarray
) -> Iterator[tuple[slice, np.ndarray, np.ndarray]]:
    """For blocks of rows: the span, the residual (pixels, bands) with 0 in gaps, and which entries were seen."""
    for span, block in store_of(array, vector_mode).blocks():
        residual = block - np.tensordot(maps[:, span], vectors, (0, 1))
        residual = residual.reshape(-1, len(vectors))
        seen = np.isfinite(residual)
        yield span, np.where(seen, residual, 0), seen
