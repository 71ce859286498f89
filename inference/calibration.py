"""How often 95% intervals hold the truth, and how often the structure and the noise model are right.

python inference/calibration.py [--draws N] [--seed N] [--only TEXT]
"""

import argparse
from functools import partial

import numpy as np
import pandas as pd
import synthetic as make

from btd_ppl import check_held_out, fit_btd, match_terms

# Each is a generator, the right noise model, and the options of fit_btd, or a function that gives them for a draw.
CASES = {
    "the paper's, 5 dB": (lambda rng: make.plain(rng, ranks=(8, 6, 4, 5, 3), snr_db=5), "gaussian", {}),
    "12x12x8, 10 dB": (lambda rng: make.plain(rng, (12, 12, 8), (3, 2), 10), "gaussian", {}),
    "18x18x10": (lambda rng: make.plain(rng, (18, 18, 10), (8, 6, 4)), "gaussian", {}),
    "vectors at cosine 0.9": (make.collinear, "gaussian", {}),
    "4 terms, 4 slices": (lambda rng: make.plain(rng, (40, 40, 4), (6, 5, 4, 3), 20), "gaussian", {}),
    "5 terms, 3 slices": (lambda rng: make.plain(rng, (40, 40, 3), (4, 3, 3, 2, 2), 20), "gaussian", {}),
    "50% missing": (lambda rng: make.gaps(make.plain(rng), rng), "gaussian", {}),
    "uneven slices": (lambda rng: make.uneven(make.plain(rng, snr_db=5), rng), "slices", {}),
    "Student-t, 4 dof": (lambda rng: make.student(make.plain(rng), rng), "student", {}),
    "5% outliers": (lambda rng: make.spikes(make.plain(rng), rng), "student", {}),
    "uneven, outliers, gaps": (
        lambda rng: make.gaps(make.spikes(make.uneven(make.plain(rng), rng), rng), rng, 0.2),
        "slices+student",
        {},
    ),
    "complex": (make.complex_valued, "gaussian", {}),
    "non-negative": (make.sparse_nonnegative, "gaussian", {"nonnegative": True}),
}
CASES |= {
    name: (partial(generate, ranks=(3, 2, 1)), *rest) for name, (generate, *rest) in make.MEASUREMENTS.items()
}


def inside(truth, low, high):
    parts = (np.real, np.imag) if np.iscomplexobj(truth) else (np.real,)
    holds = np.array([(part(low) <= part(truth)) & (part(truth) <= part(high)) for part in parts])
    return holds[:, ~np.isnan(truth)].mean()


def measure(truth, noise, options):
    options = options(truth) if callable(options) else options
    fit = fit_btd(truth.data, **options)
    match, (low, high) = match_terms(truth, fit), fit.noise_interval()
    row = {
        "structure": match.exact,
        "noise model": set(noise.split("+")) <= set(fit.noise.split("+")),
        "signal": inside(truth.signal, *fit.interval()),
        "hidden entries": check_held_out(truth.data, **options).coverage,
        "noise level": low <= truth.noise_std <= high if np.isfinite(truth.noise_std) else np.nan,
    }
    if match.exact:  # otherwise some terms have no true counterpart
        true, found = (list(side) for side in zip(*match.pairs))
        turn = np.sign(np.sum(truth.C[:, true].conj() * fit.C[:, found], axis=0))
        size = np.linalg.norm(truth.C[:, true], axis=0)
        maps, vectors = fit.term_intervals()
        row["maps"] = inside(truth.maps[true] * (size / turn)[:, None, None], *(b[found] for b in maps))
        row["vectors"] = inside(truth.C[:, true] * turn / size, *(b[:, found] for b in vectors))
    return row


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--draws", type=int, default=30)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--only", default="", help="the cases whose names hold this text")
    arguments = parser.parse_args()
    table = {}
    for name, (generate, noise, options) in CASES.items():
        if arguments.only not in name:
            continue
        rng = np.random.default_rng(arguments.seed)
        rows = [measure(generate(rng), noise, options) for _ in range(arguments.draws)]
        table[name] = 100 * pd.DataFrame(rows).astype(float).mean()
    print(pd.DataFrame(table).T.round(1).to_string())


if __name__ == "__main__":
    main()
