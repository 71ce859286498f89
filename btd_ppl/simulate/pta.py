"""Samples with a known latent tensor structure."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce

import numpy as np

from btd_ppl.core.arguments import positive_number, whole_number, whole_numbers
from btd_ppl.observations.samples_products import expand


@dataclass(frozen=True, eq=False, repr=False)
class PTASimulation:
    """`data` is `signal` plus noise; `signal` is `mean` plus the cores multiplied by the loadings."""

    data: np.ndarray
    signal: np.ndarray
    mean: np.ndarray
    loadings: tuple[np.ndarray, ...]
    ranks: tuple[int, ...]
    noise_std: float  # the RMS over a sample's entries
    noise_std_by_entry: np.ndarray | None = None

    def __repr__(self) -> str:
        return f"PTASimulation(shape={self.data.shape}, ranks={self.ranks}, noise_std={self.noise_std:.3g})"


def simulate_pta(
    n: int = 20,
    shape: Sequence[int] = (20, 15, 10),
    ranks: Sequence[int] = (5, 4, 3),
    snr_db: float = 5.0,
    seed: int | np.random.Generator = 0,
    *,
    noise_ratios: Sequence[float] | None = None,
) -> PTASimulation:
    """n samples with a standard normal mean, loadings and cores. `snr_db` refers to the variance about the mean.

    `noise_ratios` gives, for each mode, the noise sd of its loudest row over that of its quietest.
    """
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
    noise, stds = rng.standard_normal(signal.shape), np.full(shape, noise_std)
    if noise_ratios is not None:
        if len(noise_ratios) != len(shape):
            raise ValueError(f"need one of noise_ratios for each axis of shape {shape}, got {noise_ratios}")
        ratios = [positive_number("each of noise_ratios", ratio) for ratio in noise_ratios]
        rows = [rng.permutation(np.geomspace(1, ratio, size)) for ratio, size in zip(ratios, shape)]
        stds *= reduce(np.multiply.outer, [row / np.sqrt(np.mean(row**2)) for row in rows])
    return PTASimulation(signal + stds * noise, signal, mean, loadings, ranks, noise_std, stds)
