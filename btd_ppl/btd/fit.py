"""`fit_btd`: from a user's array to a `BTDFit`."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Literal

import numpy as np

from btd_ppl.btd.noise import WEIGHTINGS, NoiseModel
from btd_ppl.btd.noise.request import Noise
from btd_ppl.btd.options import Options
from btd_ppl.btd.priors import VAGUE, BTDPriors
from btd_ppl.btd.result.assembly import fitted_fields
from btd_ppl.btd.result.fit import BTDFit
from btd_ppl.btd.solver.strategies import resume, solve
from btd_ppl.btd.solver.warm import Warm, is_candidate
from btd_ppl.core.arguments import whole_number
from btd_ppl.core.labels import labels_of
from btd_ppl.core.progress import progress_line
from btd_ppl.core.threads import one_blas_thread
from btd_ppl.observations.dead import without_dead_fibres
from btd_ppl.observations.intake import intake, store_of
from btd_ppl.observations.observe import observe
from btd_ppl.observations.store import Store


def fit_btd(
    data: Any,
    *,
    ranks: Sequence[int] | None = None,
    n_terms: int | None = None,
    max_terms: int | None = None,
    max_rank: int | None = None,
    vector_mode: int | str = 2,
    noise: str | Noise = "auto",
    nonnegative: bool | Literal["C"] = False,
    priors: BTDPriors = VAGUE,
    strategy: str = "auto",
    starts: int = 1,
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
        noise: "auto" to learn it, and a remainder if there is one; "gaussian", "poisson", "negative_binomial" or
            "bernoulli"; a sum of pieces such as "slices+student" or "remainder+slices"; or a `Noise`, for known
            uncertainties and detection limits.
        nonnegative: True for non-negative A, B and C, or "C" for the vectors alone.
        priors: The hyperparameters, for data scaled to unit RMS.
        strategy: "auto", or "paper" for Table I from a random over-complete start.
        starts: How many starts "paper" makes, each within `max_iter`. The one of highest ELBO is kept.
        init: An earlier fit to start from, with maps of the same shape. Its options are not carried over.
            On the same data and with the same options, the ELBO never ends lower.
        max_iter: A cap on the sweeps of the whole fit. By default the work is bounded by the data's size.
        tol: Stop when a sweep gains fewer nats than this for each parameter.
        seed: Seeds the few random steps.
        progress: Show a progress line. By default it appears after a second, on a terminal or in a notebook.
    """
    noise = noise if isinstance(noise, Noise) else Noise(noise)
    options = Options(
        ranks, n_terms, max_terms, max_rank, noise, nonnegative, priors, strategy, max_iter, tol, starts
    )
    rng = np.random.default_rng(whole_number("seed", seed, least=0))
    if not (init is None or isinstance(init, BTDFit)):
        raise TypeError(f"init must be a BTDFit, got {type(init).__name__}")
    array, labels = intake(data)
    _require_three_axes(labels.shape)
    mode = labels.position("vector_mode", vector_mode)
    store = store_of(array, mode)
    options.limits(store.shape)  # refuse before reading
    store.require_readable()
    options = replace(options, noise=noise.aligned(labels, store.order))
    if nonnegative and array.dtype.kind == "c":
        raise ValueError("nonnegative needs real data, got complex")
    with one_blas_thread(), store.double_precision(), progress_line("BTD", progress):
        store = store if options.noise.zeros_are_values else without_dead_fibres(store)
        fit = _solved(store, init, options, rng)
    return replace(fit, vector_mode=mode, labels=labels, data=data, _dead=store.dead)


def _solved(store: Store, init: BTDFit | None, options: Options, rng: np.random.Generator) -> BTDFit:
    data, scale = observe(store)
    fingerprint, warm = scale * data.fingerprint(), Warm.of(init, data, options) if init else Warm([])
    goes_on = (
        init is not None
        and init._fingerprint is not None
        and init._was_fitted_to(fingerprint)
        and is_candidate(init, options, data.shape)
    )
    if init and goes_on:
        data, scale = data.divided(init.scale / scale), init.scale
    elif (rms := options.noise.rms(data)) != 1:
        data, scale = data.divided(rms), scale * rms
    if init and goes_on and init.posterior.remainder:
        if init.converged:
            return init
        outcome = resume(init.posterior.q, init._close, data, options, rng)
    else:
        outcome = solve(data, scale, warm.resuming(init, data) if goes_on else warm, options, rng)
    climb, may_clip = outcome.climb, options.noise.is_open and options.noise.limits is None
    if init and goes_on and climb.score < init.elbo and _is_comparable(climb.state.noise, init):
        return init
    return BTDFit(
        **fitted_fields(climb, outcome.data, options, outcome.noise_evidence, may_clip),
        scale=scale * outcome.rescaled,
        vector_mode=2,
        labels=labels_of(None, data.shape),
        _fingerprint=fingerprint,
        _asked=options.noise.asked,
        _close=outcome.close,
    )


def _is_comparable(noise: NoiseModel, init: BTDFit) -> bool:
    """The ELBO of counts, limits or ties is no density."""
    return noise.name == init.noise or all(isinstance(piece, WEIGHTINGS) for piece in noise.pieces)


def _require_three_axes(shape: tuple[int, ...]) -> None:
    if len(shape) == 3:
        return
    fix = (
        "merge axes with reshape, or use fit_pta" if len(shape) > 3 else "stack or reshape it into three axes"
    )
    raise ValueError(f"data must be a three-way array, got a {len(shape)}-way array of shape {shape}; {fix}")
