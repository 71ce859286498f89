"""One comparison on labelled data, shared by the tests of its table, its verdict and its trees."""

import re
from dataclasses import replace

import arviz_plots
import arviz_stats
import jax
import numpy as np
import pytest
import xarray as xr
from matplotlib import pyplot
from scipy import stats

from btd_ppl import compare, fit_btd, load, simulate_btd
from btd_ppl.checks.comparison import compare_trees
from btd_ppl.checks.subject import subject_of

QUANTITIES = ["reconstruction", "maps", "C", "singular_values", "noise_std"]
BANDS = [400, 450, 500, 550, 600]


@pytest.fixture(scope="module")
def data():
    values = 1e3 * np.moveaxis(simulate_btd((9, 8, 5), (2, 1), 12, seed=1).data, 2, 0)
    coords = {"band": ("band", BANDS, {"units": "nm"})}
    return xr.DataArray(values, coords, ("band", "row", "column"), attrs={"units": "mV"})


@pytest.fixture(scope="module")
def fit(data, tmp_path_factory):
    path = tmp_path_factory.mktemp("saved") / "fit.nc"
    fit_btd(data, vector_mode="band").save(path)
    return load(path).with_data(data)


@pytest.fixture(scope="module")
def comparison(fit):
    return compare(fit, chains=2, log_likelihood=True, predictive=True)


@pytest.fixture(autouse=True)
def close_figures():
    yield
    pyplot.close("all")


def test_a_loaded_fit_agrees_with_healthy_nuts_and_with_svi(comparison):
    table = comparison.table
    assert list(table.index) == [(method, name) for method in ("nuts", "svi") for name in QUANTITIES]
    assert list(table) == [
        "mean_gap",
        "sd_ratio",
        "guide_gap",
        "guide_sd_ratio",
        "r_hat",
        "ess",
        "divergent",
        "seconds",
    ]
    assert table.xs("reconstruction", level="quantity")["mean_gap"].max() < 0.15
    assert table.loc[("nuts", "reconstruction"), "sd_ratio"] == pytest.approx(1, abs=0.1)
    assert table.loc["nuts", "r_hat"].max() < 1.03
    assert table.loc["nuts", "divergent"].max() < 0.01
    assert comparison.trees["nuts"].sample_stats.n_steps.mean() < 40
    assert comparison.agrees
    assert "The closed-form fit agrees with NUTS" in repr(comparison)
    assert "<table" in comparison._repr_html_()


def test_the_table_matches_a_direct_calculation(comparison):
    vi, nuts = (comparison.trees[method].posterior["C"] for method in ("vi", "nuts"))
    over, row = ("chain", "draw"), comparison.table.loc[("nuts", "C")]
    gaps = (vi.mean(over) - nuts.mean(over)) / nuts.std(over)
    assert row["mean_gap"] == pytest.approx(np.sqrt(np.mean(gaps.values**2)))
    assert row["sd_ratio"] == pytest.approx((vi.std(over) / nuts.std(over)).mean().item())
    assert row["r_hat"] == pytest.approx(arviz_stats.rhat(nuts).max().item())
    assert row["ess"] == pytest.approx(arviz_stats.ess(nuts).min().item())


def test_engines_run_in_double_precision_and_leave_jax_alone(comparison):
    assert all(tree["sites"]["A"].dtype == np.float64 for tree in comparison.trees.values())
    assert not jax.config.jax_enable_x64


def shifted(q):
    return replace(q, A=replace(q.A, mean=1.1 * q.A.mean))


def narrowed(q):
    return replace(q, **{name: replace(getattr(q, name), cov=getattr(q, name).cov / 4) for name in "ABC"})


@pytest.mark.parametrize(("spoil", "complaint"), [(shifted, "sds away"), (narrowed, "0.5. times as wide")])
def test_a_wrong_posterior_fails(fit, comparison, spoil, complaint):
    wrong = replace(fit, posterior=replace(fit.posterior, q=spoil(fit.posterior.q)))
    nuts = comparison.trees["nuts"]
    result = compare_trees({"nuts": nuts, "vi": wrong.to_arviz()}, subject_of(wrong))
    assert result.converged and not result.agrees
    assert re.search(f"differs from NUTS: .*reconstruction .*{complaint}", result.verdict)


@pytest.mark.parametrize(
    ("column", "value"), [("r_hat", 1.2), ("r_hat", np.nan), ("ess", 20), ("divergent", 0.05)]
)
def test_a_sampler_that_did_not_converge_gives_no_verdict(comparison, column, value):
    table = comparison.table.copy()
    table.loc[("nuts", "maps"), column] = value
    spoiled = replace(comparison, table=table)
    assert not spoiled.converged and not spoiled.agrees
    assert spoiled.verdict.startswith("No verdict")
    assert ("target_accept" in spoiled.verdict) == (column == "divergent")
    assert "gaussian" not in spoiled.verdict


