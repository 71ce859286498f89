"""Default fits find the simulated structure, and options do what they say."""

from dataclasses import replace

import numpy as np
import pytest
from btd_cases import slice_levels, sparse_nonnegative, with_gaps, with_spikes, with_uneven_noise

from btd_ppl import BTDPriors, fit_btd, match_terms, simulate_btd
from btd_ppl.btd.noise.request import Noise
from btd_ppl.core import tuning

TRUTH = simulate_btd((24, 22, 20), (4, 3, 2), 15, seed=0)


def rough_scene(shape=(24, 24, 16)):
    """Singular values that decay slowly, with no noise: not low rank at any level."""
    field = np.random.default_rng(0).standard_normal(shape)
    return field.cumsum(0).cumsum(1).cumsum(2)


@pytest.mark.parametrize(
    ("shape", "ranks", "snr_db"),
    [
        ((30, 30, 30), (8, 6, 4, 5, 3), 5),
        ((30, 30, 30), (8, 6, 4, 5, 3), np.inf),
        ((18, 18, 10), (8, 6, 4), 15),
        ((20, 20, 20), (6, 6, 5, 5, 4, 4), 15),
        ((20, 20, 20), (1,) * 6, 10),
        ((100, 12, 40), (5, 3, 2, 1), 10),
        ((60, 60, 40), (4, 3, 2, 1) * 4, 15),
        ((80, 80, 20), (25, 12, 3), 15),
        ((40, 40, 4), (6, 5, 4, 3), 25),
        ((40, 40, 3), (4, 3, 3, 2, 2), 30),
        ((20, 20, 400), (3, 2, 2), 0),
        ((8, 8, 600), (2, 1), 5),
        ((500, 450, 3), (20, 5), 0),
        ((20, 20, 300), (1,) * 18, 10),
    ],
)
def test_the_structure_is_found(shape, ranks, snr_db):
    for seed in range(2, 5):
        truth = simulate_btd(shape, ranks, snr_db, seed=seed)
        fit = fit_btd(truth.data)
        assert match_terms(truth, fit).exact
        assert (fit.noise, fit.stop_reason) == ("gaussian", "converged")
        assert fit.noise_std == pytest.approx(truth.noise_std, rel=0.05, abs=1e-3)


def test_pure_noise_has_no_terms():
    rng = np.random.default_rng(0)
    assert {fit_btd(rng.standard_normal((20, 18, 16))).ranks for _ in range(20)} == {()}


def test_the_fields_agree_with_each_other_and_the_data():
    fit = fit_btd(TRUTH.data)
    np.testing.assert_allclose([A @ B.T for A, B in zip(fit.A, fit.B)], fit.maps, atol=1e-10)
    np.testing.assert_allclose(np.einsum("rij,kr->ijk", fit.maps, fit.C), fit.reconstruct(), atol=1e-10)
    np.testing.assert_allclose(np.linalg.norm(fit.C, axis=0), 1)
    assert (fit.C.max(0) > -fit.C.min(0)).all()
    assert (np.diff(np.linalg.norm(fit.maps, axis=(1, 2))) < 0).all()
    for strengths, matrix, rank in zip(fit.column_strengths, fit.maps, fit.ranks):
        np.testing.assert_allclose(strengths, np.linalg.svd(matrix)[1][:rank])
        assert strengths[-1] > fit.noise_floor
    assert np.diff(fit.elbo_trace).min() >= 0
    assert all(text in fit.summary() for text in ("24 x 22 x 20", "3 terms", "gaussian", "converged"))
    assert str(fit.ranks) in repr(fit)


@pytest.mark.parametrize("options", [{}, {"noise": "slices"}, {"noise": "student"}, {"nonnegative": True}])
@pytest.mark.parametrize("share", [0, 0.2])
def test_explained_variance_is_that_of_the_reconstruction(share, options):
    data = with_gaps(sparse_nonnegative().data, share)
    fit = fit_btd(data, **options)
    misfit = np.nansum((data - fit.reconstruct()) ** 2)
    assert fit.explained_variance == pytest.approx(1 - misfit / np.nansum(data**2))


