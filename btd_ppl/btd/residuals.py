"""Cheap tests of a fit's residuals, which say what other noise models are worth fitting."""

import math
from typing import NamedTuple

import numpy as np

from btd_ppl.btd.factors import Factor
from btd_ppl.btd.posterior import Posterior
from btd_ppl.core.linalg import RESOLUTION
from btd_ppl.observations.dense import Dense
from btd_ppl.observations.tensor import outer
from btd_ppl.observations.weighted import Weighted

SAMPLE_ENTRIES = 200_000
FEWEST_FIBRES = 16
SIGMAS = 4.0
# Departures smaller than these change no answer, however significant a large tensor makes them.
SMALLEST_SPREAD = 0.12  # of the slices' log variances
SMALLEST_STEP = 0.6  # in one slice's log variance
SMALLEST_KURTOSIS = 0.4
PLAIN_SPREAD = 2.0  # between the log variances of the quiet and the noisy slices
PLAUSIBLY_GAUSSIAN_DOF = 30
PLAUSIBLY_EVEN_DOF = 50
# With many exact zeros, Student-t noise would fit those alone and call everything else an outlier.
MOST_ZEROS = 0.25
LOCAL_SHARE = 0.7  # of a column's energy, in one entry
SHORTEST_AXIS = 6


class Symptoms(NamedTuple):
    uneven: bool
    heavy_tailed: bool


def sampled_residuals(q: Posterior, data: Dense | Weighted) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Values, squared residuals and whether each was seen, for a grid of fibres, one to a row."""
    K = data.shape[2]
    values, seen, steps = _sample(data)
    maps = q.layout.maps(q.A.mean[:: steps[0]], q.B.mean[:: steps[1]])
    squares = np.abs(values - outer(maps, q.C.mean)) ** 2 * seen
    return values.reshape(-1, K), squares.reshape(-1, K), seen.reshape(-1, K)


def symptoms(q: Posterior, data: Dense | Weighted) -> Symptoms:
    values, squares, seen = sampled_residuals(q, data)
    counts = seen.sum(0)
    spiky = bool(spike_columns(q).any())
    may_have_tails = bool(np.count_nonzero(values) > (1 - MOST_ZEROS) * counts.sum())
    exact = squares.sum() <= RESOLUTION * counts.sum()
    if q.entries:
        heavy_tailed = q.entries.dof < PLAUSIBLY_GAUSSIAN_DOF
        squares /= q.entries.dof + squares * q.beta * q.slice_weights  # as the fit itself discounts them
    else:
        heavy_tailed = may_have_tails and (spiky or (not exact and _heavy_tailed(squares, counts, q.parts)))
    if q.slices:
        uneven = q.slices.dof < PLAUSIBLY_EVEN_DOF
    else:
        uneven = not exact and (_uneven(squares, counts, q.parts) or bool(noise_like_columns(q).any()))
    return Symptoms(uneven, heavy_tailed)


def plainly_uneven(data: Dense | Weighted) -> bool:
    """Whether the slices' noise differs so much that a Gaussian fit would only waste work on it."""
    variances = data.unexplained_by_other_slices() if isinstance(data, Dense) and data.energy else None
    return variances is not None and bool(
        np.diff(np.quantile(np.log(variances), [0.1, 0.9], method="lower")) > PLAIN_SPREAD
    )


def spike_columns(q: Posterior) -> np.ndarray:
    """Columns that live mostly in a single fibre: a Gaussian fit's way of explaining outliers."""
    return np.sum([is_local(q.A), is_local(q.B), is_local(q.C)[q.layout.term]], axis=0) >= 2


def outliers_lie_in_fibres(q: Posterior, fibres: int) -> bool:
    """Whether so many fibres, all along one axis, hold nearly every entry that normal noise could not give."""
    if not q.entries or fibres <= 0:
        return False
    u, dof = q.entries.mean, q.entries.dof
    outliers = (u > 0) & (u < (dof + q.parts) / (dof + 2 * math.log(u.size) + SIGMAS**2))
    held = max(
        float(u.__array_namespace__().sort(outliers.sum(axis).ravel())[-fibres:].sum()) for axis in range(3)
    )
    return held > 0.9 * float(outliers.sum())


def noise_like_columns(q: Posterior) -> np.ndarray:
    """Columns of high-rank terms that live in one slice: a Gaussian fit's way of explaining a noisy slice."""
    high = q.layout.ranks > min(q.A.size, q.B.size) / 6
    return (is_local(q.C) & high)[q.layout.term]


def is_local(factor: Factor) -> np.ndarray:
    squares = np.abs(factor.mean) ** 2
    return (squares.max(0) > LOCAL_SHARE * squares.sum(0)) & (factor.size >= SHORTEST_AXIS)


def _uneven(squares: np.ndarray, counts: np.ndarray, parts: int) -> bool:
    """Bartlett's test of equal variances, or any one slice far from the rest."""
    used = counts >= 2
    if used.sum() < 2:
        return False
    ratio = np.maximum(squares.sum(0)[used] / counts[used] / (squares.sum() / counts.sum()), 1e-12)
    per_entry = ratio - 1 - np.log(ratio)
    deviance, slices = parts * counts[used] * per_entry, used.sum()
    excess = deviance.sum() - slices
    all_differ = excess > max(
        SIGMAS * math.sqrt(2 * slices) + 6, SMALLEST_SPREAD**2 / 2 * parts * counts.sum()
    )
    one_differs = (deviance > SIGMAS**2 + 2 * math.log(slices)) & (per_entry > SMALLEST_STEP**2 / 2)
    return bool(all_differ or one_differs.any())


def _heavy_tailed(squares: np.ndarray, counts: np.ndarray, parts: int) -> bool:
    """Excess kurtosis within slices."""
    totals = squares.sum(0)
    used = totals > 0
    sizes = parts * counts[used]
    expected = (parts + 2) * sizes / (parts * (sizes + 2))
    fourth = np.vecdot(squares.T, squares.T)[used] * counts[used] / totals[used] ** 2
    excess = 3 * (np.average(fourth / expected, weights=sizes) - 1)
    return bool(excess > max(SMALLEST_KURTOSIS, SIGMAS * math.sqrt(24 / sizes.sum())))


def refuse_student_on_zeros(data: Dense | Weighted) -> None:
    values, seen, _ = _sample(data)
    if data.energy and np.count_nonzero(values) < (1 - 1.5 * MOST_ZEROS) * seen.sum():
        raise ValueError(
            f"Student-t noise cannot fit data that is {1 - np.count_nonzero(values) / seen.sum():.0%} exact zeros, "
            'since it would call the rest outliers; use noise="auto", or mark the zeros as missing with NaN'
        )


def _sample(data: Dense | Weighted) -> tuple[np.ndarray, np.ndarray, tuple[int, int]]:
    I, J, K = data.shape
    steps = _grid_steps(I, J, max(SAMPLE_ENTRIES // K, FEWEST_FIBRES))
    values = data.tensor.grid(*steps)
    return (
        values,
        data.weights.grid(*steps) > 0 if isinstance(data, Weighted) else np.ones(values.shape, bool),
        steps,
    )


def _grid_steps(I: int, J: int, fibres: int) -> tuple[int, int]:
    thinning = max(1.0, I * J / fibres)
    step_i = max(1, min(round(math.sqrt(thinning * I / J)), int(thinning)))
    return step_i, max(1, round(thinning / step_i))
