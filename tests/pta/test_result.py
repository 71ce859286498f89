"""The result's methods against a dense Gaussian, and its intervals against the truth."""

import dense_pta
import numpy as np
import pandas as pd
import pytest
import xarray as xr

from btd_ppl import fit_pta, load, simulate_pta
from btd_ppl.core import tuning
from btd_ppl.pta.result.uncertainty import fibre_covariance


@pytest.fixture(scope="module")
def data():
    return 7 * simulate_pta(40, (5, 4, 3), (3, 2, 2), 10).data


@pytest.fixture(scope="module")
def fit(data):
    return fit_pta(data[:30])


@pytest.fixture
def new(data):
    """Complete samples, ones with gaps and an empty one, mixed."""
    new = data[30:].copy()
    new[::2] = dense_pta.with_gaps(new[::2], 0.5)
    new[3] = np.nan
    return new


def test_transform_and_score_are_exact(fit, new):
    cores, std = fit.transform(new, return_std=True)
    for y, core, sd, score in zip(new - fit.mean, cores, std, fit.score(new)):
        mean, spread = dense_pta.core_posterior(y, fit.loadings, fit.noise_std)
        np.testing.assert_allclose(core.ravel(), mean, atol=1e-10)
        np.testing.assert_allclose(sd.ravel() ** 2, spread.diagonal(), rtol=1e-9)
        assert score == pytest.approx(dense_pta.log_density(y, fit.loadings, fit.noise_std), abs=1e-9)


def test_large_cores_with_gaps_are_solved_iteratively_or_refused(fit, new, monkeypatch):
    direct = fit.transform(new)
    monkeypatch.setattr(tuning, "LARGEST_DIRECT_CORE", 1)
    with monkeypatch.context() as patch:  # where they do not converge, the direct solution takes over
        patch.setattr(tuning, "NEW_CORE_STEPS", 1)
        np.testing.assert_allclose(fit.transform(new), direct, atol=1e-5)
    monkeypatch.setattr(tuning, "LARGEST_DENSE_CORE", 1)
    np.testing.assert_allclose(fit.transform(new), direct, atol=1e-5)
    with pytest.raises(ValueError, match="refit with max_ranks"):
        fit.score(new)


def test_intervals_add_little_to_the_core_posterior_and_widen_at_gaps(fit, new):
    low, high = fit.interval(0.6826894921, new)
    W = dense_pta.kronecker(fit.loadings)
    for y, half in zip(new - fit.mean, (high - low) / 2):
        known = (W @ dense_pta.core_posterior(y, fit.loadings, fit.noise_std)[1] @ W.T).diagonal()
        assert (half.ravel() ** 2 - known).min() > 0 and (
            half.ravel() ** 2 - known
        ).mean() < fit.noise_std**2 / 5
    np.testing.assert_allclose((low + high) / 2, fit.reconstruct(new))


def test_one_bare_sample_gives_bare_results(fit, new):
    np.testing.assert_allclose(fit.transform(new[0]), fit.transform(new)[0])
    assert fit.score(new[1]) == pytest.approx(fit.score(new)[1])
    assert fit.reconstruct(new[0]).shape == fit.interval(0.9, new[0])[0].shape == fit.shape


def test_inverse_transform_and_sample_follow_the_model(fit):
    core = np.random.default_rng(0).standard_normal(fit.ranks)
    expected = fit.mean.ravel() + dense_pta.kronecker(fit.loadings) @ core.ravel()
    np.testing.assert_allclose(fit.inverse_transform(core).ravel(), expected)
    dense = dense_pta.covariance(fit.loadings, fit.noise_std)
    np.testing.assert_allclose(np.cov(fit.sample(20_000).reshape(-1, 60).T), dense, atol=0.05 * dense.max())
    signal = dense_pta.covariance(fit.loadings, 0).reshape(2 * fit.shape)
    np.testing.assert_allclose(fit.covariance(1), np.einsum("iakibk->ab", signal) / 15)


def test_loadings_are_orthogonal_ordered_and_signed(fit):
    for W, strengths in zip(fit.loadings, fit.column_strengths):
        gram = W.T @ W
        np.testing.assert_allclose(gram, np.diag(gram.diagonal()), atol=1e-12 * gram.max())
        assert (np.diff(strengths) < 0).all() and (W.max(0) > -W.min(0)).all()


