"""Small problems of every kind that the BTD solver handles."""

import numpy as np
from scipy.signal import lfilter

from btd_ppl import BTDPriors, Noise, simulate_btd
from btd_ppl.simulate.btd import Simulation

INFORMATIVE = BTDPriors(psi=2.0, tau=1.0, mu=3.0, nu=0.5, kappa=4.0, theta=0.2)


def with_gaps(data, share=0.2, seed=0):
    return np.where(np.random.default_rng(seed).random(data.shape) < share, np.nan, data)


def with_spikes(simulation, share=0.05, seed=0):
    rng, shape = np.random.default_rng(seed), simulation.data.shape
    return (
        simulation.data + (rng.random(shape) < share) * rng.uniform(-10, 10, shape) * simulation.signal.std()
    )


def coloured(simulation, correlation, axis=0):
    """With its noise made AR(1) along an axis."""
    noise = lfilter(
        [(1 - correlation**2) ** 0.5], [1, -correlation], simulation.data - simulation.signal, axis
    )
    return simulation.signal + noise


def slice_levels(simulation, fold=30):
    levels = np.geomspace(1, fold, simulation.data.shape[2])
    return simulation.noise_std * levels / np.sqrt(np.mean(levels**2))


def with_uneven_noise(simulation, fold=30):
    noise = (simulation.data - simulation.signal) / simulation.noise_std
    return simulation.signal + slice_levels(simulation, fold) * noise


def with_uneven_pixels(simulation, fold=5):
    """The data, and each pixel's noise level: it rises along the rows and falls along the columns."""
    I, J, _ = simulation.data.shape
    levels = np.outer(np.geomspace(1, fold, I), np.geomspace(fold, 1, J))[:, :, None]
    levels /= np.sqrt(np.mean(levels**2))
    return simulation.signal + levels * (simulation.data - simulation.signal), levels * simulation.noise_std


def sparse_nonnegative(shape=(20, 20, 15), ranks=(3, 2, 2), snr_db=15, seed=0):
    rng = np.random.default_rng(seed)

    def sparse(*size):
        return rng.exponential(size=size) * (rng.random(size) < 0.5)

    maps = np.array([sparse(shape[0], rank) @ sparse(rank, shape[1]) for rank in ranks])
    C = sparse(shape[2], len(ranks))
    signal = np.einsum("rij,kr->ijk", maps, C)
    std = np.sqrt(np.mean(signal**2)) / 10 ** (snr_db / 20)
    return Simulation(signal + std * rng.standard_normal(shape), signal, maps, C, ranks, std)


REAL = simulate_btd((9, 7, 6), (2, 1), 15, seed=1)
COMPLEX = simulate_btd((9, 7, 6), (2, 1), 15, complex_valued=True, seed=1)
POSITIVE = sparse_nonnegative((9, 7, 6), (2, 1), 20, seed=3)

# The table of parts: data, and the options of fit_btd that bring each part in, alone and with the others.
# Every row is tested against NumPyro's ELBO, autodiff and brute force, and is saved and loaded.
CASES = {
    "plain": (REAL.data, {}),
    "gaps": (with_gaps(REAL.data), {}),
    "slices": (with_uneven_noise(REAL, 5), {"noise": "slices"}),
    "rows": (with_uneven_pixels(REAL)[0], {"noise": "rows"}),
    "pixels": (with_uneven_pixels(REAL)[0], {"noise": "pixels"}),
    "every level, gaps": (
        with_gaps(with_uneven_pixels(COMPLEX)[0]),
        {"noise": "slices+rows+columns+student"},
    ),
    "student": (with_spikes(REAL), {"noise": "student"}),
    "complex": (COMPLEX.data, {}),
    "complex, everything": (with_gaps(with_spikes(COMPLEX), seed=1), {"noise": "slices+student"}),
    "nonnegative, gaps": (with_gaps(POSITIVE.data), {"nonnegative": True}),
    "nonnegative vectors": (POSITIVE.data, {"nonnegative": "C"}),
}


def rates(shape, ranks, mean, seed=0):
    """Positive terms, which vary about tenfold."""
    rng = np.random.default_rng(seed)
    maps = np.array([rng.gamma(1.5, size=(shape[0], L)) @ rng.gamma(1.5, size=(L, shape[1])) for L in ranks])
    rate = np.einsum("rij,kr->ijk", maps, rng.gamma(1.5, size=(shape[2], len(ranks))) + 0.1)
    return mean * rate / rate.mean()


def _laws(rng):
    rate, wide = rates((9, 8, 7), (1,), 30) + 5, simulate_btd((12, 11, 10), (1,), 15, seed=1)
    unit, sigma = wide.signal.std(), wide.noise_std * rng.uniform(0.3, 3, (12, 11, 1))
    chance = np.einsum("i,j,k->ijk", *rng.uniform(0.45, 0.9, (3, 16)))
    return {
        "poisson, gaps": (with_gaps(rng.poisson(rate)), {"noise": "poisson"}),
        "negative binomial, nonnegative": (
            rng.poisson(rate * rng.gamma(30, 1 / 30, rate.shape)),
            {"noise": "negative_binomial", "nonnegative": True},
        ),
        "logit, gaps": (
            with_gaps(rng.logistic(size=(12, 11, 10)) < 2 * wide.signal / unit),
            {"noise": "bernoulli"},
        ),
        "probability, nonnegative": (
            rng.random(chance.shape) < chance,
            {"noise": "bernoulli", "nonnegative": True},
        ),
        "sigma, gaps": (
            with_gaps(wide.signal + sigma * rng.standard_normal((12, 11, 10))),
            {"noise": Noise("gaussian", sigma=sigma)},
        ),
        "limits, gaps": (
            with_gaps(wide.data.clip(-unit / 2, unit)),
            {"noise": Noise("gaussian", limits=(-unit / 2, unit))},
        ),
        "signal": (rate * rng.normal(1, 0.05, rate.shape), {"noise": "signal"}),
        "ties": (np.rint(2 * wide.data / unit), {"noise": "ties+limits"}),
        "floor": (with_uneven_pixels(wide, 2)[0], {"noise": "floor"}),
        "remainder": (  # with white noise too, or NUTS would be lost as the level falls to zero
            coloured(REAL, 0.9) + REAL.noise_std * np.random.default_rng(5).standard_normal(REAL.data.shape),
            {"noise": "remainder"},
        ),
        "remainder, everything": (with_gaps(coloured(COMPLEX, 0.8)), {"noise": "remainder+slices+student"}),
    }


# The parts whose weights are plugged in or linearised, so that no update is a coordinate step on the ELBO.
# Every row is tested against NumPyro's ELBO and NUTS, and is saved and loaded.
LAWS = _laws(np.random.default_rng(0))
