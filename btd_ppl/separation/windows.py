"""Choose the part of a recording's Hankel tensor to fit, and measure its noise."""

import numpy as np

from btd_ppl.core import tuning
from btd_ppl.separation.hankel import hankelize


def default_window(samples: np.ndarray) -> int:
    """Long enough for two cycles at the frequency that 90% of the energy lies below."""
    seen = np.isfinite(samples)
    power = np.zeros(len(samples))
    for channel, known in zip(samples.T, seen.T):
        if known.any():
            power += abs(np.fft.fft(np.where(known, channel - channel[known].mean(), 0))) ** 2
    cycles = np.arange(len(samples))
    below = np.cumsum(np.bincount(np.minimum(cycles, len(samples) - cycles), power))
    wanted = (
        2 * len(samples) // max(int(np.searchsorted(below, tuning.MOSTLY * below[-1])), 1) if below[-1] else 0
    )
    return min(max(wanted, tuning.USUAL_WINDOW), tuning.LONGEST_WINDOW, len(samples) // 2)


def telling_shifts(samples: np.ndarray, window: int, rng: np.random.Generator) -> np.ndarray:
    """The windows to fit: all of a short recording, or a sample that favours the loud ones.

    A regular stride would alias, and would miss a transient in a long silence.
    """
    running = np.concatenate([[0], np.cumsum(np.nansum(abs(samples) ** 2, axis=1))])
    energy = running[window:] - running[:-window]
    excess = np.maximum(energy - np.median(energy), 0)
    weight = energy + excess * (energy.sum() / (excess.sum() or 1))
    order = np.argsort(-weight / rng.exponential(size=len(weight)), stable=True)
    return np.sort(order[: max(tuning.FEWEST_SHIFTS, 2 * window)])


def channel_noise(tensor: np.ndarray, shifts: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Each channel's noise sd: the smallest singular values of its slice, against those of white noise.

    A fit's own residual will not do, because it can follow the noise of a short recording all the way.
    """
    tensor = tensor[: tuning.USUAL_WINDOW]
    window = len(tensor)

    def floors(slices: np.ndarray) -> np.ndarray:
        values = np.linalg.svd(np.moveaxis(slices, 2, 0), compute_uv=False)
        return values[:, int(tuning.SIGNAL_LAGS * window) :].mean(1)

    packed = np.cumsum(np.minimum(np.diff(shifts, prepend=shifts[0]), window))  # the same overlaps
    white = hankelize(rng.standard_normal((packed[-1] + window, 4)), window)[:, packed]
    # Without noise, a channel is trusted to five digits; one that never moves counts as the noisiest.
    swings = (tensor - tensor[0, 0]).std((0, 1))
    levels = np.maximum(floors(tensor) / floors(white).mean(), 1e-5 * swings)
    moving = swings > 0
    return np.where(moving, levels, levels[moving].max(initial=0) or 1e-5 * abs(tensor).max() or 1)
