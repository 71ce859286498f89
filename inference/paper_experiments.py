"""Both experiments of Giampouras, Rontogiannis and Kofidis, with both strategies.

python inference/paper_experiments.py [--runs N] [--seed N]
"""

import argparse
import time

import numpy as np
import pandas as pd

from btd_ppl import fit_btd, match_terms, simulate_btd

EXPERIMENTS = {
    "1: 18x18x10, three random ranks, 15 dB": lambda rng: simulate_btd(
        (18, 18, 10), rng.integers(1, 11, 3), 15, seed=rng
    ),
    "2: 30x30x30, ranks 8, 6, 4, 5, 3, 5 dB": lambda rng: simulate_btd(seed=rng),
}


SETTINGS = {"paper": {"strategy": "paper"}, "paper, 5 starts": {"strategy": "paper", "starts": 5}, "auto": {}}


def measure(truth, strategy, seed):
    start = time.perf_counter()
    fit = fit_btd(truth.data, seed=seed, **SETTINGS[strategy])
    seconds = time.perf_counter() - start
    match = match_terms(truth, fit)
    return fit.n_terms == len(truth.ranks), match.exact, match.nmse, seconds


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=100)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    table = {}
    for name, generate in EXPERIMENTS.items():
        rng = np.random.default_rng(arguments.seed)
        problems = [generate(rng) for _ in range(arguments.runs)]
        for strategy in SETTINGS:
            count, exact, nmse, seconds = np.array(
                [measure(p, strategy, n) for n, p in enumerate(problems)]
            ).T
            table[name, strategy] = {
                "R right, %": 100 * count.mean(),
                "R and every rank right, %": 100 * exact.mean(),
                "median NMSE": np.median(nmse),
                "median ms": 1000 * np.median(seconds),
            }
    print(pd.DataFrame(table).T.to_string(float_format="{:.3g}".format))


if __name__ == "__main__":
    main()