def test_advice_names_the_tree_depth_where_trees_are_cut(fit, comparison):
    nuts = comparison.trees["nuts"].isel(draw=slice(20)).copy(deep=True)
    nuts["sample_stats"]["reached_max_treedepth"].values[:] = True
    verdict = compare_trees({"nuts": nuts, "vi": comparison.trees["vi"]}, subject_of(fit)).verdict
    assert "100% of its trees" in verdict and 'max_tree_depth, or sampler="gibbs"' in verdict


def test_slow_mixing_under_a_richer_noise_model_suggests_a_simpler_fit(comparison, data):
    richer = compare_trees(comparison.trees, subject_of(fit_btd(data, vector_mode="band", noise="slices")))
    richer.table.loc[("nuts", "maps"), "ess"] = 20
    assert 'noise="gaussian" or fewer terms' in richer.verdict


@pytest.mark.parametrize("method", ["vi", "guide", "nuts", "svi"])
def test_trees_keep_the_users_labels_order_and_units(data, fit, comparison, method):
    tree = comparison.trees[method]
    posterior, mean = tree.posterior, tree.posterior.to_dataset().mean(("chain", "draw"))
    assert set(posterior.data_vars) == {*QUANTITIES, "A", "B", "beta"}
    assert posterior["reconstruction"].dims == ("chain", "draw", "band", "row", "column_")
    assert posterior["C"].dims == ("chain", "draw", "band", "term")
    assert list(posterior["band"]) == BANDS and posterior["band"].units == "nm"
    assert posterior["noise_std"].units == posterior["maps"].units == "mV"
    np.testing.assert_allclose(tree.observed_data["y"], data)
    np.testing.assert_allclose(mean["reconstruction"], fit.reconstruct(), atol=0.3 * fit.noise_std)
    np.testing.assert_allclose(mean["maps"], fit.maps, atol=0.4 * fit.noise_std)
    np.testing.assert_allclose(mean["A"], np.hstack(fit.A), atol=0.05 * abs(fit.A[0]).max())


def test_pointwise_groups_are_in_the_users_units(data, comparison):
    tree = comparison.trees["nuts"].isel(chain=0, draw=slice(50))
    signal, std = (
        tree.posterior["reconstruction"].values,
        tree.posterior["noise_std"].values[:, None, None, None],
    )
    np.testing.assert_allclose(tree.log_likelihood["y"], stats.norm.logpdf(data.values, signal, std))
    assert (
        stats.kstest(((tree.posterior_predictive["y"] - signal) / std).values.ravel(), "norm").pvalue > 0.001
    )


@pytest.mark.parametrize("method", ["vi", "svi"])
def test_variational_draws_show_no_r_hat(comparison, method):
    assert arviz_stats.summary(comparison.trees[method], var_names=["C"])["r_hat"].isna().all()
    assert comparison.table.loc["svi", "r_hat"].isna().all()


@pytest.mark.filterwarnings("ignore:Estimated shape parameter of Pareto")
def test_arviz_summarises_and_scores_the_trees(comparison):
    tree = comparison.trees["nuts"]
    summary = arviz_stats.summary(tree, var_names=["A", "maps"], coords={"row": [0]}, round_to="none")
    assert len(summary) == 3 + 2 * 8 and summary["r_hat"].max() < 1.02
    scores = [arviz_stats.loo(comparison.trees[method]).elpd for method in ("vi", "nuts")]
    assert scores[0] == pytest.approx(scores[1], abs=20)


@pytest.mark.filterwarnings("ignore:Dataset.to_array is deprecated")
@pytest.mark.parametrize(
    ("plot", "options"),
    [
        (arviz_plots.plot_trace, {"var_names": ["noise_std"]}),
        (arviz_plots.plot_rank, {"var_names": ["noise_std"]}),
        (arviz_plots.plot_forest, {"var_names": ["reconstruction"], "coords": {"row": 0, "column_": 1}}),
        (arviz_plots.plot_ppc_dist, {"num_samples": 5}),
    ],
)
def test_arviz_plots_the_trees(comparison, plot, options):
    figure = plot(comparison.trees["nuts"], backend="matplotlib", **options).viz["figure"].item()
    assert any(ax.lines for ax in figure.axes)


def test_the_plot_shows_each_quantitys_means_and_sds(comparison):
    axes = comparison.plot().axes
    assert [ax.get_title("left") for ax in axes[:5]] == QUANTITIES
    drawn = [comparison.trees[method].posterior["noise_std"].std().item() for method in ("nuts", "vi")]
    np.testing.assert_allclose(axes[-1].lines[0].get_xydata(), [drawn])


def test_a_tree_can_be_saved(comparison, tmp_path):
    tree = comparison.trees["nuts"].isel(draw=slice(5))
    tree.to_netcdf(tmp_path / "draws.nc", engine="h5netcdf")
    with xr.open_datatree(tmp_path / "draws.nc", engine="h5netcdf") as saved:
        np.testing.assert_array_equal(saved.posterior["maps"], tree.posterior["maps"])
