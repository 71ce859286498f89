"""Whether `structures()` is calibrated near the detection limit, for BTD and PTA.

python inference/structure_calibration.py [--runs 200] [--seed 0] [CASE ...]
"""

import argparse
import time

import numpy as np

from btd_ppl import fit_btd, fit_pta, simulate_pta


def block_terms(rng, shape, ranks, snr_db, cosine=0.0, draw=None):
    """The signal, and the noise sd of an SNR drawn from this range."""
    draw, (I, J, K) = draw or rng.standard_normal, shape
    maps = np.array([draw((I, rank)) @ draw((rank, J)) for rank in ranks]).reshape(len(ranks), I, J)
    C = np.sqrt(1 - cosine) * draw((K, len(ranks))) + np.sqrt(cosine) * draw((K, 1))
    signal = np.tensordot(maps, C, (0, 1))
    return signal, (np.sqrt(np.mean(abs(signal) ** 2)) or 1) * 10 ** (-rng.uniform(*snr_db) / 20)


def btd(shape, terms, ranks, snr_db, spoil=None, cosine=0.0, kind="normal", **options):
    """`terms` and `ranks` are inclusive ranges to draw from, or `terms` is None and the ranks are fixed."""

    def case(rng):
        true = (
            ranks
            if terms is None
            else rng.integers(ranks[0], ranks[1] + 1, rng.integers(terms[0], terms[1] + 1))
        )
        draw = {
            "normal": rng.standard_normal,
            "complex": lambda size: (rng.standard_normal(size) + 1j * rng.standard_normal(size)) / 2**0.5,
            "positive": lambda size: rng.random(size) ** 3,
        }[kind]
        signal, std = block_terms(rng, shape, true, snr_db, cosine, draw)
        noise = std * (draw if kind == "complex" else rng.standard_normal)(shape)
        return fit_btd(spoil(signal, noise, rng) if spoil else signal + noise, **options), true, sorted

    return case


def pta(n, shape, ranks, snr_db, missing=0.0, ratios=None, **options):
    def case(rng):
        true = tuple(rng.integers(low, high + 1) for low, high in ranks)
        data = simulate_pta(n, shape, true, rng.uniform(*snr_db), rng, noise_ratios=ratios).data
        return fit_pta(np.where(rng.random(data.shape) < missing, np.nan, data), **options), true, list

    return case


def pta_matrix(rng):
    rank = rng.integers(1, 5)
    signal, std = block_terms(rng, (30, 20, 1), [rank], (-6, 8))
    return fit_pta(np.moveaxis(rng.normal(signal, std), 2, 0)), (rank, rank), list


def pta_noise(rng):
    return fit_pta(rng.standard_normal((20, 10, 8))), (0, 0), list


def gaps(signal, noise, rng):
    return np.where(rng.random(signal.shape) < 0.4, np.nan, signal + noise)


def uneven(signal, noise, rng):
    I, _, K = signal.shape
    return signal + noise * np.geomspace(0.5, 2, I)[:, None, None] * np.geomspace(0.3, 3, K)


def heavy_tails(signal, noise, rng):
    return signal + noise / np.sqrt(rng.chisquare(3, signal.shape) / 3)


def correlated(signal, noise, rng):
    for i in range(1, len(noise)):
        noise[i] = 0.6 * noise[i - 1] + 0.8 * noise[i]
    return signal + noise


def counts(signal, noise, rng):
    return rng.poisson(signal * np.mean(signal) / np.var(noise))


