import numpy as np
import pytest

from btd_ppl import fit_btd, simulate_btd, simulate_scene
from btd_ppl.separation.detail import Denoised, detailed_weights


def errors_before_and_after(data, signal, **options):
    fit = fit_btd(data, noise="gaussian", **options)
    weights, _ = detailed_weights(data, fit)
    return np.std(fit.reconstruct() - signal), np.std(weights @ fit.C.T - signal)


@pytest.mark.parametrize("missing", [0, 0.4])
def test_maps_of_too_low_a_rank_get_their_detail_back(missing):
    signal, data = (simulate_scene((24, 24, 40), 3, snr).data for snr in (np.inf, 40))
    data[np.random.default_rng(0).random(data.shape) < missing] = np.nan
    before, after = errors_before_and_after(data, signal, ranks=(4, 4, 4))
    assert after < before / 3


def test_noise_is_not_given_back():
    truth = simulate_btd((24, 24, 20), (3, 2), 5)
    before, after = errors_before_and_after(truth.data, truth.signal)
    assert after < 1.02 * before


def test_a_fit_that_stops_short_is_not_taken_to_have_left_only_noise():
    truth = simulate_btd((16, 16, 20), (1, 1, 1), 30)
    short, whole = (
        Denoised.of(truth.data, fit_btd(truth.data, noise="gaussian", max_terms=n)) for n in (2, 3)
    )
    assert short.leftover > 10 * truth.noise_std
    assert whole.leftover < 0.5 * truth.noise_std
