"""The best ranks at each assumed noise level, and the leading ones among them.

At a noise variance v, Mallows' Cp keeps the ranks with the most energy less 2v for each parameter. As v falls, those
run along the upper convex hull of energy against parameters, and each corner lasts between the slopes beside it.
"""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

import numpy as np

import btd_ppl
from btd_ppl.core import tuning
from btd_ppl.path import FitPath, Plateau

if TYPE_CHECKING:
    from btd_ppl.pta.result.fit import PTAFit
    from btd_ppl.pta.result.principal import Principal


def rank_path(fit: PTAFit, principal: Principal) -> FitPath[PTAFit]:
    rows = plateaus(principal, tuple(map(len, fit.rows)), fit.dof)
    return FitPath(
        rows, _chosen(rows, principal), lambda i: _refit(fit, rows[i].ranks), math.prod, "dimensions"
    )


def plateaus(principal: Principal, shape: tuple[int, ...], dof: int) -> list[Plateau]:
    """Coarse to fine. The last has the fitted ranks."""
    held = principal.shares
    if not held.size:
        return [Plateau(held.shape, math.inf, 0.0, 0.0)]
    for d in range(held.ndim):
        held = held.cumsum(d)
    ranks = np.ix_(*(np.arange(1, rank + 1) for rank in held.shape))
    size: np.ndarray = math.prod(ranks)  # type: ignore[assignment]
    parameters = dof * size + sum(rank * (length - rank) for rank, length in zip(ranks, shape))
    allowed = parameters < parameters.flat[-1]
    for rank in ranks:
        allowed &= rank**2 <= dof * size  # no rank can exceed its fibre count
    allowed.flat[-1] = True
    corners = np.flatnonzero(allowed)[_upper_hull(parameters[allowed], held[allowed])]
    slopes = np.diff(held.flat[corners], prepend=0) / np.diff(parameters.flat[corners], prepend=0)
    levels = (10 * np.log10(np.maximum(slopes * dof * math.prod(shape) / 2, tuning.FADED))).tolist()
    # With nothing outside the core, the fitted noise level is no measurement.
    end = levels[-1] if held.shape == shape else min(levels[-1], principal.noise_db)
    found = map(tuple, (1 + np.transpose(np.unravel_index(corners, held.shape))).tolist())
    return list(map(Plateau, found, levels, [*levels[1:], end], held.flat[corners].tolist()))


def _upper_hull(x: np.ndarray, y: np.ndarray) -> list[int]:
    """The indices of its corners, from the origin to the last point, which lies furthest right."""
    order = np.lexsort((-y, x))
    rising = np.diff(np.maximum.accumulate(y[order]), prepend=0) > 0
    rising[-1] = True
    hull = [(0.0, 0.0, -1)]
    for i in order[rising]:
        while len(hull) > 1:
            (x0, y0, _), (x1, y1, _) = hull[-2:]
            if (y1 - y0) * (x[i] - x1) > (y[i] - y1) * (x1 - x0):
                break
            hull.pop()
        hull.append((x[i], y[i], i))
    return [i for _, _, i in hull[1:]]


def _chosen(rows: list[Plateau], principal: Principal) -> int:
    """All of a model that holds. Otherwise the finest row that outlasts loud noise, or a wide range of levels."""
    if principal.misfit is False:
        return len(rows) - 1
    lasting = (
        i
        for i, (_, high, low, _) in enumerate(rows)
        if high >= tuning.LOUD_NOISE_DB or high - max(low, principal.noise_db) >= tuning.LONG_PLATEAU_DB
    )
    return max(lasting, default=0)


def _refit(fit: PTAFit, ranks: tuple[int, ...]) -> PTAFit:
    """With one noise level, as the path assumes: levels would turn the loadings away from the most variance."""
    if ranks == fit.ranks:
        return fit
    if fit.data is None:
        raise ValueError(
            "a loaded result holds no data; call with_data(samples) before path() to fit its rows"
        )
    fit._require_unchanged()
    options = {name: getattr(fit, name) for name in ("criterion", "center", "strategy", "priors")}
    # By its public name, since `fit_pta` lies in the layer above its result.
    return btd_ppl.fit_pta(fit.data, ranks=ranks, noise="gaussian", **options)
