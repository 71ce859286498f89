"""NUTS and SVI against independent references, and on every observation model."""

from types import SimpleNamespace

import jax
import numpy as np
import pytest
from btd_cases import LAWS
from numpyro.infer import MCMC, NUTS, init_to_value

from btd_ppl import BTDPriors, fit_btd, load, run_gibbs, run_nuts, run_svi, simulate_btd
from btd_ppl.checks.chains import Sampling
from btd_ppl.checks.comparison import compare_trees
from btd_ppl.checks.nuts import _run_until_healthy
from btd_ppl.checks.subject import subject_of

SHORT = {"chains": 2, "draws": 300, "warmup": 100, "max_thinning": 1}
OVER = ("chain", "draw")


def against_vi(fit, tree):
    return compare_trees({"nuts": tree, "vi": fit.to_arviz()}, subject_of(fit)).table.loc["nuts"]


@pytest.mark.slow
def test_the_reparameterised_posterior_is_that_of_plain_nuts_under_the_same_priors():
    """Informative priors keep the centred model within plain NUTS's reach, and show that both follow them."""
    priors = BTDPriors(psi=40, tau=4, mu=40, nu=8, kappa=200, theta=40)
    fit = fit_btd(simulate_btd((5, 4, 4), (2,), 12, seed=3).data, ranks=(3,), priors=priors, noise="gaussian")
    tree = run_nuts(fit, chains=2, draws=2000, max_thinning=1)
    with jax.enable_x64(True):
        start = init_to_value(values={name: value[0] for name, value in fit.draw(1).items()})
        plain = MCMC(
            NUTS(fit.model, init_strategy=start), num_warmup=300, num_samples=4000, progress_bar=False
        )
        plain.run(jax.random.key(0))
        draws = jax.device_get(plain.get_samples())

    maps = draws["A"] @ draws["B"].mT * np.linalg.norm(draws["C"], axis=1, keepdims=True)
    pairs = [
        (tree.posterior["reconstruction"], fit.scale * draws["signal"]),
        (tree.posterior["singular_values"], fit.scale * np.linalg.svd(maps, compute_uv=False)[:, :3]),
        (tree.posterior["beta"], draws["beta"]),
        (np.log(tree["sites"]["zeta"]), np.log(draws["zeta"])),
        (np.log(tree["sites"]["s"]).sum("column"), np.log(draws["s"]).sum(1)),
    ]
    for ours, theirs in pairs:
        assert np.max(abs(ours.mean(OVER) - theirs.mean(0)) / theirs.std(0)) < 0.15
        np.testing.assert_allclose(ours.std(OVER), theirs.std(0), rtol=0.12)
    assert tree.posterior["beta"].mean() == pytest.approx(fit.posterior.q.beta, rel=0.05)
    assert fit.posterior.q.beta < 7  # the data alone say 17


@pytest.mark.slow
def test_spare_columns_are_switched_off_unless_the_data_needs_them():
    fit = fit_btd(simulate_btd((8, 8, 5), (3, 1), 20, seed=2).data)
    short = fit_btd(fit.data, ranks=tuple(min(rank, 2) for rank in fit.ranks), noise="gaussian")
    posterior = run_nuts(short, spare_columns=1, **SHORT).posterior
    on = posterior["singular_values"].median(OVER) > fit.noise_floor
    assert sorted(short.ranks) == [1, 2] and len(on) == 5
    assert sorted(map(sum, np.split(on.values, posterior.ranks[:1]))) == [1, 3]


@pytest.mark.slow
def test_svi_finds_the_fit_from_a_cold_start_despite_a_gap():
    data = simulate_btd((8, 7, 6), (2, 1, 1), 15, seed=4).data
    data[1, 2, 3] = np.nan
    fit = fit_btd(data)
    tree = run_svi(fit, start="cold")
    mean = tree.posterior.to_dataset().mean(OVER)
    assert np.isfinite(tree["optimisation"]["loss"]).all()
    assert np.sqrt(np.mean(((mean["reconstruction"].values - fit.reconstruct()) / fit.std()) ** 2)) < 0.2
    np.testing.assert_allclose(mean["C"], fit.C, atol=0.03)


def gaps(rng):
    data = simulate_btd((8, 8, 6), (2, 1), 15, seed=rng).data
    return np.where(rng.random(data.shape) < 0.3, np.nan, data), {}


def slices(rng):
    signal = simulate_btd((8, 8, 6), (2, 1), seed=rng).signal
    return signal + np.geomspace(0.1, 1, 6) * rng.standard_normal(signal.shape), {"noise": "slices"}


def rows(rng):
    signal = simulate_btd((6, 9, 9), (2, 1), seed=rng).signal
    noise = np.geomspace(0.1, 1, 6)[:, None, None] * rng.standard_normal(signal.shape)
    return signal + noise, {"noise": "rows"}


def student(rng):
    signal = simulate_btd((8, 8, 6), (2, 1), seed=rng).signal
    return signal + 0.2 * rng.standard_t(3, signal.shape), {"noise": "student"}


