"""Effective samples a second of PTA's Gibbs sampler, against `run_nuts` where that is feasible.

python inference/pta_gibbs.py [--data DIR] [--nuts] [--sweeps 1000] [CASE ...]
"""

import argparse
import time
from itertools import islice
from pathlib import Path

import numpy as np
from arviz_stats import ess, rhat
from tensorly.datasets import load_covid19_serology

import btd_ppl

CHAINS = 2


def simulated(snr_db, missing=0.0, shape=(10, 8), ranks=(3, 2), **options):
    data = btd_ppl.simulate_pta(30, shape, ranks, snr_db, **options).data
    return btd_ppl.fit_pta(np.where(np.random.default_rng(1).random(data.shape) < missing, np.nan, data))


def faces(folder, **options):
    import h5py

    with h5py.File(Path(folder) / "ORL_32x32.mat") as file:
        return btd_ppl.fit_pta(np.array(file["fea"], float).T.reshape(-1, 32, 32), **options)


CASES = {
    "0 dB": lambda _: simulated(0),
    "20 dB": lambda _: simulated(20),
    "60 dB": lambda _: simulated(60),
    "gaps": lambda _: simulated(20, 0.3),
    "levels": lambda _: simulated(20, noise_ratios=(10, 3)),
    "order 3": lambda _: simulated(10, shape=(20, 15, 10), ranks=(5, 4, 3)),
    "serology 2 x 4": lambda _: btd_ppl.fit_pta(load_covid19_serology().tensor, ranks=(2, 4)),
    "serology": lambda _: btd_ppl.fit_pta(load_covid19_serology().tensor),
    "faces 10 x 14": lambda folder: faces(folder, ranks=(10, 14)),
    "faces": faces,
}


def gibbs(fit, sweeps):
    """The identified draws, after a tenth as many to warm up."""
    subject, skipped = fit._subject(), sweeps // 10
    chains = [
        list(islice(subject.gibbs_chain(np.random.default_rng(seed)), skipped, skipped + sweeps))
        for seed in range(CHAINS)
    ]
    return subject.identify(
        {name: np.array([[x[name] for x in each] for each in chains]) for name in chains[0][0]}
    )


def nuts(fit, draws):
    return btd_ppl.run_nuts(fit, chains=CHAINS, draws=draws).posterior.dataset


def measured(sampler, fit, draws):
    """Of the worst entry of the compared quantities, with warm-up and compilation in the time."""
    start = time.process_time()
    posterior = sampler(fit, draws)[list(fit._subject().quantities)]
    seconds = time.process_time() - start
    least = min(float(each.min()) for each in ess(posterior).values())
    worst = max(float(each.max()) for each in rhat(posterior).values())
    return f"{least:.0f} | {worst:.2f} | {seconds:.1f} | {least / seconds:.3g}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=list(CASES))
    parser.add_argument("--data")
    parser.add_argument("--nuts", action="store_true")
    parser.add_argument("--sweeps", type=int, default=1000)
    options = parser.parse_args()
    print("| Case | Ranks | Noise levels | ESS | R-hat | Seconds | ESS a second |, then the same for NUTS")
    for name in options.cases:
        if options.data or not name.startswith("faces"):
            fit, samplers = CASES[name](options.data), [gibbs, nuts][: 1 + options.nuts]
            figures = " | ".join(measured(sampler, fit, options.sweeps) for sampler in samplers)
            print(f"| {name} | {fit.ranks} | {len(fit.noise_modes)} | {figures} |", flush=True)


if __name__ == "__main__":
    main()
