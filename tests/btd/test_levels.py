"""Noise levels along the rows and columns of the maps."""

import numpy as np
import pytest
from btd_cases import with_gaps, with_uneven_pixels

from btd_ppl import fit_btd, match_terms, simulate_btd

TRUTH = simulate_btd((30, 26, 24), (5, 3, 2), 10, seed=5)
DATA, LEVELS = with_uneven_pixels(TRUTH, 10)


@pytest.mark.parametrize("vector_mode", range(3))
def test_the_levels_and_the_terms_are_found_in_the_users_axis_order(vector_mode):
    data, levels = (np.moveaxis(x, 2, vector_mode) for x in (with_gaps(DATA), LEVELS + 0 * DATA))
    fit = fit_btd(data, noise="columns+rows", vector_mode=vector_mode)
    assert fit.noise == "rows+columns" and sorted(fit.ranks) == [2, 3, 5]
    for axis, found in enumerate(fit.noise_std_by_axis):
        np.testing.assert_allclose(found, np.sqrt(np.mean(levels**2, tuple({0, 1, 2} - {axis}))), rtol=0.15)


def test_intervals_hold_in_quiet_and_noisy_rows_alike():
    fit = fit_btd(DATA, noise="rows+columns")
    fresh = TRUTH.signal + LEVELS * np.random.default_rng(1).standard_normal(DATA.shape)
    for truth, (low, high) in ((TRUTH.signal, fit.interval()), (fresh, fit.interval(predictive=True))):
        held = ((low < truth) & (truth < high)).reshape(2, -1).mean(1)
        np.testing.assert_allclose(held, 0.95, atol=0.03)


def test_a_noisy_row_in_a_padded_array_is_no_term():
    data = TRUTH.data.copy()
    data[4] += 30 * (data - TRUTH.signal)[4]
    assert match_terms(TRUTH, fit_btd(data, noise="rows")).exact
    fit = fit_btd(np.pad(data, 3, constant_values=np.nan), noise="rows")
    assert sorted(fit.ranks) == [2, 3, 5] and fit.noise_std_by_axis[0].argmax() == 7


def test_new_slices_are_judged_by_the_fitted_levels():
    fit = fit_btd(DATA[:, :, :20], noise="rows+columns")
    new = DATA[:, :, 20:].copy()
    new[:10, :, 3] += 4 * (DATA - TRUTH.signal)[:10, :, 3]  # in the quiet rows, so it adds little in all
    result = fit.transform(new)
    assert result.flagged.tolist() == [False, False, False, True]
    np.testing.assert_allclose(result.score[:3], 1, atol=0.1)
    np.testing.assert_allclose(fit.transform(DATA[:, :, :20]).C, fit.C, atol=1e-3)
