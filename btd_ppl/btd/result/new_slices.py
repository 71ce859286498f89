"""New slices under a fitted model: the update of C alone."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from btd_ppl.btd.posterior import Posterior
from btd_ppl.btd.result.belief import NewSlices
from btd_ppl.btd.solver.sweeps import update_vectors
from btd_ppl.core import tuning
from btd_ppl.core.ascent import Step, Work, ascend
from btd_ppl.core.labels import Labels, is_labelled, require_same_coords
from btd_ppl.observations.dense import Dense
from btd_ppl.observations.intake import intake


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
    from scipy.special import chdtri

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
    sizes = q.parts * np.maximum(counts, 1)
    score = np.where(counts > 0, np.sqrt(q.beta * errors / sizes / levels.mean()), np.nan)
    chance = np.sqrt(chdtri(efficiency * sizes, tuning.FALSE_ALARMS) / (efficiency * sizes))
    flagged = score > np.sqrt(levels.max() / levels.mean()) * tuning.SMALLEST_EXCESS * chance
    return NewSlices(new.C.mode, np.sqrt(new.C.variance * q.noise.tails.sandwich_factor), score, flagged)
