"""Put a solution in the user's units and a canonical form, with notes on what deserves attention."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from btd_ppl.core import tuning
from btd_ppl.core.ascent import Stop
from btd_ppl.observations.samples import Samples
from btd_ppl.observations.samples_gaps import GappySamples
from btd_ppl.observations.samples_levels import Levels
from btd_ppl.observations.samples_products import row_totals
from btd_ppl.observations.samples_survey import Rows, first_values
from btd_ppl.observations.store import Store
from btd_ppl.pta.factors import Factors, Ranks, fibre_count
from btd_ppl.pta.result.draws import all_rows
from btd_ppl.pta.result.fit import PTAFit
from btd_ppl.pta.result.signal_variance import unseen_rows
from btd_ppl.pta.solver.solution import Solution, log_units
from btd_ppl.pta.solver.variational import noise_shape


def report(solution: Solution, observed: Samples | GappySamples, store: Store, **given: Any) -> PTAFit:
    """`observed` is the part of `store` in `given["rows"]`; `given` holds fields that need no conversion."""
    factors, scale, shape = solution.factors, observed.scale, observed.shape
    levels = observed.levels
    units = log_units(observed)
    deviance = factors.objective + units
    aic, bic = solution.criteria["aic"], solution.criteria["bic"]
    rows, (count, *sizes) = given["rows"], store.shape
    mean = observed.mean if solution.mean is None else solution.mean
    counts = observed.counts
    if shape != tuple(sizes):
        aside = first_values(store)
        unseen = np.isnan(aside)
        mean = _inside(np.where(unseen, mean.mean(), aside * given["center"]), rows, mean)
        if counts is not None or unseen.any():
            counts = _inside(count * ~unseen, rows, count if counts is None else counts)
    # The model's ELBO is for data that is scaled but not whitened, and takes the levels as known.
    seen = observed.row_counts if observed.counts is None else row_totals(observed.counts)
    shift = -units if solution.posterior is None else 2 * levels.log_prior() - levels.log_volume(seen)
    loadings = [W * scale ** (1 / len(shape)) for W in _canonical(factors, levels)]
    fit = PTAFit(
        ranks=factors.ranks,
        loadings=tuple(map(all_rows, loadings, rows, sizes)),
        mean=mean,
        noise_std=scale * math.sqrt(factors.noise * levels.mean_variance),
        explained_variance=solution.explained_variance,
        log_likelihood=-deviance / 2,
        aic=deviance + aic.penalty,
        bic=deviance + bic.penalty,
        aic_curves=tuple(deviance + aic.penalty + curve for curve in aic.curves),
        bic_curves=tuple(deviance + bic.penalty + curve for curve in bic.curves),
        elbo=None if solution.posterior is None else (shift - solution.posterior.objective) / 2,
        trace=(np.array(solution.ascent.trace) + shift) / 2,
        stop_reason="converged" if solution.ascent.stop == Stop.CONVERGED else "work_limit",
        notes=(),
        scale=scale,
        dof=observed.dof,
        counts=counts,
        posterior=solution.posterior,
        priors=solution.priors,
        levels=levels,
        tilts=solution.tilts,
        padded_axes=observed.padded_axes,
        **given,
    )
    if factors.noise <= tuning.PTA_NOISE_FLOOR:
        return fit
    return replace(fit, noise_std=scale * math.sqrt(_unbiased_noise(fit) * levels.mean_variance))


def _unbiased_noise(fit: PTAFit) -> float:
    """Maximum likelihood ignores what the loadings absorb; mean-field also counts their moves within the span."""
    information = fit.information
    if fit.posterior is None:
        return information.unbiased_noise()
    moves = sum(rank**2 for rank in fit.ranks) + fit._has_free_mean * math.prod(fit.ranks)
    overcounted = moves / (2 * noise_shape(fit.priors, information.entries))
    return information.factors.noise * max(1 - overcounted, 0.5)


def _inside(whole: np.ndarray, rows: Rows, part: np.ndarray | int) -> np.ndarray:
    whole[np.ix_(*rows)] = part
    return whole


def _canonical(factors: Factors, levels: Levels) -> list[np.ndarray]:
    """Modes can trade scale and columns their sign: equal mean squares, and each column's largest entry positive."""
    if not all(factors.ranks):
        return list(factors.loadings)
    sizes = np.array([np.sqrt((W**2).mean()) for W in factors.loadings])
    signs = [np.sign(W[np.abs(W).argmax(0), range(W.shape[1])]) for W in factors.loadings]
    ratios = np.exp(np.log(sizes).mean()) / sizes
    return [
        W * sign * ratio * std[:, None]
        for W, sign, ratio, std in zip(factors.loadings, signs, ratios, levels.stds)
    ]


def notes(fit: PTAFit, solution: Solution, caps: Ranks | None, variance: float | None) -> Iterator[str]:
    """`caps` is None unless the criterion chose the ranks."""
    shape, names = tuple(map(len, fit.rows)), fit.labels.dims[1:]
    for name, varying, size, unseen in zip(names, shape, fit.shape, unseen_rows(fit)):
        if constant := size - varying - int(unseen.sum()):
            yield f"{constant} of the {size} slices along {name} are constant, and were left out of the fit."
    if fit.padded_axes:
        yield "Whole fibres of exact zeros were taken for padding: they are left out of the fit, and stay zero."
    if fit.n_samples == 1:
        yield "A single sample cannot be centred, so its mean is part of the signal."
    if solution.factors.noise <= tuning.PTA_NOISE_FLOOR:
        yield "No noise was found; noise_std is the floor, 3e-7 of the data's scale."
    if variance is not None and any(fit.ranks) and fit.explained_variance < variance - 1e-3:
        yield f"These ranks hold {fit.explained_variance:.1%} of the variance, short of the {variance:.1%} asked for."
    if caps is not None:
        if not any(fit.ranks):
            yield "No structure stands out from the noise."
        elif math.prod(fit.ranks) >= tuning.HIGH_RANK * math.prod(shape) > 1:
            yield (
                f"{math.prod(fit.ranks)} of {math.prod(shape)} dimensions were kept: the samples are not low rank "
                "at their noise level. For fewer, see leading_ranks and path(), or pass variance=0.9 or max_ranks."
            )
        if capped := [
            name for name, rank, cap, size in zip(names, fit.ranks, caps, shape) if rank == cap < size
        ]:
            yield f"The rank of {', '.join(capped)} is at max_ranks; the data may support more."
        if (
            fit.strategy == "paper"
            and any(fit.ranks)
            and any(size > fibre_count(fit.dof, fit.ranks, d) for d, size in enumerate(shape))
        ):
            yield "A mode is longer than its fibre count, where this strategy keeps too much; 'auto' does not."
    if fit.counts is not None and (never := int((fit.counts == 0).sum())):
        yield f"{never} entries are missing from every sample; transform and score ignore them in new samples."
    if not solution.exact_likelihood:
        yield "With gaps and a core this large, log_likelihood is a lower bound, and aic and bic are upper bounds."
