"""Terms beside a remainder: their structure, their error bars, and what the two predict together."""

import jax
import numpy as np
import pytest
from btd_cases import coloured, rates, with_gaps, with_spikes
from numpyro.infer.util import log_density
from scipy.ndimage import gaussian_filter
from synthetic import smooth_scene

from btd_ppl import Noise, fit_btd, load, match_terms, simulate_btd
from btd_ppl.core import tuning

TRUTH = simulate_btd((24, 22, 16), (3, 2), 12, seed=1)
DATA = coloured(TRUTH, 0.8)


@pytest.fixture(scope="module")
def fit():
    return fit_btd(DATA)


def held(bounds, truth, where=...):
    return np.mean(((bounds[0] <= truth) & (truth <= bounds[1]))[where])


def rms(values):
    return np.sqrt(np.mean(np.abs(values) ** 2))


@pytest.mark.parametrize("axis", range(3))
def test_correlated_noise_is_no_term(axis):
    data = coloured(TRUTH, 0.6, axis)
    found = fit_btd(data)
    assert match_terms(TRUTH, found).exact
    assert found.converged
    alike = [each.neighbour_correlation for each in found.posterior.remainder.covariance.axes]
    assert alike.pop(axis) > 0.5 > 0.15 > np.abs(alike).max()
    assert sum(fit_btd(data, noise=Noise(remainder=False)).ranks) > sum(TRUTH.ranks)


@pytest.mark.parametrize(
    ("truth", "spoil", "options"),
    [
        (TRUTH, lambda data: with_gaps(data, 0.4), {}),
        (TRUTH, lambda data: data + with_spikes(TRUTH, 0.02) - TRUTH.data, {}),
        (TRUTH, lambda data: data.clip(-3, 3), {"noise": Noise(limits=(-3, 3))}),
        (TRUTH, lambda data: data, {"noise": Noise(sigma=0.3 * TRUTH.noise_std)}),
        (TRUTH, lambda data: data, {"n_terms": 2}),
        (TRUTH, lambda data: data, {"ranks": (3, 2)}),
        (TRUTH, jax.numpy.asarray, {}),
        (simulate_btd((24, 22, 16), (3, 2), 12, complex_valued=True, seed=1), lambda data: data, {}),
        (simulate_btd((600, 8, 7), (2, 1), 15, seed=1), lambda data: data, {}),
    ],
    ids=["gaps", "outliers", "limits", "sigma", "n_terms", "ranks", "device", "complex", "long"],
)
def test_it_combines_with(truth, spoil, options):
    found = fit_btd(spoil(coloured(truth, 0.8)), **options)
    assert "remainder" in found.noise
    assert match_terms(truth, found).exact
    assert 0.85 < held(np.real(found.interval(terms_only=True)), truth.signal.real) < 0.995


@pytest.mark.parametrize(("noise", "nonnegative"), [("remainder+poisson", False), ("auto", True)])
def test_it_combines_with_counts_and_nonnegativity(noise, nonnegative):
    rng, terms = np.random.default_rng(0), rates((24, 22, 16), (1, 1), 200) + 0.0
    rate = terms * (1 + 0.8 * gaussian_filter(rng.standard_normal(terms.shape), 1.5))
    found = fit_btd(rng.poisson(rate), noise=noise, nonnegative=nonnegative)
    assert found.ranks == (1, 1)
    assert rms(found.reconstruct() - rate) < 0.7 * rms(found.reconstruct(terms_only=True) - rate)
    assert held(found.interval(), rate) > 0.88
    assert not nonnegative or min(found.C.min(), found.maps.min()) >= 0


@pytest.mark.parametrize(("shape", "ranks"), [((100, 6, 6), (2, 2, 2)), ((400, 3, 3), (1, 1))])
def test_the_covariance_does_not_vanish_where_the_terms_can_fit_it(shape, ranks):
    truth = simulate_btd(shape, ranks, 30, seed=1)
    found = fit_btd(coloured(truth, 0.9))
    assert found.converged
    assert held(found.interval(terms_only=True), truth.signal) > 0.85


def test_smooth_drift_is_no_crowd_of_weak_terms():
    rng, places = np.random.default_rng(0), np.array([0.3, 0.5, 0.7])
    A, B = (
        np.exp(-50 * (np.linspace(0, 1, n)[:, None] - at) ** 2) for n, at in ((20, places), (16, 1 - places))
    )
    signal = np.einsum("ir,jr,rk->ijk", A, B, rng.uniform(0.2, 1, (3, 10)))
    drift = rng.normal(size=signal.shape).cumsum(0).cumsum(1)
    assert fit_btd(signal + 0.02 * drift / drift.std() + 0.005 * rng.normal(size=signal.shape)).ranks == (
        1,
        1,
        1,
    )


