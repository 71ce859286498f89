"""`fit_pta`: from samples to ranks, loadings and error bars."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from btd_ppl.core.progress import progress_line
from btd_ppl.core.threads import one_blas_thread
from btd_ppl.observations.samples import Samples
from btd_ppl.observations.samples_gaps import GappySamples, survey_gaps
from btd_ppl.observations.samples_rows import varying_part
from btd_ppl.observations.samples_survey import survey
from btd_ppl.pta.decoupled import banded_start, fit_paper, ranks_for_variance
from btd_ppl.pta.estimate import Estimate, from_gaps, from_paper, from_search
from btd_ppl.pta.factors import Factors
from btd_ppl.pta.gaps import Gappy
from btd_ppl.pta.joint import Joint
from btd_ppl.pta.options import RankOption, check_choices, fixed_ranks, rank_caps, real_array
from btd_ppl.pta.priors import VAGUE, PTAPriors
from btd_ppl.pta.report import notes, report
from btd_ppl.pta.result import PTAFit
from btd_ppl.pta.search import Search
from btd_ppl.pta.variational import Variational


def fit_pta(
    samples: Any,
    *,
    ranks: RankOption = None,
    max_ranks: RankOption = None,
    variance: float | None = None,
    criterion: str = "bic",
    center: bool = True,
    strategy: str = "auto",
    priors: PTAPriors = VAGUE,
    progress: bool | None = None,
) -> PTAFit:
    """Probabilistic Tensor Analysis: PCA for samples that are tensors, with each mode's rank chosen for you.

    Args:
        samples: Real tensors of one shape, stacked on the first axis. NaN or a mask marks missing entries.
        ranks: Fix each mode's rank. One number stands for every mode.
        max_ranks: Cap each mode's rank.
        variance: Keep the fewest features that hold this share of the variance, as in PCA.
        criterion: "bic" or "aic".
        center: Fit a mean tensor. A single sample is never centred.
        strategy: "auto" fits the joint model by EM, "paper" the paper's decoupled model, and "variational"
            the joint model by mean-field VI, with ranks chosen by the ELBO.
        priors: Hyperparameters of the variational strategy.
        progress: Show a progress line. By default it appears after a second, on a terminal or in a notebook.
    """
    check_choices(ranks, max_ranks, variance, criterion, center, strategy, priors)
    array, labels = real_array(samples)
    if array.ndim < 2:
        raise ValueError(
            f"samples need at least 2 axes, the first counting the samples, got shape {array.shape}; "
            "for a single sample pass x[None]"
        )
    center = bool(center) and array.shape[0] > 1
    with one_blas_thread(), progress_line("PTA", progress) as tick:
        varying, rows = varying_part(array, center)
        shape = varying.shape[1:]
        caps = rank_caps(max_ranks, shape)
        observed = survey(varying, center) or survey_gaps(varying, center)
        if isinstance(observed, GappySamples) and strategy != "auto":
            raise ValueError(
                f"samples have missing entries, which strategy={strategy!r} cannot fit; use 'auto'"
            )
        if ranks is not None:
            caps = fixed_ranks(ranks, shape, observed.dof)
        elif variance is not None:
            caps = ranks_for_variance(_filled(observed, criterion, tick), variance, caps)
        search = Search(caps, ranks is not None or variance is not None, tick)
        estimate = _solve(observed, strategy, criterion, priors, search)
        given = {"strategy": strategy, "criterion": criterion, "center": center, "priors": priors}
        fit = report(estimate, observed, array, rows=rows, labels=labels, data=samples, **given)
        return replace(fit, notes=tuple(notes(fit, estimate, None if search.fixed else caps, variance)))


def _solve(
    observed: Samples | GappySamples, strategy: str, criterion: str, priors: PTAPriors, search: Search
) -> Estimate:
    if isinstance(observed, GappySamples):
        gappy = Gappy(observed, criterion)
        return from_gaps(gappy, _search_gaps(gappy, search), search)
    solver = Variational(observed, priors) if strategy == "variational" else Joint(observed, criterion)
    if not observed.energy or not any(search.caps):
        return from_search(solver, search.nothing(solver), None, search)
    if strategy == "paper":
        return from_paper(observed, fit_paper(observed, criterion, search.caps, search.fixed, search.tick))
    start = banded_start(observed, criterion, search.caps, search.fixed)
    return from_search(*search.run(solver, start), search)


def _search_gaps(solver: Gappy, search: Search) -> Factors:
    """Start from the samples with their gaps at the mean, which scales the signal down and looks like noise."""
    zero_filled, _ = solver.as_complete(solver.empty())
    if not zero_filled.energy or not any(search.caps):
        return search.nothing(solver)
    start = banded_start(zero_filled, solver.criterion, search.caps, search.fixed)
    return search.run(solver, start)[1]


def _filled(observed: Samples | GappySamples, criterion: str, tick: Callable[[str], None]) -> Samples:
    if isinstance(observed, Samples):
        return observed
    solver = Gappy(observed, criterion)
    factors = _search_gaps(solver, Search(observed.shape, False, tick))
    return solver.filled(factors)
