"""A fit's path: the structures from coarse to fine, and the fit of any of them."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from btd_ppl.btd.noise.remainder import Remainder
from btd_ppl.btd.options import Options
from btd_ppl.btd.result.assembly import fitted_fields
from btd_ppl.btd.result.estimate import UNBOUNDED
from btd_ppl.btd.solver.leading import Leading, with_remainder
from btd_ppl.btd.solver.path import CloseFit, Level
from btd_ppl.btd.solver.unseen_rows import rows_filled
from btd_ppl.btd.solver.warm import revived
from btd_ppl.btd.terms.limits import Limits
from btd_ppl.core import tuning
from btd_ppl.core.threads import one_blas_thread
from btd_ppl.observations.observe import observe
from btd_ppl.observations.weighted import by_entry
from btd_ppl.path import FitPath, Plateau

if TYPE_CHECKING:
    from btd_ppl.btd.result.fit import BTDFit


def fit_path(fit: BTDFit) -> FitPath[BTDFit]:
    """Where the search does not pass through the fit's own ranks, they get a row of no length."""
    close = fit._close or CloseFit.of(fit.posterior.q, int(fit.slice_counts.sum()))
    own = tuple(sorted(fit.ranks, reverse=True))
    with one_blas_thread():
        levels = close.levels(Limits(max_rank=min(fit._shape[:2])), tuning.WHOLE_PATH_WORK)
    rows = [Plateau(level.ranks, level.from_db, level.to_db, close.explained(level)) for level in levels]
    if matches := [i for i, level in enumerate(levels) if level.ranks == own]:
        chosen = max(matches, key=lambda i: levels[i].from_db - levels[i].to_db)
    else:
        chosen = sum(sum(level.ranks) <= sum(own) for level in levels)
        edge = [levels[0].from_db, *(level.to_db for level in levels)][chosen] if levels else 0.0
        levels.insert(chosen, Level([], edge, edge, math.nan))
        rows.insert(chosen, Plateau(own, edge, edge, math.nan))
    rows[chosen] = rows[chosen]._replace(explained_variance=fit.shares["terms"])
    return FitPath(
        rows, chosen, lambda i: fit if i == chosen else _refit(fit, close, levels[i]), sum, "columns"
    )


def _refit(fit: BTDFit, close: CloseFit, level: Level) -> BTDFit:
    """With the level's ranks, the fit's noise, and a remainder for all else."""
    if fit.data is None:
        raise ValueError(
            "a loaded fit does not hold its data; call with_data(data) before path() to fit its rows"
        )
    fit._require_room(Remainder.copies, "A fit with a remainder")
    options, rng = (
        Options(level.ranks, nonnegative=fit.nonnegative, priors=fit.priors),
        np.random.default_rng(0),
    )
    leading = Leading(level.terms, level.from_db - level.to_db >= tuning.CLEAR_PLATEAU_DB)
    with one_blas_thread():
        data, scale = observe(fit._store)
        data = by_entry(data.divided(fit.scale / scale))
        q = revived(fit.posterior.q, data)
        q = replace(q, noise=q.noise.having(Remainder, None))
        climb = with_remainder(q, close, leading, data, options, options.budget, rng)
        climb = rows_filled(climb, data, options, rng)
        fields = fitted_fields(climb, data, options, {}, fit.estimate.support != UNBOUNDED)
    return replace(fit, **fields, _asked=fields["posterior"].noise, _close=close)
