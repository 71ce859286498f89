"""Simulated measurements of each kind, shared by the studies of the BTD solver."""

from dataclasses import replace

import numpy as np
from scipy.ndimage import gaussian_filter
from scipy.signal import lfilter

from btd_ppl import Noise, simulate_btd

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


def coloured(truth, correlation=0.8, axis=0):
    """With AR(1) noise along an axis."""
    noise = lfilter([(1 - correlation**2) ** 0.5], [1, -correlation], truth.data - truth.signal, axis)
    return replace(truth, data=truth.signal + noise)


def wandering_peaks(rng, shape=(48, 40, 12), ranks=(2, 1, 1)):
    """Spectra whose peaks move and widen a little from sample to sample, on a faint, sloping background."""
    axes, columns = [np.linspace(0, 1, size)[:, None] for size in shape[:2]], sum(ranks)
    centres = rng.permuted(np.tile(np.linspace(0.2, 0.8, columns), (2, 1)), axis=1)
    members = np.repeat(np.eye(len(ranks)), ranks, axis=0)

    def maps(fault):
        moved, widths = rng.normal(centres, 0.1 * fault), 0.1 * rng.lognormal(0, fault, centres.shape)
        A, B = (np.exp(-(((x - centre) / width) ** 2)) for x, centre, width in zip(axes, moved, widths))
        return np.einsum("in,jn,nr->rij", A, B, members)

    C = rng.uniform(0.1, 1, (shape[2], len(ranks)))
    truth = with_factors(plain(rng, shape, ranks), maps(0), C, 55, rng)
    samples = np.stack([np.tensordot(c, maps(0.01), 1) for c in C], axis=2)
    background = 0.002 * (axes[0] * axes[1].T)[..., None] * rng.random(shape[2])
    return replace(truth, data=truth.data - truth.signal + samples + background, noise_std=np.nan)


def smooth_scene(rng, shape=(40, 36, 6)):
    """Of no low rank."""
    fields = gaussian_filter(rng.standard_normal((*shape[:2], 3)), (2, 2, 0))
    return 1 + 4 * fields @ rng.random((3, shape[2])) + 0.02 * rng.standard_normal(shape)


def rare_spikes(truth, rng):
    """1% of the entries are 30 times the signal's sd too high."""
    return replace(truth, data=truth.data + 30 * truth.data.std() * (rng.random(truth.data.shape) < 0.01))


def intensities(rng, shape=SHAPE, ranks=RANKS, mean=1.0):
    """Positive terms of the given mean, with noise at 20 dB."""
    maps = np.array([rng.gamma(1, size=(shape[0], L)) @ rng.gamma(1, size=(L, shape[1])) / L for L in ranks])
    C = rng.gamma(1, size=(shape[2], len(ranks)))
    return with_factors(
        plain(rng, shape, ranks), maps * mean / np.tensordot(maps, C, (0, 1)).mean(), C, 20, rng
    )


def measured(draw, source=plain, **settings):
    """A generator whose data is `draw(truth, rng)`, and whose noise then has no one level."""

    def simulate(rng, shape=SHAPE, ranks=RANKS):
        truth = source(rng, shape, ranks, **settings)
        return replace(truth, data=draw(truth, rng), noise_std=np.nan)

    return simulate


def with_levels(draw_levels):
    return measured(
        lambda truth, rng: truth.signal + (truth.data - truth.signal) * draw_levels(rng, truth.data.shape)
    )


def in_other_units(rng, shape=SHAPE, ranks=RANKS):
    """Each row and column has a unit of its own, within two decades."""
    truth = plain(rng, shape, ranks)
    units = np.outer(*(10 ** rng.uniform(-1, 1, size) for size in shape[:2]))
    data, signal = (x * units[..., None] for x in (truth.data, truth.signal))
    return replace(truth, data=data, signal=signal, maps=truth.maps * units, noise_std=np.nan)


def binary(rng, shape=SHAPE, ranks=RANKS):
    """The terms add up to log-odds of sd 3, and the signal is the probability."""
    truth = plain(rng, shape, ranks)
    maps, chance = (
        3 * truth.maps / truth.signal.std(),
        1 / (1 + np.exp(-3 * truth.signal / truth.signal.std())),
    )
    return replace(truth, data=rng.random(shape) < chance, signal=chance, maps=maps, noise_std=np.nan)


def ratings(rng, shape=SHAPE, ranks=RANKS):
    """Five steps, from -2 to 2."""
    truth = plain(rng, shape, ranks)
    truth = with_factors(truth, truth.maps / truth.signal.std(), truth.C, 6, rng)
    return replace(truth, data=truth.data.round().clip(-2, 2), noise_std=np.nan)


