"""Small problems of every kind that the BTD solver handles."""

import numpy as np

from btd_ppl import BTDPriors, simulate_btd
from btd_ppl.simulate.btd import Simulation

INFORMATIVE = BTDPriors(psi=2.0, tau=1.0, mu=3.0, nu=0.5, kappa=4.0, theta=0.2)


def with_gaps(data, share=0.2, seed=0):
    return np.where(np.random.default_rng(seed).random(data.shape) < share, np.nan, data)


def with_spikes(simulation, share=0.05, seed=0):
    rng, shape = np.random.default_rng(seed), simulation.data.shape
    return (
        simulation.data + (rng.random(shape) < share) * rng.uniform(-10, 10, shape) * simulation.signal.std()
    )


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
