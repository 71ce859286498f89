"""Noise levels along the modes: when they are learnt, and that every output has them."""

import dense_pta
import h5py
import numpy as np
import pytest
import xarray as xr
from dense_pta import with_gaps
from scipy.optimize import minimize
from sklearn.decomposition import FactorAnalysis

from btd_ppl import fit_pta, load, simulate_pta
from btd_ppl.core import tuning
from btd_ppl.pta.sklearn import PTA

TRUTH = simulate_pta(50, (7, 6), (3, 2), 15, noise_ratios=(10, 30))
BOTH = ("mode_1", "mode_2")


@pytest.fixture(scope="module")
def fit():
    return fit_pta(TRUTH.data)


@pytest.mark.parametrize("strategy", ["auto", "paper", "variational"])
@pytest.mark.parametrize("missing", [0, 0.2])
def test_finds_the_ranks_and_the_levels(strategy, missing):
    fit = fit_pta(with_gaps(TRUTH.data, missing), strategy=strategy)
    assert fit.ranks == TRUTH.ranks and fit.noise_modes == BOTH
    assert np.log(fit.noise_std_by_entry / TRUTH.noise_std_by_entry).std() < 0.15
    low, high = fit.interval()
    assert 0.92 < ((low < TRUTH.signal) & (TRUTH.signal < high)).mean() < 0.98


@pytest.mark.parametrize(
    ("n", "shape", "ranks", "ratios"),
    [
        (20, (9, 8, 7), (3, 2, 2), (1, 20, 1)),
        (40, (10, 3), (3, 3), (1, 10)),  # along a mode of full rank
        (2, (40, 30), (3, 3), (10, 1)),  # where a column could pass through any one row
        (300, (12,), (4,), (1,)),
        (200, (4, 3), (4, 3), (1, 1)),  # nothing is left to tell levels by
    ],
)
def test_only_the_uneven_modes_get_levels(n, shape, ranks, ratios):
    fit = fit_pta(simulate_pta(n, shape, ranks, 25, noise_ratios=ratios).data)
    assert fit.ranks == ranks and fit.levels.modes == [d for d, ratio in enumerate(ratios) if ratio > 1]


def test_even_noise_gives_the_fit_of_one_level_even_under_a_cap():
    data = simulate_pta().data
    for options in ({}, {"max_ranks": 2}):
        auto, named = fit_pta(data, **options), fit_pta(data, noise="gaussian", **options)
        np.testing.assert_array_equal(auto.loadings[0], named.loadings[0])


def test_the_units_of_rows_do_not_matter(fit):
    units = np.outer(np.geomspace(1e-4, 1e4, 7), np.geomspace(1e2, 1, 6))
    other = fit_pta(TRUTH.data * units)
    assert other.ranks == fit.ranks
    assert abs((other.reconstruct() / units - fit.reconstruct()) / fit.noise_std_by_entry).max() < 0.3


def test_the_noise_can_be_named():
    data = xr.DataArray(TRUTH.data, dims=("trial", "time", "lead"))
    for name, modes in {"gaussian": (), "lead": ("lead",), "lead+time": ("time", "lead")}.items():
        assert fit_pta(data, noise=name, ranks=(3, 2)).noise_modes == modes
    assert fit_pta(simulate_pta(20, (6, 5), (2, 2)).data, noise="levels").noise_modes == BOTH
    with pytest.raises(ValueError, match=r"noise must be one of .*'time', 'lead'.*got 'trial'"):
        fit_pta(data, noise="trial")


def test_on_vectors_it_is_factor_analysis():
    data = simulate_pta(1000, (12,), (2,), 5, noise_ratios=(5,)).data
    fit, peer = fit_pta(data), FactorAnalysis(2, tol=1e-4, svd_method="lapack").fit(data)
    np.testing.assert_allclose(fit.noise_std_by_entry**2, peer.noise_variance_, rtol=0.1)
    assert fit.score().mean() == pytest.approx(peer.score(data), abs=1e-3)


