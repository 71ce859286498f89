"""Scenes and recordings with a known answer."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.ndimage import gaussian_filter

from btd_ppl.core.arguments import whole_number, whole_numbers


@dataclass(frozen=True, eq=False, repr=False)
class Scene:
    data: np.ndarray
    endmembers: np.ndarray
    abundances: np.ndarray
    brightness: np.ndarray


@dataclass(frozen=True, eq=False, repr=False)
class Recording:
    data: np.ndarray
    sources: np.ndarray
    mixing: np.ndarray
    orders: tuple[int, ...]


def simulate_scene(
    shape: Sequence[int] = (60, 60, 80),
    n_terms: int = 4,
    snr_db: float = 30.0,
    *,
    pure_pixels: bool = True,
    seed: int | np.random.Generator = 0,
) -> Scene:
    """Smooth spectra in smooth patches, under light that varies by 10%.

    Without `pure_pixels`, no pixel holds more than 75% of one material.
    """
    I, J, K = whole_numbers("shape", shape, 2)
    n_terms = whole_number("n_terms", n_terms, 1 if pure_pixels else 2)
    rng = np.random.default_rng(seed)

    def smooth(*size: int) -> np.ndarray:
        field = gaussian_filter(rng.standard_normal(size), np.array(size) / 20)
        return (field - field.mean()) / field.std()

    endmembers = np.exp([0.5 * smooth(K) for _ in range(n_terms)]).T * rng.uniform(0.4, 1, n_terms)
    fields = np.array([smooth(I, J) for _ in range(n_terms)])
    if pure_pixels:
        amounts = np.maximum(fields - fields.max(0) + 1, 0)
    else:
        amounts = np.clip(fields - np.sort(fields, 0)[-2] + 0.4, 0, 1.2)
    abundances, brightness = amounts / amounts.sum(0), np.exp(0.1 * smooth(I, J))
    signal = np.tensordot(abundances * brightness, endmembers, (0, 1))
    return Scene(add_noise(signal, snr_db, rng), endmembers, abundances, brightness)


def simulate_recording(
    shape: Sequence[int] = (600, 4),
    sinusoids: Sequence[int] = (1, 2, 3),
    snr_db: float = 20.0,
    *,
    seed: int | np.random.Generator = 0,
) -> Recording:
    """Source r sums `sinusoids[r]` damped sinusoids, of any frequency from 0.01 to 0.49 cycles a sample."""
    N, K = whole_numbers("shape", shape)
    sinusoids = whole_numbers("sinusoids", sinusoids)
    rng = np.random.default_rng(seed)

    def source(count: int) -> np.ndarray:
        rates = -rng.uniform(0, 3, count) / N + 2j * np.pi * rng.uniform(0.01, 0.49, count)
        weights = rng.uniform(0.5, 1, count) * np.exp(2j * np.pi * rng.random(count))
        return (np.exp(np.outer(np.arange(N), rates)) @ weights).real

    sources = np.array([source(count) for count in sinusoids])
    mixing = rng.standard_normal((K, len(sinusoids)))
    mixing /= np.linalg.norm(mixing, axis=0)
    data = add_noise((mixing @ sources).T, snr_db, rng)
    return Recording(data, sources, mixing, tuple(2 * count for count in sinusoids))


def add_noise(signal: np.ndarray, snr_db: float, rng: np.random.Generator) -> np.ndarray:
    std = np.sqrt(np.mean(np.square(signal, dtype=float))) / 10 ** (snr_db / 20)
    return signal + std * rng.standard_normal(signal.shape)
