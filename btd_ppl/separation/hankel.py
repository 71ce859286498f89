"""Hankel tensorisation: a sum of L exponentials becomes a matrix of rank L."""

from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from btd_ppl.core.arguments import whole_number
from btd_ppl.observations.intake import intake
from btd_ppl.observations.store import working_dtype


def hankelize(recording: Any, window: int | None = None) -> np.ndarray:
    """`tensor[i, j] = recording[i + j]`, for `window` lags i (by default half the samples).

    (N, K) becomes (window, N - window + 1, K). The result is a read-only view, so it takes no memory.
    """
    samples = np.asarray(intake(recording, "recording")[0])
    if samples.ndim not in (1, 2):
        raise ValueError(f"recording must be (samples,) or (samples, channels), got shape {samples.shape}")
    window = (len(samples) + 1) // 2 if window is None else whole_number("window", window)
    if window > len(samples):
        raise ValueError(f"window must be at most the {len(samples)} samples of the recording, got {window}")
    return np.moveaxis(sliding_window_view(samples, window, axis=0), -1, 0)


def dehankelize(tensor: Any) -> np.ndarray:
    """The recording whose Hankel tensor is nearest to `tensor`: the mean of each antidiagonal."""
    tensor = intake(tensor, "tensor")[0]
    if tensor.ndim not in (2, 3):
        raise ValueError(f"tensor must be (lags, shifts) or (lags, shifts, channels), got {tensor.shape}")
    I, J = tensor.shape[:2]
    sums = np.zeros((I + J - 1, *tensor.shape[2:]), working_dtype(tensor))
    for lag in range(I):
        sums[lag : lag + J] += np.asarray(tensor[lag])
    return (sums.T / antidiagonal_lengths(I, J)).T


def antidiagonal_lengths(I: int, J: int) -> np.ndarray:
    """How often each sample appears in an I × J Hankel matrix."""
    position = np.arange(1, I + J)
    return np.minimum(np.minimum(position, position[::-1]), min(I, J))
