"""New slices under a fitted model: the update of C alone."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from btd_ppl.btd.factors import GaussianFactor, TruncatedFactor
from btd_ppl.btd.noise import entry_errors
from btd_ppl.btd.posterior import MapMoments, Posterior, Weights
from btd_ppl.btd.uncertainty import widening
from btd_ppl.btd.updates import slice_errors, slice_grams, update_vectors
from btd_ppl.core.labels import Labels, is_labelled, require_same_coords
from btd_ppl.core.threads import one_blas_thread
from btd_ppl.observations.dense import Dense
from btd_ppl.observations.dropouts import dropouts_as_gaps
from btd_ppl.observations.intake import intake
from btd_ppl.observations.observe import observe
from btd_ppl.observations.tensor import double_precision
from btd_ppl.observations.weighted import Weighted

if TYPE_CHECKING:
    from btd_ppl.btd.result import BTDFit

MOST_STEPS = 200
FALSE_ALARMS = 1e-3
SMALLEST_EXCESS = 1.1  # noise levels drift by a few percent between real measurements


@dataclass(frozen=True, eq=False)
class NewSlices:
    """New rows of `fit.C` with their sds, and how well each slice is explained.

    `score` is the residual's size over what the fit leads one to expect: near 1 for a slice that belongs,
    and NaN for one with no entries. `flagged` marks those that chance would give once in a thousand.
    """

    C: np.ndarray
    std: np.ndarray
    score: np.ndarray
    flagged: np.ndarray


def transform(fit: "BTDFit", new_slices: Any) -> NewSlices:
    mode = fit.vector_mode
    array = dropouts_as_gaps(_aligned(new_slices, fit.labels, mode))
    if (array.dtype.kind == "c") > np.iscomplexobj(fit.C):
        raise ValueError("new_slices is complex, but the fit is of real data")
    q = fit.posterior
    with one_blas_thread(), double_precision(array):
        data, scale = observe(array.astype(complex) if q.parts == 2 else array, mode, "new_slices")
        data = data.divided(fit.scale / scale)
        if q.entries and isinstance(data, Dense):
            data = Weighted.of(data.tensor)
        q, errors = _fitted_vectors(q, data)
    lengths = np.linalg.norm(fit.estimate.C, axis=0).clip(1e-100)
    variance = q.C.covariance(slice(None), slice(None)).diagonal(0, 1, 2).real * widening(q)
    std = np.broadcast_to(np.sqrt(variance), q.C.mean.shape) / lengths
    vectors = q.C.location.clip(0) if isinstance(q.C, TruncatedFactor) else q.C.mean
    return NewSlices(vectors / lengths, std, *_scores(fit, errors, data.slice_counts))


def _aligned(new_slices: Any, labels: Labels, mode: int) -> Any:
    """A three-way array in the fitted axis order."""
    axes = labels.axes[:mode] + labels.axes[mode + 1 :]
    if is_labelled(new_slices) and {axis.name for axis in axes} <= set(new_slices.dims):
        new_slices = new_slices.transpose(*labels.dims[:mode], ..., *labels.dims[mode + 1 :])
    array, came = intake(new_slices, "new_slices")
    if len(came.shape) == 2:
        array = np.expand_dims(np.asarray(array), mode)
    wanted = tuple(axis.size for axis in axes)
    if len(array.shape) != 3 or array.shape[:mode] + array.shape[mode + 1 :] != wanted:
        stack = ", ".join(map(str, (*wanted[:mode], "n", *wanted[mode:])))
        raise ValueError(f"new_slices must have shape ({stack}), or {wanted} for one slice, got {came.shape}")
    in_slice = came.axes if len(came.axes) == 2 else came.axes[:mode] + came.axes[mode + 1 :]
    require_same_coords("new_slices", axes, in_slice)
    return array


def _fitted_vectors(q: Posterior, data: Dense | Weighted) -> tuple[Posterior, np.ndarray]:
    """Alternate C and the new weights under the fitted priors. Also gives the errors, in units of 1 / beta."""
    K, R, maps = data.shape[2], len(q.ranks), MapMoments(q)
    start = np.tile(np.abs(q.C.mean).mean(0), (K, 1))
    C = (
        TruncatedFactor.at(start)
        if isinstance(q.C, TruncatedFactor)
        else GaussianFactor.at(start.astype(q.C.mean.dtype), K)
    )
    q = replace(q, C=C, slices=q.slices and Weights(np.ones(K), q.slices.dof, 0.0))
    for _ in range(MOST_STEPS):
        before = q.C.mean
        M, G = data.contract(maps.mean), slice_grams(q, data, maps)
        q = update_vectors(q, M, G)
        errors = q.beta * slice_errors(q, data, M, G)
        if q.slices:
            mean = (q.slices.dof + q.parts * data.slice_counts) / (q.slices.dof + errors)
            q = replace(q, slices=replace(q.slices, mean=mean))
        if q.entries and isinstance(data, Weighted):
            squares = entry_errors(q, data, maps) * q.beta * q.slice_weights
            data = data.reweighted(data.seen * (q.entries.dof + q.parts) / (q.entries.dof + squares))
        if not R or np.abs(q.C.mean - before).max() <= 1e-7 * np.abs(q.C.mean).max():
            break
    if q.entries and isinstance(data, Weighted):  # the bulk's size, since a few outliers do belong
        squares = np.where(data.seen, np.asarray(entry_errors(q, data, maps)) * q.beta, np.nan)
        seen = data.slice_counts > 0
        errors[seen] = np.nanmedian(squares[:, :, seen], axis=(0, 1)) * data.slice_counts[seen]
    return q, errors


def _scores(fit: "BTDFit", errors: np.ndarray, counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    from scipy.special import chdtri, fdtri

    q, seen = fit.posterior, counts > 0
    sizes = q.parts * np.maximum(counts, 1)
    variances = 1 / q.slice_weights[fit.slice_counts > 0]
    expected, effective = variances.mean(), sizes.astype(float)
    if q.entries:
        expected, effective = expected * fdtri(q.parts, q.entries.dof, 0.5), sizes / 4
    score = np.where(seen, np.sqrt(errors / sizes / expected), np.nan)
    chance = np.sqrt(chdtri(effective, FALSE_ALARMS) / effective)
    noisiest = np.sqrt(variances.max() / variances.mean())
    return score, score > noisiest * SMALLEST_EXCESS * chance
