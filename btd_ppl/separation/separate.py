"""Separate a multichannel recording into sources that are sums of damped sinusoids."""

from functools import partial
from typing import Any

import numpy as np
from scipy.sparse.linalg import LinearOperator, gmres

from btd_ppl.btd.fit import fit_btd
from btd_ppl.core.arguments import whole_number
from btd_ppl.core.labels import Axis
from btd_ppl.core.memory import require_memory
from btd_ppl.observations.intake import intake, store_of
from btd_ppl.observations.store import working_dtype
from btd_ppl.separation.hankel import hankelize
from btd_ppl.separation.result import Separation, snapshot
from btd_ppl.separation.screening import no_data
from btd_ppl.separation.sources import HankelTerm, Source, extract, join_parallel, noise_spread
from btd_ppl.separation.windows import channel_noise, default_window, telling_shifts

FEWEST_SAMPLES = 8


def separate(
    recording: Any,
    n_terms: int | None = None,
    *,
    window: int | None = None,
    time_mode: int | str = 0,
    seed: int = 0,
    progress: bool | None = None,
) -> Separation:
    """Sources, mixing vectors and orders of a (samples, channels) recording. NaN marks a gap.

    A source made of L exponentials is a rank-L block term of the recording's Hankel tensor. Their number
    is found unless `n_terms` gives it, and may exceed the number of channels. `window` is the number of
    lags, which bounds the orders and should span a cycle or two; by default it is 128 to 1024.
    """
    array, labels = intake(recording, "recording")
    if len(array.shape) != 2:
        raise ValueError(f"recording must be a table of samples by channels, got shape {array.shape}")
    time_mode = labels.position("time_mode", time_mode)
    samples: np.ndarray = np.moveaxis(np.asarray(array, working_dtype(array)), time_mode, 0)
    N, K = samples.shape
    if N < FEWEST_SAMPLES:
        raise ValueError(
            f"recording needs at least {FEWEST_SAMPLES} samples, got {N} of {K} channels; "
            f"if time runs along the other axis, pass time_mode={1 - time_mode}"
        )
    _require_even_steps(labels.axes[time_mode])
    if np.isinf(samples).any():
        raise ValueError("recording holds infinite values; mark a missing sample with NaN")
    samples = _screened(samples)
    window = default_window(samples) if window is None else whole_number("window", window, 2)
    if window > N // 2:
        raise ValueError(f"window must be at most half the {N} samples of the recording, got {window}")

    rng = np.random.default_rng(whole_number("seed", seed, 0))
    shifts = telling_shifts(samples, window, rng)
    require_memory(4 * samples.itemsize * window * len(shifts) * K, "The Hankel tensor", "shorten the window")
    tensor = hankelize(samples, window)[:, shifts]
    solve = partial(fit_btd, noise="gaussian", seed=seed, progress=progress)
    seen = np.isfinite(tensor)
    filled = tensor if seen.all() else np.where(seen, tensor, solve(tensor, noise="slices").reconstruct())
    levels = channel_noise(filled, shifts, rng) / np.sqrt(np.maximum(seen.mean((0, 1)), 1e-6))

    fit = solve(tensor / levels, n_terms=n_terms)
    noise = max(fit.noise_std, 1.0)
    terms = [HankelTerm(matrix, vector) for matrix, vector in zip(fit.maps, fit.C.T)]
    if n_terms is None:
        repeats = np.bincount(np.add.outer(shifts, np.arange(window)).ravel()).max()
        terms = join_parallel(terms, noise, int(repeats))
    floor = noise * noise_spread(tensor.shape, N) / np.sqrt(seen.mean())
    sources = [Source.of(term, floor, least_order=int(n_terms is not None)) for term in terms]
    sources = [source for source in sources if len(source.spreads)]
    settings = {
        "window": window,
        "time_mode": time_mode,
        "labels": labels,
        "data": snapshot(recording, array),
    }
    return _result(samples, levels, sources, noise, **settings)


def _screened(samples: np.ndarray) -> np.ndarray:
    parts = (samples.real, samples.imag) if np.iscomplexobj(samples) else (samples,)
    faults = np.any([no_data(store_of(part)) for part in parts], axis=0)
    return np.where(faults, np.nan, samples) if faults.any() else samples


def _require_even_steps(time: Axis) -> None:
    if time.coords is None or time.coords.dtype.kind not in "iufmM":
        return
    steps = np.diff(time.coords.astype(float))
    odd = ~(abs(steps - np.median(steps)) <= 0.5 * abs(np.median(steps)))  # rounded times jitter a little
    if odd.any():
        raise ValueError(
            f"recording's {time.name!r} steps unevenly after {time.coords[odd.argmax()]}; "
            "put it on an even grid, with NaN for absent samples"
        )


def _result(
    samples: np.ndarray, levels: np.ndarray, sources: list[Source], noise: float, **settings: Any
) -> Separation:
    """`sources` and `noise` refer to the channels divided by their `levels`."""
    gaps = np.isnan(samples)
    samples = np.where(gaps, 0, samples)
    mixing = np.array([source.vector for source in sources], samples.dtype).reshape(-1, len(levels)).T
    signals = np.zeros((0, len(samples)), samples.dtype)
    if sources:
        signals = extract(_filled(samples / levels, gaps, sources, mixing, noise), sources, noise)
    mixing = mixing * levels[:, None]
    residual, total = np.linalg.norm((samples - signals.T @ mixing.T)[~gaps]), np.linalg.norm(samples)
    sizes = np.linalg.norm(mixing, axis=0) * np.sign(mixing[abs(mixing).argmax(0), np.arange(len(sources))])
    signals *= sizes[:, None]
    order = np.argsort(-np.linalg.norm(signals, axis=1))
    return Separation(
        sources=signals[order],
        mixing=(mixing / sizes)[:, order],
        orders=tuple(len(sources[r].spreads) for r in order),
        poles=tuple(sources[r].poles() for r in order),
        noise_std=float(residual / np.sqrt(np.sum(~gaps))),
        explained_variance=float(1 - (residual / total) ** 2) if total else 0.0,
        **settings,
    )


def _filled(
    samples: np.ndarray, gaps: np.ndarray, sources: list[Source], mixing: np.ndarray, noise_std: float
) -> np.ndarray:
    """The recording, with the values in its gaps that its own reconstruction gives back."""
    if not gaps.any():
        return samples

    def rebuilt(recording: np.ndarray) -> np.ndarray:
        return (extract(recording, sources, noise_std).T @ mixing.T)[gaps]

    def placed(values: np.ndarray) -> np.ndarray:
        recording = np.zeros_like(samples)
        recording[gaps] = values
        return recording

    size = int(gaps.sum())
    change = LinearOperator((size, size), lambda x: x - rebuilt(placed(x)), dtype=samples.dtype)
    return samples + placed(gmres(change, rebuilt(samples), rtol=1e-4, restart=30, maxiter=3)[0])
