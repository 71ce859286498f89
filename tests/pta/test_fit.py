"""Ranks and estimates on samples with a known answer."""

from concurrent.futures import ThreadPoolExecutor

import dense_pta
import numpy as np
import pytest
from scipy.linalg import subspace_angles

from btd_ppl import fit_pta, simulate_pta
from btd_ppl.core import tuning
from btd_ppl.observations.samples import Samples

STRATEGIES = ["auto", "paper", "variational"]


@pytest.mark.parametrize("strategy", STRATEGIES)
@pytest.mark.parametrize("snr_db", [-5, 20, np.inf])
def test_finds_ranks_subspaces_and_noise(strategy, snr_db):
    truth = simulate_pta(snr_db=snr_db)
    fit = fit_pta(truth.data, strategy=strategy)
    assert fit.ranks == truth.ranks and fit.converged
    assert max(subspace_angles(*pair).max() for pair in zip(fit.loadings, truth.loadings)) < 0.35
    assert fit.noise_std == pytest.approx(truth.noise_std, rel=0.02, abs=2e-5 * fit.scale)


@pytest.mark.parametrize("strategy", ["auto", "variational"])
@pytest.mark.parametrize(
    ("n", "shape", "ranks"),
    [
        (50, (16, 16, 3), (4, 4, 3)),  # a full-rank mode
        (6, (400, 5), (3, 2)),  # a mode longer than its fibre count
        (30, (2000,), (3,)),
        (200, (12,), (4,)),
        (20, (12, 10, 8, 6), (4, 3, 3, 2)),
        (20, (9, 1, 8), (3, 1, 2)),
        (5000, (6, 5), (3, 2)),  # so many samples that they are folded
        (60, (70, 60), (25, 4)),
    ],
)
def test_odd_shapes(n, shape, ranks, strategy):
    assert fit_pta(simulate_pta(n, shape, ranks, 20, seed=2).data, strategy=strategy).ranks == ranks


@pytest.mark.parametrize(("shape", "ranks"), [((20, 15, 10), (4, 3, 3)), ((40, 30), (3, 3))])
def test_one_sample_is_not_centred(shape, ranks):
    truth = simulate_pta(1, shape, ranks, 25, seed=3)
    fit = fit_pta(truth.data - truth.mean)
    assert fit.ranks == ranks and not fit.center and not fit.mean.any()
    assert "single sample" in fit.summary()


@pytest.mark.parametrize("strategy", ["auto", "variational"])
def test_pure_noise_has_rank_zero(strategy):
    noise = 3 * np.random.default_rng(0).standard_normal((20, 12, 10, 8))
    fit = fit_pta(noise, strategy=strategy)
    assert fit.ranks == (0, 0, 0) and fit.noise_std == pytest.approx(3, rel=0.02)
    assert fit.transform().shape == (20, 0, 0, 0)
    np.testing.assert_allclose(fit.reconstruct(), np.broadcast_to(noise.mean(0), noise.shape), atol=1e-12)


def test_on_vectors_it_is_probabilistic_pca():
    from sklearn.decomposition import PCA

    data = simulate_pta(300, (10,), (3,), 10).data
    fit, pca = fit_pta(data), PCA(3).fit(data)
    np.testing.assert_allclose(
        fit.covariance(0) + pca.noise_variance_ * np.eye(10), pca.get_covariance(), rtol=1e-6
    )
    assert fit.explained_variance == pytest.approx(pca.explained_variance_ratio_.sum())


def test_criteria_count_the_free_parameters():
    data = simulate_pta(30, (6, 5), (3, 2), 20).data
    fit = fit_pta(data, center=False, ranks=(3, 2), noise="gaussian")
    assert fit.aic == pytest.approx(-2 * fit.log_likelihood + 2 * ((18 - 3) + (10 - 1) - 1 + 1))
    assert fit.bic > fit.aic
    assert 0 <= fit.log_likelihood - fit.score().sum() < 0.5  # `score` uses the unbiased noise level


@pytest.mark.parametrize("strategy", ["auto", "paper"])
@pytest.mark.parametrize("criterion", ["aic", "bic"])
def test_curves_are_lowest_at_the_chosen_ranks(strategy, criterion):
    fit = fit_pta(simulate_pta().data, strategy=strategy, criterion=criterion)
    for rank, curve in zip(fit.ranks, getattr(fit, f"{criterion}_curves")):
        assert curve.argmin() + 1 == rank < len(curve)
        assert curve.min() == pytest.approx(getattr(fit, criterion))


def test_curves_bound_a_refit_closely():
    data = simulate_pta(snr_db=0).data
    curve = fit_pta(data).bic_curves[0]
    for rank in (4, 6):
        rise, refit = curve[rank - 1] - curve[4], fit_pta(data, ranks=(rank, 4, 3)).bic - curve[4]
        assert refit - 1 <= rise <= 1.1 * refit


def test_compressed_search_reaches_the_same_optimum(monkeypatch):
    data = simulate_pta(40, (80, 70), (5, 4), -10).data
    quick = fit_pta(data)
    monkeypatch.setattr(Samples, "worth_compressing", lambda *_: False)
    full = fit_pta(data)
    assert quick.ranks == full.ranks and quick.log_likelihood != full.log_likelihood
    assert quick.log_likelihood == pytest.approx(full.log_likelihood, abs=5)


@pytest.mark.parametrize("missing", [0, 0.2])
def test_variance_keeps_the_fewest_features_that_hold_the_share(missing):
    data = dense_pta.with_gaps(simulate_pta(60, (12, 10), (8, 6), 30).data, missing)
    fit = fit_pta(data, variance=0.8)
    assert fit.explained_variance >= 0.795
    for smaller in np.array(fit.ranks) - np.eye(2, dtype=int):
        assert fit_pta(data, ranks=smaller).explained_variance < 0.805


def test_says_when_nothing_was_reduced_or_a_cap_was_met():
    data = simulate_pta(200, (4, 3), (4, 3), 40).data
    assert "not low rank" in fit_pta(data).summary()
    capped = fit_pta(data, max_ranks=(2, 99))
    assert capped.ranks == (2, 3) and "mode_1 is at max_ranks" in capped.summary()
    assert "short of the 99.9%" in fit_pta(data, max_ranks=1, variance=0.999).summary()


def test_the_work_limit_is_reported(monkeypatch):
    monkeypatch.setattr(tuning, "PTA_SWEEPS", 2)
    fit = fit_pta(simulate_pta().data)
    assert not fit.converged and fit.stop_reason == "work_limit"


def test_fits_in_threads_equal_serial_ones():
    problems = [simulate_pta(seed=seed).data for seed in range(4)]
    with ThreadPoolExecutor(4) as pool:
        for threaded, data in zip(pool.map(fit_pta, problems), problems):
            # Threads share one BLAS setting, which can change the rounding.
            np.testing.assert_allclose(threaded.loadings[0], fit_pta(data).loadings[0], atol=1e-9)


def test_progress_goes_to_stderr(capsys):
    fit_pta(simulate_pta().data, progress=True)
    assert "PTA" in capsys.readouterr().err
