"""Kriging and the learning of covariances, against dense linear algebra and autodiff."""

from functools import reduce

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.linalg import toeplitz

from btd_ppl.btd.field import learning
from btd_ppl.btd.field.covariance import AxisCovariance, Kronecker
from btd_ppl.btd.field.kriging import Kriging
from btd_ppl.core import tuning
from btd_ppl.pta.distribution import KroneckerNormal

SHAPE = (6, 5, 4)


def random_covariance(shape, rng):
    axes = (
        AxisCovariance(rng.gamma(0.7, size=n) + 0.01, np.linalg.qr(rng.standard_normal((n, n)))[0], 5.0)
        for n in shape
    )
    return Kronecker(tuple(axes))


def matrices(covariance):
    return [axis.loadings @ axis.loadings.T for axis in covariance.axes]


def masks(shape, rng):
    return {
        "none": np.ones(shape),
        "weights": rng.gamma(1, size=shape) + 0.01,
        "scattered": 1.0 * (rng.random(shape) < 0.6),
        "fibres": np.ones(shape) * (rng.random((*shape[:2], 1)) < 0.7),
    }


def kriged(covariance, values, weights, rng, probes=1, start=None):
    normals = rng.standard_normal((2, probes, *weights.shape), np.float32)
    return Kriging.of(covariance, values[None], weights, normals, start, 1e-9)


def dense_posterior(covariance, values, weights):
    variance = np.linalg.inv(np.linalg.inv(reduce(np.kron, matrices(covariance))) + np.diag(weights.ravel()))
    return (variance @ (weights * values).ravel()).reshape(values.shape), variance.diagonal().reshape(
        values.shape
    )


@settings(max_examples=25, deadline=None, derandomize=True)
@given(
    st.tuples(*[st.integers(1, 6)] * 3),
    st.sampled_from(["none", "weights", "scattered", "fibres"]),
    st.integers(0, 99),
)
def test_the_mean_is_that_of_dense_algebra(shape, kind, seed):
    rng = np.random.default_rng(seed)
    covariance, values, weights = (
        random_covariance(shape, rng),
        rng.standard_normal(shape),
        9 * masks(shape, rng)[kind],
    )
    weights.flat[0] = 9
    mean = dense_posterior(covariance, values, weights)[0]
    np.testing.assert_allclose(kriged(covariance, values, weights, rng).fields[0], mean, atol=5e-3)


@pytest.mark.parametrize(
    ("kind", "tolerance"), [("none", 1e-4), ("weights", 0.15), ("scattered", 0.15), ("fibres", 0.15)]
)
def test_the_variance_is_that_of_dense_algebra(kind, tolerance):
    rng = np.random.default_rng(0)
    covariance, values, weights = (
        random_covariance(SHAPE, rng),
        rng.standard_normal(SHAPE),
        9 * masks(SHAPE, rng)[kind],
    )
    ratios = (
        kriged(covariance, values, weights, rng, 200).variance()
        / dense_posterior(covariance, values, weights)[1]
    )
    for where in (weights > 0, weights == 0):
        assert not where.any() or ratios[where].mean() == pytest.approx(1, abs=tolerance)


def test_a_long_axis_acts_as_its_cosines_would():
    rng, short = np.random.default_rng(0), Kronecker.first(SHAPE)
    long = Kronecker((AxisCovariance(short.axes[0].variances, None), *short.axes[1:]))
    values, weights = rng.standard_normal(SHAPE), masks(SHAPE, rng)["scattered"]
    mean = dense_posterior(short, values, weights)[0]
    np.testing.assert_allclose(kriged(long, values, weights, rng).fields[0], mean, atol=5e-3)
    assert long.axes[0].neighbour_correlation == pytest.approx(short.axes[0].neighbour_correlation, abs=0.2)


@pytest.mark.parametrize(("kind", "probes", "tolerance"), [("none", 0, 1e-4), ("scattered", 4000, 0.15)])
def test_the_slope_of_a_step_is_the_gradient_of_ptas_likelihood(kind, probes, tolerance, monkeypatch):
    rng, slopes, step = np.random.default_rng(1), [], learning._free_step
    covariance, values, seen = (
        random_covariance(SHAPE, rng),
        rng.standard_normal(SHAPE),
        masks(SHAPE, rng)[kind],
    )
    monkeypatch.setattr(learning, "_free_step", lambda *given: slopes.append(given[1]) or step(*given))
    learning.improved(kriged(covariance, values, 2 * seen, rng, probes), 1, tuning.FREE_STEP)
    first, *rest = (axis.loadings for axis in covariance.axes)

    def log_likelihood(change):
        loadings = [first @ (jnp.eye(len(first)) + change / 2), *rest]
        return KroneckerNormal(loadings, 2.0).log_prob(np.where(seen, values, np.nan))

    with jax.enable_x64(True):
        gradient = np.asarray(jax.grad(log_likelihood)(np.zeros((len(first),) * 2)))
    assert np.abs(gradient).max() > 0.5
    np.testing.assert_allclose(slopes[0], 2 * gradient, atol=tolerance)


@pytest.mark.parametrize("share", [1, 0.5])
def test_steps_recover_each_axis_and_trust_only_a_stationary_prior(share):
    rng, shape = np.random.default_rng(0), (20, 24, 28)
    patterns = rng.standard_normal((24, 3))
    truth = [toeplitz(0.8 ** np.arange(20)), patterns @ patterns.T / 3 + 0.3 * np.eye(24), np.eye(28)]
    field = np.einsum(
        "ia,jb,kc,abc->ijk", *map(np.linalg.cholesky, truth), rng.standard_normal(shape), optimize=True
    )
    values, weights = field + 0.3 * rng.standard_normal(shape), (rng.random(shape) < share) / 0.09
    covariance, kriging = Kronecker.first(shape), None
    for done in range(15):
        kriging = kriged(covariance, values, weights, np.random.default_rng(1), 4, kriging)
        covariance, gain = learning.improved(
            kriging, 1, tuning.FREE_STEP * (done >= tuning.STATIONARY_ROUNDS)
        )
    for found, true in zip(matrices(covariance), truth):
        assert np.linalg.norm(found / found.trace() * true.trace() - true) < 0.2 * np.linalg.norm(true)
    smooth, patterned, white = (axis.confidence for axis in covariance.axes)
    assert 5 * patterned < min(smooth, white)
    assert gain < tuning.FIELD_TOLERANCE * weights.size
