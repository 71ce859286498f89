"""PTA's Gibbs sampler: it keeps the joint law of sites and data, agrees with NUTS, and mixes."""

from dataclasses import replace
from itertools import islice

import numpy as np
import pytest
from arviz_stats import ess, mcse
from numpyro import handlers

from btd_ppl import PTAPriors, fit_pta, run_nuts, simulate_pta
from btd_ppl.pta.priors import MEAN_STD
from btd_ppl.pta.solver.gibbs import gauge, sampler

PRIORS = PTAPriors(3.0, 2.0, 4.0, 1.0)
SHAPE, RANKS, COUNT = (4, 3), (3, 2), 3
GAPS = np.random.default_rng(0).random((COUNT, *SHAPE)) < 0.25


def from_the_prior(rng, messy):
    """Sites, and samples given them. Messy ones have gaps, a mean, and levels along both modes."""
    sites, stds = {"tau": rng.gamma(PRIORS.noise_shape, 1 / PRIORS.noise_rate)}, []
    for d, (size, rank) in enumerate(zip(SHAPE, RANKS)):
        logs = rng.normal(0, 0.7 * messy, size)
        stds.append(np.exp((logs - logs.mean()) / 2))
        sites |= {f"log_level_{d}": 2 * np.log(stds[d])} if messy else {}
        sites[f"alpha_{d}"] = rng.gamma(PRIORS.column_shape, 1 / PRIORS.column_rate, rank)
        sites[f"W_{d}"] = rng.normal(0, np.outer(stds[d], sites[f"alpha_{d}"] ** -0.5))
    sites |= {"mean": rng.normal(0, MEAN_STD * np.outer(*stds))} if messy else {}
    signal = sites.get("mean", 0) + sites["W_0"] @ rng.standard_normal((COUNT, *RANKS)) @ sites["W_1"].T
    return sites, np.where(GAPS & messy, np.nan, rng.normal(signal, np.outer(*stds) / sites["tau"] ** 0.5))


def statistics(sites, samples):
    """Of each site, of their couplings, and of the samples under their dense covariance."""
    logs = [sites.get(f"log_level_{d}", np.zeros(size)) for d, size in enumerate(SHAPE)]
    found, variances = [np.log(sites["tau"])], np.exp(np.add.outer(*logs))
    for d in range(2):
        W, alpha = sites[f"W_{d}"] / np.exp(logs[d] / 2)[:, None], sites[f"alpha_{d}"]
        gram = W.T @ W * np.sqrt(np.outer(alpha, alpha))
        found += [
            np.log(alpha).sum(),
            np.trace(gram),
            np.linalg.slogdet(gram)[1],
            np.log(gram.diagonal()).sum(),
        ]
        found += [logs[d] @ logs[d], logs[d][0], logs[d] @ np.log((W**2).sum(1))]
    W, mean = np.kron(sites["W_0"], sites["W_1"]), sites.get("mean", 0)
    covariance, residual = W @ W.T + np.diag(variances.ravel() / sites["tau"]), (samples[0] - mean).ravel()
    seen = ~np.isnan(residual)
    part = covariance[np.ix_(seen, seen)]
    found += [residual[seen] @ np.linalg.solve(part, residual[seen]), np.linalg.slogdet(part)[1]]
    return np.array([*found, (mean**2 / variances).sum()])


def geweke_score(messy, repeats, sweeps=3):
    """The sites that gave some samples are a posterior draw, so sweeps from them must shift no statistic."""
    rng, shifts = np.random.default_rng(1), []
    for _ in range(repeats):
        sites, samples = from_the_prior(rng, messy)
        chain = sampler.Sampler(samples, PRIORS, messy, (0.7 * messy,) * 2).chain(sites, rng)
        shifts.append(statistics(next(islice(chain, sweeps - 1, None)), samples) - statistics(sites, samples))
    return abs(np.mean(shifts, 0) / (np.std(shifts, 0) + 1e-300)).max() * repeats**0.5


@pytest.mark.parametrize("messy", [False, True])
@pytest.mark.parametrize("repeats", [100, pytest.param(400, marks=pytest.mark.slow)])
def test_sweeps_keep_the_joint_law(messy, repeats):
    assert geweke_score(messy, repeats) < 3.5