def complex_values(rng):
    return simulate_btd((7, 7, 5), (2, 1), 12, complex_valued=True, seed=rng).data, {}


def nonnegative(rng):
    signal = np.einsum("ir,jr,kr->ijk", *rng.exponential(size=(3, 7, 2)))
    return signal + 0.3 * rng.standard_normal(signal.shape), {"nonnegative": True}


@pytest.mark.parametrize(
    "case",
    [
        gaps,
        *(
            pytest.param(case, marks=pytest.mark.slow)
            for case in (slices, rows, student, complex_values, nonnegative)
        ),
    ],
)
def test_each_observation_model_agrees_with_nuts(case):
    data, options = case(np.random.default_rng(0))
    fit = fit_btd(data, **options)
    tree = run_nuts(fit, **SHORT)
    table = against_vi(fit, tree)
    assert fit.n_terms == 2
    assert table["r_hat"].max() < 1.1 and table["divergent"].max() < 0.02
    assert table.loc["reconstruction", "mean_gap"] < 0.3
    assert table.loc["reconstruction", "sd_ratio"] == pytest.approx(1, abs=0.2)
    np.testing.assert_allclose(tree.posterior["noise_std"].mean(OVER), fit.slice_noise_std, rtol=0.15)


@pytest.mark.parametrize(
    "case", [pytest.param(case, marks=[pytest.mark.slow] * (n > 0)) for n, case in enumerate(LAWS)]
)
def test_each_linearised_law_agrees_with_nuts(case):
    data, options = LAWS[case]
    fit = fit_btd(data, **options)
    table = against_vi(fit, tree := run_nuts(fit, **SHORT))
    assert table["r_hat"].max() < 1.1 and table["divergent"].max() < 0.02
    assert table.loc["reconstruction", "mean_gap"] < 0.3
    widest = (
        1.33 if fit.posterior.remainder else 1.2
    )  # the terms' doubt and the field's are added as if independent
    assert 0.8 < table.loc["reconstruction", "sd_ratio"] < widest
    if not fit.nonnegative and not np.iscomplexobj(data):
        gap = tree.posterior["reconstruction"].mean(OVER) - fit.reconstruct()
        assert np.abs(gap / fit.std()).mean() < 0.3


@pytest.fixture(scope="module")
def fit():
    return fit_btd(simulate_btd((6, 6, 4), (2, 1), 20).data)


@pytest.mark.parametrize("engine", [run_nuts, run_svi, run_gibbs])
def test_a_fit_that_cannot_be_sampled_gets_a_way_forward(engine, fit, tmp_path):
    fit.save(tmp_path / "fit.nc")
    with pytest.raises(ValueError, match="with_data"):
        engine(load(tmp_path / "fit.nc"))
    with pytest.raises(ValueError, match="no terms"):
        engine(fit_btd(np.zeros((4, 4, 4))))
    with pytest.raises(TypeError, match="result of fit_btd or fit_pta, got ndarray"):
        engine(fit.data)


def test_a_large_tensor_is_refused_before_any_compilation():
    fit = fit_btd(simulate_btd((100, 100, 100), (8, 6), 10).data)
    with pytest.raises(ValueError, match=r"too large.*crop.*force=True"):
        run_nuts(fit)


@pytest.mark.parametrize(
    "options",
    [
        {"chains": 0},
        {"draws": 2.5},
        {"target_accept": 1},
        {"spare_columns": -1},
        {"seed": None},
        {"drawz": 9},
    ],
)
def test_bad_options_are_named(fit, options):
    with pytest.raises((ValueError, TypeError), match=next(iter(options))):
        run_nuts(fit, **options)


class ScriptedChains:
    """Stands in for the sampler: a slow walk through the fit's draws, which diverges until its step is cut."""

    def __init__(self, fit):
        self.pool, self.rng, self.step = fit.draw(500), np.random.default_rng(0), 1.0

    def scale_step(self, factor):
        self.step *= factor

    def run(self, draws, thinning, phase):
        points = self.rng.integers(500, size=(2, draws * thinning)).repeat(16, axis=1)[
            :, : draws * thinning : thinning
        ]
        return {
            "point": points,
            "n_steps": np.full(points.shape, 15),
            "diverging": np.full(points.shape, self.step == 1),
        }


@pytest.mark.parametrize(("most", "step", "least_thinning"), [(1, 1, 1), (16, 0.5, 4)])
def test_unhealthy_chains_get_smaller_steps_and_run_longer(fit, most, step, least_thinning):
    chains = ScriptedChains(fit)
    problem = SimpleNamespace(
        subject=subject_of(fit), draws=lambda at: {k: v[at] for k, v in chains.pool.items()}
    )
    draws, records, thinning = _run_until_healthy(chains, problem, Sampling(2, 400, max_thinning=most))
    assert chains.step == step and records["diverging"].any() == (step == 1)
    assert least_thinning <= thinning <= min(most, 8) and draws["beta"].shape == (2, 400)
