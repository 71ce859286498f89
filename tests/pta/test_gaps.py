"""Fits to samples with missing entries."""

import dense_pta
import numpy as np
import pytest
from dense_pta import with_gaps
from scipy.optimize import minimize

from btd_ppl import fit_pta, simulate_pta
from btd_ppl.core import tuning


@pytest.mark.parametrize(("missing", "snr_db"), [(0.5, 5), (0.8, 15), (0.3, 40), (0.3, np.inf)])
def test_finds_the_ranks_and_fills_the_gaps(missing, snr_db):
    truth = simulate_pta(30, (12, 10, 8), (4, 3, 2), snr_db)
    data = with_gaps(truth.data, missing)
    fit = fit_pta(data)
    hidden = np.isnan(data) & (fit.counts > 0)
    assert fit.ranks == truth.ranks and fit.converged
    assert (fit.reconstruct() - truth.signal)[hidden].std() < 0.8 * max(truth.noise_std, 1e-4)
    low, high = fit.interval(predictive=True)
    assert (
        0.93 < ((low < truth.data) & (truth.data < high))[hidden].mean() <= (0.97 if snr_db < np.inf else 1)
    )


@pytest.mark.parametrize(
    ("n", "shape", "ranks", "snr_db"), [(1, (40, 30), (3, 3), 30), (200, (12,), (4,), np.inf)]
)
@pytest.mark.parametrize("seed", range(3))
def test_models_that_could_interpolate_the_data_are_not_chosen(n, shape, ranks, snr_db, seed):
    truth = simulate_pta(n, shape, ranks, snr_db, seed)
    assert fit_pta(with_gaps(truth.data - truth.mean, 0.3), center=False).ranks == ranks


def test_whole_fibres_slices_and_samples_may_be_missing():
    truth = simulate_pta(40, (12, 10, 8), (4, 3, 2), 15)
    data = truth.data.copy()
    data[np.random.default_rng(0).random((40, 12, 10)) < 0.2] = np.nan
    data[:10, :6] = data[10:20, :, :, 5:] = data[25] = np.nan
    fit = fit_pta(data)
    assert fit.ranks == truth.ranks and fit.noise_std == pytest.approx(truth.noise_std, rel=0.02)
    low, high = fit.interval()
    assert ((low < truth.signal) & (truth.signal < high)).mean() > 0.92


def test_a_row_that_no_sample_has_is_reported_and_ignored():
    truth = simulate_pta(30, (10, 8), (3, 2), 20)
    data = truth.data.copy()
    data[:, 4] = np.nan
    fit = fit_pta(data)
    assert fit.ranks == truth.ranks and "8 entries are missing from every sample" in fit.summary()
    np.testing.assert_allclose(fit.score(truth.data), fit.score(data))
    low, high = fit.interval()
    assert ((low < truth.signal) & (truth.signal < high))[:, 4].mean() > 0.85


def test_the_variational_strategy_names_what_it_cannot_take(monkeypatch):
    monkeypatch.setattr(tuning, "EXACT_LIKELIHOOD_WORK", 100)
    with pytest.raises(ValueError, match=r"strategy='variational'.*max_ranks.*strategy='auto'"):
        fit_pta(with_gaps(simulate_pta(20, (8, 7), (2, 2), 20).data, 0.2), strategy="variational")


def test_one_gap_barely_moves_the_fit():
    data = simulate_pta().data
    complete = fit_pta(data)
    data[0, 0, 0, 0] = np.nan
    fit = fit_pta(data)
    assert fit.log_likelihood == pytest.approx(complete.log_likelihood, abs=6)
    assert fit.noise_std == pytest.approx(complete.noise_std, rel=1e-4)
    np.testing.assert_allclose(fit.loadings[0], complete.loadings[0], atol=0.02)


def test_likelihood_is_exact_and_close_to_its_maximum():
    truth = simulate_pta(25, (5, 4), (2, 1), 10)
    data = with_gaps(truth.data - truth.mean, 0.25)
    fit = fit_pta(data, center=False, ranks=(2, 1))

    def loss(x):
        dense = dense_pta.covariance([x[:10].reshape(5, 2), x[10:14, None]], np.exp(x[14]))
        seen = ~np.isnan(data.reshape(25, -1))
        each = np.where(seen[:, None] & seen[..., None], dense, np.eye(20))
        y = np.nan_to_num(data).reshape(25, 20, 1)
        return (
            np.linalg.slogdet(each)[1].sum()
            + (y * np.linalg.solve(each, y)).sum()
            + seen.sum() * np.log(2 * np.pi)
        ) / 2

    start = np.concatenate([*map(np.ravel, fit.loadings), [np.log(fit.noise_std)]])
    best = -minimize(loss, start).fun
    assert best - 0.3 < fit.log_likelihood <= best + 1e-6


def test_what_lies_under_a_mask_does_not_matter():
    data = with_gaps(simulate_pta(20, (8, 7), (2, 2), 20).data, 0.2)
    expected = fit_pta(data)
    for filler in (0, 1e6):
        masked = np.ma.array(np.nan_to_num(data, nan=filler), mask=np.isnan(data))
        for given in (masked, list(masked)):
            fit = fit_pta(given)
            np.testing.assert_array_equal(fit.loadings[0], expected.loadings[0])
            np.testing.assert_array_equal(fit.score(given), expected.score())
