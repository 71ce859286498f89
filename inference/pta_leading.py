"""PTA's leading ranks on real and simulated data, as each constant behind them is varied.

python inference/pta_leading.py [--data DIR] [--draws 3]    # DIR holds the files in FILES
"""

import argparse
from dataclasses import replace
from itertools import product
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd
from tensorly import datasets

from btd_ppl import fit_pta, read, simulate_pta
from btd_ppl.core import tuning

VARIED = {
    "LOUD_NOISE_DB": (-9, -6, 0, 3),
    "LONG_PLATEAU_DB": (4, 6, 15, 20),
    "MISFIT_KURTOSIS": (0, 0.2, 0.5),
}
FILES = {
    "ORL faces": ("ORL_32x32.mat", "fea", lambda x: x.reshape(-1, 32, 32)),
    "amino acids": ("claus.mat", "X", np.asarray),
    "flow injection": ("fia.npz", "X", np.asarray),
    "sugar": ("sugar.mat", "X", np.asarray),
    "Samson": ("Samson.mat", "Y", np.transpose),
    "Jasper": ("Jasper.mat", "Y", np.transpose),
}
PROBLEMS = [
    (5, (8, 8), (3, 2)),
    (20, (20, 15, 10), (5, 4, 3)),
    (30, (12, 12), (10, 10)),
    (300, (20,), (8,)),
    (1, (30, 30), (5, 5)),
]


def real(folder):
    for name, (file, variable, arranged) in FILES.items() if folder else ():
        yield name, arranged(np.asarray(read(folder / file, variable)))
    kinetic = datasets.load_kinetic()
    yield "kinetic", np.where(kinetic.missing_values_position, np.nan, kinetic.tensor)
    yield "serology", datasets.load_covid19_serology().tensor
    yield "IL-2", datasets.load_IL2data().tensor


def from_the_model(rng):
    for problem, snr_db, (hidden, ratio) in product(PROBLEMS, (30, 5, -5), ((0, 1), (0.3, 1), (0, 10))):
        data = simulate_pta(*problem, snr_db, rng, noise_ratios=[ratio] * len(problem[1])).data
        yield np.where(rng.random(data.shape) < hidden, np.nan, data)


def weak_beside_strong(rng, noise):
    """Ranks (3, 3), with one component 80 dB above the others."""
    for _ in range(10):
        U, V = (np.linalg.qr(rng.standard_normal((size, 3)))[0] for size in (12, 10))
        yield (U * rng.standard_normal((30, 1, 3)) * [3e5, 30, 30]) @ V.T + noise((30, 12, 10))


def answers(fit):
    found = {"ranks": fit.ranks, "leading": fit.leading_ranks}
    for name, values in VARIED.items():
        for value in values:
            with patch.object(tuning, name, value):
                found[f"{name} {value}"] = replace(fit).leading_ranks  # a copy has nothing cached
    return found | {"loadings alone": replace(fit, data=None).leading_ranks}


def agreement(samples, truth=None):
    """How often each answer is the truth or, without one, the fitted ranks."""
    table = pd.DataFrame(answers(fit_pta(data)) for data in samples)
    right = table.apply(lambda row: row.map(lambda found: found == (truth or row["ranks"])), axis=1)
    return right.sum().map(lambda count: f"{count}/{len(table)}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path)
    parser.add_argument("--draws", type=int, default=3)
    options = parser.parse_args()
    print(pd.DataFrame({name: answers(fit_pta(data)) for name, data in real(options.data)}).to_string())
    rng, draws = np.random.default_rng(0), range(options.draws)
    noises = {"normal": rng.standard_normal, "Student-t": lambda shape: rng.standard_t(4, shape)}
    columns = {"the model": agreement(data for _ in draws for data in from_the_model(rng))}
    for name, noise in noises.items():
        samples = (data for _ in draws for data in weak_beside_strong(rng, noise))
        columns[f"80 dB, {name} noise"] = agreement(samples, (3, 3))
    print(pd.DataFrame(columns).to_string())


if __name__ == "__main__":
    main()