@pytest.mark.parametrize(
    ("strategy", "missing", "snr_db"),
    [("auto", 0, 20), ("paper", 0, 5), ("variational", 0, 5), ("auto", 0.3, 10)],
)
def test_intervals_cover_the_truth(strategy, missing, snr_db):
    covered = {"signal": [], "covariance": [], "noise": []}
    for seed in range(40):
        truth = simulate_pta(30, (10, 8), (3, 2), snr_db, seed)
        fit = fit_pta(dense_pta.with_gaps(truth.data, missing, seed), ranks=truth.ranks, strategy=strategy)
        for name, (low, high), true in [
            ("signal", fit.interval(), truth.signal),
            ("covariance", fit.covariance_interval(0, draws=300), fibre_covariance(list(truth.loadings), 0)),
            ("noise", fit.noise_interval(), truth.noise_std),
        ]:
            covered[name].append(np.mean((low <= true) & (true <= high)))
    assert 0.93 < np.mean(covered["signal"]) < 0.97
    assert 0.89 < np.mean(covered["covariance"]) < 0.99
    assert np.mean(covered["noise"]) >= 0.85


def test_labels_name_the_modes_and_align_new_samples(data):
    coords = {"band": [450, 550, 650]}
    labelled = xr.DataArray(data, coords, ("trial", "y", "x", "band"), attrs={"units": "mV"})
    fit = fit_pta(labelled)
    assert "band" in fit.summary() and "mV" in fit.summary()
    np.testing.assert_array_equal(fit.covariance("x"), fit.covariance(1))
    np.testing.assert_allclose(fit.transform(labelled.transpose("band", "x", "trial", "y")), fit.transform())
    with pytest.raises(ValueError, match="coordinates of 'band'"):
        fit.score(labelled.isel(band=[2, 1, 0]))


@pytest.mark.parametrize("options", [{"strategy": "variational"}, {"missing": 0.2}, {"ranks": 0}])
def test_a_loaded_fit_does_all_that_a_fresh_one_does(data, new, options, tmp_path):
    data = dense_pta.with_gaps(data, options.get("missing", 0))
    fit = fit_pta(data, **{name: value for name, value in options.items() if name != "missing"})
    fit.save(tmp_path / "fit.nc")
    loaded = load(tmp_path / "fit.nc")
    assert loaded.summary() == fit.summary()
    np.testing.assert_array_equal(loaded.interval(0.9, new), fit.interval(0.9, new))
    np.testing.assert_array_equal(loaded.with_data(data).transform(), fit.transform())
    with pytest.raises(ValueError, match="with_data"):
        loaded.transform()


def test_new_data_of_the_wrong_kind_is_named(fit, new):
    with pytest.raises(ValueError, match=r"fitted shape \(5, 4, 3\).*got \(10, 3, 4, 5\)"):
        fit.transform(new.transpose(0, 3, 2, 1))
    with pytest.raises(ValueError, match=r"cores must have the shape \(3, 2, 2\)"):
        fit.inverse_transform(np.zeros((4, 12)))
    with pytest.raises(ValueError, match="complex"):
        fit.score(new * 1j)
    new[1, 0, 0, 0] = np.inf
    with pytest.raises(ValueError, match="inf"):
        fit.score(new)


@pytest.mark.parametrize(
    "coords",
    [
        [1, np.nan, 3],
        pd.date_range("2024", periods=3, tz="UTC"),
        pd.period_range("2024", periods=3, freq="M"),
    ],
)
def test_a_loaded_fit_knows_its_own_coordinates(data, coords, tmp_path):
    labelled = xr.DataArray(data, {"when": coords}, ("trial", "y", "x", "when"))
    fit = fit_pta(labelled)
    fit.save(tmp_path / "fit.nc")
    loaded = load(tmp_path / "fit.nc", labelled)
    np.testing.assert_array_equal(loaded.transform(), fit.transform())
    with pytest.raises(ValueError, match="coordinates of 'when'"):
        loaded.transform(labelled.isel(when=[2, 1, 0]))


def test_intervals_name_their_bounds_as_those_of_btd_do(fit):
    for bounds in (fit.interval(), fit.covariance_interval(0, draws=50)):
        assert (bounds.low < bounds.high).all()
