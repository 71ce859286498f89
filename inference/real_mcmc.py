"""The default fit of small real tensors against MCMC.

python inference/real_mcmc.py [--data DIR] [--only TEXT] [--seed N]

DIR holds claus.mat of the N-way toolbox and seaborn's fmri.csv. Without it, only TensorLy's data sets are used.
"""

import argparse
import time
from pathlib import Path

import numpy as np
import pandas as pd
from gibbs_speed import markdown
from scipy.io import loadmat
from tensorly import datasets

from btd_ppl import compare, fit_btd

QUANTITIES = {"reconstruction": "Reconstruction", "maps": "Maps", "C": "Vectors", "noise_std": "Noise"}


def tensors(folder):
    sets = {
        "Indian Pines crop": np.asarray(datasets.load_indian_pines().tensor[40:56, 40:56, ::10], float),
        "COVID serology": np.asarray(datasets.load_covid19_serology().tensor),
    }
    if folder:
        fmri = pd.read_csv(folder / "fmri.csv").sort_values(["subject", "timepoint", "event", "region"])
        sets["fMRI"] = fmri.signal.to_numpy().reshape(14, 19, 4)
        sets["Amino acids"] = loadmat(folder / "claus.mat")["X"].transpose(1, 2, 0)
    return sets


def study(data, seed):
    fit, began = fit_btd(data), time.perf_counter()
    result = compare(fit, seed=seed, progress=False)
    seconds, rows = time.perf_counter() - began, result.table.loc[result.sampler]
    chains = {
        "Shape": "×".join(map(str, data.shape)),
        "Ranks": fit.ranks,
        "Noise": f"`{fit.noise}`",
        "Largest R-hat": f"{rows['r_hat'].max():.3f}",
        "Least ESS": f"{rows['ess'].min():.0f}",
        "Seconds": f"{seconds:.0f}",
        "Verdict": "Agrees" if result.agrees else "Differs" if result.converged else "None",
    }
    cells = rows.apply("{0.mean_gap:.1f}; {0.sd_ratio:.2f} / {0.guide_sd_ratio:.2f}".format, axis=1)
    return chains, {title: cells.get(name, "") for name, title in QUANTITIES.items()}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path)
    parser.add_argument("--only", default="", help="run the sets whose name holds this text")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    sets = {name: data for name, data in tensors(options.data).items() if options.only in name}
    for table in zip(*(study(data, options.seed) for data in sets.values())):
        print(markdown(pd.DataFrame(table, pd.Index(sets, name="Data"))), end="\n\n")


if __name__ == "__main__":
    main()
