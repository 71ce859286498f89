"""Samples with a known latent tensor structure."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from btd_ppl.core.arguments import whole_number, whole_numbers
from btd_ppl.observations.samples_products import expand


@dataclass(frozen=True, eq=False, repr=False)
class PTASimulation:
    """`data` is `signal` plus noise; `signal` is `mean` plus the cores multiplied by the loadings."""

    data: np.ndarray
    signal: np.ndarray
    mean: np.ndarray
    loadings: tuple[np.ndarray, ...]
    ranks: tuple[int, ...]
    noise_std: float

    def __repr__(self) -> str:
        return f"PTASimulation(shape={self.data.shape}, ranks={self.ranks}, noise_std={self.noise_std:.3g})"


def simulate_pta(
    n: int = 20,
    shape: Sequence[int] = (20, 15, 10),
    ranks: Sequence[int] = (5, 4, 3),
    snr_db: float = 5.0,
    seed: int | np.random.Generator = 0,
) -> PTASimulation:
    """n samples with a standard normal mean, loadings and cores. `snr_db` refers to the variance about the mean."""
    n, shape, ranks = whole_number("n", n), whole_numbers("shape", shape), whole_numbers("ranks", ranks)
    if not shape or len(ranks) != len(shape) or any(rank > size for rank, size in zip(ranks, shape)):
        raise ValueError(
            f"need one rank for each axis, at most its length, got shape {shape} and ranks {ranks}"
        )
    rng = np.random.default_rng(seed)
    loadings = tuple(rng.standard_normal(size) for size in zip(shape, ranks))
    mean = rng.standard_normal(shape)
    signal = mean + expand(rng.standard_normal((n, *ranks)), loadings)
    power = np.prod([(W**2).sum() / len(W) for W in loadings])
    noise_std = float(np.sqrt(power) / 10 ** (snr_db / 20))
    data = signal + noise_std * rng.standard_normal(signal.shape)
    return PTASimulation(data, signal, mean, loadings, ranks, noise_std)