def sparse_factors(rng, shape=SHAPE, ranks=RANKS):
    """Most entries are exactly zero, and the rest have noise. The signal is judged on those."""
    A, B, C = (
        rng.uniform(1, 2, (size, len(ranks))) * (rng.random((size, len(ranks))) < 0.4) for size in shape
    )
    truth = with_factors(plain(rng, shape, (1,) * len(ranks)), np.einsum("ir,jr->rij", A, B), C, 25, rng)
    return replace(
        truth, data=truth.data * (truth.signal > 0), signal=np.where(truth.signal > 0, truth.signal, np.nan)
    )


def framed(fill):
    """A disk, on which the signal is judged."""

    def simulate(rng, shape=SHAPE, ranks=RANKS):
        truth, inside = plain(rng, shape, ranks, 20), disk(shape, 0.4)
        return replace(
            truth, data=np.where(inside, truth.data, fill), signal=np.where(inside, truth.signal, np.nan)
        )

    return simulate


def disk(shape, radius):
    i, j = (np.linspace(-0.5, 0.5, size) for size in shape[:2])
    return (np.hypot(i[:, None], j) < radius)[..., None]


def in_quiet_frame(rng, shape=(24, 24, 16), ranks=(2, 1)):
    """Outside a disk there is no signal, and a hundredth of the noise."""
    truth, inside = intensities(rng, shape, ranks), disk(shape, 0.3)
    signal = truth.signal * inside
    return replace(
        truth, data=signal + (truth.data - truth.signal) * np.where(inside, 1, 0.01), signal=signal
    )


def with_local_term(rng, kind, outliers, shape=(24, 24, 30)):
    """One bright pixel with a broad peak, or a dozen with a narrow line; and where that term is bright."""
    truth, image = plain(rng, shape, (2, 1), 20), np.zeros(shape[:2])
    count, width = {"star": (1, 4), "particles": (12, 0.9)}[kind]
    image.flat[rng.choice(image.size, count, replace=False)] = 60 * truth.noise_std
    local = image[..., None] * np.exp(-(((np.arange(shape[2]) - 12) / width) ** 2) / 2)
    wild = (rng.random(shape) < outliers) * rng.normal(0, 30 * truth.noise_std, shape)
    truth = replace(truth, data=truth.data + local + wild, signal=truth.signal + local, ranks=(2, 1, count))
    return truth, local > 10 * truth.noise_std


def _sigma(truth):
    """An sd for each entry, within a decade, which a fit can be told."""
    return truth.signal.std() * 10 ** np.random.default_rng(0).uniform(-1.3, -0.3, truth.data.shape)


def _limits(truth):
    return tuple(np.quantile(truth.signal, [0.3, 0.95]))


def _half_limit(truth, _):
    return np.where(truth.data < (limit := np.quantile(truth.data, 0.3)), limit / 2, truth.data)


def _none(_):
    return {}


# Each is a generator, the pieces that its noise needs, and the options of fit_btd for a draw.
MEASUREMENTS = {
    "noisy rows": (
        with_levels(lambda _, shape: np.geomspace(0.3, 3, shape[0])[:, None, None]),
        "rows",
        _none,
    ),
    "noisy pixels": (with_levels(lambda rng, shape: rng.lognormal(0, 0.6, (*shape[:2], 1))), "pixels", _none),
    "other units": (in_other_units, "rows+columns", _none),
    "10% relative noise": (
        measured(lambda t, rng: t.signal * rng.normal(1, 0.1, t.data.shape), intensities),
        "signal",
        _none,
    ),
    "shot noise": (
        measured(lambda t, rng: rng.normal(t.signal, np.sqrt(0.001 + 0.02 * t.signal)), intensities),
        "signal",
        _none,
    ),
    "Poisson, mean 5": (
        measured(lambda t, rng: rng.poisson(t.signal), intensities, mean=5),
        "poisson",
        _none,
    ),
    "negative binomial, mean 30": (
        measured(
            lambda t, rng: rng.poisson(t.signal * rng.gamma(10, 0.1, t.data.shape)), intensities, mean=30
        ),
        "negative_binomial",
        _none,
    ),
    "binary": (binary, "bernoulli", _none),
    "ratings": (ratings, "limits+ties", _none),
    "half a detection limit": (measured(_half_limit, intensities), "limits", _none),
    "sparse factors": (sparse_factors, "ties", _none),
    "a NaN frame": (framed(np.nan), "gaussian", _none),
    "a zero frame": (framed(0), "gaussian", _none),
    "stated sigma": (
        measured(lambda truth, rng: rng.normal(truth.signal, _sigma(truth))),
        "sigma",
        lambda truth: {"noise": Noise(sigma=_sigma(truth))},
    ),
    "stated limits": (
        measured(lambda truth, _: truth.data.clip(*_limits(truth)), intensities),
        "limits",
        lambda truth: {"noise": Noise(limits=_limits(truth))},
    ),
}
