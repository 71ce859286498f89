"""The answers on real and simulated data, as each constant of the path and the remainder is varied.

python inference/remainder_constants.py --data DIR [NAME ...]

The close fit that comes before them is made once for each tensor.
"""

import argparse
from pathlib import Path
from unittest.mock import patch

import numpy as np
import real_sets
import synthetic as make

from btd_ppl import fit_btd, match_terms
from btd_ppl.btd.solver.noise_choice import NoiseChoice
from btd_ppl.core import tuning

OF_STRUCTURE = {
    "PATH_STEP_DB": (1, 3),
    "CLEAR_PLATEAU_DB": (11, 20),
    "SHORTEST_STAY_DB": (2, 8),
    "LOUD_TERMS_DB": (-8, -2),
    "ABOVE_MISFIT_DB": (3, 9),
    "CROWD_TERMS": (3, 6),
    "CROWD_DB": (3, 7),
    "PATH_SHARE": (0.2, 2),
    "CORRELATED": (4, 8),
    "MANY_COLUMNS": (8, 32),
    "MANY_WEAK_TERMS": (3, 10),
    "LOUDEST_MEAN": (4, 25),
    "ABSORBING_SHARE": (0.01, 0.2),
    "SMOOTH_COLUMNS": (1.1, 2.2),
    "INDUCED_MARGIN": (1.5, 6),
    "WIDE_RANGE_DB": (15, 30),
    "FEWEST_FAINT": (2, 6),
}
OF_PREDICTION = {
    "LOUD_TERMS_DB": (-8, -2),
    "SIGNAL_AMPLITUDE": (0.25, 0.75),
    "STATIONARY_ROUNDS": (2, 6),
    "FIELD_TOLERANCE": (2e-4, 5e-3),
    "FIELD_HELD_OUT": (0.025, 0.1),
    "FIELD_PATIENCE": (1, 4),
    "FREE_STEP": (0.4, 0.9),
    "KNOT_RATIO": (1.5, 4),
    "SPECTRUM_DAMPING": (1, 16),
    "FIRST_NUGGET": (0.05, 0.8),
    "LEAST_NOISE_SHARE": (0.03, 0.3),
    "KRIGING_GAIN": (4e-6, 1e-4),
    "TERM_SWEEPS": (1, 4),
    "ENTRIES_PER_FIBRE": (0.5, 8),
    "FEWEST_MISSES": (2, 32),
}


def refitter(data, **options):
    """A function that fits the data under the present constants."""
    choose, chosen = NoiseChoice.run, []

    def once(*arguments):
        if not chosen:
            chosen.append(choose(*arguments))
        return chosen[0]

    def refit():
        with patch.object(NoiseChoice, "run", once):
            return fit_btd(data, **options)

    refit()  # which also uses the random numbers that later fits do not
    return refit


def structures(folder):
    def ranks(refit):
        with patch.object(tuning, "MOST_FIELD_ROUNDS", 1):  # the ranks are chosen before them
            return refit()

    rng, small = np.random.default_rng(0), ((24, 22, 16), (4, 3, 2), 12)
    for name, (data, _, options) in real_sets.chemistry(folder).items():
        refit = refitter(data, vector_mode=0, **options)
        yield name, lambda refit=refit: "".join(map(str, sorted(ranks(refit).ranks)[::-1]))
    for name, simulate in {
        "White noise": lambda: make.plain(rng, *small),
        "AR(1) noise": lambda: make.coloured(make.plain(rng, *small), rng.uniform(0.3, 0.9), rng.integers(3)),
        "Wandering peaks": lambda: make.wandering_peaks(rng),
    }.items():
        draws = [(truth := simulate(), refitter(truth.data)) for _ in range(6)]
        yield name, lambda draws=draws: sum(match_terms(truth, ranks(refit)).exact for truth, refit in draws)


def predictions(folder):
    def scores(refit, values, hidden):
        low, high = (fit := refit()).interval(predictive=True)
        error = np.sqrt(np.mean((fit.reconstruct() - values)[hidden] ** 2))
        return f"{error:.1f}, {np.mean(((low <= values) & (values <= high))[hidden]):.0%}"

    cases = {f"Birmingham {mask}": real_sets.traffic(folder, "birmingham", mask) for mask in ("rm40", "nm40")}
    cases["Peppers, a crop"] = [each[80:176, 80:176] for each in real_sets.images(folder)["peppers"]]
    for name, (values, hidden) in cases.items():
        refit = refitter(np.where(hidden, np.nan, values))
        yield name, lambda case=(refit, values, hidden): scores(*case)


def tabulate(columns, varied):
    def row(label):
        print("|", " | ".join([label, *(str(answer()) for answer in columns.values())]), "|", flush=True)

    print("| Setting |", " | ".join(columns), "|")
    row("Default")
    for name, values in varied.items():
        for value in values:
            with patch.object(tuning, name, value):
                row(f"{name} {value}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*")
    parser.add_argument("--data", type=Path, required=True)
    arguments = parser.parse_args()
    for columns, varied in ((structures, OF_STRUCTURE), (predictions, OF_PREDICTION)):
        if wanted := {name: x for name, x in varied.items() if name in (arguments.names or varied)}:
            tabulate(dict(columns(arguments.data)), wanted)


if __name__ == "__main__":
    main()
