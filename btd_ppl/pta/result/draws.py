"""Draws of the model's sites from the closed-form posterior."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from typing import TYPE_CHECKING

import numpy as np

from btd_ppl.pta.result.signal_variance import mean_variance, unseen_rows
from btd_ppl.pta.solver.variational import relevance

if TYPE_CHECKING:
    from btd_ppl.pta.result.fit import PTAFit


def draw_sites(
    fit: PTAFit, n: int, rng: np.random.Generator, sites: Collection[str] | None = None
) -> dict[str, np.ndarray]:
    information, levels = fit.information, fit.levels
    loadings, noise = information.draw(n, rng, shrunk=fit.posterior is not None)
    draws = {"tau": 1 / noise}
    for d, W in enumerate(loadings):
        shape, rate = relevance(fit.priors, W.shape[1], (W**2).sum(1))
        draws |= {f"W_{d}": W * levels.stds[d][:, None], f"alpha_{d}": rng.gamma(shape, 1 / rate)}
    for d in levels.modes:
        std = np.sqrt(information.level_variances(d, levels.spreads[d]))
        logs = rng.normal(levels.logs[d], std, (n, len(std)))
        draws[f"log_level_{d}"] = logs - logs.mean(1, keepdims=True)
    if fit._has_free_mean and (sites is None or "mean" in sites):
        std = np.sqrt(mean_variance(fit)[np.ix_(*fit.rows)]) * levels.entry_stds
        draws["mean"] = std * rng.standard_normal((n, *std.shape))
    return {name: value for name, value in draws.items() if sites is None or name in sites}


def whole_loadings(fit: PTAFit, draws: Mapping[str, np.ndarray]) -> list[np.ndarray]:
    loadings, rng = [], np.random.default_rng(0)
    for d, unseen in enumerate(unseen_rows(fit)):
        W = all_rows(seen := draws[f"W_{d}"], fit.rows[d], fit.shape[d])
        mixtures = rng.normal(0, seen.shape[-2] ** -0.5, (*seen.shape[:-2], unseen.sum(), seen.shape[-2]))
        W[..., unseen, :] = mixtures @ seen
        loadings.append(W)
    return loadings


def all_rows(loadings: np.ndarray, rows: np.ndarray, size: int) -> np.ndarray:
    """Loadings, or draws of them, with zeros in the rows that were set aside."""
    whole = np.zeros((*loadings.shape[:-2], size, loadings.shape[-1]))
    whole[..., rows, :] = loadings
    return whole