SMALL = (18, 18, 10), (2, 3), (2, 7)
CASES = {
    "paper": btd((18, 18, 10), None, (8, 6, 4), (4, 14)),
    "random": btd((18, 18, 10), (1, 4), (1, 9), (0, 14)),
    "low-ranks": btd((30, 30, 30), (1, 4), (1, 3), (-18, -8)),
    "oblong": btd((60, 12, 6), (2, 3), (2, 6), (-4, 8)),
    "many-slices": btd((10, 10, 200), (2, 4), (1, 5), (-10, 4)),
    "large": btd((50, 50, 20), (2, 3), (8, 16), (-6, 4)),
    "alike": btd(*SMALL, (4, 16), cosine=0.8),
    "parallel": btd((20, 20, 8), (1, 2), (1, 4), (0, 20), cosine=0.995),
    "noise": btd((18, 18, 10), (0, 0), (1, 1), (0, 0)),
    "clear": btd((30, 30, 30), (1, 5), (1, 8), (5, 25)),
    "complex": btd(*SMALL, (-2, 10), kind="complex"),
    "gaps": btd(*SMALL, (2, 14), gaps),
    "uneven": btd(*SMALL, (-2, 10), uneven),
    "tails": btd(*SMALL, (0, 12), heavy_tails),
    "remainder": btd((24, 20, 12), (2, 3), (1, 4), (0, 15), correlated, noise="remainder"),
    "nonnegative": btd((20, 20, 12), (2, 3), (1, 4), (2, 16), kind="positive", nonnegative=True),
    "counts": btd((20, 20, 12), (2, 3), (1, 4), (4, 18), counts, kind="positive", noise="poisson"),
    "pta": pta(20, (10, 8), [(2, 5), (2, 4)], (-8, 6)),
    "pta-order-3": pta(10, (12, 10, 8), [(2, 5)] * 3, (-16, -4)),
    "pta-vectors": pta(60, (20,), [(1, 7)], (-4, 8)),
    "pta-few": pta(5, (30, 20), [(2, 6)] * 2, (-10, 2)),
    "pta-gaps": pta(30, (10, 8), [(2, 5), (2, 4)], (-6, 8), missing=0.3),
    "pta-uneven": pta(30, (10, 8), [(2, 5), (2, 4)], (-10, 4), ratios=(10, 1)),
    "pta-variational": pta(20, (10, 8), [(2, 5), (2, 4)], (-8, 6), strategy="variational"),
    "pta-matrix": pta_matrix,
    "pta-noise": pta_noise,
}


def trial(case, rng):
    """The chance stated for the fit's ranks, whether they are right, the truth's chance, whether it leads, and more."""
    fit, true, name = case(rng)
    start = time.process_time()
    chances = [(name(ranks), chance) for ranks, chance in fit.structures().items()]
    seconds = time.process_time() - start
    truth = sum(chance for ranks, chance in chances if ranks == name(true))
    return (
        fit.structures()[fit.ranks],
        name(fit.ranks) == name(true),
        truth,
        chances[0][0] == name(true),
        seconds,
        any(fit.ranks),
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=list(CASES))
    parser.add_argument("--runs", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0)
    options, pooled = parser.parse_args(), []
    print("| Case | Stated | Right | Brier ratio | Truth over 1% | Likeliest is right | ms |")
    for name in options.cases:
        rng = np.random.default_rng(options.seed)
        pooled += (rows := [trial(CASES[name], rng) for _ in range(options.runs)])
        stated, right, truth, leads, seconds, _ = np.transpose(rows)
        brier = f"{np.mean((stated - right) ** 2) / right.var():.2f}" if right.var() > 0.02 else ""
        shares = [f"{100 * each.mean():.0f}" for each in (stated, right, truth > 0.01, leads)]
        print(
            "|", " | ".join([name, *shares[:2], brier, *shares[2:], f"{1000 * np.median(seconds):.0f}"]), "|"
        )
    stated, right, *_, found = np.transpose(pooled)
    bins = np.where(
        found, np.digitize(stated, [0.1, 0.3, 0.5, 0.7, 0.9]), 6
    )  # lastly, the fits of noise alone
    for each in np.unique(bins):
        inside = bins == each
        print(
            f"{inside.sum()} fits stated {stated[inside].mean():.0%} and {right[inside].mean():.0%} were right"
        )


if __name__ == "__main__":
    main()
