"""The entries of a quantity on which chains are judged and engines compared."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import xarray as xr

from btd_ppl.checks.subject import Arrays, Subject

MOST_ENTRIES = 2000  # of one quantity; a larger one is compared on an even grid
ON_GRID = "_grid"  # ends the name of a quantity that was kept only on that grid
CLEARLY_APART = 1.2  # an R-hat that chains which mix do not reach by chance


def grid(shape: tuple[int, ...], most: int) -> list[np.ndarray]:
    """For each axis, the indices of an even grid of at most so many entries."""
    counts = list(shape)
    while math.prod(counts) > most:
        counts[counts.index(max(counts))] -= 1
    return [np.linspace(0, size - 1, n).round().astype(int) for size, n in zip(shape, counts)]


def grid_entries(quantity: xr.Variable, most: int) -> np.ndarray:
    """Draws as (chain, draw, entry): of every entry, or of an even grid if there are more than `most`."""
    picks = dict(zip(quantity.dims[2:], grid(quantity.shape[2:], most)))
    return quantity.isel(picks).to_numpy().reshape(*quantity.shape[:2], -1).astype(float, copy=False)


def quantity_in(variables: Mapping[Any, xr.Variable], name: str) -> xr.Variable | None:
    return variables.get(name, variables.get(name + ON_GRID))


def mixes_slowly(subject: Subject, draws: Arrays, enough: float, most: int) -> bool:
    """Whether, on a grid of at `most` so many entries of a quantity, an effective sample size is not `enough`."""
    identified = subject.identify(draws).variables
    quantities = (quantity_in(identified, name) for name in subject.quantities)
    watched = (grid_entries(each, most) for each in quantities if each is not None)
    return any(least_ess(x[..., varying(x)]) < enough for x in watched)


def are_apart(draws: np.ndarray, enough: float) -> bool:
    """Whether in some entry the chains differ, though about their own means they have `enough` effective samples."""
    from arviz_stats.base import array_stats

    with np.errstate(invalid="ignore", divide="ignore"):
        r_hat = array_stats.rhat(_by_entry(draws))
        worst = draws[..., [np.argmax(r_hat)]]
        own = (worst - worst.mean(1, keepdims=True)) / worst.std(1, keepdims=True)
    return bool(np.max(r_hat) > CLEARLY_APART and least_ess(own) >= enough)


def varying(draws: np.ndarray) -> np.ndarray:
    """Which entries are not constants, as a unit vector of length one is."""
    return draws.std((0, 1)) > 1e-12 * abs(draws).max()


def least_ess(draws: np.ndarray) -> float:
    from arviz_stats.base import array_stats  # which may load JAX

    with np.errstate(invalid="ignore", divide="ignore"):  # a stuck chain has no variance
        return float(np.min(array_stats.ess(_by_entry(draws)), initial=np.inf))


def largest_r_hat(draws: np.ndarray) -> float:
    from arviz_stats.base import array_stats

    with np.errstate(invalid="ignore", divide="ignore"):
        return float(np.max(array_stats.rhat(_by_entry(draws)))) if len(draws) > 1 else math.nan


def _by_entry(draws: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(np.moveaxis(draws, -1, 0))
