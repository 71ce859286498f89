"""Fisher scoring on each axis's covariance, with the field integrated out.

A covariance starts stationary, with a smooth spectrum. Then it is set free under an inverse-Wishart prior, whose
centre is the nearest such covariance and whose confidence is learnt, so an axis departs from it as far as the data ask.
"""

import math
from dataclasses import replace
from functools import lru_cache

import numpy as np

from btd_ppl.btd.field.covariance import AxisCovariance, Kronecker, along_axes, cosines
from btd_ppl.btd.field.kriging import Kriging
from btd_ppl.core import tuning
from btd_ppl.observations.samples_products import cross


def improved(
    kriging: Kriging, noise_change: float, free_step: float, absorbed: np.ndarray | None = None
) -> tuple[Kronecker, float]:
    """A step for each axis in turn, once the noise's variance is multiplied by `noise_change`; and the nats gained.

    `free_step` is the share of its own that a free covariance takes, or 0 while all are stationary.
    `absorbed` are cores that stand for what was taken out of the values, and count as more of them.
    Each step rescales the scores for the next as white noise would, which spares kriging again.
    """
    axes, gain, parts = list(kriging.covariance.axes), 0.0, kriging.parts
    variances, nugget = [axis.variances for axis in axes], kriging.nugget * np.float32(noise_change)
    before = kriging.covariance.spectrum + kriging.nugget
    own = kriging.scores[:parts]
    own = own if absorbed is None else np.concatenate([own, absorbed / before])
    for mode, axis in enumerate(axes):
        spectrum = along_axes([each.astype(np.float32) for each in variances])
        change, shares = before / (spectrum + nugget), spectrum / (spectrum + nugget)
        root, others = np.sqrt(spectrum * change), tuple({0, 1, 2} - {mode})
        scores = root * np.sqrt(change) * own
        expected = parts * (root**2 * kriging.information).sum(others)
        if free_step and axis.vectors is not None:
            slope = cross(scores, scores, mode).astype(float)
            if probes := len(kriging.truths):
                drawn = root * kriging.scores[parts:]
                slope -= parts / probes * cross(drawn, drawn, mode)
            else:
                slope -= np.diag(expected)
            shares = shares[None]
            curvature = parts * cross(shares, shares, mode).astype(float)
            axes[mode], factors, nats = _free_step(
                axis, slope, curvature, 1 + parts / probes if probes else 1, free_step
            )
        else:
            slope = (scores**2).sum(0).sum(others) - expected
            factors, nats = _stationary_step(slope, parts * (shares**2).sum(others))
            axes[mode] = replace(axis, variances=axis.variances * factors)
        variances[mode], gain = axis.variances * factors, gain + nats
    return Kronecker(tuple(axes)), gain


def _stationary_step(slope: np.ndarray, curvature: np.ndarray) -> tuple[np.ndarray, float]:
    """Factors on a spectrum, from twice the gradient and twice the information in its relative change."""
    hats = _hats(len(slope))
    step = (slope @ hats / (curvature @ hats + tuning.SPECTRUM_DAMPING)).clip(*tuning.VARIANCE_STEPS)
    return np.exp(hats @ np.log1p(step)), float(slope @ hats @ step) / 4


def _free_step(
    axis: AxisCovariance, slope: np.ndarray, curvature: np.ndarray, noisiness: float, share: float
) -> tuple[AxisCovariance, np.ndarray, float]:
    """In coordinates where the covariance is the identity. The second result is the new one's diagonal there.

    The confidence follows MacKay's rule: the entries that the data determine, over Stein's distance from the centre.
    Probes add `noisiness` to that distance.
    """
    size, roots, hats = len(slope), axis.variances**0.5, _hats(len(slope))
    basis = np.asarray(axis.vectors)
    whitened = cosines(size).T @ basis / roots
    spectrum = np.exp(hats @ np.log(hats.sum(0) / ((whitened**2).sum(1) @ hats)))
    centre = whitened.T * spectrum @ whitened
    centre *= size / centre.trace()
    weight = size + axis.confidence
    slope = slope + weight * (centre - np.eye(size))
    step, turn = np.linalg.eigh(share * slope / (curvature + weight))
    step = step.clip(*tuning.VARIANCE_STEPS)
    relative = turn * (1 + step) @ turn.T
    distance = size * math.log(np.vdot(turn / (1 + step), centre @ turn) / size)
    distance += np.log1p(step).sum() - np.linalg.slogdet(centre)[1]
    determined = noisiness * curvature / (curvature + weight)
    confidence = (determined.sum() + determined.trace()) / 2 / max(distance, 1e-6)
    variances, vectors = np.linalg.eigh(relative * np.outer(roots, roots))
    variances = variances.clip(tuning.FAINTEST_DIRECTION * variances[-1])
    gain = float(np.vdot(slope, relative - np.eye(size))) / 4
    return AxisCovariance(variances, basis @ vectors, float(confidence)), relative.diagonal(), gain


@lru_cache(maxsize=8)
def _hats(size: int) -> np.ndarray:
    """A basis for log spectra that are straight between knots, which are spaced evenly in log frequency."""
    place = np.log(np.arange(size) + 0.5)
    count = math.ceil((place[-1] - place[0]) / math.log(tuning.KNOT_RATIO)) + 1
    knots = np.unique(np.geomspace(1, size, count).round().astype(int)) - 1
    return np.column_stack([np.interp(place, place[knots], unit) for unit in np.eye(len(knots))])
