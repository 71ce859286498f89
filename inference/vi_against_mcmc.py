"""The closed-form fit against NUTS and SVI: agreement, widths, and coverage of the truth by 95% intervals.

python inference/vi_against_mcmc.py [--only TEXT] [--seed N]
"""

import argparse

import numpy as np
import pandas as pd
import synthetic as make
import xarray as xr
from gibbs_speed import markdown

from btd_ppl import compare, fit_btd, match_terms
from btd_ppl.checks.entries import grid_entries

SMALL = ((12, 12, 8), (3, 2))
TITLES = {
    "reconstruction": "Reconstruction",
    "maps": "Maps",
    "C": "Vectors",
    "singular_values": "Singular values",
    "noise_std": "Noise",
}


def similar_vectors(rng, cosine=0.9):
    truth = make.plain(rng, *SMALL)
    first, second = np.linalg.qr(truth.C).Q.T
    C = np.column_stack([first, cosine * first + np.sqrt(1 - cosine**2) * second])
    return make.with_factors(truth, truth.maps, C, 20, rng)


CASES = {
    "8×8×6, 10 dB": lambda rng: make.plain(rng, (8, 8, 6), (2, 1), 10),
    "12×12×8, 0 dB": lambda rng: make.plain(rng, *SMALL, 0),
    "12×12×8, 10 dB": lambda rng: make.plain(rng, *SMALL, 10),
    "12×12×8, 40 dB": lambda rng: make.plain(rng, *SMALL, 40),
    "12×12×8, 20 dB, vectors at cosine 0.9": similar_vectors,
    "12×12×8, 15 dB, half missing": lambda rng: make.gaps(make.plain(rng, *SMALL), rng),
    "12×12×8, 15 dB, Student-t": lambda rng: make.student(make.plain(rng, *SMALL), rng),
    "20×20×12, 5 dB": lambda rng: make.plain(rng, (20, 20, 12), (4, 3, 2), 5),
    "30×30×30, 5 dB": lambda rng: make.plain(rng, (30, 30, 30), (8, 6, 4, 5, 3), 5),
}


def on_grid(values):
    """The same entries of any array whose leading axes are chain and draw."""
    return grid_entries(xr.Variable([f"axis_{n}" for n in range(values.ndim)], values), 2000)


def true_terms(truth, fit):
    """The true maps and unit vectors, in the fit's order and sign."""
    order = [true for true, _ in sorted(match_terms(truth, fit).pairs, key=lambda pair: pair[1])]
    C = truth.C[:, order]
    size = np.linalg.norm(C, axis=0) * np.sign((C * fit.C).sum(0))
    return truth.maps[order] * size[:, None, None], C / size


def study(truth, seed):
    fit = fit_btd(truth.data, n_terms=len(truth.ranks))
    result = compare(fit, sampler="nuts", seed=seed, progress=False)
    nuts, svi = result.table.loc["nuts"], result.table.loc["svi"]
    engines = {
        "Gap to NUTS": f"{nuts.loc['reconstruction', 'mean_gap']:.2f}",
        "Gap to SVI": f"{svi.loc['reconstruction', 'mean_gap']:.2f}",
        "Largest R-hat": f"{nuts['r_hat'].max():.3f}",
        "Divergent": f"{nuts['divergent'].max():.1%}",
        "Steps": f"{result.trees['nuts'].sample_stats['n_steps'].mean():.0f}",
        "Agrees": "Yes" if result.agrees else "No",
    }
    widths = {
        TITLES[row.Index]: f"{row.guide_sd_ratio:.2f} / {row.sd_ratio:.2f}" for row in nuts.itertuples()
    }
    coverage, stated = {}, (fit.interval(), *fit.term_intervals())
    for name, true, bounds in zip(TITLES, (truth.signal, *true_terms(truth, fit)), stated):
        true, *interval = (on_grid(values[None, None]).ravel() for values in (true, *bounds))
        draws = (
            grid_entries(result.trees[method].posterior[name].variable, 2000) for method in ("nuts", "svi")
        )
        intervals = [interval, *(np.quantile(x, [0.025, 0.975], axis=(0, 1)) for x in draws)]
        coverage[TITLES[name]] = " / ".join(f"{np.mean((a <= true) & (true <= b)):.2f}" for a, b in intervals)
    return engines, widths, coverage


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", help="run the cases whose name holds this text")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    names = [name for name in CASES if options.only in name]
    rows = [study(CASES[name](np.random.default_rng(options.seed)), options.seed) for name in names]
    for table in zip(*rows):
        print(markdown(pd.DataFrame(table, pd.Index(names, name="Tensor"))), end="\n\n")


if __name__ == "__main__":
    main()
