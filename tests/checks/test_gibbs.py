"""Gibbs chains against NUTS on every kind of fit, and the engine that runs them."""

from dataclasses import replace
from itertools import count, islice

import numpy as np
import pytest
from btd_cases import CASES, LAWS, REAL, coloured
from scipy import stats

from btd_ppl import compare, fit_btd, load, run_gibbs, run_nuts, simulate_btd
from btd_ppl.btd.sampling import subject as btd_subject
from btd_ppl.btd.sampling.subject import BTDSubject
from btd_ppl.checks import comparison, gibbs
from btd_ppl.checks.entries import grid_entries, least_ess, varying
from btd_ppl.checks.kernels import reflection

SHORT = {"chains": 2, "draws": 40, "warmup": 10, "max_thinning": 1}
OVER = ("chain", "draw")
EVERY_FIT = CASES | LAWS
# NUTS takes many seconds for each, so these are mostly the parts that Geweke's test cannot simulate.
AGAINST_NUTS = [
    "nonnegative, gaps",
    "probability, nonnegative",
    "ties",
    "floor",
    "remainder",
]


@pytest.fixture(scope="module")
def fit():
    return fit_btd(REAL.data)


@pytest.fixture(scope="module")
def beside_remainder():
    return fit_btd(np.moveaxis(coloured(REAL, 0.8), 2, 0), vector_mode=0, noise="remainder")


@pytest.mark.slow
@pytest.mark.parametrize("case", AGAINST_NUTS)
def test_gibbs_and_nuts_give_the_same_posterior(case):
    data, options = EVERY_FIT[case]
    fit = fit_btd(data, **options)
    trees = [run(fit, chains=2, draws=500, warmup=100, max_thinning=1) for run in (run_gibbs, run_nuts)]
    assert trees[0].posterior.sizes == trees[1].posterior.sizes
    assert set(trees[0].posterior) == set(trees[1].posterior)
    for name in set(BTDSubject.quantities) & set(trees[0].posterior):
        ours, theirs = (grid_entries(tree.posterior.variables[name], 100) for tree in trees)
        ours, theirs = ours[..., varying(theirs)], theirs[..., varying(theirs)]
        error = np.sqrt(1 / least_ess(ours) + 1 / least_ess(theirs))
        gaps = (ours.mean((0, 1)) - theirs.mean((0, 1))) / theirs.std((0, 1))
        assert error < 0.25 and np.sqrt(np.mean(gaps**2)) < 4 * error, name
        assert np.mean(ours.std((0, 1)) / theirs.std((0, 1))) == pytest.approx(1, abs=4 * error), name


@pytest.mark.slow
@pytest.mark.parametrize("case", EVERY_FIT)
def test_every_saved_fit_gives_the_sites_of_its_model_and_stays_near_them(case, tmp_path):
    from numpyro import handlers

    data, options = EVERY_FIT[case]
    fit_btd(data, **options).save(tmp_path / "fit.nc")
    fit = load(tmp_path / "fit.nc").with_data(data)
    sites = next(islice(BTDSubject(fit).gibbs_chain(np.random.default_rng(0)), 10, None))
    trace = handlers.trace(handlers.substitute(fit.model, sites)).get_trace()
    latent = {name: site["fn"].shape() for name, site in trace.items() if name not in ("signal", "y")}
    assert {name: x.shape for name, x in sites.items()} == latent
    signal = fit.scale * np.asarray(trace["signal"]["value"])
    gaps = (signal[0] + 1j * signal[1] if signal.ndim == 4 else signal) - fit.reconstruct()
    assert np.median(abs(gaps) / fit.std()) < 2


def test_a_reflection_keeps_a_normal_that_is_far_from_white(monkeypatch):
    monkeypatch.setattr("btd_ppl.checks.kernels.MOST_STEPS", 2)  # so that the Metropolis test has work to do
    rng, precision = np.random.default_rng(0), np.array([0.2, 0.5, 1, 3, 8])
    starts = rng.normal(size=(3000, 5)) / precision**0.5
    steps = np.array([reflection(-precision * x, precision.__mul__, (0.5, 2), rng) for x in starts])
    assert 0.3 < steps.any(1).mean() < 0.95
    assert stats.kstest((precision * (starts + steps) ** 2).sum(1), "chi2", [5]).pvalue > 0.01


def test_terms_of_similar_vectors_mix():
    truth = simulate_btd((9, 8, 6), (2, 1), seed=0)
    first, second = np.linalg.qr(truth.C).Q.T
    signal = np.einsum("rij,kr->ijk", truth.maps, np.column_stack([first, 0.98 * first + 0.2 * second]))
    fit = fit_btd(signal + 0.01 * signal.std() * np.random.default_rng(0).normal(size=signal.shape))
    maps = run_gibbs(fit, **SHORT | {"draws": 150}).posterior.variables["maps"]
    assert fit.n_terms == 2 and least_ess(grid_entries(maps, 30)) > 60


def test_a_seed_repeats_with_or_without_threads(fit, monkeypatch):
    alone = run_gibbs(fit, **SHORT, seed=3)
    monkeypatch.setattr(gibbs, "THREADED_WORK", 0)
    np.testing.assert_array_equal(run_gibbs(fit, **SHORT, seed=3)["sites"]["A"], alone["sites"]["A"])
    assert not np.array_equal(*alone["sites"]["A"])


