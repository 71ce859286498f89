"""The NumPyro declaration against a dense Gaussian, and the solvers against the declaration."""

from dataclasses import replace

import dense_pta
import jax
import numpy as np
import pytest
from numpyro.infer import Trace_ELBO
from numpyro.infer.util import log_density

from btd_ppl import KroneckerNormal, PTAPriors, fit_pta, simulate_pta
from btd_ppl.checks.declared import quick_jit
from btd_ppl.observations.intake import store_of
from btd_ppl.observations.samples_survey import observe_samples
from btd_ppl.pta.solver.decoupled import shared_noise_start
from btd_ppl.pta.solver.gaps import Gappy
from btd_ppl.pta.solver.joint import Joint
from btd_ppl.pta.solver.search import RankSearch
from btd_ppl.pta.solver.variational import Variational
from btd_ppl.pta.solver.variational_gaps import GappyVariational

INFORMATIVE = PTAPriors(column_shape=3, column_rate=2, noise_shape=20, noise_rate=10)


@pytest.fixture(autouse=True)
def double_precision():
    with jax.enable_x64(True):
        yield


def small(snr_db=10):
    return simulate_pta(12, (6, 5), (2, 3), snr_db, seed=1).data


@pytest.mark.parametrize("missing", [0, 0.3])
@pytest.mark.parametrize(("shape", "ranks"), [((5,), (2,)), ((4, 3, 2), (2, 3, 1))])
def test_likelihood_is_the_dense_gaussian(shape, ranks, missing):
    truth = simulate_pta(4, shape, ranks)
    data = dense_pta.with_gaps(truth.data, missing)
    levels = [np.linspace(1, 3, size) for size in shape]
    found = jax.jit(lambda W: KroneckerNormal(W, 4.0, truth.mean, levels).log_prob(data))(truth.loadings)
    std = 0.5 * np.sqrt(dense_pta.kronecker(levels))
    expected = [dense_pta.log_density(y - truth.mean, truth.loadings, std) for y in data]
    np.testing.assert_allclose(found, expected, rtol=1e-12, atol=1e-10)


def test_derivatives_are_the_dense_gaussians_even_where_eigenvalues_repeat():
    rng = np.random.default_rng(0)
    y, direction = rng.standard_normal((2, 4, 3)), rng.standard_normal(19)
    tied = [np.r_[(np.eye(4, 3) * g).ravel(), np.eye(3, 2).ravel(), 4] for g in ((1, 1, 1), (2, 2, 0))]
    points = np.array([*tied, rng.random(19)])

    def derivatives(f):
        """The gradient, and the Hessian times a vector."""
        return quick_jit(jax.vmap(lambda x: jax.jvp(jax.grad(f), (x,), (direction,))))(points)

    def structured(x):
        return KroneckerNormal([x[:12].reshape(4, 3), x[12:18].reshape(3, 2)], x[18]).log_prob(y).sum()

    def dense(x):
        W = jax.numpy.kron(x[:12].reshape(4, 3), x[12:18].reshape(3, 2))
        covariance = W @ W.T + np.eye(12) / x[18]
        return jax.scipy.stats.multivariate_normal.logpdf(y.reshape(2, 12), np.zeros(12), covariance).sum()

    np.testing.assert_allclose(derivatives(structured), derivatives(dense), atol=1e-9)


def test_draws_have_the_dense_covariance():
    loadings = simulate_pta(1, (3, 2), (2, 1)).loadings
    draws = jax.jit(lambda key: KroneckerNormal(loadings, 4.0).sample(key, (40_000,)))(jax.random.key(0))
    expected = dense_pta.covariance(loadings, 0.5)
    np.testing.assert_allclose(np.cov(draws.reshape(-1, 6).T), expected, atol=0.03 * expected.max())


