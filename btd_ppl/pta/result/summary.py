"""A PTA fit in words."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from btd_ppl.core.text import counted

if TYPE_CHECKING:
    from btd_ppl.pta.result.fit import PTAFit


def summarise(fit: PTAFit) -> str:
    units = f" {fit.labels.units}" if fit.labels.units else ""
    low, high = fit.noise_interval()
    size = math.prod(fit.shape)
    gaps = "" if fit.counts is None else f", {1 - fit.counts.sum() / (fit.n_samples * size):.1%} missing"
    names, stds = fit.labels.dims[1:], fit.noise_std_by_mode
    width = max(map(len, ("mode", *names)))
    lines = [
        f"PTA of {counted(fit.n_samples, 'sample')} of shape {' x '.join(map(str, fit.shape))}{gaps}",
        f"ranks {fit.ranks}: {math.prod(fit.ranks)} of {size} dimensions, "
        f"holding {fit.explained_variance:.1%} of the variance",
        *_leading(fit),
        f"noise sd {fit.noise_std:.4g}{units} (95%: {low:.4g} to {high:.4g})",
        *(f"  from {stds[d].min():.3g} to {stds[d].max():.3g} along {names[d]}" for d in fit.levels.modes),
        "",
        f"{'mode':<{width}}  length  rank  signal sd over noise sd, strongest to weakest column",
    ]
    for name, length, strengths in zip(names, fit.shape, fit.column_strengths):
        shown = [f"{strength / fit.noise_std:.3g}" for strength in strengths]
        shown = shown if len(shown) <= 6 else [*shown[:3], "...", *shown[-2:]]
        lines.append(f"{name:<{width}}  {length:>6}  {len(strengths):>4}  {'  '.join(shown)}".rstrip())
    elbo = "" if fit.elbo is None else f", ELBO {fit.elbo:.1f}"
    lines += [
        "",
        f"log-likelihood {fit.log_likelihood:.1f}, AIC {fit.aic:.1f}, BIC {fit.bic:.1f}{elbo}",
        f"strategy {fit.strategy}: {'converged' if fit.converged else 'stopped at the work limit'}",
        *(f"Note: {note}" for note in fit.notes),
    ]
    return "\n".join(lines)


def _leading(fit: PTAFit) -> Iterator[str]:
    path = fit.path()
    ranks, _, _, share = path.plateaus[path.chosen]
    if ranks == fit.ranks:
        return
    yield f"leading ranks {ranks}: {counted(math.prod(ranks), 'dimension')}, holding {share:.1%}; see path()"
    aic, bic = (
        ", ".join(map(_least, curves, map(len, fit.rows))) for curves in (fit.aic_curves, fit.bic_curves)
    )
    yield f"  one mode at a time, AIC would keep ({aic}) and BIC ({bic})"
    if fit._principal.misfit is None:
        yield "  judged roughly, from the loadings alone; with_data(samples) measures them"


def _least(curve: np.ndarray, length: int) -> str:
    """The best rank, with a plus if the curve ends there and the mode does not."""
    rank = int(np.nanargmin(curve)) + 1
    return f"{rank}{'+' * (rank == len(curve) < length)}"
