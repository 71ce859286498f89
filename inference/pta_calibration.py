"""How often PTA's 95% intervals hold the truth, and with --nuts how their widths compare with NUTS's.

python inference/pta_calibration.py [--draws 200] [--nuts]
"""

import argparse
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from btd_ppl import fit_pta, run_nuts, simulate_pta
from btd_ppl.pta.result.uncertainty import fibre_covariance

STRATEGIES = "auto", "paper", "variational"
MATRICES, CUBES = ((10, 8), (3, 2)), ((12, 10, 8), (4, 3, 2))


def hidden_at_random(share):
    return lambda data, rng: np.where(rng.random(data.shape) < share, np.nan, data)


def ragged(data, rng):
    """Each sample ends somewhere in the second half of its first mode, and is padded with zeros."""
    lengths = rng.integers(data.shape[1] // 2, data.shape[1] + 1, (len(data), 1))
    return np.where((np.arange(data.shape[1]) < lengths)[..., None], data, 0)


def rare_row(data, rng):
    """One row is 95% missing."""
    return np.concatenate([hidden_at_random(0.95)(data[:, :1], rng), data[:, 1:]], 1)


def weak_beside_strong(truth, rng):
    """The first mode gains a column that is 100 dB above the others."""
    column = 1e5 * rng.standard_normal((len(truth.loadings[0]), 1))
    extra = column @ rng.standard_normal((len(truth.data), 1, truth.ranks[1])) @ truth.loadings[1].T
    loadings = (np.hstack([column, truth.loadings[0]]), truth.loadings[1])
    return replace(truth, data=truth.data + extra, signal=truth.signal + extra, loadings=loadings)


def in_units(truth, rng):
    """The rows of the first mode are in units up to 10,000 times apart."""
    units = 10 ** rng.uniform(-2, 2, (len(truth.loadings[0]), 1))
    stds = units * truth.noise_std_by_entry
    scaled = {"data": units * truth.data, "signal": units * truth.signal, "noise_std_by_entry": stds}
    loadings = (units * truth.loadings[0], truth.loadings[1])
    return replace(truth, **scaled, loadings=loadings, noise_std=np.sqrt(np.mean(stds**2)))


class Case(NamedTuple):
    n: int
    problem: tuple
    snr_db: float
    strategy: str = "auto"
    spoil: Callable = lambda data, rng: data
    noise_ratios: tuple | None = None
    change: Callable = lambda truth, rng: truth


GAPS = hidden_at_random(0.3)
CASES = {
    "": [Case(30, MATRICES, 20), Case(30, MATRICES, 0), Case(6, MATRICES, 20), Case(20, CUBES, -5)]
    + [Case(30, MATRICES, 10, strategy) for strategy in STRATEGIES[1:]],
    "30% missing": [Case(30, MATRICES, 10, strategy, GAPS) for strategy in STRATEGIES],
    "60% missing": [Case(30, CUBES, 10, spoil=hidden_at_random(0.6))],
    "one row 95% missing": [Case(60, MATRICES, 10, spoil=rare_row)],
    "ragged, padded with zeros": [Case(30, MATRICES, 10, spoil=ragged)],
    "one column 100 dB up": [Case(30, MATRICES, 10, change=weak_beside_strong)],
    "rows in different units": [Case(30, MATRICES, 10, change=in_units)],
    "noise 30-fold along one mode": [Case(30, MATRICES, 10, noise_ratios=(30, 1))],
    "noise 10-fold along each": [Case(30, MATRICES, 10, each, noise_ratios=(10, 10)) for each in STRATEGIES]
    + [Case(20, CUBES, 0, noise_ratios=(10, 10, 10))],
    "the same, 30% missing": [Case(30, MATRICES, 10, spoil=GAPS, noise_ratios=(10, 10))],
}


def covered(bounds, truth):
    return (bounds[0] <= truth) & (truth <= bounds[1])


def coverage(case, rng):
    """The ranks and the noise model are chosen by the fit, so their errors count too."""
    truth = simulate_pta(case.n, *case.problem, case.snr_db, rng, noise_ratios=case.noise_ratios)
    truth = case.change(truth, rng)
    data = case.spoil(truth.data, rng)
    fit, hidden = fit_pta(data, strategy=case.strategy), np.isnan(data)
    covariance = fibre_covariance(list(truth.loadings), 0)
    found = {
        "signal": covered(fit.interval(), truth.signal)[data != 0].mean(),
        "covariance": covered(fit.covariance_interval(0), covariance).mean(),
        "noise": float(covered(fit.noise_interval(), truth.noise_std)),
    }
    if hidden.any():
        found["hidden"] = covered(fit.interval(predictive=True), truth.data)[hidden].mean()
    if 0 in fit.levels.modes:
        levels = np.quantile(fit.to_arviz()["posterior"]["noise_std_0"].values[0], [0.025, 0.975], axis=0)
        squares = truth.noise_std_by_entry.reshape(len(covariance), -1) ** 2
        found["levels"] = covered(levels, np.sqrt(squares.mean(1))).mean()
    return found


def widths(snr, rng):
    """The sd of the first mode's covariance over NUTS's: of the mean-field factors, and as reported."""
    fit = fit_pta(simulate_pta(30, *MATRICES, snr, rng).data, ranks=MATRICES[1], strategy="variational")
    q = fit.posterior
    raw = [
        W + rng.multivariate_normal(0 * W[0], S, (2000, len(W))) for W, S in zip(q.loadings, q.covariances)
    ]
    nuts, reported = (
        tree["posterior"]["covariance_0"].std(("chain", "draw")).values
        for tree in (run_nuts(fit), fit.to_arviz())
    )
    return {
        "mean-field": (fit.scale**2 * fibre_covariance(raw, 0).std(0) / nuts).mean(),
        "reported": (reported / nuts).mean(),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--draws", type=int, default=200)
    parser.add_argument("--nuts", action="store_true")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    rng = np.random.default_rng(options.seed)
    if options.nuts:
        print(pd.DataFrame({f"{snr} dB": widths(snr, rng) for snr in (0, 10, 20)}).round(2).to_string())
        return
    rows = {}
    for kind, cases in CASES.items():
        for case in cases:
            name = f"{case.n} x {case.problem[0]}, {case.snr_db} dB, {case.strategy}, {kind}"
            rows[name] = pd.DataFrame([coverage(case, rng) for _ in range(options.draws)]).mean()
    print((100 * pd.DataFrame(rows).T).to_string(float_format="%.1f", na_rep=""))


if __name__ == "__main__":
    main()
