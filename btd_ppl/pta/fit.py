"""`fit_pta`: from samples to ranks, loadings and error bars."""

from dataclasses import replace
from typing import Any

from btd_ppl.core.progress import progress_line
from btd_ppl.core.threads import one_blas_thread
from btd_ppl.observations.intake import store_of
from btd_ppl.observations.samples_survey import (
    fingerprint,
    is_in_memory,
    observe_samples,
    require_readable,
    varying_rows,
)
from btd_ppl.pta.options import RankOption, check_choices, fixed_ranks, noise_modes, rank_caps, real_array
from btd_ppl.pta.priors import VAGUE, PTAPriors
from btd_ppl.pta.result.fit import PTAFit
from btd_ppl.pta.result.report import notes, report
from btd_ppl.pta.solver.decoupled import ranks_for_variance
from btd_ppl.pta.solver.search import RankSearch
from btd_ppl.pta.solver.strategies import Strategy, joint_solver


def fit_pta(
    samples: Any,
    *,
    ranks: RankOption = None,
    max_ranks: RankOption = None,
    variance: float | None = None,
    criterion: str = "bic",
    center: bool = True,
    noise: str = "auto",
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
        noise: "auto" learns a noise level for each index of those modes where the criterion favours it. "gaussian"
            has one level, "levels" has them along every mode, and a sum such as "time+channel" along those named.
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
    center, modes = bool(center) and array.shape[0] > 1, noise_modes(noise, labels.dims[1:])
    with one_blas_thread(), progress_line("PTA", progress):
        store = store_of(array)
        require_readable(store)
        rows = varying_rows(store, center)
        shape = tuple(map(len, rows))
        caps = rank_caps(max_ranks, shape)
        observed = observe_samples(store if shape == store.shape[1:] else store.selected(rows), center)
        solver = joint_solver(observed, criterion)
        if ranks is not None:
            caps = fixed_ranks(ranks, shape, observed.dof)
        elif variance is not None:
            filled = solver.filled(lambda: RankSearch(shape, fixed=False).start(solver).factors)
            caps = ranks_for_variance(filled, variance, caps)
            modes = modes or []  # levels would turn the loadings away from the most variance
        fixed = ranks is not None or variance is not None
        observed, solution = Strategy(strategy, RankSearch(caps, fixed), priors).solve(solver, modes)
        given = {"strategy": strategy, "criterion": criterion, "center": center, "data": samples}
        fit = report(solution, observed, store, rows=rows, labels=labels, **given)
        found = tuple(notes(fit, solution, None if fixed else caps, variance))
        return replace(fit, notes=found, fingerprint=fingerprint(store) if is_in_memory(store) else None)
