"""Draws, intervals and trees describe one distribution, which is that of the linearised model."""

import jax
import numpy as np
import pytest
import synthetic as make
from btd_cases import CASES, LAWS, coloured, with_gaps
from jax.flatten_util import ravel_pytree

from btd_ppl import fit_btd, simulate_btd

WIDTH = 2 * 1.96
PARALLEL = make.collinear(np.random.default_rng(0), 0.97).data[:14, :12, :10]
PROBLEMS = {
    "nearly parallel vectors": (PARALLEL, {}),
    "a remainder, gaps": (
        with_gaps(coloured(simulate_btd((16, 14, 10), (3, 2), 12), 0.8)),
        {"noise": "remainder"},
    ),
    "very few entries": (with_gaps(simulate_btd((14, 14, 14), (2,), 5).data, 0.9), {}),
    **{name: CASES[name] for name in ("gaps", "student", "complex, everything", "nonnegative, gaps")},
    **{name: LAWS[name] for name in ("poisson, gaps", "logit, gaps", "remainder, everything")},
}


def drawn_terms(fit, draws):
    A, B, C = (x[:, 0] + 1j * x[:, 1] if x.ndim == 4 else x for x in (draws[name] for name in "ABC"))
    sizes = np.linalg.norm(C, axis=1) * np.sign(np.einsum("skr,kr->sr", C, fit.C.conj()))
    maps = np.einsum("sin,sjn,nr,sr->srij", A, B, fit.posterior.q.partition.members, sizes, optimize=True)
    return fit.scale * maps, C / sizes[:, None]


def spread_over_bars(draws, bounds, axes):
    return np.sqrt(draws.var(0).sum(axes) / (abs(bounds.high - bounds.low) ** 2).sum(axes)) * WIDTH


@pytest.mark.parametrize("name", PROBLEMS)
def test_draws_have_the_stated_bars(name):
    data, options = PROBLEMS[name]
    fit = fit_btd(data, **options)
    draws, stated = fit.draw(800, sites=["A", "B", "C", "signal"]), fit.term_intervals()
    signal = draws["signal"][:, 0] + 1j * draws["signal"][:, 1] if np.iscomplexobj(data) else draws["signal"]
    assert np.median(fit.scale * signal.std(0) / fit.std()) == pytest.approx(1, abs=0.15)
    if not fit.nonnegative:  # which reports the mode
        assert np.median(abs(fit.scale * signal.mean(0) - fit.reconstruct()) / fit.std()) < 0.1
    if fit.n_terms:
        maps, vectors = drawn_terms(fit, draws)
        slack = 0.35 if fit.posterior.law or fit.nonnegative else 0.17  # which are far from linear
        np.testing.assert_allclose(spread_over_bars(maps, stated.maps, (1, 2)), 1, atol=slack)
        np.testing.assert_allclose(spread_over_bars(vectors, stated.C, 0), 1, atol=slack)


def test_draws_are_the_laplace_posterior_where_mean_field_is_far_too_narrow():
    fit = fit_btd(PARALLEL, noise="gaussian")
    q = fit.posterior.q
    start, unravel = ravel_pytree([factor.mean for factor in q.factors])

    def maps(flat):
        A, B, C = unravel(flat)
        return jax.numpy.einsum("in,jn,nr,r->rij", A, B, q.partition.members, (C**2).sum(0) ** 0.5)

    def signal(flat):
        A, B, C = unravel(flat)
        return jax.numpy.einsum("in,jn,kn->ijk", A, B, C[:, q.partition.term]).ravel()

    columns = q.s.mean * q.zeta.mean[q.partition.term]
    prior = np.concatenate([np.tile(columns, 14 + 12), np.tile(q.zeta.mean, 10)])
    slopes, changes = (np.asarray(jax.jit(jax.jacfwd(f))(start), float) for f in (signal, maps))
    covariance = np.linalg.inv(slopes.T @ slopes + np.diag(prior)) / q.beta
    exact = fit.scale * np.sqrt(np.sum(changes @ covariance * changes, (1, 2, 3)))
    joint, plain = (
        np.sqrt(drawn_terms(fit, fit.draw(1500, mean_field=choice))[0].var(0).sum((1, 2)))
        for choice in (False, True)
    )
    np.testing.assert_allclose(joint, exact, rtol=0.1)
    assert (plain < 0.8 * exact).any()


def test_draws_of_the_noise_have_its_interval():
    fit = fit_btd(CASES["plain"][0])
    levels = fit.to_arviz(4000).posterior["noise_std"]
    np.testing.assert_allclose(levels.quantile([0.025, 0.975]), fit.noise_interval(), rtol=0.01)


def test_undetermined_terms_have_wide_draws_and_a_sharp_sum():
    rng = np.random.default_rng(0)
    data = rng.standard_normal((6, 6, 3)) @ rng.standard_normal((3, 40)) + 0.01 * rng.standard_normal(
        (6, 6, 40)
    )
    fit = fit_btd(data, n_terms=3)
    posterior, bounds = fit.to_arviz(400).posterior, fit.term_intervals().C
    np.testing.assert_allclose(spread_over_bars(posterior["C"].values[0], bounds, 0), 1, atol=0.35)
    assert np.median(posterior["reconstruction"].values[0].std(0) / fit.std()) == pytest.approx(1, abs=0.2)
