"""`check_stability`: halves of the data, and other starts."""

import numpy as np
import pytest
from btd_cases import coloured, with_gaps

from btd_ppl import Noise, check_stability, fit_btd, fit_pta, load, simulate_btd

TRUTH = simulate_btd((20, 18, 16), (3, 2), 20, seed=1)


@pytest.fixture(scope="module")
def fit():
    return fit_btd(TRUTH.data)


@pytest.mark.parametrize(
    ("data", "options", "split"),
    [
        (with_gaps(TRUTH.data), {}, "entries"),
        (TRUTH.data.transpose(2, 0, 1), {"vector_mode": 0}, "slices"),
        (coloured(TRUTH, 0.8), {}, "entries"),
        (simulate_btd((14, 12, 10), (2, 1), 20, complex_valued=True).data, {}, "entries"),
    ],
    ids=["gaps", "slices", "remainder", "complex"],
)
def test_true_terms_are_stable(data, options, split):
    check = check_stability(fit_btd(data, **options), splits=1, starts=2, split=split)
    assert check.stable == (True, True)
    assert check.verdict.startswith("Every term is stable")
    one, other = (np.isfinite(half.data) for half in check.fits["halves", 0])
    assert (one ^ other == np.isfinite(data)).all()


def test_the_congruence_is_the_cosine_of_whole_terms(fit):
    check = check_stability(fit, splits=1, starts=0)
    one, other = (
        np.einsum("rij,kr->rijk", half.maps, half.C).reshape(2, -1) for half in check.fits["halves", 0]
    )
    cosines = np.vecdot(one, other) / np.linalg.norm(one, axis=1) / np.linalg.norm(other, axis=1)
    np.testing.assert_allclose(check.table.loc["halves", 0], cosines)
    assert cosines.max() < 0.9999
    assert check.plot().axes
    assert "halves" in repr(check) and "<table" in check._repr_html_()


def test_a_term_of_noise_differs_between_halves():
    check = check_stability(fit_btd(TRUTH.data, ranks=(3, 2, 1)), splits=1, starts=0)
    assert check.stable == (True, True, False)
    assert "between halves of the data: term 2" in check.verdict


def test_starts_show_mixtures_that_the_halves_agree_on():
    rng = np.random.default_rng(0)
    data = rng.standard_normal((6, 6, 3)) @ rng.standard_normal((3, 40)) + 0.01 * rng.standard_normal(
        (6, 6, 40)
    )
    check = check_stability(fit_btd(data, n_terms=3), splits=1)
    assert not all(check.stable)
    assert "between starts" in check.verdict


def test_refusals(fit, tmp_path):
    fit.save(tmp_path / "fit.nc")
    known = Noise(sigma=TRUTH.noise_std)
    for error, cause, result, options in [
        (TypeError, "result of fit_btd", fit_pta(TRUTH.data), {}),
        (ValueError, "no terms", fit_btd(TRUTH.data - TRUTH.signal), {}),
        (ValueError, "with_data", load(tmp_path / "fit.nc"), {}),
        (ValueError, "give them again", fit_btd(TRUTH.data, noise=known), {}),
        (ValueError, "split must be one of", fit, {"split": "rows"}),
        (ValueError, "vector_mode would change", fit, {"vector_mode": 0}),
        (ValueError, "splits must be", fit, {"splits": 0}),
        (ValueError, "cannot separate", fit_btd(TRUTH.data[..., :3]), {"split": "slices"}),
    ]:
        with pytest.raises(error, match=cause):
            check_stability(result, **options)
    assert all(check_stability(fit_btd(TRUTH.data, noise=known), splits=1, starts=1, noise=known).stable)