def test_the_papers_strategy_reaches_the_same_optimum():
    truth = simulate_btd((16, 14, 12), (3, 2), 5, seed=1)
    paper, auto = fit_btd(truth.data, strategy="paper", max_terms=4, max_rank=5), fit_btd(truth.data)
    assert match_terms(truth, paper).exact
    assert np.diff(paper.elbo_trace).min() > -1e-6
    assert match_terms(auto, paper).nmse < 1e-3


def test_the_best_of_five_starts_mends_a_split_term():
    truth = simulate_btd(seed=0)
    one, five = (fit_btd(truth.data, strategy="paper", starts=starts) for starts in (1, 5))
    assert five.elbo > one.elbo
    assert (one.n_terms == 5, five.n_terms) == (False, 5)
    with pytest.raises(ValueError, match='starts needs strategy="paper"'):
        fit_btd(truth.data, starts=5)


@pytest.mark.parametrize("strategy", ["auto", "paper"])
@pytest.mark.parametrize("ranks", [(4, 3, 2), (2, 2), (5, 5, 5, 1), (1,) * 9])
def test_fixed_ranks_are_kept(ranks, strategy):
    fit = fit_btd(TRUTH.data, ranks=ranks, strategy=strategy)
    assert sorted(fit.ranks) == sorted(ranks)
    assert fit.explained_variance > (0.5 if ranks == (2, 2) else 0.9)


def test_a_fixed_number_of_terms_finds_their_ranks_and_says_which_is_spare():
    assert match_terms(TRUTH, fit_btd(TRUTH.data, n_terms=3)).exact
    spare = fit_btd(TRUTH.data, n_terms=4)
    assert sorted(spare.ranks) == [1, 2, 3, 4]
    assert "switched off" in spare.summary().splitlines()[-1]


def test_caps_hold():
    fit = fit_btd(TRUTH.data, max_terms=2, max_rank=3)
    assert (fit.n_terms, max(fit.ranks)) == (2, 3)


def test_a_warm_start_finishes_in_a_few_sweeps():
    warm = fit_btd(1000 * TRUTH.data, init=fit_btd(TRUTH.data), max_iter=12)
    assert warm.converged
    assert match_terms(replace(TRUTH, maps=1000 * TRUTH.maps), warm).nmse < 0.02


def test_a_warm_start_may_have_other_slices():
    assert match_terms(TRUTH, fit_btd(TRUTH.data, init=fit_btd(TRUTH.data[:, :, :12]), max_iter=15)).exact


def test_informative_priors_move_the_answer():
    sure_of_loud_noise = BTDPriors(kappa=1e6, theta=1e5)
    fit = fit_btd(TRUTH.data, priors=sure_of_loud_noise)
    assert fit.noise_std / fit.scale == pytest.approx(0.1**0.5, rel=0.02)


def test_stop_reasons_are_true(monkeypatch):
    assert fit_btd(rough_scene(), max_iter=3).stop_reason == "max_iter"
    monkeypatch.setattr(tuning, "BASE_WORK", 2e9)
    first, second = (fit_btd(rough_scene(), noise=Noise(remainder=False)) for _ in range(2))
    assert (first.stop_reason, first.converged) == ("work_limit", False)
    np.testing.assert_array_equal(first.maps, second.maps)
    assert first.explained_variance > 0.999
    monkeypatch.setattr(tuning, "MOST_COLUMNS", 20)
    assert fit_btd(rough_scene(), noise=Noise(remainder=False)).stop_reason == "size_limit"


