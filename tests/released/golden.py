"""Fits whose answers are on record. Run it to record those that golden.npz lacks.

A change that is meant to alter an answer removes that record, and its commit says why the new one is better.
"""

from pathlib import Path

import numpy as np
from btd_cases import CASES, INFORMATIVE, sparse_nonnegative, with_gaps, with_spikes, with_uneven_noise
from tensorly.datasets import load_covid19_serology, load_indian_pines

from btd_ppl import (
    fit_btd,
    fit_pta,
    separate,
    simulate_btd,
    simulate_pta,
    simulate_recording,
    simulate_scene,
    unmix,
)

RECORD = Path(__file__).with_name("golden.npz")
CUBE = simulate_btd((24, 22, 20), (4, 3, 2), 15, seed=7)
SAMPLES = simulate_pta(20, (12, 10, 8), (4, 3, 2), 5, seed=7).data


def pines():
    return np.asarray(load_indian_pines().tensor[40:70, 40:70, ::8], float)


FITS = {
    **{f"small, {name}": lambda case=case: fit_btd(case[0], **case[1]) for name, case in CASES.items()},
    "the paper's": lambda: fit_btd(simulate_btd(seed=7).data),
    "Table I": lambda: fit_btd(CUBE.data, strategy="paper", max_terms=4, max_rank=5),
    "informative priors": lambda: fit_btd(CUBE.data, priors=INFORMATIVE),
    "fixed ranks": lambda: fit_btd(CUBE.data, ranks=(4, 2, 2)),
    "more terms than slices": lambda: fit_btd(simulate_btd((30, 30, 3), (3, 3, 2, 2), 25, seed=7).data),
    "a long vector mode": lambda: fit_btd(simulate_btd((8, 8, 400), (2, 1), 5, seed=7).data),
    "half missing": lambda: fit_btd(with_gaps(CUBE.data, 0.5)),
    "uneven slices": lambda: fit_btd(with_uneven_noise(CUBE)),
    "outliers and gaps": lambda: fit_btd(with_gaps(with_spikes(CUBE), seed=1)),
    "non-negative": lambda: fit_btd(sparse_nonnegative(seed=7).data, nonnegative=True),
    "Indian Pines, capped": lambda: fit_btd(pines(), max_terms=3, max_rank=4, noise="slices"),
    "serology, capped": lambda: fit_btd(
        load_covid19_serology().tensor, max_terms=2, max_rank=2, noise="gaussian"
    ),
    **{
        f"PTA, {strategy}": lambda strategy=strategy: fit_pta(SAMPLES, strategy=strategy)
        for strategy in ("auto", "paper", "variational")
    },
    "PTA, gaps": lambda: fit_pta(with_gaps(SAMPLES, 0.3)),
    "PTA, compressed": lambda: fit_pta(simulate_pta(100, (50, 40), (4, 3), 0, seed=7).data),
    "PTA, serology": lambda: fit_pta(load_covid19_serology().tensor, noise="gaussian"),
    "unmix": lambda: unmix(simulate_scene((16, 16, 20), 3, seed=7).data),
    "separate": lambda: separate(simulate_recording((150, 3), (1, 2), seed=7).data),
}


def answer(result):
    """The structure, the noise, and the signal and its error bars at 100 entries."""
    signal = result.reconstruct()
    picks = np.random.default_rng(0).integers(signal.size, size=100)
    structure = [getattr(result, name, None) for name in ("ranks", "orders", "n_terms", "noise")]
    found = {"structure": str(structure), "noise_std": result.noise_std, "signal": signal.flat[picks]}
    if hasattr(result, "interval"):
        low, high = result.interval()
        found["width"] = (high - low).flat[picks]
    return found


if __name__ == "__main__":
    record = dict(np.load(RECORD)) if RECORD.exists() else {}
    for name, fit in FITS.items():
        if f"{name}: structure" not in record:
            record |= {f"{name}: {key}": value for key, value in answer(fit()).items()}
    np.savez_compressed(RECORD, **record)
