"""Whatever the pattern of gaps, the answer is that of the entries that were seen."""

import numpy as np
import pytest
from btd_cases import with_gaps

from btd_ppl import fit_btd, simulate_btd

TRUTH = simulate_btd((14, 12, 8), (4, 3, 2), 20)
PADDING = ((3, 60), (0, 50), (2, 6))


@pytest.mark.parametrize("options", [{}, {"strategy": "paper", "max_terms": 4, "max_rank": 5}])
def test_padding_changes_no_figure(options):
    fit, padded = (
        fit_btd(x, **options) for x in (TRUTH.data, np.pad(TRUTH.data, PADDING, constant_values=np.nan))
    )
    inside = np.s_[3:17, :12, 2:10]
    assert padded.ranks == fit.ranks
    np.testing.assert_allclose(padded.noise_interval(), fit.noise_interval(), rtol=0.02)
    assert padded.noise_floor == pytest.approx(fit.noise_floor, rel=0.02)
    np.testing.assert_allclose(padded.std()[inside], fit.std(), rtol=0.1)


@pytest.mark.parametrize("strategy", ["auto", "paper"])
def test_the_cap_on_sweeps_holds_with_padding(strategy):
    fit = fit_btd(np.pad(TRUTH.data, PADDING, constant_values=np.nan), max_iter=1, strategy=strategy)
    assert len(fit.elbo_trace) <= 2 and fit.stop_reason == "max_iter"


def frame(data, fill):
    i, j = np.ogrid[: data.shape[0], : data.shape[1]]
    return np.where((np.hypot(i - 11, j - 9) < 8)[..., None], data, fill)


def ragged(data, fill):
    lengths = np.random.default_rng(0).integers(8, data.shape[1] + 1, data.shape[2])
    return np.where(np.arange(data.shape[1])[:, None] < lengths, data, fill)


@pytest.mark.parametrize("cut", [frame, ragged])
def test_zeros_are_left_out_as_gaps_are_and_stay_zero(cut):
    truth = simulate_btd((24, 20, 16), (3, 2), 20)
    gappy, padded = (fit_btd(cut(truth.data, fill)) for fill in (np.nan, 0))
    assert sorted(gappy.ranks) == sorted(padded.ranks) == [2, 3]
    np.testing.assert_allclose(padded.reconstruct(), cut(gappy.reconstruct(), 0), atol=1e-9)


@pytest.mark.parametrize("values", ["counts", "binary", "sparse"])
def test_zeros_are_data_where_they_are_common_outside_whole_fibres(values):
    rng = np.random.default_rng(0)
    factors = rng.uniform(1, 2, (3, 16, 2)) * (rng.random((3, 16, 2)) < 0.5)
    signal = np.einsum("ir,jr,kr->ijk", *factors)
    data = {"counts": rng.poisson(signal / 4), "binary": signal > 0, "sparse": signal}[values]
    assert not data.any(2).all()
    assert fit_btd(data).slice_counts.sum() == data.size


@pytest.mark.parametrize("share", [0.96, 0.99])
def test_what_the_data_cannot_tell_has_wide_bounds(share):
    truth = simulate_btd((24, 22, 20), (4, 3, 2), 20)
    low, high = fit_btd(with_gaps(truth.data, share), noise="gaussian").interval()
    assert np.mean((low <= truth.signal) & (truth.signal <= high)) > 0.85


def test_a_band_that_is_missing_everywhere_has_the_spread_of_the_others():
    truth = simulate_btd((14, 12, 30), (3, 2), 20)
    truth.data[..., 3] = np.nan
    assert np.mean(fit_btd(truth.data).std()[..., 3] ** 2) == pytest.approx(truth.signal.var(), rel=0.2)


def test_a_row_that_was_never_seen_is_not_zero_under_nonnegativity():
    rng = np.random.default_rng(0)
    signal = np.einsum("i,j,k->ijk", rng.random(60), *rng.random((2, 16)))
    data = rng.normal(signal, 0.01)
    data[-20:] = np.nan
    low, high = (bound[-20:] for bound in fit_btd(data, nonnegative=True).interval())
    assert np.mean((low <= signal[-20:]) & (signal[-20:] <= high)) > 0.9
