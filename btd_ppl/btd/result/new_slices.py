"""New slices under a fitted model: the update of C alone."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from btd_ppl.btd.field.covariance import AxisCovariance, Kronecker
from btd_ppl.btd.field.kriging import Kriging
from btd_ppl.btd.noise.remainder import Remainder, joined_parts, real_parts
from btd_ppl.btd.posterior import Posterior
from btd_ppl.btd.result.belief import NewSlices
from btd_ppl.btd.result.estimate import SHARP
from btd_ppl.btd.solver.sweeps import update_vectors
from btd_ppl.core import tuning
from btd_ppl.core.ascent import Step, Work, ascend
from btd_ppl.core.labels import Labels, is_labelled, require_same_coords
from btd_ppl.observations.dense import Dense
from btd_ppl.observations.equations import Equations
from btd_ppl.observations.intake import intake
from btd_ppl.observations.weighted import by_entry


def aligned(new_slices: Any, labels: Labels, mode: int) -> Any:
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


def fit_new_slices(q: Posterior, data: Dense, fitted_slices: np.ndarray) -> NewSlices:
    """Alternate C and the new slices' weights, with the maps, the priors, every dof and the other weights held."""

    def sweep(q: Posterior) -> Step[Posterior]:
        errors = update_vectors(q, q.noise.observe(data))
        return Step(replace(q, C=errors.C, noise=q.noise.reweighed(errors, q.beta)))

    def settled(before: Posterior, q: Posterior, _: float) -> bool:
        change, size = (np.abs(x).max(initial=0) for x in (q.C.mean - before.C.mean, q.C.mean))
        return change <= tuning.NEW_SLICE_TOLERANCE * size

    if (law := q.noise.law) and (wrong := data.count_where(law.is_impossible)):
        raise ValueError(f"{wrong} values of new_slices are impossible under the fit's {law.tag!r} noise")
    levels = np.broadcast_to(1 / q.noise.precision_along(2)[:, 0], q.C.size)[fitted_slices]
    data, K, counts = q.noise.view(data), data.shape[2], data.counts[2]
    C = q.C.at(np.tile(np.abs(q.C.mean).mean(0), (K, 1)).astype(q.C.mean.dtype), K)
    start = replace(q, C=C, noise=q.noise.each(lambda piece: piece.for_new_slices()))
    new = ascend(start, sweep, settled, Work(tuning.NEW_SLICE_SWEEPS, math.inf)).state
    errors, efficiency = new.noise.tails.slice_errors(update_vectors(new, new.noise.observe(data)))
    score, flagged = _scores(q.beta * errors / levels.mean(), q.parts * counts, levels, efficiency)
    return NewSlices(new.C.mode, np.sqrt(new.C.variance * q.noise.tails.sandwich_factor), score, flagged)


def new_slices_beside_remainder(q: Posterior, remainder: Remainder, data: Dense) -> NewSlices:
    """Each has a remainder and a noise of its own, of a fitted slice's mean size, and is fitted as those were."""
    *axes, along = remainder.covariance.axes
    levels, data, K = along.diagonal * remainder.units[2] ** 2, by_entry(data.on_host()), data.shape[2]
    covariance = Kronecker((*axes, AxisCovariance(np.ones(K), None)))
    unit = np.outer(*remainder.units[:2])[:, :, None] * levels.mean() ** 0.5
    noise = q.noise.variance.mean(2, keepdims=True) / q.beta / unit**2
    maps = np.repeat(q.maps[..., None], K, 3) * data.seen / unit

    def kriged(stack: np.ndarray) -> np.ndarray:
        """Times the inverse covariance of each slice's entries."""
        parts = real_parts(stack)
        probes = np.empty((2, 0, *data.shape), np.float32)
        scores = Kriging.of(covariance, parts.reshape(-1, *data.shape), data.seen / noise, probes).scores
        return joined_parts(covariance.outward(scores).reshape(parts.shape)) * data.seen

    def products(left: np.ndarray, right: np.ndarray) -> np.ndarray:
        return np.einsum("rijk,sijk->krs", left.conj(), right)

    weighed, values = (
        kriged(maps) if remainder.generalised else maps * unit**2,
        data.tensor.array[None] / unit,
    )
    gram, start = products(weighed, maps), np.tile(np.abs(q.C.mean).mean(0), (K, 1)).astype(q.C.mean.dtype)
    C = q.C.at(start, K)
    for _ in range(tuning.NEW_SLICE_SWEEPS if C.nonnegative else 1):
        C = C.refit(
            Equations(gram, products(weighed, values)[..., 0]), tuning.RESOLUTION * q.zeta.mean, SHARP
        )
    spread = covariance.outward(covariance.spectrum * covariance.inward(weighed)) + noise * weighed
    bread = np.linalg.pinv(gram, hermitian=True)
    variance = q.parts * (bread @ products(weighed, spread) @ bread).diagonal(0, 1, 2).real
    residual = values - np.einsum("rijk,kr->ijk", maps, C.mode)
    errors = products(residual, kriged(residual))[:, 0, 0].real
    score, flagged = _scores(errors, q.parts * data.counts[2], levels, 1)
    prior = q.parts / (q.beta * q.zeta.mean)
    return NewSlices(C.mode, np.sqrt(np.where(data.counts[2][:, None] > 0, variance, prior)), score, flagged)


def _scores(
    errors: np.ndarray, sizes: np.ndarray, levels: np.ndarray, efficiency: float
) -> tuple[np.ndarray, np.ndarray]:
    """From each slice's errors in mean variances, and its real numbers. `levels` are the fitted slices' variances."""
    from scipy.special import chdtri

    score = np.where(sizes > 0, np.sqrt(errors.clip(0) / np.maximum(sizes, 1)), np.nan)
    freedom = efficiency * np.maximum(sizes, 1)
    chance = np.sqrt(chdtri(freedom, tuning.FALSE_ALARMS) / freedom)
    return score, score > np.sqrt(levels.max() / levels.mean()) * tuning.SMALLEST_EXCESS * chance
