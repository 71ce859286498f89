"""Under default settings, each kind of noise is recognised, and the terms and their error bars are right."""

import numpy as np
import pytest
import synthetic as make
import xarray as xr
from btd_cases import LAWS, rates, with_gaps, with_spikes, with_uneven_noise
from scipy import stats

from btd_ppl import Noise, check_held_out, fit_btd, load, simulate_btd

SHAPE, RANKS = (20, 18, 14), (2, 1)


def coverage(truth, bounds, where=True):
    inside = (bounds.low <= truth) & (truth <= bounds.high)
    return inside[np.broadcast_to(where, inside.shape)].mean()


@pytest.mark.parametrize("name", make.MEASUREMENTS)
def test_the_noise_is_recognised_and_the_terms_are_found(name):
    simulate, noise, options = make.MEASUREMENTS[name]
    truth = simulate(np.random.default_rng(0), SHAPE, RANKS)
    fit = fit_btd(truth.data, **options(truth))
    assert {*noise.split("+")} <= {*fit.noise.split("+")}
    assert sorted(fit.ranks) == sorted(truth.ranks)
    assert 0.9 < coverage(truth.signal, fit.interval(), np.isfinite(truth.signal)) < 0.995


@pytest.mark.parametrize("offset", [1, 7.5])
def test_counts_on_a_pedestal_do_not_collapse_the_noise(offset):
    rate = rates(SHAPE, (1,), 1)
    fit = fit_btd(np.random.default_rng(0).poisson(rate) + offset)
    assert fit.noise_std == pytest.approx(1, rel=0.2)
    assert coverage(rate + offset, fit.interval()) > 0.85


def test_swapping_the_two_values_swaps_the_probabilities():
    chance = rates(SHAPE, (1,), 0.1).clip(max=1)
    rare = np.random.default_rng(0).random(SHAPE) < chance
    fit, swapped = fit_btd(rare), fit_btd(~rare)
    np.testing.assert_allclose(swapped.reconstruct(), 1 - fit.reconstruct(), atol=0.01)
    assert coverage(1 - chance, swapped.interval()) > 0.85
    assert 0 <= swapped.interval().low.min() <= swapped.interval().high.max() <= 1
    assert set(np.unique(swapped.interval(predictive=True))) == {0, 1}


def test_the_predictive_bounds_of_well_known_rates_are_poissons_quantiles():
    fit = fit_btd(np.random.default_rng(0).poisson(rates((30, 30, 30), (1,), 4)))
    for bound, share in zip(fit.interval(0.9, predictive=True), (0.05, 0.95)):
        assert np.abs(bound - stats.poisson.ppf(share, fit.reconstruct() + 1e-9)).mean() < 0.1
        assert (bound == bound.round()).all() and bound.min() >= 0


def test_predictive_bounds_keep_to_the_limits():
    values, options = LAWS["limits, gaps"]
    fit, limits = fit_btd(values, **options), options["noise"].limits
    bounds = fit.interval(predictive=True)
    np.testing.assert_allclose([bounds.low.min(), bounds.high.max()], limits, rtol=1e-6)
    assert fit.reconstruct().max() > 2 * limits[1]
    assert 0.93 < check_held_out(values, **options).coverage < 1


def test_the_variance_that_follows_the_signal_is_recovered():
    rate, rng = rates((30, 30, 20), (1,), 100), np.random.default_rng(0)
    sd = np.sqrt(25 + 2 * rate + (0.05 * rate) ** 2)
    fit = fit_btd(rate + sd * rng.standard_normal(rate.shape))
    np.testing.assert_allclose(fit.scale * np.sqrt(fit.posterior.noise_variance), sd, rtol=0.15)


def test_sigma_is_taken_as_given_by_name_and_in_any_axis_order():
    truth, rng = simulate_btd(SHAPE, RANKS, 15), np.random.default_rng(0)
    sigma = truth.noise_std * rng.uniform(0.2, 5, SHAPE[1])
    data = truth.signal + sigma[:, None] * rng.standard_normal(SHAPE)
    fit = fit_btd(data, noise=Noise(sigma=sigma[:, None]))
    np.testing.assert_allclose(fit.noise_std_by_axis[1], sigma)
    labelled = xr.DataArray(data, dims=("i", "j", "k")).transpose("k", "j", "i")
    moved = fit_btd(labelled, vector_mode="k", noise=Noise(sigma=xr.DataArray(sigma, dims="j")))
    np.testing.assert_allclose(moved.reconstruct().T, fit.reconstruct(), atol=0.02 * truth.noise_std)


def test_sigma_may_be_missing_where_the_data_is():
    truth = simulate_btd(SHAPE, RANKS, 15)
    data = np.pad(with_gaps(truth.data), 2, constant_values=np.nan)
    fit = fit_btd(
        data, noise=Noise(sigma=truth.noise_std + 0 * data, limits=(None, np.nanmax(data) + 0 * data))
    )
    assert sorted(fit.ranks) == sorted(RANKS)
    assert fit.noise_interval() == pytest.approx((truth.noise_std,) * 2)


def test_an_object_in_a_quiet_frame_is_fitted_as_well_as_in_a_noisy_one():
    truth = make.in_quiet_frame(np.random.default_rng(0))
    inside = truth.signal != 0
    noisy = truth.signal + truth.noise_std * np.random.default_rng(1).standard_normal(inside.shape)
    errors = [np.linalg.norm((fit_btd(x).reconstruct() - truth.signal)[inside]) for x in (truth.data, noisy)]
    assert errors[0] < 1.25 * errors[1]


