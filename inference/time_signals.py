"""`separate` beside FastICA, on sums of damped sinusoids and on the DaISy foetal ECG.

python inference/time_signals.py [--data DIR]     DIR holds foetal_ecg.dat
"""

import argparse
import time
import tracemalloc
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.signal import correlate, detrend
from sklearn.decomposition import FastICA
from sklearn.exceptions import ConvergenceWarning

from btd_ppl import separate, simulate_recording
from btd_ppl.simulate.scores import match_columns

CASES = [  # samples and channels, sinusoids in each source, SNR in dB
    ((600, 4), (1, 2, 3), 20),
    ((150, 3), (1, 2), 20),
    ((5000, 8), (3, 2, 2, 1, 1), 20),
    ((600, 3), (2, 1, 2, 1), 20),
    ((600, 4), (1, 2, 3), 5),
]
ECG_RATE = 250


def fast_ica(recording, count):
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        return FastICA(min(count, recording.shape[1]), random_state=0).fit_transform(recording).T


def sinusoids(draws):
    for shape, counts, snr in CASES:
        rows = []
        for seed in range(draws):
            truth = simulate_recording(shape, counts, snr, seed=seed)
            found = separate(truth.data)
            partners, ours = match_columns(truth.sources.T, found.sources.T)
            exact = found.n_terms == len(counts) and tuple(np.take(found.orders, partners)) == truth.orders
            _, theirs = match_columns(truth.sources.T, fast_ica(truth.data, len(counts)).T)
            rows.append((exact, ours.min(), theirs.min()))
        exact, ours, theirs = np.array(rows).T
        yield {
            "case": f"{shape}, orders {truth.orders}, {snr} dB",
            "number and orders right": exact.mean(),
            "all at 0.99": np.mean(ours >= 0.99),
            "median worst correlation": np.median(ours),
            "FastICA's": np.median(theirs),
        }


def lengths():
    for samples in (10_000, 100_000, 1_000_000):
        recording = simulate_recording((samples, 4)).data
        tracemalloc.start()
        start = time.process_time()
        orders = separate(recording).orders
        seconds, peak = time.process_time() - start, tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        yield {"samples": samples, "orders": orders, "peak MB": peak / 1e6, "CPU s": seconds}


def heartbeats(recording):
    """Each source's beat rate, and how alike it is to itself one beat later."""
    ours, theirs = separate(recording).sources, fast_ica(recording, recording.shape[1])
    for method, sources, others in [("separate", ours, theirs), ("FastICA", theirs, ours)]:
        for r, source in enumerate(sources):
            spikes = detrend(np.diff(source) ** 2)
            lagged = correlate(spikes, spikes)[len(spikes) - 1 :]
            lags = np.arange(ECG_RATE * 60 // 180, ECG_RATE * 60 // 70)
            beat = lags[lagged[lags].argmax()]
            yield {
                "method": method,
                "source": r,
                "beats a minute": 60 * ECG_RATE / beat,
                "regularity": lagged[beat] / lagged[0],
                "best correlation with the other method": abs(np.corrcoef(source, others)[0, 1:]).max(),
            }


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--data", type=Path)
    parser.add_argument("--draws", type=int, default=20)
    options = parser.parse_args()
    tables = [sinusoids(options.draws), lengths()]
    if options.data:
        tables.append(heartbeats(np.loadtxt(options.data / "foetal_ecg.dat")[:, 1:]))
    for rows in tables:
        print(pd.DataFrame(rows).round(4).to_string(index=False), flush=True)


if __name__ == "__main__":
    main()