FAULTS = {
    "noise": (sampler, "noise_shape", lambda f: lambda priors, entries: f(priors, 0.7 * entries)),
    "relevance": (sampler, "relevance", lambda f: lambda priors, size, x: f(priors, size - 1, x)),
    "levels": (sampler, "level_changes", lambda f: lambda x, y, n, spread, rng: f(x, y, n, 2 * spread, rng)),
    "widths": (
        gauge,
        "normal",
        lambda f: lambda precision, target, rng: f(1.5 * precision, 1.5 * target, rng),
    ),
    "scale": (gauge, "rescale", lambda f: lambda *a: f(*a[:3], replace(a[3], column_shape=2.0), a[4])),
    "shear": (gauge, "shear", lambda f: lambda W, X, alpha, rng: f(W, X.copy(), alpha, rng)),
}


@pytest.mark.parametrize(
    "fault", [pytest.param(name, marks=pytest.mark.slow if name != "noise" else ()) for name in FAULTS]
)
def test_a_broken_conditional_is_caught(fault, monkeypatch):
    module, name, broken = FAULTS[fault]
    monkeypatch.setattr(module, name, broken(getattr(module, name)))
    assert geweke_score(True, 100 if fault in ("noise", "shear") else 400) > 4.5


def sampled(fit, sweeps):
    subject = fit._subject()
    chains = [
        list(islice(subject.gibbs_chain(np.random.default_rng(seed)), 20, 20 + sweeps)) for seed in (0, 1)
    ]
    return subject.identify(
        {name: np.array([[x[name] for x in each] for each in chains]) for name in chains[0][0]}
    )


def messy_samples(count, snr_db):
    data = simulate_pta(count, (5, 4), (2, 2), snr_db, noise_ratios=(10, 1)).data
    return np.where(np.random.default_rng(0).random(data.shape) < 0.15, np.nan, data)


@pytest.mark.slow
def test_the_posterior_is_that_of_nuts():
    fit = fit_pta(messy_samples(15, 10), ranks=2, noise="mode_1", strategy="variational", priors=PRIORS)
    trees = sampled(fit, 2000), run_nuts(fit, chains=2, draws=1000).posterior.dataset
    for name in fit._subject().quantities:
        for method in ("mean", "sd"):
            ours, theirs = (
                getattr(tree[name], method.replace("sd", "std"))(("chain", "draw")) for tree in trees
            )
            error = np.hypot(*(mcse(tree[[name]], method=method)[name] for tree in trees))
            assert (abs(ours - theirs) < 4 * error).all() and (error < 0.1 * trees[1][name].std()).all()


def test_it_mixes_where_plain_alternation_stalls(monkeypatch):
    fit = fit_pta(simulate_pta(30, (8, 6), (3, 2), 60).data)
    assert ess(sampled(fit, 150)).covariance_0.min() > 100
    monkeypatch.setattr(sampler.Sampler, "_regauged", lambda self, X, *_: X)
    assert ess(sampled(fit, 50)).covariance_0.max() < 10


@pytest.mark.parametrize("messy", [False, True])
def test_draws_have_the_declared_sites(messy):
    data = messy_samples(30, 20) if messy else simulate_pta(10, (5, 4, 3), (2, 2, 1), 20).data
    data[:, 1] = 7  # a dead channel, which the model leaves out
    subject = fit_pta(data, strategy="variational" if messy else "auto")._subject()
    first, second = islice(subject.gibbs_chain(np.random.default_rng(0)), 2)
    model = handlers.substitute(subject.fit.model, data=first)
    trace = handlers.trace(model).get_trace(cores=False)
    latent = {
        name: site for name, site in trace.items() if site["type"] == "sample" and not site["is_observed"]
    }
    assert {name: site["fn"].shape() for name, site in latent.items()} == {
        k: x.shape for k, x in first.items()
    }
    assert ("mean" in first and "log_level_0" in first) == messy
    assert not any(np.shares_memory(first[name], second[name]) for name in first)
    assert subject.gibbs_work() > data.size


def test_a_fit_that_cannot_be_sampled_says_so_at_once():
    rng = np.random.default_rng(0)
    with pytest.raises(ValueError, match="rank zero"):
        fit_pta(rng.standard_normal((20, 6, 5)))._subject().gibbs_chain(rng)
    with pytest.raises(ValueError, match="with_data"):
        replace(fit_pta(simulate_pta(10, (5, 4), (2, 2)).data), data=None)._subject().gibbs_chain(rng)
