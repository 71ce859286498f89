"""What the data says of a fit's dimensions: their shares of the variance, and whether the model describes it."""

from __future__ import annotations

import math
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from btd_ppl.core import tuning
from btd_ppl.core.linalg import eigen
from btd_ppl.core.memory import require_memory
from btd_ppl.core.threads import one_blas_thread
from btd_ppl.observations import samples_passes as passes
from btd_ppl.observations.intake import store_of
from btd_ppl.observations.store import Store
from btd_ppl.pta.factors import outer

if TYPE_CHECKING:
    from btd_ppl.pta.result.fit import PTAFit


@dataclass(frozen=True, eq=False)
class Principal:
    """`shares` has the core's shape, in each mode's principal directions, and sums to the explained variance."""

    shares: np.ndarray
    noise_db: float  # the fitted noise level, above the data's RMS
    misfit: bool | None  # whether the residuals reject the model; None if the data was not at hand


def principal(fit: PTAFit) -> Principal:
    if not all(fit.ranks) or not fit.explained_variance:
        return Principal(np.zeros(fit.ranks), 0.0, False)
    if fit.data is not None:
        # Data that has changed, or whose file was closed, must not cost the summary or the saved result.
        with suppress(ValueError, OSError, RuntimeError, MemoryError), one_blas_thread():
            store = fit._unpadded(None)[0]
            return _from_variances(fit, _variances(fit, store), _rejects_model(fit, store))
    strengths = [np.linalg.svdvals(W / fit.scale ** (1 / len(fit.ranks))) ** 2 for W in fit.loadings]
    return _from_variances(fit, outer(strengths) + (fit.noise_std / fit.scale) ** 2, None)


def _from_variances(fit: PTAFit, variances: np.ndarray, misfit: bool | None) -> Principal:
    total = variances.sum() / fit.explained_variance
    noise = (fit.noise_std / fit.scale) ** 2 * math.prod(map(len, fit.rows))
    return Principal(variances / total, 10 * math.log10(noise / total), misfit)


def _variances(fit: PTAFit, store: Store) -> np.ndarray:
    """The higher-order SVD of the samples within the loadings' span, with gaps filled.

    The loadings' own strengths would not do. They must multiply into the variance of every entry of the core, which
    on real data lifts the faint ones by tens of dB and hides the gaps between them.
    """
    if fit.counts is not None:
        fit._require_room(None, 3, "filling the gaps")
        values = store.part()
        store = store_of(np.where(np.isnan(values), fit.inverse_transform(fit.transform()), values))
    store = replace(store, mean=fit.mean[None], scale=fit.scale)
    spans = [np.linalg.qr(W)[0] for W in fit.loadings]
    bases = [Q @ eigen(passes.scatter_within(store, spans, d, Q))[1] for d, Q in enumerate(spans)]
    return passes.energies(store, bases) / fit.dof


def _rejects_model(fit: PTAFit, store: Store) -> bool:
    """Under the model each residual is normal with a known variance. Misfit gathers in places, and so has tails."""
    count = tuning.SAMPLE_ENTRIES / fit.mean.size
    if fit.counts is not None:
        count = min(count, tuning.EXACT_LIKELIHOOD_WORK / math.prod(fit.ranks) ** 3)
    require_memory(48 * max(count, 1) * fit.mean.size, "the residuals", "crop or bin the samples")
    values = store.part((slice(None, None, math.ceil(fit.n_samples / count)),))
    latent, _ = fit._infer(values, "signal")
    counts = fit.n_samples if fit.counts is None else np.maximum(fit.counts, 1)
    left = (1 - latent.signal_variance / fit._factors.noise) * (1 - fit.center / counts)
    residuals = (values - fit.inverse_transform(latent.cores)) / fit.noise_std_by_entry
    standard = (residuals / np.sqrt(np.where(left > 0, left, np.nan)))[:, *np.ix_(*fit.rows)]
    squares = standard[np.isfinite(standard)] ** 2
    if not squares.any():
        return False
    kurtosis = np.mean(squares**2) / squares.mean() ** 2 - 3
    return bool(kurtosis > max(tuning.SIGMAS * math.sqrt(24 / squares.size), tuning.MISFIT_KURTOSIS))
