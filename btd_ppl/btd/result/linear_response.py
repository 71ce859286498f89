"""Linear response: what mean-field leaves out of the uncertainty of single terms.

It treats A, B and C as independent, but terms with similar vectors can trade signal by moving all three at once. The
sum is unchanged, so only the terms' own error bars suffer. The joint Gaussian of the linearised model puts that back.
"""

import numpy as np

from btd_ppl.btd.result.linearised import Factors, Linearised
from btd_ppl.core import tuning


def linear_response_factors(model: Linearised) -> tuple[np.ndarray, np.ndarray]:
    """For each term, factors of at least 1 on the variance of its map and of its unit vector.

    They compare draws from the joint Gaussian, made by conjugate gradients, with mean-field's spread.
    """
    affordable = tuning.RESPONSE_WORK / model.cost
    draws = int(np.clip(affordable / tuning.RESPONSE_STEPS[1], *tuning.RESPONSE_DRAWS))
    steps = int(np.clip(affordable / draws, *tuning.RESPONSE_STEPS))
    target = model.random_gradient(draws, np.random.default_rng(0))
    return model.spread_over_mean_field(
        model.solve(model.precision, target, tuning.RESPONSE_TOLERANCE, steps)
    )


def coupling(model: Linearised, deviations: Factors) -> Factors:
    """What to add to draws' deviations from the means under mean-field, to make them those of the joint Gaussian.

    With P its precision and M mean-field's, that multiplies them by (inv(M) P)^(-1/2). The eigenvalues of inv(M) P lie
    under 3, and a Chebyshev series for the root holds down to the small ones, at which it stays bounded.
    """
    inner = model.inward(deviations)
    degree = int(min(tuning.COUPLING_WORK / (model.cost * len(inner)), tuning.COUPLING_DEGREE))
    if degree < tuning.LEAST_COUPLING_DEGREE:
        return [0 * each for each in deviations]
    low, high = 3 * (1.5 / degree) ** 2, 3.0
    series = np.polynomial.Chebyshev.interpolate(lambda x: x**-0.5, degree, (low, high)).coef

    def times(changes: np.ndarray) -> np.ndarray:
        return (2 * model.mean_field(model.precision(changes)) - (high + low) * changes) / (high - low)

    before, now, added = inner, times(inner), (series[0] - 1) * inner
    for weight in series[1:]:
        added += weight * now
        before, now = now, 2 * times(now) - before
    return model.outward(model.without_gauge(added))


def flattest_directions(model: Linearised) -> tuple[Factors, np.ndarray]:
    """A few changes of the factors that the data resists least, and the sum of squares by which each moves the signal.

    They are what conjugate gradients leave of random ones. Any null direction of the Jacobian is among them.
    """
    start = model.random_changes(tuning.FLAT_DRAWS, np.random.default_rng(0))
    steps = int(np.clip(tuning.RESPONSE_WORK / (model.cost * len(start)), *tuning.FLAT_STEPS))
    resisted = model.solve(model.information, model.information(start), tuning.FLAT_TOLERANCE, steps)
    flat = model.without_gauge(model.without_gauge(start - resisted))  # the first may leave only its rounding
    return model.outward(flat), np.sum(abs(model.signal(flat)) ** 2, (1, 2)) * model.observed_share
