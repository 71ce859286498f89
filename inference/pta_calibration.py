"""How often PTA's 95% intervals hold the truth, and with --nuts how their widths compare with NUTS's.

python inference/pta_calibration.py [--draws 200] [--nuts]
"""

import argparse

import numpy as np
import pandas as pd

from btd_ppl import fit_pta, run_nuts, simulate_pta
from btd_ppl.pta.result.uncertainty import fibre_covariance

MATRICES, CUBES = ((10, 8), (3, 2)), ((12, 10, 8), (4, 3, 2))
CASES = [  # n, (shape, ranks), SNR in dB, strategy, share missing
    (30, MATRICES, 20, "auto", 0),
    (30, MATRICES, 0, "auto", 0),
    (6, MATRICES, 20, "auto", 0),
    (20, CUBES, -5, "auto", 0),
    (30, MATRICES, 10, "paper", 0),
    (30, MATRICES, 10, "variational", 0),
    (30, MATRICES, 10, "auto", 0.3),
    (30, CUBES, 10, "auto", 0.6),
]


def covered(bounds, truth):
    return (bounds[0] <= truth) & (truth <= bounds[1])


def coverage(n, problem, snr, strategy, missing, rng):
    """The ranks are chosen by the fit, so their errors count too."""
    truth = simulate_pta(n, *problem, snr, rng)
    hidden = rng.random(truth.data.shape) < missing
    fit = fit_pta(np.where(hidden, np.nan, truth.data), strategy=strategy)
    covariance = fibre_covariance(list(truth.loadings), 0)
    return {
        "signal": covered(fit.interval(), truth.signal).mean(),
        "covariance": covered(fit.covariance_interval(0), covariance).mean(),
        "noise": float(covered(fit.noise_interval(), truth.noise_std)),
        "hidden": covered(fit.interval(predictive=True), truth.data)[hidden].mean() if missing else np.nan,
    }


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
    for case in CASES:
        n, (shape, _), snr, strategy, missing = case
        name = f"{n} x {shape}, {snr} dB, {strategy}, {missing:.0%} missing"
        rows[name] = pd.DataFrame([coverage(*case, rng) for _ in range(options.draws)]).mean()
    print((100 * pd.DataFrame(rows).T).to_string(float_format="%.1f", na_rep=""))


if __name__ == "__main__":
    main()