def test_progress_shows_on_request_only(capsys):
    fit_btd(TRUTH.data)
    assert capsys.readouterr().err == ""
    fit_btd(TRUTH.data, progress=True)
    assert "terms" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("data", "noise"),
    [
        (with_gaps(TRUTH.data, 0.7), "gaussian"),
        (with_uneven_noise(TRUTH), "slices"),
        (with_gaps(with_uneven_noise(TRUTH)), "slices"),
        (with_spikes(TRUTH), "student"),
        (with_gaps(with_spikes(TRUTH), seed=1), "student"),
        (with_spikes(replace(TRUTH, data=with_uneven_noise(TRUTH))), "slices+student"),
    ],
)
def test_the_noise_model_is_chosen_and_the_structure_survives(data, noise):
    fit = fit_btd(data)
    match = match_terms(TRUTH, fit)
    assert (fit.noise, match.exact) == (noise, True)
    assert match.nmse < 0.05
    assert fit.noise_evidence[fit.noise_models.index(noise)] == 0 == fit.noise_evidence.max()


def test_slice_levels_and_outlier_weights_are_reported():
    np.testing.assert_allclose(
        fit_btd(with_uneven_noise(TRUTH)).slice_noise_std, slice_levels(TRUTH), rtol=0.15
    )
    data = with_spikes(TRUTH)
    fit = fit_btd(data.transpose(2, 0, 1), vector_mode=0)
    damage = np.abs(data - TRUTH.data).transpose(2, 0, 1) / TRUTH.noise_std
    assert fit.weights[damage > 8].max() < 0.2 < 0.9 < np.median(fit.weights[damage == 0])


def test_outliers_are_found_when_few_slices_let_the_maps_absorb_them():
    for seed in range(3):
        truth = simulate_btd((60, 40, 5), (1, 1, 1), 30, seed=seed)
        spikes = 30 * truth.data.std() * (np.random.default_rng(seed).random(truth.data.shape) < 0.01)
        assert match_terms(truth, fit_btd(truth.data + spikes)).exact


def test_a_noisy_row_of_the_maps_is_named():
    data = TRUTH.data.copy()
    data[:, 3] += 10 * TRUTH.noise_std * np.random.default_rng(1).standard_normal((24, 20))
    assert "index 3 of mode_1" in fit_btd(data, noise="gaussian").summary()


def test_one_noisy_channel_is_not_a_term():
    data = TRUTH.data.copy()
    data[:, :, 4] += 30 * TRUTH.noise_std * np.random.default_rng(1).standard_normal(data.shape[:2])
    fit = fit_btd(data)
    assert match_terms(TRUTH, fit).exact
    assert fit.slice_noise_std.argmax() == 4


def test_clean_data_stays_gaussian():
    assert {fit_btd(simulate_btd((16, 14, 12), (3, 2), 10, seed=seed).data).noise for seed in range(40)} == {
        "gaussian"
    }


def test_complex_terms_are_found():
    truth = simulate_btd((20, 18, 12), (4, 2, 1), 5, complex_valued=True)
    for data in (truth.data, with_gaps(truth.data), truth.data.astype(np.complex64)):
        fit = fit_btd(data)
        assert match_terms(truth, fit).exact
        assert fit.noise_std == pytest.approx(truth.noise_std, rel=0.03)


@pytest.mark.parametrize("share", [0, 0.3])
def test_nonnegativity_lowers_the_error_on_sparse_terms(share):
    for seed in range(3):
        truth = sparse_nonnegative((24, 24, 16), seed=seed)
        data = with_gaps(truth.data, share)
        assert np.nanmin(data) < 0
        free, constrained = fit_btd(data), fit_btd(data, nonnegative=True)
        assert constrained.n_terms == 3
        assert min(M.min() for M in (*constrained.A, *constrained.B, constrained.C)) >= 0
        assert match_terms(truth, constrained).nmse < match_terms(truth, free).nmse
        errors = [np.linalg.norm(fit.reconstruct() - truth.signal) for fit in (constrained, free)]
        assert errors[0] < errors[1]


def test_nonnegative_vectors_leave_the_maps_free():
    signal = np.einsum("rij,kr->ijk", TRUTH.maps, np.abs(TRUTH.C))
    fit = fit_btd(signal + TRUTH.data - TRUTH.signal, nonnegative="C")
    assert fit.maps.min() < 0 <= fit.C.min()
    assert match_terms(replace(TRUTH, C=np.abs(TRUTH.C)), fit).nmse < 0.05
