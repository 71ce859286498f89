"""Each update climbs the ELBO, and the moments behind them match brute force."""

import math
from dataclasses import replace
from functools import partial

import numpy as np
import pytest
from btd_cases import CASES, INFORMATIVE, with_gaps
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from btd_ppl import BTDPriors, fit_btd, simulate_btd
from btd_ppl.btd.elbo import elbo
from btd_ppl.btd.factors.nonnegative import NonNegativeFactor
from btd_ppl.btd.solver import sweeps
from btd_ppl.btd.terms import rotation, scales
from btd_ppl.core import tuning
from btd_ppl.observations.errors import Errors
from btd_ppl.observations.intake import store_of
from btd_ppl.observations.observe import observe


def brute_force_errors(q, values):
    """E|y - x|^2 for each entry, by summing over every pair of columns."""

    def moments(factor):
        return np.einsum("in,im->inm", factor.mean.conj(), factor.mean) + factor.covariance()

    term = q.partition.term
    mean = np.einsum("in,jn,kn->ijk", q.A.mean, q.B.mean, q.C.mean[:, term])
    square = np.einsum("inm,jnm,knm->ijk", moments(q.A), moments(q.B), moments(q.C)[:, term][:, :, term])
    return np.nan_to_num(np.abs(values) ** 2 - 2 * (values.conj() * mean).real + square.real)


def brute_force_error(q, values):
    weights = math.prod(piece.broadcastable(piece.weights) for piece in q.noise.pieces)
    return (weights * brute_force_errors(q, values)).sum()


def rough_state(case, priors):
    """A posterior well away from its optimum, with its data."""
    values, options = CASES[case]
    fit = fit_btd(values, **{"noise": "gaussian"} | options, priors=priors)
    data, rms = observe(store_of(values))
    rng, q = np.random.default_rng(0), fit.posterior.q
    data = q.noise.view(data.divided(fit.scale / rms))
    B = q.B.scaled(rng.uniform(0.5, 2, sum(q.ranks)))
    return replace(q, B=B, beta=q.beta / 5), data, values / fit.scale


@pytest.mark.parametrize("priors", [BTDPriors(), INFORMATIVE], ids=["vague", "informative"])
@pytest.mark.parametrize("case", CASES)
def test_no_update_lowers_the_elbo(case, priors):
    q, data, values = rough_state(case, priors)

    def maps(q):
        return sweeps.update_maps(q, q.noise.observe(data))

    def piece(q, n):
        seen, old = q.noise.observe(data), q.noise.pieces[n]
        errors = Errors(seen, q.map_moments, q.C, seen.vector_equations(q.map_moments))
        return replace(
            q,
            noise=q.noise.having(
                type(old), old.updated(errors, q.noise.weights_beside(old), q.beta, False)[0]
            ),
        )

    steps = [
        lambda q: replace(q, A=maps(q).A),
        maps,
        rotation.rotated_under_scales,
        lambda q: replace(q, C=sweeps.update_vectors(q, q.noise.observe(data)).C),
        *(partial(piece, n=n) for n in range(len(q.noise.pieces))),
        lambda q: scales.update_beta(q, data.count, priors),
        lambda q: scales.table_one_scales(q, data.count, priors),
        lambda q: scales.solved_scales(q, data.count, priors),
    ]
    trace = []
    for step in [lambda q: q, *steps * 6]:
        q = step(q)
        q = replace(q, error=brute_force_error(q, values))
        trace.append(elbo(q, data.count, priors))
    assert np.diff(trace).min() > -1e-7
    assert trace[-1] > trace[0] + 50


@pytest.mark.parametrize("case", CASES)
def test_the_sweeps_error_matches_brute_force(case):
    q, data, values = rough_state(case, BTDPriors())
    q = sweeps.vague_sweep(q, data).state
    assert q.error == pytest.approx(brute_force_error(q, values), rel=1e-9)


@pytest.mark.parametrize("case", ["plain", "gaps", "complex", "nonnegative, gaps"])
def test_the_signals_mean_and_sd_match_draws(case):
    values, options = CASES[case]
    fit = fit_btd(values, **options, noise="gaussian")
    draws = fit.draw(6000, sites="ABC", mean_field=True)
    A, B, C = (v[:, 0] + 1j * v[:, 1] if v.ndim == 4 else v for v in (draws[name] for name in "ABC"))
    signal = fit.scale * np.einsum("sin,sjn,skn->sijk", A, B, C[:, :, fit.posterior.q.partition.term])
    if not fit.nonnegative:  # which reports the mode
        assert np.abs((signal.mean(0) - fit.reconstruct()) / fit.std()).max() < 0.06
    np.testing.assert_allclose(signal.std(0), fit.std(), rtol=0.08)


@pytest.mark.parametrize("complex_valued", [False, True])
@pytest.mark.parametrize("spoil", [with_gaps, lambda data: data + 20 * (with_gaps(data, 0.03) != data)])
def test_a_shared_covariance_changes_little_when_rows_are_seen_evenly(spoil, complex_valued, monkeypatch):
    values = spoil(simulate_btd((16, 14, 20), (3, 2), 15, complex_valued=complex_valued).data)
    exact = fit_btd(values)
    monkeypatch.setattr(tuning, "CHEAP_ROW_WORK", 0)
    shared = fit_btd(values)
    assert (len(exact.posterior.q.A.cov), len(shared.posterior.q.A.cov)) == (16, 1)
    assert (shared.ranks, shared.noise) == (exact.ranks, exact.noise)
    assert np.abs((shared.reconstruct() - exact.reconstruct()) / exact.std()).max() < 0.2
    np.testing.assert_allclose(shared.std(), exact.std(), rtol=0.2)
    assert shared.posterior.q.error == pytest.approx(
        brute_force_error(shared.posterior.q, values / shared.scale)
    )
    assert exact.elbo - 5 < shared.elbo < exact.elbo + 1


@given(st.floats(-30, 30), st.floats(0.01, 100))
def test_truncated_moments_match_scipy(z, scale):
    factor = NonNegativeFactor(np.array([[z * scale]]), np.array([[scale]]))
    reference = stats.truncnorm(-z, 100, z * scale, scale)
    assert factor.mean.item() == pytest.approx(reference.mean(), rel=1e-6)
    assert factor.variance.item() == pytest.approx(reference.var(), rel=1e-4)
    entropy = reference.expect(
        lambda x: -reference.logpdf(x), ub=reference.isf(1e-14), points=[reference.mean()]
    )
    assert factor.entropy == pytest.approx(entropy + stats.halfnorm.logpdf(0), abs=1e-5)


def test_the_far_tail_of_a_truncated_normal_is_exponential():
    factor = NonNegativeFactor(np.array([[-1e6]]), np.array([[1.0]]))
    assert (factor.mean.item(), factor.variance.item()) == pytest.approx((1e-6, 1e-12), rel=1e-6)
    assert factor.draw(4000, np.random.default_rng(0)).mean() == pytest.approx(1e-6, rel=0.06)