def test_the_likelihood_is_close_to_its_maximum_and_the_levels_are_charged_for():
    truth = simulate_pta(200, (4, 3), (1, 1), 10, noise_ratios=(10, 1))
    y = (truth.data - truth.mean).reshape(200, 12)
    fit = fit_pta(truth.data - truth.mean, center=False)

    def loss(x):
        dense = dense_pta.covariance([x[:4, None], x[4:7, None]], np.repeat(np.exp(x[7:]), 3))
        return (200 * np.linalg.slogdet(2 * np.pi * dense)[1] + np.trace(np.linalg.solve(dense, y.T @ y))) / 2

    best = -minimize(loss, np.r_[*map(np.ravel, fit.loadings), np.log(fit.noise_std_by_mode[0])]).fun
    assert best - 0.5 < fit.log_likelihood <= best
    assert fit.aic == pytest.approx(-2 * fit.log_likelihood + 2 * (4 + 3 - 1 + 4))


def test_transform_score_and_sample_are_the_dense_gaussians(fit):
    new, std = np.concatenate([TRUTH.data[:2], with_gaps(TRUTH.data[2:4], 0.4)]), fit.noise_std_by_entry
    for y, core, sd, score in zip(new - fit.mean, *fit.transform(new, return_std=True), fit.score(new)):
        mean, spread = dense_pta.core_posterior(y, fit.loadings, std)
        np.testing.assert_allclose([core.ravel(), sd.ravel() ** 2], [mean, spread.diagonal()], atol=1e-9)
        assert score == pytest.approx(dense_pta.log_density(y, fit.loadings, std), abs=1e-7)
    np.testing.assert_allclose((fit.sample(4000) - fit.sample(4000, noise=False)).std(0), std, rtol=0.05)
    assert np.sqrt(np.mean(std**2)) == pytest.approx(fit.noise_std)


def test_explained_variance_is_the_plain_share(fit):
    y, basis = (TRUTH.data - fit.mean).reshape(50, -1), np.linalg.qr(dense_pta.kronecker(fit.loadings))[0]
    assert fit.explained_variance == pytest.approx(((y @ basis) ** 2).sum() / (y**2).sum())


def test_the_levels_are_saved_and_shown(fit, tmp_path):
    fit.save(tmp_path / "fit.nc")
    loaded = load(tmp_path / "fit.nc", TRUTH.data)
    np.testing.assert_array_equal(loaded.interval(predictive=True), fit.interval(predictive=True))
    stds = fit.noise_std_by_mode[1]
    assert f"from {stds.min():.3g} to {stds.max():.3g} along mode_2" in loaded.summary()
    np.testing.assert_array_equal(loaded.to_xarray()["noise_std_mode_2"], stds)
    np.testing.assert_allclose(
        fit.to_arviz()["posterior"]["noise_std_1"].mean(("chain", "draw")), stds, rtol=0.02
    )


def test_the_estimators_features_keep_distances(fit):
    estimator = PTA().fit(TRUTH.data)
    features = estimator.transform(TRUTH.data)
    assert np.linalg.norm(features) == pytest.approx(np.linalg.norm(fit.reconstruct() - fit.mean))
    np.testing.assert_allclose(estimator.inverse_transform(features), fit.reconstruct())
    assert not PTA(noise="gaussian").fit(TRUTH.data).fit_.noise_modes


def test_blocks_on_disk_give_the_same_answer(fit, tmp_path, monkeypatch):
    monkeypatch.setattr(tuning, "MEMORY_BLOCK", 1000)
    monkeypatch.setattr(tuning, "DISK_BLOCK", 1200)
    with h5py.File(tmp_path / "x.h5", "w") as file:
        stored = fit_pta(file.create_dataset("x", data=TRUTH.data))
        np.testing.assert_allclose(stored.score(), fit.score(), rtol=1e-6)


@pytest.mark.parametrize("noise", ["auto", "levels"])
@pytest.mark.parametrize("kind", ["copy", "nearly constant"])
def test_no_level_collapses(kind, noise):
    truth = simulate_pta(200, (15,), (3,), 10)
    truth.data[:, 2] = truth.data[:, 3] if kind == "copy" else np.arange(200) == 7
    fit = fit_pta(truth.data, noise=noise)
    assert fit.ranks[0] <= 4 and fit.noise_std_by_entry.min() > 0.005 * truth.noise_std
