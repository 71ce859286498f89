"""Updates of the noise weights.

Per-slice noise and Student-t noise are one idea: a group of entries, a slice or a single one, has its
precision multiplied by a Gamma(dof / 2, dof / 2) weight, and dof maximises the ELBO.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from btd_ppl.btd.posterior import MapMoments, Posterior, Weights, folded_vector_pairs
from btd_ppl.core.linalg import RESOLUTION
from btd_ppl.observations.dense import Dense
from btd_ppl.observations.weighted import Weighted

SLICE_DOF_RANGE = (0.01, 1e6)
ENTRY_DOF_RANGE = (1.0, 1e3)  # under 1, a fit could pass through a minority of entries and ignore the rest
QUIETEST_SLICE = 1e-6  # of the median variance: a constant slice would have infinite precision
FIRST_DOF = 3.0
LARGEST_LOG_STEP = 1.0


def with_noise(q: Posterior, noise: str, data: Dense | Weighted) -> Posterior:
    """q under the named noise model, keeping any weights that it already has. A sweep must follow."""
    slices = entries = None
    if "slices" in noise:
        slices = q.slices or Weights(np.ones(data.shape[2]), FIRST_DOF, 0.0)
    if "student" in noise and isinstance(data, Weighted):
        entries = q.entries or Weights(data.weights.array, FIRST_DOF, 0.0)
    return replace(q, slices=slices, entries=entries)


def update_slice_weights(q: Posterior, errors: np.ndarray, counts: np.ndarray, flat: bool) -> Posterior:
    """`errors` and `counts` are each slice's expected squared residual and its number of entries."""
    assert q.slices
    errors = np.maximum(errors, QUIETEST_SLICE * counts * np.median(errors[counts > 0] / counts[counts > 0]))
    weights = _reweigh(
        q.beta * errors, q.parts * counts, np.ones(len(counts)), q.slices.dof, SLICE_DOF_RANGE, flat
    )
    return replace(q, slices=weights, error=float(weights.mean @ errors))


def update_entry_weights(q: Posterior, data: Weighted, maps: MapMoments, flat: bool) -> Posterior:
    assert q.entries
    errors = entry_errors(q, data, maps)
    errors *= q.beta * q.slice_weights
    weights = _reweigh(errors, q.parts, data.seen, q.entries.dof, ENTRY_DOF_RANGE, flat)
    return replace(q, entries=weights, error=float((weights.mean * errors).sum()) / q.beta)


def entry_errors(q: Posterior, data: Weighted, maps: MapMoments) -> Any:
    """Each entry's expected squared residual, and zero in the gaps."""
    values = data.tensor.array
    errors = data.tensor.outer(maps.pairs, folded_vector_pairs(q)).real
    errors += (values.conj() * data.residual(2 * maps.mean, q.C.mean)).real
    return errors.clip(min=RESOLUTION * data.energy / data.count) * data.seen


def _reweigh(
    errors: Any, sizes: Any, seen: Any, dof: float, limits: tuple[float, float], flat: bool
) -> Weights:
    """The best dof and weights for groups of `sizes` real numbers, with squared errors in noise variances."""
    from scipy.special import gammaln

    xp, groups = errors.__array_namespace__(), float(seen.sum())

    def collapsed(dof: float) -> float:
        shape = (dof + sizes) / 2
        constant = np.mean(gammaln(shape) - shape * math.log(dof / 2)) + dof / 2 * math.log(dof / 2)
        return groups * (constant - math.lgamma(dof / 2)) - float((shape * xp.log1p(errors / dof)).sum())

    dof, bound = _climb(collapsed, dof, limits)
    mean = seen * (dof + sizes) / (dof + errors)
    bound += float((mean * errors).sum()) / 2
    if flat:  # the data fix only beta times the weights, and a mean weight of one is the best split
        factor = groups / float(mean.sum())
        bound += groups * ((dof + np.mean(sizes)) / 2 * math.log(factor) + dof / 2 * (1 / factor - 1))
        mean *= factor
    return Weights(mean, dof, float(bound))


def _climb(
    objective: Callable[[float], float], dof: float, limits: tuple[float, float]
) -> tuple[float, float]:
    """One Newton step in log(dof), by finite differences, kept only if it gains."""
    h = 0.02
    below, here, above = (objective(dof * math.exp(step)) for step in (-h, 0, h))
    slope, bend = (above - below) / (2 * h), (2 * here - above - below) / h**2
    step = slope / max(bend, abs(slope) / LARGEST_LOG_STEP, 1e-12)
    for fraction in (1, 0.25):
        trial = min(max(dof * math.exp(fraction * step), limits[0]), limits[1])
        if (value := objective(trial)) >= here:
            return trial, value
    return dof, here
