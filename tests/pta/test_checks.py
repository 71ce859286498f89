"""PTA against NUTS, in ArviZ, and with an edited model."""

import runpy
import warnings
from pathlib import Path

import arviz_stats
import jax
import numpy as np
import pytest
import xarray as xr
from dense_pta import with_gaps

from btd_ppl import compare, fit_pta, simulate_pta
from btd_ppl.checks.subject import Site
from btd_ppl.checks.target import Packing
from btd_ppl.pta.result.subject import PTASubject
from btd_ppl.pta.result.uncertainty import fibre_covariance

DATA = simulate_pta(40, (6, 5), (2, 2), 15).data
UNEVEN = simulate_pta(40, (6, 5), (2, 2), 15, noise_ratios=(10, 1)).data


@pytest.mark.slow
def test_reported_widths_are_those_of_nuts_and_mean_fields_are_not():
    fit = fit_pta(UNEVEN, strategy="variational")
    comparison = compare(fit, chains=2, draws=500)
    assert comparison.agrees and "noise_std_0" in comparison.table.loc["nuts"].index
    assert comparison.table.loc["nuts", "sd_ratio"].between(0.87, 1.13).all()
    rng, q = np.random.default_rng(0), fit.posterior
    raw = [W + rng.multivariate_normal([0, 0], S, (500, len(W))) for W, S in zip(q.loadings, q.covariances)]
    raw[0] *= fit.levels.stds[0][:, None]
    sampled = comparison.trees["nuts"]["posterior"]["covariance_0"].std(("chain", "draw")).values
    assert (fit.scale**2 * fibre_covariance(raw, 0).std(0) / sampled).mean() < 0.4


def test_the_chart_states_its_own_jacobian():
    fit = fit_pta(DATA, ranks=(3, 2))
    start = {name: draws[0] for name, draws in fit.draw(1).items()}
    sites = {name: Site("latent", value.shape, (), True) for name, value in start.items()}
    chart = PTASubject(fit).reparameterisation(start, {}, sites)
    packing = Packing(chart.start)

    def error(x):
        def flat(x):
            return jax.numpy.concatenate(
                [jax.numpy.ravel(v) for v in chart.to_sites(packing.unpack(x))[0].values()]
            )

        return jax.numpy.linalg.slogdet(jax.jacfwd(flat)(x))[1] - chart.to_sites(packing.unpack(x))[1]

    origin = packing.pack(chart.start)
    with jax.enable_x64(True):
        errors = jax.jit(jax.vmap(error))(origin + np.random.default_rng(0).normal(0, 0.4, (3, len(origin))))
        assert np.ptp(np.asarray(errors)) < 1e-9


@pytest.mark.parametrize(
    ("strategy", "missing"), [("auto", 0), ("paper", 0), ("variational", 0), ("auto", 0.2)]
)
def test_trees_hold_labelled_quantities_in_the_users_units(strategy, missing):
    padded = np.pad(with_gaps(1000 * DATA, missing), [(0, 0), (0, 0), (1, 0)])
    data = xr.DataArray(padded, {"site": list("abcdef")}, ("day", "site", "hour"), attrs={"units": "ppm"})
    fit = fit_pta(data, strategy=strategy)
    posterior = fit.to_arviz()["posterior"]
    assert float(posterior["noise_std"].mean()) == pytest.approx(fit.noise_std, rel=0.01)
    assert list(posterior["row_0"].values) == list("abcdef") and posterior["noise_std"].units == "ppm"
    for d in (0, 1):
        drawn = posterior[f"covariance_{d}"].mean(("chain", "draw"))
        np.testing.assert_allclose(drawn, fit.covariance(d), atol=0.08 * fit.covariance(d).max())


@pytest.mark.parametrize("missing", [0, 0.2])
def test_pointwise_groups_feed_loo(missing):
    fit = fit_pta(with_gaps(10 * DATA, missing))
    tree = fit.to_arviz(200, log_likelihood=True, predictive=True)
    each = tree["log_likelihood"]["y"].mean(("chain", "draw"))
    assert float(each.mean()) == pytest.approx(fit.score().mean(), abs=1.5)
    assert float(tree["posterior_predictive"]["y"].std()) == pytest.approx(10 * DATA.std(), rel=0.15)
    with warnings.catch_warnings(action="ignore"):  # of the Pareto shape, as each sample weighs a lot here
        assert arviz_stats.loo(tree).elpd < each.sum()


def test_rank_zero_converts_but_cannot_be_sampled():
    fit = fit_pta(DATA, ranks=0)
    assert not fit.to_arviz()["posterior"]["covariance_0"].any()
    with pytest.raises(ValueError, match="rank zero"):
        compare(fit)


@pytest.mark.slow
def test_the_smooth_edit_predicts_better_than_the_stock_model():
    main = runpy.run_path(str(Path(__file__).parents[2] / "models" / "pta_smooth.py"))["main"]
    scores = main(chains=1, draws=100, warmup=60, max_thinning=1)
    assert scores["smooth"] > scores["stock"] + 1
