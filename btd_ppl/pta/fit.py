"""`fit_pta`: from samples to ranks, loadings and error bars."""

from dataclasses import replace
from typing import Any

from btd_ppl.core.progress import progress_line
from btd_ppl.core.threads import one_blas_thread
from btd_ppl.observations.intake import store_of
from btd_ppl.observations.samples import Samples
from btd_ppl.observations.samples_gaps import GappySamples
from btd_ppl.observations.samples_survey import observe_samples, varying_rows
from btd_ppl.pta.options import RankOption, check_choices, fixed_ranks, rank_caps, real_array
from btd_ppl.pta.priors import VAGUE, PTAPriors
from btd_ppl.pta.result.fit import PTAFit
from btd_ppl.pta.result.report import notes, report
from btd_ppl.pta.solver.decoupled import fit_paper, ranks_for_variance
from btd_ppl.pta.solver.gaps import Gappy
from btd_ppl.pta.solver.joint import Joint
from btd_ppl.pta.solver.search import RankSearch
from btd_ppl.pta.solver.solution import Solver
from btd_ppl.pta.solver.variational import Variational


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
    with one_blas_thread(), progress_line("PTA", progress):
        store = store_of(array)
        rows = varying_rows(store, center)
        shape = tuple(map(len, rows))
        caps = rank_caps(max_ranks, shape)
        observed = observe_samples(store if shape == store.shape[1:] else store.selected(rows), center)
        solver = _solver(observed, strategy, criterion, priors)
        if ranks is not None:
            caps = fixed_ranks(ranks, shape, observed.dof)
        elif variance is not None:
            filled = solver.filled(lambda: RankSearch(shape, fixed=False).run(solver)[1].state)
            caps = ranks_for_variance(filled, variance, caps)
        fixed = ranks is not None or variance is not None
        if strategy == "paper" and solver.samples.energy and any(caps):
            solution = fit_paper(solver.samples, criterion, caps, fixed)
        else:
            solver, found, bases = RankSearch(caps, fixed).run(solver)
            solution = solver.solution(found, bases)
        given = {"strategy": strategy, "criterion": criterion, "center": center, "priors": priors}
        fit = report(solution, observed, store, rows=rows, labels=labels, data=samples, **given)
        return replace(fit, notes=tuple(notes(fit, solution, None if fixed else caps, variance)))


def _solver(observed: Samples | GappySamples, strategy: str, criterion: str, priors: PTAPriors) -> Solver:
    if observed.counts is None:
        return (
            Variational(observed, criterion, priors)
            if strategy == "variational"
            else Joint(observed, criterion)
        )
    if strategy != "auto":
        raise ValueError(f"samples have missing entries, which strategy={strategy!r} cannot fit; use 'auto'")
    return Gappy(observed, criterion)
