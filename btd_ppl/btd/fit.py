"""`fit_btd`: from a user's array to a `BTDFit`."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Literal

import numpy as np

from btd_ppl.btd.estimate import canonical, estimate
from btd_ppl.btd.limits import Effort
from btd_ppl.btd.options import Options
from btd_ppl.btd.priors import VAGUE, BTDPriors
from btd_ppl.btd.residuals import refuse_student_on_zeros
from btd_ppl.btd.result import BTDFit
from btd_ppl.btd.strategies import solve_auto, solve_paper
from btd_ppl.btd.terms import Term, nonempty
from btd_ppl.btd.unseen import probe_unseen
from btd_ppl.core.arguments import whole_number
from btd_ppl.core.labels import labels_of
from btd_ppl.core.progress import progress_line
from btd_ppl.core.threads import one_blas_thread
from btd_ppl.observations.dense import Dense
from btd_ppl.observations.dropouts import dropouts_as_gaps
from btd_ppl.observations.intake import intake
from btd_ppl.observations.observe import observe
from btd_ppl.observations.tensor import double_precision
from btd_ppl.observations.weighted import Weighted


def fit_btd(
    data: Any,
    *,
    ranks: Sequence[int] | None = None,
    n_terms: int | None = None,
    max_terms: int | None = None,
    max_rank: int | None = None,
    vector_mode: int | str = 2,
    noise: str = "auto",
    nonnegative: bool | Literal["C"] = False,
    priors: BTDPriors = VAGUE,
    strategy: str = "auto",
    init: BTDFit | None = None,
    max_iter: int | None = None,
    tol: float = 1e-4,
    seed: int = 0,
    progress: bool | None = None,
) -> BTDFit:
    """Decompose a three-way array into terms (A_r B_r') o c_r, finding their number and ranks.

    Args:
        data: A real or complex three-way array, in memory, on disk or on JAX devices. NaN or a mask marks a gap.
        ranks: Fix each term's rank.
        n_terms: Fix the number of terms, and find their ranks.
        max_terms: A cap on the number of terms.
        max_rank: A cap on each term's rank.
        vector_mode: The axis of the vectors c_r, by number or by name. The other two hold the maps.
        noise: "gaussian", "slices" (a level for each slice), "student" (outliers), "slices+student",
            or "auto" to choose by the evidence.
        nonnegative: True for non-negative A, B and C, or "C" for the vectors alone.
        priors: The hyperparameters, for data scaled to unit RMS.
        strategy: "auto", or "paper" for Table I from a random over-complete start.
        init: An earlier fit to start from, with maps of the same shape. Its options are not carried over.
        max_iter: A cap on the sweeps of the whole fit. By default the work is bounded by the data's size.
        tol: Stop when a sweep gains fewer nats than this for each parameter.
        seed: Seeds the few random steps.
        progress: Show a progress line. By default it appears after a second, on a terminal or in a notebook.
    """
    options = Options(
        ranks, n_terms, max_terms, max_rank, noise, nonnegative, priors, strategy, max_iter, tol
    )
    rng = np.random.default_rng(whole_number("seed", seed, least=0))
    array, labels = intake(data)
    _require_three_axes(labels.shape)
    mode = labels.position("vector_mode", vector_mode)
    options.limits((*np.delete(labels.shape, mode).tolist(), labels.shape[mode]))  # refuse before reading
    if nonnegative and array.dtype.kind == "c":
        raise ValueError("nonnegative needs real data, got complex")
    with one_blas_thread(), double_precision(array), progress_line("BTD", progress) as tick:
        observed, scale = observe(dropouts_as_gaps(array), mode)
        if options.n_terms and not observed.energy:
            raise ValueError("data is all zeros, so it has no terms; leave out ranks and n_terms")
        if "student" in noise:
            refuse_student_on_zeros(observed)
        warm = _warm_start(init, observed, options)
        fit = _solved(observed, scale, warm, options, Effort(options.max_iter, tick), rng)

        def refit(array: np.ndarray) -> BTDFit:
            same = replace(options, noise=fit.noise)
            return _solved(*observe(array, 2), [], same, Effort(options.max_iter, tick), rng)

        unseen = probe_unseen(fit, observed, refit, rng)
    if unseen:
        unseen = replace(unseen, variance=unseen.variance * (scale / fit.scale) ** 2)
    return replace(fit, vector_mode=mode, labels=labels, unseen=unseen, data=data)


def _solved(
    data: Dense | Weighted,
    scale: float,
    warm: list[Term],
    options: Options,
    effort: Effort,
    rng: np.random.Generator,
) -> BTDFit:
    solution = (solve_auto if options.strategy == "auto" else solve_paper)(data, warm, options, effort, rng)
    q = canonical(solution.q)
    best = solution.noise_evidence.get(q.noise, 0.0)
    return BTDFit(
        posterior=q,
        estimate=estimate(q, solution.data),
        priors=options.priors,
        scale=scale * solution.rescaled,
        vector_mode=2,
        labels=labels_of(None, data.shape),
        strategy=options.strategy,
        elbo_trace=np.array(solution.elbo_trace),
        stop_reason=solution.stop_reason,
        slice_counts=np.rint(data.slice_counts).astype(int),
        noise_models=tuple(solution.noise_evidence),
        noise_evidence=np.array([score - best for score in solution.noise_evidence.values()]),
    )


def _require_three_axes(shape: tuple[int, ...]) -> None:
    if len(shape) == 3:
        return
    fix = (
        "merge axes with reshape, or use fit_pta" if len(shape) > 3 else "stack or reshape it into three axes"
    )
    raise ValueError(f"data must be a three-way array, got a {len(shape)}-way array of shape {shape}; {fix}")


def _warm_start(init: BTDFit | None, data: Dense | Weighted, options: Options) -> list[Term]:
    if init is None:
        return []
    if not isinstance(init, BTDFit):
        raise TypeError(f"init must be a BTDFit, got {type(init).__name__}")
    if init.maps.shape[1:] != data.shape[:2]:
        raise ValueError(
            f"init has maps of shape {init.maps.shape[1:]}, but the data's are {data.shape[:2]}; "
            f"init was fitted with vector_mode={init.vector_mode}"
        )
    if np.iscomplexobj(init.C) and data.dtype is not np.complex128:
        raise ValueError("init is a fit of complex data, but the data is real")
    limits = options.limits(data.shape)
    root = init.scale**0.5
    C = init.C
    if len(C) != data.shape[2] and init.n_terms:  # other slices, so only the maps carry over
        maps = init.maps / init.scale
        C = data.contract(maps) @ np.linalg.pinv(np.tensordot(maps, maps.conj(), ((1, 2), (1, 2))))
    terms = [Term(A / root, B / root, c).cut(limits.max_rank) for A, B, c in zip(init.A, init.B, C.T)]
    return nonempty(term.cut(np.count_nonzero(term.strengths > 1e-12)) for term in terms[: limits.max_terms])
