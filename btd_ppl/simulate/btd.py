"""Tensors with a known block-term structure."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from btd_ppl.core.arguments import whole_numbers


@dataclass(frozen=True, eq=False, repr=False)
class Simulation:
    """`data` is `signal` plus noise; `signal` is the sum over r of `maps[r]` outer `C[:, r]`."""

    data: np.ndarray
    signal: np.ndarray
    maps: np.ndarray
    C: np.ndarray
    ranks: tuple[int, ...]
    noise_std: float

    def __repr__(self) -> str:
        return f"Simulation(shape={self.data.shape}, ranks={self.ranks}, noise_std={self.noise_std:.3g})"


def simulate_btd(
    shape: Sequence[int] = (30, 30, 30),
    ranks: Sequence[int] = (8, 6, 4, 5, 3),
    snr_db: float = 5.0,
    *,
    complex_valued: bool = False,
    seed: int | np.random.Generator = 0,
) -> Simulation:
    """The paper's generator: standard normal factors, and white noise at exactly `snr_db`.

    The defaults are the paper's second experiment.
    """
    shape, ranks = whole_numbers("shape", shape), whole_numbers("ranks", ranks)
    if len(shape) != 3 or not ranks or max(ranks) > min(shape[:2]):
        raise ValueError(f"need a shape (I, J, K) and ranks of at most min(I, J), got {shape} and {ranks}")
    rng = np.random.default_rng(seed)

    def normal(*size: int) -> np.ndarray:
        real = rng.standard_normal(size)
        return (real + 1j * rng.standard_normal(size)) / np.sqrt(2) if complex_valued else real

    I, J, K = shape
    maps = np.array([normal(I, rank) @ normal(J, rank).T for rank in ranks])
    C = normal(K, len(ranks))
    signal = (maps.reshape(len(ranks), -1).T @ C.T).reshape(shape)
    noise = normal(*shape)
    noise_std = float(np.linalg.norm(signal) / np.linalg.norm(noise) / 10 ** (snr_db / 20))
    return Simulation(signal + noise_std * noise, signal, maps, C, ranks, noise_std)
