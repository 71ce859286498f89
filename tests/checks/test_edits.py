"""Edited models: those in models/, and edits that add, drop, rename or break a site."""

import runpy
from functools import partial
from pathlib import Path

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
from numpyro import handlers

from btd_ppl import BTDPriors, btd_model, compare, fit_btd, run_nuts, run_svi, simulate_btd
from btd_ppl.checks.problem import Problem

MODELS = Path(__file__).parents[2] / "models"


@pytest.mark.filterwarnings("ignore:Estimated shape parameter of Pareto", "ignore:The inplace keyword")
@pytest.mark.parametrize(
    ("script", "name"),
    [("smooth_vectors", "smooth"), ("horseshoe", "horseshoe"), ("poisson_counts", "poisson")],
)
@pytest.mark.slow
def test_each_edit_beats_the_stock_model_on_its_data(script, name):
    score = runpy.run_path(str(MODELS / f"{script}.py"))["score"]
    table = score(chains=2, draws=200, warmup=100, max_thinning=1)
    assert list(table.index) == [name, "stock"]
    assert abs(table.loc["stock", "elpd_diff"]) > 2 * table.loc["stock", "dse"]


def offset_model(data, ranks):
    """Drops the hierarchy, renames the noise, and adds an offset for each slice to the signal."""
    I, J, K = jnp.shape(data)
    term = np.repeat(np.arange(len(ranks)), ranks)
    sigma = numpyro.sample("sigma", dist.HalfNormal())
    with numpyro.plate("slice", K):
        offset = numpyro.sample("offset", dist.Normal())
    A, B, C = (
        numpyro.sample(name, dist.Normal().expand(shape).to_event())
        for name, shape in {"A": (I, len(term)), "B": (J, len(term)), "C": (K, len(ranks))}.items()
    )
    signal = numpyro.deterministic("signal", offset + jnp.einsum("in,jn,kn->ijk", A, B, C[:, term]))
    numpyro.sample("y", dist.Normal(signal, sigma), obs=data)


def test_an_edited_model_is_compared_through_svi_and_never_the_closed_form():
    truth, offsets = simulate_btd((8, 8, 5), (2,), 15, seed=1), np.linspace(-0.5, 0.5, 5)
    fit = fit_btd(truth.data + offsets, ranks=(2,), noise="gaussian")
    result = compare(fit, offset_model, chains=2, draws=500)
    assert set(result.trees) == {"nuts", "svi"} and set(result.table.index.get_level_values(0)) == {"nuts"}
    assert result.agrees and result.verdict.startswith("SVI on the edited model agrees")

    tree = result.trees["nuts"]
    mean = tree.posterior.to_dataset().mean(("chain", "draw"))
    assert tree.attrs["model"] == "edited" and "noise_std" not in mean and mean["offset"].dims == ("slice",)
    np.testing.assert_allclose(fit.scale * mean["offset"], offsets, atol=0.12)
    assert fit.scale * mean["sigma"] == pytest.approx(np.std(truth.data - truth.signal), rel=0.05)
    error, stock_error = (
        np.std(x - offsets - truth.signal) for x in (mean["reconstruction"].values, fit.reconstruct())
    )
    assert error < stock_error / 2


def test_only_the_fits_own_model_counts_as_unedited():
    fit, priors = fit_btd(simulate_btd((4, 4, 3), (1,), 20).data), BTDPriors(kappa=5)
    models = [btd_model, fit.model, partial(btd_model, priors=priors)]
    problems = [Problem(fit, model, seed=0, most_work=np.inf) for model in models]
    assert [problem.edited for problem in problems] == [False, False, True]
    assert problems[2].declared.model.keywords["priors"] is priors


def renamed(data, ranks, priors):
    handlers.scope(btd_model, "my")(data, ranks, priors)


def reshaped(data, ranks, priors):
    btd_model(data[1:], ranks, priors)


def discrete(data, ranks, priors):
    numpyro.sample("switch", dist.Bernoulli(0.5))
    btd_model(data, ranks, priors)


def point_estimate(data, ranks, priors):
    numpyro.param("gain", 1.0)
    btd_model(data, ranks, priors)


def impossible(data, ranks, priors):
    numpyro.factor("penalty", jnp.nan)
    btd_model(data, ranks, priors)


def extra_argument(data, ranks, priors, length):
    btd_model(data, ranks, priors)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (renamed, "no site 'A'.*deterministic"),
        (reshaped, r"site 'A' must have the shape \(4, 1\), got \(3, 1\)"),
        (discrete, "site 'switch' is discrete"),
        (point_estimate, "site 'gain' is a numpyro.param"),
        (extra_argument, "missing a required argument: 'length'"),
        ("btd_model", "must be a NumPyro function"),
    ],
)
def test_a_broken_edit_is_named(model, message):
    fit = fit_btd(simulate_btd((4, 4, 3), (1,), 20).data)
    for engine in (run_nuts, run_svi):
        with pytest.raises((ValueError, TypeError), match=message):
            engine(fit, model)


def test_a_site_with_no_density_is_named():
    with pytest.raises(ValueError, match="site 'penalty' is not finite"):
        run_nuts(fit_btd(simulate_btd((4, 4, 3), (1,), 20).data), impossible)
