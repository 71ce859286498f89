"""What doubt about the mean and the loadings adds to the signal's error bars."""

from __future__ import annotations

from functools import reduce
from typing import TYPE_CHECKING, Any

import numpy as np

from btd_ppl.observations.samples_products import expand, row_totals

if TYPE_CHECKING:
    from btd_ppl.pta.result.fit import PTAFit


def unseen_rows(fit: PTAFit) -> list[np.ndarray]:
    """Which rows of each mode were set aside because no sample has them."""
    if fit.counts is None:
        return [np.zeros(size, bool) for size in fit.shape]
    totals = zip(row_totals(fit.counts), fit.rows)
    return [(total == 0) & ~np.isin(np.arange(len(total)), rows) for total, rows in totals]


def mean_variance(fit: PTAFit) -> np.ndarray:
    """What the noise leaves uncertain in the mean, whitened. An entry never seen may be like any other."""
    counts = np.asarray(fit.n_samples if fit.counts is None else fit.counts)
    unseen = 1 + (fit.mean / fit.scale).var() / fit._levels.entry_stds**2
    if not fit.center:  # then the loadings tell of it, unless its row was set aside
        return unseen * reduce(np.logical_or.outer, unseen_rows(fit))
    return np.where(counts > 0, fit._factors.noise / np.maximum(counts, 1), unseen)


def parameter_variance(fit: PTAFit, cores: np.ndarray) -> np.ndarray:
    """What the mean and the loadings add to the variance of each entry of the whitened signal."""
    information, variance = fit.information, np.zeros((len(cores), *fit.shape))
    inside: Any = np.ix_(*fit.rows)
    tilted = information.loading_variance(cores)
    if fit.tilts and fit.counts is not None:  # the mean inherits their error from its samples
        tilted += fit.center * information.loading_variance() / np.maximum(fit.counts[inside], 1)
    variance[:, *inside] = tilted
    for d, unseen in enumerate(unseen_rows(fit)):  # such a row's signal may be like any other's
        if unseen.any():
            squares = expand(cores, fit._factors.loadings) ** 2
            np.moveaxis(variance, d + 1, 0)[unseen] += squares.sum(d + 1) / len(fit.rows[d])
    if fit._has_gaps and not any(fit.ranks):
        variance += information.undetectable_variance()
    return variance + mean_variance(fit)