@pytest.mark.parametrize("outliers", [0, 0.02])
@pytest.mark.parametrize("kind", ["star", "particles"])
def test_what_is_local_but_predictable_is_a_term(kind, outliers):
    truth, where = make.with_local_term(np.random.default_rng(0), kind, outliers)
    fit = fit_btd(truth.data)
    assert fit.n_terms == len(truth.ranks)
    assert np.median(abs(fit.reconstruct() - truth.signal)[where]) < 2 * truth.noise_std


def test_a_noisy_pixel_is_no_term():
    truth = make.added(simulate_btd(SHAPE, RANKS, 20), np.s_[3, 4], 5, np.random.default_rng(0))
    fit = fit_btd(truth.data)
    assert sorted(fit.ranks) == sorted(RANKS)
    assert abs(fit.reconstruct() - truth.signal).max() < 0.3 * truth.signal.std()


def test_the_share_explained_counts_outliers_too():
    data = with_spikes(simulate_btd(SHAPE, RANKS, 20), 0.01)
    fit = fit_btd(data)
    assert fit.noise == "student"
    assert fit.explained_variance == pytest.approx(
        1 - np.sum((data - fit.reconstruct()) ** 2) / np.sum(data**2)
    )


@pytest.mark.parametrize("case", LAWS)
def test_the_fitted_slices_are_scored_as_they_were_fitted(case):
    values, options = LAWS[case]
    fit = fit_btd(values, **options)
    new = fit.transform(values)
    assert np.abs((new.C - fit.C) / new.std).max() < 1
    limits = getattr(options["noise"], "limits", None)
    fitted = fit.reconstruct().clip(*limits) if limits else fit.reconstruct()
    assert fit.explained_variance == pytest.approx(
        1 - np.nansum(abs(values - fitted) ** 2) / np.nansum(abs(1.0 * values) ** 2), abs=1e-4
    )


@pytest.mark.parametrize(
    ("data", "options"),
    [
        (with_spikes(simulate_btd(SHAPE, RANKS, 20)), {"max_iter": 25, "noise": "student"}),
        (with_uneven_noise(simulate_btd(SHAPE, RANKS, 20)), {}),
        (with_gaps(make.overlapping_peaks(np.random.default_rng(0), SHAPE).data), {"nonnegative": True}),
        (np.pad(with_spikes(simulate_btd(SHAPE, RANKS, 20)), 2), {"max_iter": 25, "noise": "student"}),
        *(LAWS[case] for case in ("logit, gaps", "limits, gaps", "signal", "sigma, gaps")),
    ],
)
def test_going_on_from_a_fit_never_ends_lower(data, options, tmp_path):
    fit_btd(data, **options).save(tmp_path / "fit.nc")
    fit = load(tmp_path / "fit.nc")
    again = fit_btd(data, init=fit, **options | {"max_iter": None})
    assert (again.scale, again.noise) == (fit.scale, fit.noise)
    assert again.elbo >= fit.elbo
    assert again.converged or fit.converged


def test_other_options_override_the_fit_that_is_given():
    data = with_spikes(simulate_btd(SHAPE, RANKS, 20))
    fit = fit_btd(data)
    assert fit_btd(data, init=fit, noise="gaussian", max_terms=3).noise == "gaussian"
    assert fit_btd(data, init=fit, ranks=(1, 1)).ranks == (1, 1)
    clean = simulate_btd(SHAPE, RANKS, 20).data
    assert fit_btd(clean, init=fit_btd(clean, noise=Noise(limits=(-1, 1)))).noise == "gaussian"


@pytest.mark.parametrize("noise", ["auto", "poisson"])
def test_a_few_counts_give_their_rate(noise):
    rate = rates((15, 12, 10), (1,), 0.1)
    fit = fit_btd(np.random.default_rng(1).poisson(rate), noise=noise)
    assert (fit.noise, fit.ranks) == ("poisson", (1,))
    assert fit.reconstruct().mean() == pytest.approx(0.1, rel=0.3)


def test_counts_beside_empty_rows_are_counts():
    counts = np.random.default_rng(0).poisson(rates((15, 12, 10), RANKS, 3))
    assert fit_btd(np.pad(counts, 3)).noise in ("poisson", "negative_binomial")


def test_vast_numbers_are_no_counts():
    data = LAWS["signal"][0]
    np.testing.assert_allclose(
        fit_btd(1e18 * data).reconstruct() / 1e18, fit_btd(data).reconstruct(), rtol=1e-3
    )


@pytest.mark.parametrize("lowest", [0, 1])
def test_ratings_keep_to_their_scale(lowest):
    fit = fit_btd(make.ratings(np.random.default_rng(0), SHAPE, RANKS).data + lowest + 2)
    assert [fit.reconstruct().min(), fit.reconstruct().max()] == pytest.approx([lowest, lowest + 4])
    assert coverage(fit.data, fit.interval(predictive=True)) > 0.95


@pytest.mark.parametrize("level", [1e3, 1e6])
def test_a_row_that_is_known_to_be_all_noise_costs_no_term(level):
    truth, sigma = simulate_btd(SHAPE, RANKS, 20), np.ones((SHAPE[0], 1, 1))
    sigma[0] = level
    fit = fit_btd(
        truth.signal + sigma * (truth.data - truth.signal), noise=Noise(sigma=truth.noise_std * sigma)
    )
    assert sorted(fit.ranks) == sorted(RANKS)


def test_what_a_law_cannot_give_and_labels_that_differ_are_refused():
    counts = LAWS["poisson, gaps"][0]
    with pytest.raises(ValueError, match="impossible under the fit's 'poisson'"):
        fit_btd(counts).transform(counts + 0.5)
    data = xr.DataArray(counts, {"i": np.arange(len(counts))}, ("i", "j", "k"))
    with pytest.raises(ValueError, match="sigma"):
        fit_btd(data, noise=Noise(sigma=1.0 + data["i"][::-1]))
