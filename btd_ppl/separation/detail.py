"""Give back the detail that low-rank maps leave out.

A large or finely textured scene needs more columns than a fit can afford. So each pixel's weights get a
Gaussian departure from the maps, with a covariance read from the residual. Where the residual is only noise,
that covariance is zero and the maps stand.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import numpy as np

from btd_ppl.btd.result.fit import BTDFit
from btd_ppl.core import tuning
from btd_ppl.core.noise_edge import noise_edge
from btd_ppl.observations.intake import store_of


@dataclass(frozen=True, eq=False)
class Denoised:
    """The pixels are `weights @ vectors.T`."""

    weights: np.ndarray  # (I, J, D)
    vectors: np.ndarray  # (K, D)
    band_noise: np.ndarray  # (K,), the sd
    noise_std: float  # over all bands
    error: float  # the sd of the noise that a pixel keeps, along each of its directions
    leftover: float  # the RMS of the strongest direction that `vectors` leave out, beyond noise

    @classmethod
    def of(cls, array: Any, fit: BTDFit) -> Self:
        weights, restored = (
            detailed_weights(array, fit) if fit.n_terms else (fit.maps.transpose(1, 2, 0), 1.0)
        )
        lines, heights, noise = _narrow_lines(array, fit, weights)
        noise_std = fit.noise_std * float(np.linalg.norm(noise) / (np.linalg.norm(fit.slice_noise_std) or 1))
        # Noise stays in the L (I + J - L) free numbers of a rank-L map, and in the restored detail.
        (I, J), rank = weights.shape[:2], max(fit.ranks, default=0)
        free = rank * (I + J - rank)
        error = noise_std * np.sqrt((free + restored * (I * J - free)) / fit.slice_counts.mean())
        vectors = np.hstack([fit.C, np.eye(len(lines))[:, lines]])
        leftover = noise_std * _strongest_leftover(array, fit, weights)
        return cls(np.dstack([weights, heights]), vectors, noise, noise_std, error, leftover)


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


def _narrow_lines(array: Any, fit: BTDFit, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The bands whose residual is too skewed to be noise, that residual (I, J, lines), and every band's noise.

    Particles with a line in one band are no low-rank map, and the fit takes them for that band's noise.
    """
    residuals = partial(_residuals, array, fit.vector_mode, np.moveaxis(weights, 2, 0), fit.C)
    noise = np.maximum(fit.slice_noise_std, np.finfo(float).tiny)
    sums = np.zeros((3, len(noise)))
    for _, residual, seen in residuals():
        squares = (scaled := residual / noise) * scaled
        sums += seen.sum(0), squares.sum(0), (squares * scaled).sum(0)
    variance, third = sums[1:] / sums[0]
    explained = variance < tuning.EXPLAINED_NOISE
    lines = (third > tuning.LINE_SKEWNESS * variance**1.5) & ~explained
    heights = np.zeros((*weights.shape[:2], lines.sum()))
    for span, residual, _ in residuals() if lines.any() else ():
        heights[span] = residual[:, lines].reshape(heights[span].shape)
    return lines, heights, np.where(lines | explained, np.minimum(noise, np.median(noise)), noise)


def _strongest_leftover(array: Any, fit: BTDFit, weights: np.ndarray) -> float:
    """The RMS of the strongest direction in the residual, beyond what noise reaches, in noise levels."""
    if fit.n_terms >= len(fit.C):  # no direction is left to look in
        return np.inf
    noise = np.maximum(fit.slice_noise_std, np.finfo(float).tiny)
    blocks = _residuals(array, fit.vector_mode, np.moveaxis(weights, 2, 0), fit.C)
    gram = sum(((scaled := part / noise).T @ scaled for _, part, _ in blocks), np.zeros((len(noise),) * 2))
    count = fit.slice_counts.mean()
    return float(np.sqrt(max(np.linalg.eigvalsh(gram)[-1] - noise_edge(count, len(noise)) ** 2, 0) / count))


def explained_share(array: Any, vector_mode: int, maps: np.ndarray, vectors: np.ndarray) -> float:
    def missed(terms: slice) -> float:
        blocks = _residuals(array, vector_mode, maps[terms], vectors[:, terms])
        return sum(float(np.vdot(part, part)) for _, part, _ in blocks)

    return 1 - missed(np.s_[:]) / missed(np.s_[:0])


def _residuals(
    array: Any, vector_mode: int, maps: np.ndarray, vectors: np.ndarray
) -> Iterator[tuple[slice, np.ndarray, np.ndarray]]:
    """For blocks of rows: the span, the residual (pixels, bands) with 0 in gaps, and which entries were seen."""
    for span, block in store_of(array, vector_mode).blocks():
        rows: np.ndarray = maps[:, span]  # unannotated, these take mypy minutes under NumPy 2.6
        fitted: np.ndarray = np.tensordot(rows, vectors, (0, 1))
        residual = block - fitted
        residual = residual.reshape(-1, len(vectors))
        seen = np.isfinite(residual)
        yield span, np.where(seen, residual, 0), seen