def test_the_reconstruction_has_the_remainder_whole_or_on_a_grid(beside_remainder, monkeypatch):
    fit = beside_remainder
    tree = run_gibbs(fit, **SHORT, log_likelihood=True)
    whole, std = tree.posterior["reconstruction"], tree.posterior["noise_std"].values[..., None, None, None]
    density = stats.norm.logpdf(fit.data, whole, std)
    np.testing.assert_allclose(tree.log_likelihood["y"], density, rtol=1e-3, atol=1e-3)
    monkeypatch.setattr(btd_subject, "MOST_KEPT", 0)
    monkeypatch.setattr(btd_subject, "MOST_ENTRIES", 50)
    sparse = run_gibbs(fit, **SHORT)
    assert "reconstruction" not in sparse.posterior and "remainder_core" not in sparse["sites"]
    on_grid = sparse.posterior["reconstruction_grid"]
    np.testing.assert_allclose(on_grid.values.reshape(2, 40, -1), grid_entries(whole.variable, 50), rtol=1e-5)


def test_closed_form_draws_give_the_model_the_stated_signal(beside_remainder):
    fit = beside_remainder
    tree = fit.to_arviz(200, log_likelihood=True)
    signal, std = tree.posterior["reconstruction"], tree.posterior["noise_std"].values[..., None, None, None]
    np.testing.assert_allclose(tree.log_likelihood["y"], stats.norm.logpdf(fit.data, signal, std), 1e-3, 1e-3)
    assert np.mean(signal.std(OVER) / fit.std()) == pytest.approx(1, abs=0.05)


def test_compare_picks_gibbs_where_nuts_is_slow_and_shows_the_guide(fit, monkeypatch):
    monkeypatch.setattr(comparison, "QUICK_FOR_NUTS", 0)
    result = compare(fit, chains=2, draws=300, warmup=20, max_thinning=1)
    assert result.sampler == "gibbs" and set(result.trees) == {"gibbs", "vi", "guide"}
    assert result.agrees and "agrees with Gibbs sampling" in result.verdict
    guide, sampled = (result.trees[method].posterior["C"] for method in ("guide", "gibbs"))
    ratio = (guide.std(OVER) / sampled.std(OVER)).mean().item()
    assert result.table.loc[("gibbs", "C"), "guide_sd_ratio"] == pytest.approx(ratio)
    assert result.plot().axes[0].get_xlabel() == "Gibbs mean"


def test_the_choice_of_sampler(fit, beside_remainder):
    def prefers_gibbs(fit, **sampling):
        return comparison._prefers_gibbs(BTDSubject(fit), sampling)

    assert prefers_gibbs(beside_remainder, draws=10) and not prefers_gibbs(fit)
    assert not prefers_gibbs(beside_remainder, max_tree_depth=10)
    q, law = beside_remainder.posterior.q, fit_btd(LAWS["poisson, gaps"][0], noise="poisson").posterior.law
    q = replace(q, noise=q.noise.having(type(law), law))
    both = replace(beside_remainder, posterior=replace(beside_remainder.posterior, q=q))
    assert not prefers_gibbs(both)
    with pytest.raises(ValueError, match="poisson noise together with a remainder"):
        run_gibbs(both)
    with pytest.raises(ValueError, match="sampler"):
        compare(fit, sampler="hmc")
    with pytest.raises(ValueError, match="edited model has no Gibbs"):
        compare(fit, lambda data: None, sampler="gibbs")


def scripted(monkeypatch, repeats=1, offsets=None):
    """Chains of the fit's own draws, each repeated so many sweeps, with beta times a factor for each chain."""
    offsets = iter(offsets) if offsets else None

    def chain(self, rng):
        pool, factor = self.fit.draw(500), next(offsets, 1) if offsets else 1
        pool["beta"] *= factor
        picks = (pick for _ in count() for pick in [rng.integers(500)] * repeats)
        return ({name: x[pick] for name, x in pool.items()} for pick in picks)

    monkeypatch.setattr(BTDSubject, "gibbs_chain", chain)
    monkeypatch.setattr(BTDSubject, "quantities", ("C", "noise_std"))


@pytest.mark.parametrize(("affordable", "draws", "thinning"), [(500, 450, 1), (1800, 810, 2)])
def test_slow_chains_run_on_within_the_budget(fit, monkeypatch, affordable, draws, thinning):
    scripted(monkeypatch, repeats=20)
    monkeypatch.setattr(
        BTDSubject, "gibbs_work", lambda _: gibbs.BUDGET / 2 / affordable - gibbs.SWEEP_OVERHEAD
    )
    tree = run_gibbs(fit, chains=2)
    assert (tree.posterior.sizes["draw"], tree.thinning) == (pytest.approx(draws, abs=8), thinning)


@pytest.mark.parametrize(
    ("script", "cause"),
    [({"offsets": [1, 2]}, "different modes of noise_std"), ({"repeats": 40}, "move slowly in C")],
)
def test_chains_that_did_not_converge_give_no_verdict_and_say_why(fit, monkeypatch, script, cause):
    scripted(monkeypatch, **script)
    result = compare(fit, sampler="gibbs", **SHORT | {"draws": 300})
    assert not result.converged and result.verdict.startswith("No verdict") and cause in result.verdict


@pytest.mark.parametrize("options", [{"chains": 0}, {"draws": 2.5}, {"seed": None}, {"target_accept": 0.9}])
def test_bad_options_are_named(fit, options):
    with pytest.raises((ValueError, TypeError), match=next(iter(options))):
        run_gibbs(fit, **options)


def test_too_much_work_is_refused(fit, monkeypatch):
    monkeypatch.setattr(gibbs, "BUDGET", 1e6)
    with pytest.raises(ValueError, match=r"too large.*crop.*force=True"):
        run_gibbs(fit)
    assert run_gibbs(fit, force=True, **SHORT).posterior.sizes["draw"] == 40
