"""Error bars for an unmixing, to first order.

The posterior of the fit says nothing of where in a crowd of pixels the true material lies, and that doubt
does not shrink as the crowd grows. So the bars follow the scatter of pixels, not the error of their mean.
"""

import numpy as np

from btd_ppl.core import tuning
from btd_ppl.separation.amounts import significant_amounts
from btd_ppl.separation.cone import Cloud

UNKNOWN_SHARE = 0.5  # no number between 0 and 1 has a larger sd


def spectrum_errors(
    cloud: Cloud, spectra: np.ndarray, pure: np.ndarray, seen: np.ndarray, band_noise: np.ndarray
) -> np.ndarray:
    """The sd of each spectrum (R, K) at its given length: the scatter of its pure pixels, and band noise.

    The scatter is pooled with one more pixel's worth, which is all there is where no pixel is pure: each
    face q may be off by half a blur, which slides spectrum r along the line to spectrum q.
    """
    blur = cloud.blur(len(spectra))
    slides = blur / 2 * np.linalg.norm(np.linalg.pinv(spectra), axis=0)
    scatter = np.einsum("rqk,q->rk", (spectra[:, None] - spectra) ** 2, slides**2)
    counts = np.ones(len(spectra))
    for r, edge in enumerate(spectra @ cloud.basis):
        pixels = cloud.points[pure[:, r]]
        light = pixels @ edge / (edge @ edge)
        strays = pixels - np.outer(light, edge)
        scatter[r] += np.sum((cloud.basis @ (strays.T @ strays)) * cloud.basis, axis=1)
        counts[r] += light @ light
    amounts = significant_amounts(cloud.points, spectra @ cloud.basis, tuning.PURE_BLURS * blur)
    unknown = _band_variances(amounts, seen, band_noise, unknown_band_std(spectra))
    return np.sqrt(np.maximum(scatter / counts[:, None] + unknown.T, 0))


def unknown_band_std(spectra: np.ndarray) -> np.ndarray:
    """Of each spectrum, where it was not measured: it may lie anywhere between nothing and its peak."""
    return UNKNOWN_SHARE * spectra.max(1)


def _band_variances(
    amounts: np.ndarray, seen: np.ndarray, noise: np.ndarray, prior: np.ndarray
) -> np.ndarray:
    """(K, R), from a Bayesian regression of each band on the amounts in the pixels that have it."""
    count, gappy = len(prior), ~seen.all(1)
    whole, partial = amounts[~gappy] * prior, amounts[gappy] * prior
    pairs = (partial[:, :, None] * partial[:, None, :]).reshape(-1, count**2)
    values, axes = np.linalg.eigh(whole.T @ whole + (seen[gappy].T @ pairs).reshape(-1, count, count))
    left = 1 / (1 + np.maximum(values, 0) / noise[:, None] ** 2)
    return prior**2 * np.einsum("krq,kq->kr", axes**2, left)


def abundance_errors(
    spectra: np.ndarray, abundances: np.ndarray, brightness: np.ndarray, blurs: np.ndarray, light_std: float
) -> np.ndarray:
    """The sd of each abundance (pixels, R), when each pixel strays by its blur."""
    covariance = np.linalg.inv(spectra @ spectra.T)
    spread = covariance.diagonal() - 2 * abundances * covariance.sum(0) + abundances**2 * covariance.sum()
    amount_std = np.sqrt(np.maximum(spread, 0)) * blurs[:, None]
    straying = amount_std / np.maximum(brightness, amount_std + np.finfo(float).tiny)
    # A material may lie in better or worse light than the rest, which would change its share of a mixture.
    others = np.sum(abundances**2, axis=1, keepdims=True) - abundances**2
    lighting = light_std * abundances * np.sqrt((1 - abundances) ** 2 + np.maximum(others, 0))
    return np.minimum(np.hypot(straying, lighting), UNKNOWN_SHARE)