def test_one_nan_leaves_the_gradient_finite():
    data = small()
    data[3, 2, 1] = np.nan
    fit = fit_pta(data)
    point = {name: draws[0] for name, draws in fit.draw(1).items()}
    gradient = jax.jit(jax.grad(lambda point: log_density(fit.model, (), {}, point)[0]))(point)
    assert set(gradient) == {"tau", "mean", "W_0", "W_1", "alpha_0", "alpha_1"}
    assert all(np.isfinite(each).all() for each in gradient.values())


def test_em_climbs_to_a_stationary_point_of_the_declared_likelihood():
    data = small()
    samples, model = observe_samples(store_of(data), center=True), fit_pta(data).model
    factors, objectives = shared_noise_start(samples, "bic", (2, 3), fixed=True).factors(), []
    for _ in range(60):
        factors = Joint(samples, "bic").sweep(factors)
        objectives.append(factors.objective)
    assert np.diff(objectives).max() < 1e-9

    def log_likelihood(loadings, precision):
        return KroneckerNormal(loadings, precision).log_prob(model.keywords["samples"]).sum()

    value, gradient = jax.jit(jax.value_and_grad(log_likelihood, (0, 1)))(factors.loadings, 1 / factors.noise)
    assert -2 * value == pytest.approx(factors.objective, abs=1e-9)
    assert max(abs(each).max() for each in jax.tree.leaves(gradient)) < 1e-5


@pytest.mark.parametrize(
    ("priors", "noise", "missing"), [(PTAPriors(), "mode_1", 0), (INFORMATIVE, "levels", 0.2)]
)
def test_elbo_is_numpyros_estimate(priors, noise, missing):
    data = dense_pta.with_gaps(small(), missing) * np.arange(1, 7)[:, None]
    fit = fit_pta(data, ranks=(2, 3), strategy="variational", priors=priors, noise=noise)
    model, guide = fit.model, fit.guide
    keys = jax.random.split(jax.random.key(0), 2500)
    elbo = -np.asarray(quick_jit(jax.vmap(lambda key: Trace_ELBO().loss(key, {}, model, guide)))(keys))
    assert abs(elbo.mean() - fit.elbo) < 4 * elbo.std() / 50 < 0.7


@pytest.mark.parametrize("priors", [PTAPriors(), INFORMATIVE])
def test_elbo_rises_to_a_maximum(priors):
    samples = observe_samples(store_of(small(0)), center=True)
    solver = Variational(samples, "bic", priors)
    factors, objectives = shared_noise_start(samples, "bic", (2, 3), fixed=True).factors(), []
    for _ in range(300):
        factors = solver.sweep(factors)
        objectives.append(factors.objective)
    assert np.diff(objectives).max() < 1e-9
    for ratio in (0.99, 1.01):
        W, g, spread = factors.loadings[0], factors.strengths[0], factors.covariances[0]
        scaled = replace(
            factors.with_mode(0, ratio * W, ratio**2 * g),
            covariances=(ratio**2 * spread, factors.covariances[1]),
        )
        assert solver.scored(scaled).objective > factors.objective
        assert solver.scored(replace(factors, noise=ratio * factors.noise)).objective > factors.objective


@pytest.mark.parametrize("center", [True, False])
def test_elbo_rises_with_gaps(center):
    samples = observe_samples(store_of(dense_pta.with_gaps(small(0), 0.3)), center)
    solver = GappyVariational(samples, "bic", INFORMATIVE)
    factors = solver.started(RankSearch((2, 3), fixed=True).start(Gappy(samples, "bic")).factors)
    objectives = [(factors := solver.sweep(factors)).objective for _ in range(60)]
    assert np.diff(objectives).max() < 1e-6
    for ratio in (0.98, 1.02):
        assert solver.scored(replace(factors, noise=ratio * factors.noise)).objective > factors.objective


def test_only_the_variational_strategy_has_a_guide():
    fit = fit_pta(small())
    assert fit.guide is None and fit.elbo is None