@pytest.mark.parametrize("offset", [10, 1000])
def test_an_offset_hides_no_term_that_lacks_a_plateau(offset):
    truth = simulate_btd((16, 14, 10), (2, 2), 20)
    assert fit_btd(offset + truth.signal + (truth.data - truth.signal).cumsum(0)).ranks == (1, 2, 2)


def test_what_lies_beyond_a_limit_is_no_noise():
    assert fit_btd(DATA.clip(-1), noise=Noise(limits=(-1, None))).shares["noise"] < 0.05


def test_the_terms_are_those_of_generalised_least_squares(fit):
    remainder, beta = fit.posterior.remainder, fit.posterior.q.beta
    loadings, maps = remainder.argument[0], fit.maps / fit.scale
    (values, vectors), unit = zip(*(np.linalg.eigh(W @ W.T) for W in loadings)), np.eye(16)
    design = np.einsum("rij,ia,jb,kc->abckr", maps, *vectors[:2], unit @ vectors[2], optimize=True).reshape(
        -1, 32
    )
    weights = 1 / (np.einsum("a,b,c->abc", *values).ravel() + 1 / beta)
    targets = np.einsum("ijk,ia,jb,kc->abc", DATA / fit.scale, *vectors, optimize=True).ravel()
    covariance = np.linalg.inv(design.T * weights @ design)
    C, std = (
        x.reshape(16, 2) for x in (covariance @ (design.T * weights) @ targets, covariance.diagonal() ** 0.5)
    )
    assert np.abs((fit.C - C) / std).max() < 0.3
    low, high = fit.term_intervals().C
    assert np.median((high - low) / 3.92 / std) == pytest.approx(1, abs=0.15)
    drawn = fit.draw(2000)["C"]
    assert np.median(drawn.std(0) / np.linalg.norm(drawn.mean(0), axis=0) / std) == pytest.approx(1, abs=0.15)


@pytest.mark.parametrize("share", [pytest.param(0, marks=pytest.mark.slow), 0.3])
def test_autodiff_finds_nothing_to_gain_in_its_mean(share):
    found = fit_btd(with_gaps(DATA, share), noise="remainder")
    remainder, q = found.posterior.remainder, found.posterior.q
    sites = {name: x[0] for name, x in found.draw(1).items()} | {"beta": q.beta}
    sites |= {name: factor.mean for name, factor in zip("ABC", q.factors)}
    mean, std = remainder.site_moments()
    with jax.enable_x64(True):
        slope = jax.grad(lambda core: log_density(found.model, (), {}, sites | {remainder.site: core})[0])
        assert rms(slope(mean) * std) < 0.1 < 0.3 < rms(slope(0.8 * mean) * std)


def test_terms_only_leaves_it_out(fit):
    terms = np.einsum("rij,kr->ijk", fit.maps, fit.C)
    np.testing.assert_allclose(fit.reconstruct(terms_only=True), terms, atol=1e-10)
    plain = {
        "terms": 1 - (rms(DATA - terms) / rms(DATA)) ** 2,
        "noise": (rms(DATA - fit.reconstruct()) / rms(DATA)) ** 2,
    }
    assert fit.shares == pytest.approx(plain | {"remainder": 1 - sum(plain.values())})
    with pytest.raises(ValueError, match="predictive or terms_only"):
        fit.interval(predictive=True, terms_only=True)


def test_the_summary_describes_it_in_the_users_axis_order():
    lines = fit_btd(DATA.transpose(2, 0, 1), vector_mode=0).summary().splitlines()
    assert lines[2].startswith("Remainder: ")
    assert [" rough " in line for line in lines[3:6]] == [True, False, True]


def test_the_order_of_the_map_axes_does_not_matter(fit):
    mirrored = fit_btd(DATA.transpose(1, 0, 2))
    low, high = fit.term_intervals().C
    assert mirrored.ranks == fit.ranks
    assert np.abs((mirrored.C - fit.C) / (high - low)).max() < 0.1


def test_a_saved_result_predicts_without_its_data(fit, tmp_path):
    fit.save(tmp_path / "fit.nc")
    loaded = load(tmp_path / "fit.nc")
    np.testing.assert_array_equal(loaded.interval(predictive=True), fit.interval(predictive=True))
    assert loaded.path().table.equals(fit.path().table)


