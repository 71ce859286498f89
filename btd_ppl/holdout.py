"""Judge a fit by entries that it was not shown."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from btd_ppl.btd.fit import fit_btd
from btd_ppl.core import arguments
from btd_ppl.core.labels import is_labelled
from btd_ppl.core.memory import require_memory
from btd_ppl.observations.dead import without_dead_fibres
from btd_ppl.observations.intake import intake, store_of


@dataclass(frozen=True, eq=False)
class HeldOut:
    """Errors on the hidden entries, in the data's units and over its RMS, and the predictive intervals' coverage."""

    rmse: float
    relative_error: float
    coverage: float
    level: float
    fit: Any = field(repr=False)
    hidden: np.ndarray = field(repr=False)


def check_held_out(
    data: Any,
    share: float = 0.2,
    *,
    level: float = 0.95,
    seed: int = 0,
    method: Callable[..., Any] = fit_btd,
    **options: Any,
) -> HeldOut:
    """Hide a random share of the entries, fit the rest with `method(data, **options)`, and predict them."""
    arguments.share("share", share)
    arguments.share("level", level)
    array, labels = intake(data)
    require_memory(48 * np.prod(labels.shape, dtype=float), "A held-out check", "check a part of the data")
    values = np.asarray(array)
    if method is fit_btd and values.ndim == 3:
        values = without_dead_fibres(store_of(values)).part()
    seen = np.flatnonzero(~np.isnan(values))
    count = round(share * len(seen))
    if not 0 < count < len(seen):
        raise ValueError(f"share={share} of {len(seen)} entries leaves none to hide or none to fit")
    hidden = np.zeros(values.shape, bool)
    hidden.flat[np.random.default_rng(seed).choice(seen, count, replace=False)] = True
    shown = np.where(hidden, np.nan, values)
    fit = method(data.copy(data=shown) if is_labelled(data) else shown, **options)
    truth = values[hidden].astype(np.result_type(values, float))
    low, high = (bound[hidden] for bound in fit.interval(level, predictive=True))
    parts = (np.real, np.imag) if np.iscomplexobj(truth) else (np.real,)
    coverage = np.mean([(part(low) <= part(truth)) & (part(truth) <= part(high)) for part in parts])
    predicted = fit.reconstruct()[hidden]
    if "limits" in getattr(fit, "noise", ""):  # the signal goes on where the values end
        predicted = predicted.clip(np.nanmin(shown), np.nanmax(shown))
    error = float(np.linalg.norm(predicted - truth))
    return HeldOut(
        error / count**0.5, error / float(np.linalg.norm(truth) or 1), float(coverage), level, fit, hidden
    )
