"""Whether two halves of real data agree within their error bars.

python inference/split_halves.py [--data DIR] [--splits N], where DIR holds seaborn's fmri.csv and sugar.mat.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.io import loadmat
from scipy.optimize import linear_sum_assignment
from tensorly import datasets

from btd_ppl import fit_btd


def tensors(folder):
    yield (
        "Indian Pines, 20 x 20 x 20",
        np.asarray(datasets.load_indian_pines().tensor[70:90, 20:40, ::10], float),
    )
    yield "Serology", np.asarray(datasets.load_covid19_serology().tensor)
    yield "IL-2, flattened", np.asarray(datasets.load_IL2data().tensor).reshape(13, 48, 8)
    if folder:
        table = pd.read_csv(folder / "fmri.csv").sort_values(["subject", "timepoint", "event", "region"])
        yield "fMRI", table["signal"].to_numpy().reshape(14, 19, 4)
        yield "Sugar", loadmat(folder / "sugar.mat")["X"].transpose(1, 2, 0)


def agreement(one, other):
    """The shares of matched vector entries within their joint 95% bars: as stated, and by mean-field alone."""
    cosines = one.C.T @ other.C
    ours, theirs = linear_sum_assignment(abs(cosines), maximize=True)
    gaps = abs(one.C[:, ours] - other.C[:, theirs] * np.sign(cosines[ours, theirs]))

    def stated(fit):
        return fit.term_intervals().C.high - fit.C

    def mean_field(fit):
        C = fit.draw(200, sites=["C"], mean_field=True)["C"]
        return 1.96 * (C / np.linalg.norm(C, axis=1, keepdims=True)).std(0)

    return [
        np.mean(gaps < np.hypot(bars(one)[:, ours], bars(other)[:, theirs])) for bars in (stated, mean_field)
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path)
    parser.add_argument("--splits", type=int, default=3)
    arguments = parser.parse_args()
    print("| Data | Stated bars | Mean-field's | Terms determined |")
    for name, data in tensors(arguments.data):
        rng, rows = np.random.default_rng(0), []
        for _ in range(arguments.splits):
            half = rng.random(data.shape) < 0.5
            one, other = (fit_btd(np.where(kept, data, np.nan)) for kept in (half, ~half))
            rows.append([*agreement(one, other), np.mean(one.determined + other.determined)])
        print("|", " | ".join([name, *(f"{share:.0%}" for share in np.mean(rows, 0))]), "|", flush=True)


if __name__ == "__main__":
    main()