def test_a_fit_that_was_cut_short_goes_on(fit, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(tuning, "MOST_FIELD_ROUNDS", 2)
        short = fit_btd(DATA)
    more = fit_btd(DATA, init=short)
    assert (short.stop_reason, more.stop_reason) == ("work_limit", "converged")
    assert more.elbo >= short.elbo
    np.testing.assert_allclose(more.C, fit.C, atol=2e-3)


def test_new_slices_are_judged_against_it_too():
    truth = simulate_btd((24, 22, 40), (3, 2), 12, seed=2)
    data = coloured(truth, 0.8)
    fitted, new = fit_btd(data[..., :20]), with_gaps(data[..., 20:], 0.1)
    new[..., 0] += truth.noise_std * np.random.default_rng(0).standard_normal((24, 22))
    found = fitted.transform(new)
    assert found.flagged.tolist() == [True] + [False] * 19
    assert np.median(found.score) == pytest.approx(1, abs=0.1)
    C = np.linalg.lstsq(fitted.maps.reshape(2, -1).T, truth.signal[..., 20:].reshape(-1, 20))[0].T
    assert 0.6 < rms(((found.C - C) / found.std)[1:]) < 1.5


@pytest.mark.parametrize("gaps", ["entries", "pixels", "hole", "rows"])
def test_gaps_in_a_scene_are_filled_from_their_neighbours(gaps):
    rng = np.random.default_rng(0)
    data, hidden = smooth_scene(rng), np.zeros((40, 36, 6), bool)
    places = {"entries": rng.random(data.shape) < 0.8, "pixels": rng.random((40, 36)) < 0.3}
    hidden[(places | {"hole": np.s_[10:16, 8:22], "rows": np.s_[5::7]})[gaps]] = True
    fits = [fit_btd(np.where(hidden, np.nan, data), noise=noise) for noise in ("auto", "gaussian")]
    with_it, without = (rms((each.reconstruct() - data)[hidden]) for each in fits)
    assert with_it < 0.8 * without
    assert 0.85 < held(fits[0].interval(predictive=True), data, hidden) < 0.995


def test_a_missing_slice_of_smooth_terms_needs_no_remainder():
    rng, peaks = np.random.default_rng(0), np.exp(-(((np.arange(30)[:, None] - [9, 19]) / 5) ** 2))
    signal = np.einsum("rij,kr->ijk", TRUTH.maps, peaks)
    data = signal + 0.1 * rng.standard_normal(signal.shape)
    data[..., [7, 15, 16]] = np.nan
    found, gaps = fit_btd(data), np.isnan(data)
    assert found.noise == "gaussian"
    assert rms((found.reconstruct() - signal)[gaps]) < 0.05 * rms(signal[gaps])
    assert held(found.interval(), signal, gaps) > 0.85


@pytest.mark.parametrize("above_floor_db", [3, 12, 25])
def test_a_faint_true_term_stays_a_term(above_floor_db):
    strong, faint = (
        simulate_btd((24, 22, 16), (3, 2), 60, seed=1),
        simulate_btd((24, 22, 16), (1,), 99, seed=2),
    )
    size = np.sqrt([24, 22, 16]).sum() * strong.noise_std * 10 ** (above_floor_db / 20)
    found = fit_btd(strong.data + size * faint.signal / np.linalg.norm(faint.signal))
    assert (sorted(found.ranks), found.noise) == ([1, 2, 3], "gaussian")


def test_repeated_slices_are_no_terms():
    truth = simulate_btd((24, 22, 16), (3, 2), 25, seed=1)
    assert sorted(fit_btd(truth.data[..., np.r_[:16, :2]]).ranks) == [2, 3]


def test_a_field_alone_has_no_terms_and_is_still_denoised():
    rng = np.random.default_rng(0)
    field = gaussian_filter(rng.standard_normal((24, 22, 16)), 0.7)
    data = field + field.std() * rng.standard_normal(field.shape)
    found = fit_btd(data)
    assert found.ranks == ()
    assert rms(found.reconstruct() - field) < 0.7 * field.std()
    assert held(found.interval(), field) > 0.88


@pytest.mark.parametrize("shape", [(1, 1, 1), (2, 2, 2), (1, 30, 1), (9, 8, 1), (1, 9, 8)])
def test_any_shape_takes_one_by_name(shape):
    data = np.random.default_rng(0).standard_normal(shape).cumsum(1)
    found = fit_btd(data, noise="remainder")
    assert found.noise == "remainder"
    assert np.isfinite(found.interval(predictive=True)).all()


def test_without_room_the_summary_says_so_and_a_named_one_is_refused(monkeypatch):
    monkeypatch.setattr("btd_ppl.btd.noise.remainder.Remainder.copies", 1e12)
    assert "remainder too large for memory" in fit_btd(DATA).summary()
    with pytest.raises(MemoryError, match="remainder"):
        fit_btd(DATA, noise="remainder")


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: Noise("remainder", remainder=False), "names a remainder"),
        (lambda: fit_btd(DATA, noise="remainder", strategy="paper"), "the paper has none"),
    ],
)
def test_contradictions_are_refused(call, cause):
    with pytest.raises(ValueError, match=cause):
        call()
