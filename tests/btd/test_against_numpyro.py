"""The solver solves the declared model: NumPyro's ELBO agrees, and autodiff finds nothing left to gain."""

import jax
import numpy as np
import numpyro
import pytest
from btd_cases import CASES, INFORMATIVE, LAWS, REAL, with_gaps
from numpyro import handlers
from numpyro.infer.util import log_density
from scipy import stats

from btd_ppl import btd_model, fit_btd
from btd_ppl.btd.factors import FAMILIES
from btd_ppl.btd.factors.distributions import InverseGaussian, PositiveNormal
from btd_ppl.btd.measured import measured_model
from btd_ppl.btd.noise import PIECES


def log_ratios(fit, draws):
    model, guide = fit.model, fit.guide
    ratio = jax.vmap(
        lambda values: log_density(model, (), {}, values)[0] - log_density(guide, (), {}, values)[0]
    )
    return np.asarray(jax.jit(ratio)(draws))


def test_the_table_has_every_part():
    posteriors = [fit_btd(values, **options).posterior.q for values, options in (CASES | LAWS).values()]
    used = {type(part) for q in posteriors for part in (*q.factors, *q.noise.pieces)}
    assert used == {*FAMILIES, *PIECES}


@pytest.mark.parametrize(
    ("case", "extra"),
    [(case, {"priors": INFORMATIVE}) for case in CASES] + [("plain", {}), ("plain", {"strategy": "paper"})],
)
def test_the_elbo_equals_numpyros_estimate(case, extra):
    values, options = CASES[case]
    fit = fit_btd(values, **options, **extra)
    with jax.enable_x64(True):
        sites = [
            "A",
            "B",
            "C",
            "s",
            "zeta",
            "delta",
            "rho",
            "beta",
            *(piece.site for piece in fit.posterior.q.noise.sites),
        ]
        ratios = log_ratios(fit, fit.draw(6000, sites=sites, mean_field=True))
    error = ratios.std() / np.sqrt(len(ratios))
    assert error < 0.15
    assert ratios.mean() == pytest.approx(fit.elbo, abs=4 * error)


@pytest.mark.parametrize("case", LAWS)
def test_the_elbo_of_a_linearised_law_is_within_two_nats_of_numpyros_estimate(case):
    values, options = LAWS[case]
    fit = fit_btd(values, **options, priors=INFORMATIVE)
    with jax.enable_x64(True):
        ratios = log_ratios(fit, fit.draw(2000, sites=[*fit.draw(1), "u", "remainder_core"], mean_field=True))
    assert fit.ranks
    assert ratios.mean() == pytest.approx(fit.elbo, abs=2)


@pytest.mark.parametrize("case", ["plain", "complex, everything", "nonnegative, gaps"])
def test_the_guide_samples_what_draw_does(case):
    values, options = CASES[case]
    fit = fit_btd(values, **options)

    def factor(key):
        return handlers.trace(handlers.seed(fit.guide, key)).get_trace()["A"]["value"]

    with jax.enable_x64(True):
        sampled = np.asarray(jax.jit(jax.vmap(factor))(jax.random.split(jax.random.key(0), 3000)))
    drawn = fit.draw(3000, mean_field=True)["A"]
    assert np.abs((sampled.mean(0) - drawn.mean(0)) / drawn.std(0)).max() < 0.15
    np.testing.assert_allclose(sampled.std(0), drawn.std(0), rtol=0.15)


def test_trace_elbo_accepts_the_model_and_guide():
    fit = fit_btd(REAL.data)
    with jax.enable_x64(True):
        loss = jax.jit(lambda key: numpyro.infer.Trace_ELBO(2000).loss(key, {}, fit.model, fit.guide))
        assert -float(loss(jax.random.key(0))) == pytest.approx(fit.elbo, abs=0.4)


def test_the_measured_model_without_options_is_the_papers():
    fit = fit_btd(with_gaps(REAL.data), priors=INFORMATIVE)
    values = {name: draws[0] for name, draws in fit.draw(1).items()}
    with jax.enable_x64(True):
        densities = [
            float(log_density(m, (), fit.model.keywords, values)[0]) for m in (btd_model, measured_model)
        ]
    assert densities[0] == pytest.approx(densities[1], rel=1e-12)


@pytest.mark.parametrize(
    ("ours", "reference"),
    [
        (lambda: InverseGaussian(2.0, 5.0), stats.invgauss(2 / 5, scale=5)),
        (lambda: PositiveNormal(0.5, 2.0), stats.truncnorm(-0.25, np.inf, 0.5, 2)),
        (lambda: PositiveNormal(-30.0, 2.0), stats.truncnorm(15, np.inf, -30, 2)),
    ],
)
def test_the_guides_own_distributions_match_scipy(ours, reference):
    with jax.enable_x64(True):
        draws = np.asarray(ours().sample(jax.random.key(0), (5000,)))
        np.testing.assert_allclose(ours().log_prob(draws[:20]), reference.logpdf(draws[:20]), atol=1e-6)
    assert stats.kstest(draws, reference.cdf).pvalue > 0.01
