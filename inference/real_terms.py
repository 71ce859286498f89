"""The default fit of real measurements: its terms, and its predictions in gaps.

python inference/real_terms.py --data DIR [chemistry] [traffic] [images]
"""

import argparse
import time
from pathlib import Path

import numpy as np
import real_sets

from btd_ppl import fit_btd


def timed(data, **options):
    began = time.perf_counter()
    return fit_btd(data, **options), f"{time.perf_counter() - began:.0f}"


def predicted(values, hidden):
    """The fit, its RMSE on the hidden entries, and cells for its intervals' coverage there and its seconds."""
    fit, seconds = timed(np.where(hidden, np.nan, values))
    low, high = fit.interval(predictive=True)
    error = np.sqrt(np.mean((fit.reconstruct() - values)[hidden] ** 2))
    return fit, error, [f"{np.mean(((low <= values) & (values <= high))[hidden]):.1%}", seconds]


def chemistry(folder):
    yield "Data", "Ranks", "Worst correlation", "Terms' share", "Seconds"
    for name, (data, amounts, options) in real_sets.chemistry(folder).items():
        fit, seconds = timed(data, vector_mode=0, **options)
        alike = real_sets.worst_correlation(amounts, fit.C)
        yield name, fit.ranks, f"{alike:.3f}", f"{fit.shares['terms']:.2%}", seconds


def traffic(folder):
    yield "Data", "Mask", "Best published", "RMSE", "Coverage", "Seconds"
    for city, masks in real_sets.PUBLISHED.items():
        for mask, published in masks.items():
            _, error, cells = predicted(*real_sets.traffic(folder, city, mask))
            yield city.title(), mask, f"{published:.2f}", f"{error:.2f}", *cells


def images(folder):
    yield "Image", "PSNR", "Coverage", "Seconds"
    for name, (image, hidden) in real_sets.images(folder).items():
        _, error, cells = predicted(image, hidden)
        yield name, f"{20 * np.log10(image.max() / error / hidden.mean() ** 0.5):.1f}", *cells


def main():
    tables = {table.__name__: table for table in (chemistry, traffic, images)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", default=tables)
    parser.add_argument("--data", type=Path, required=True)
    arguments = parser.parse_args()
    for name in arguments.tables:
        for row in tables[name](arguments.data):
            print("|", " | ".join(map(str, row)), "|", flush=True)


if __name__ == "__main__":
    main()
