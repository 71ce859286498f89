"""Simulated measurements of each kind, shared by the studies of the BTD solver."""

from dataclasses import replace

import numpy as np

from btd_ppl import simulate_btd

SHAPE, RANKS = (30, 30, 30), (6, 4, 3, 2)


def plain(rng, shape=SHAPE, ranks=RANKS, snr_db=15):
    return simulate_btd(shape, ranks, snr_db, seed=rng)


def complex_valued(rng, shape=SHAPE, ranks=RANKS):
    return simulate_btd(shape, ranks, 10, complex_valued=True, seed=rng)


def with_factors(truth, maps, C, snr_db, rng):
    signal = np.tensordot(maps, C, (0, 1))
    std = np.sqrt(np.mean(signal**2)) / 10 ** (snr_db / 20)
    data = signal + std * rng.standard_normal(signal.shape)
    return replace(truth, data=data, signal=signal, maps=maps, C=C, noise_std=std)


def collinear(rng, cosine=0.9):
    truth = plain(rng)
    C = np.sqrt(1 - cosine) * truth.C + np.sqrt(cosine) * rng.standard_normal((SHAPE[2], 1))
    return with_factors(truth, truth.maps, C, 15, rng)


def sparse_nonnegative(rng, shape=SHAPE, ranks=RANKS):
    """Factors are exponential, with half their entries zero."""

    def sparse(*size):
        return rng.exponential(size=size) * (rng.random(size) < 0.5)

    maps = np.array([sparse(shape[0], rank) @ sparse(rank, shape[1]) for rank in ranks])
    return with_factors(plain(rng, shape, ranks), maps, sparse(shape[2], len(ranks)), 15, rng)


def gaps(truth, rng, share=0.5):
    return replace(truth, data=np.where(rng.random(truth.data.shape) < share, np.nan, truth.data))


def uneven(truth, rng):
    """The slices' noise sds vary 30-fold, around the same RMS."""
    levels = 30 ** rng.random(truth.data.shape[2])
    return replace(
        truth, data=truth.signal + (truth.data - truth.signal) * levels / np.sqrt(np.mean(levels**2))
    )


def spikes(truth, rng):
    """5% of the entries are off by up to 10 times the signal's sd. The noise then has no one level."""
    shape = truth.data.shape
    hits = (rng.random(shape) < 0.05) * rng.uniform(-10, 10, shape) * truth.signal.std()
    return replace(truth, data=truth.data + hits, noise_std=np.nan)


def student(truth, rng):
    return replace(truth, data=truth.signal + truth.noise_std * rng.standard_t(4, truth.data.shape))


def shared_column(rng, shape=(20, 20, 10), ranks=(3, 3, 2), snr_db=20):
    """All maps have one profile in common along their first axis, as analytes that elute together do."""
    truth, common = plain(rng, shape, ranks), rng.standard_normal((shape[0], 1))
    lefts = [np.hstack([common, rng.standard_normal((shape[0], rank - 1))]) for rank in ranks]
    maps = np.array([A @ rng.standard_normal((A.shape[1], shape[1])) for A in lefts])
    return with_factors(truth, maps, truth.C, snr_db, rng)


def fading(rng, shape=SHAPE, ranks=(5, 3, 2, 1, 1), snr_db=20):
    """Each term is half the size of the one before."""
    truth = plain(rng, shape, ranks)
    return with_factors(truth, truth.maps, truth.C / 2.0 ** np.arange(len(ranks)), snr_db, rng)


def added(truth, where, size, rng):
    """More noise in one place, in units of the signal's sd."""
    data = truth.data.copy()
    data[where] += size * truth.signal.std() * rng.standard_normal(data[where].shape)
    return replace(truth, data=data, noise_std=np.nan)


def overlapping_peaks(rng, shape=(30, 30, 20), ranks=(4, 3, 2), snr_db=20):
    """Positive maps and broad, overlapping spectra, as intensities have."""
    maps = np.array([rng.random((shape[0], rank)) ** 3 @ rng.random((rank, shape[1])) ** 3 for rank in ranks])
    distance = np.linspace(0, 1, shape[2])[:, None] - np.linspace(0.25, 0.75, len(ranks))
    return with_factors(plain(rng, shape, ranks), maps, np.exp(-((distance / 0.25) ** 2)), snr_db, rng)


def local_term(rng):
    """A term of rank one that lives in a small patch, and is bright there."""
    truth, patch = plain(rng, (24, 24, 16), (3, 2, 1), 25), np.arange(24) < 3
    truth.maps[2] = 8 * np.outer(patch * rng.uniform(1, 2, 24), patch * rng.uniform(1, 2, 24))
    return with_factors(truth, truth.maps, truth.C, 25, rng)


def rare_spikes(truth, rng):
    """1% of the entries are 30 times the signal's sd too high."""
    return replace(truth, data=truth.data + 30 * truth.data.std() * (rng.random(truth.data.shape) < 0.01))
