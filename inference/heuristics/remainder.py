"""The heuristics of BTD's remainder, and of the choice of terms beside it."""

import math
from dataclasses import replace

import numpy as np
import synthetic as make

from btd_ppl import fit_btd
from heuristics.harness import Heuristic, crop, plain, structure


def filled(scene, hide, **options):
    """Minus the log error in the gaps."""

    def problem(seed):
        data = scene(rng := np.random.default_rng(seed))
        hidden = hide(rng, data.shape)
        fit = fit_btd(np.where(hidden, np.nan, data), **options)
        return -np.log(np.mean((fit.reconstruct() - data)[hidden] ** 2))

    return problem


def scattered(share):
    return lambda rng, shape: rng.random(shape) < share


def hole(_, shape):
    hidden = np.zeros(shape, bool)
    hidden[10:16, 8:22] = True
    return hidden


def pines(rng):
    return crop(int(rng.integers(1000)), 24)[..., ::3]


def busy_stations(rng):
    """Counts whose rates are one term, times a smooth field."""
    rate = make.intensities(rng, (40, 36, 6), (1,), 300).signal
    return rng.poisson(rate * np.exp(0.3 * make.smooth_scene(rng))) + rng.random(rate.shape)


def drifting(truth, _):
    return replace(truth, data=truth.signal + (truth.data - truth.signal).cumsum(0))


def repeated_slices(truth, _):
    order = np.r_[: len(truth.C), :2]
    return replace(truth, data=truth.data[..., order], C=truth.C[order])


def zigzag_is_white(seed):
    """Whether no remainder is found where a factor alternates in sign."""
    truth = make.plain(rng := np.random.default_rng(seed), (6, 200, 3), (3, 2), 20)
    truth = make.with_factors(truth, abs(truth.maps) * (-1) ** np.arange(6)[:, None], truth.C, 20, rng)
    return fit_btd(truth.data).noise == "gaussian"


def on_an_offset(seed):
    """Whether terms whose columns run on into white noise are found on a large constant."""
    return fit_btd(1e3 + make.plain(np.random.default_rng(seed), (18, 18, 10), (8, 6, 4), 6).data).n_terms > 3


def fading_ranks(seed):
    """Minus the log error of two terms whose columns fade into correlated noise."""
    truth = make.plain(rng := np.random.default_rng(seed), (24, 22, 16), (6, 6))
    U, _, V = np.linalg.svd(truth.maps, full_matrices=False)
    truth = make.coloured(make.with_factors(truth, U * 0.4 ** np.arange(22) @ V, truth.C, 45, rng))
    return -np.log(np.mean((fit_btd(truth.data).reconstruct(terms_only=True) - truth.signal) ** 2))


def field_alone(seed):
    """Minus the number of columns found where there is only correlated noise."""
    noise = make.plain(np.random.default_rng(seed), (24, 22, 16), (1,), -60)
    return -sum(fit_btd(make.coloured(make.coloured(noise, 0.6), 0.6, 1).data).ranks)


def short_axes(shape, ranks):
    """The share of the terms' sum that its bars hold."""

    def problem(seed):
        truth = make.coloured(make.plain(np.random.default_rng(seed), shape, ranks, 30), 0.9)
        low, high = fit_btd(truth.data).interval(terms_only=True)
        return np.mean((low < truth.signal) & (truth.signal < high))

    return problem


def columns_of(scene):
    """Minus their number."""
    return lambda seed: -sum(fit_btd(scene(np.random.default_rng(seed))).ranks)


SMALL = {"noise": "remainder", "max_terms": 2, "max_rank": 2}  # which keeps the close fit cheap

HEURISTICS = {
    "Remainder: smooth weak columns": Heuristic(
        {"SMOOTH_COLUMNS": math.inf}, columns_of(make.smooth_scene), (0,)
    ),
    "Remainder: a plateau above columns that run on": Heuristic(
        {"WIDE_RANGE_DB": math.inf}, structure(plain((24, 22, 16), (3, 2), 25), repeated_slices), (0,)
    ),
    "Remainder: correlation that the fit induces": Heuristic({"INDUCED_MARGIN": 0}, zigzag_is_white, (0,)),
    "Remainder: an offset is no plateau": Heuristic(
        {"btd.solver.path.CloseFit._baseline_db": math.inf}, on_an_offset, (2,)
    ),
    "Remainder: terms stand above the misfit": Heuristic({"ABOVE_MISFIT_DB": -math.inf}, field_alone, (0,)),
    "Remainder: a lasting number of terms": Heuristic({"SHORTEST_STAY_DB": math.inf}, fading_ranks, (0,)),
    "Remainder: stopping by hidden entries": Heuristic(
        {"FIELD_HELD_OUT": 0}, filled(pines, scattered(0.8), **SMALL), (0,), True
    ),
    "Remainder: an amplitude that follows the signal": Heuristic(
        {"SIGNAL_AMPLITUDE": 0},
        filled(busy_stations, scattered(0.3), **SMALL | {"noise": "remainder+signal"}),
        (0,),
    ),
    "Remainder: counting what the terms absorb": Heuristic(
        {"ABSORBING_SHARE": math.inf}, short_axes((60, 6, 6), (2, 2, 2)), (1,)
    ),
    "Remainder: stationary along few fibres": Heuristic(
        {"ENTRIES_PER_FIBRE": 1e9}, short_axes((200, 3, 3), (1, 1)), (2,)
    ),
    "Remainder: a crowd of terms is drift": Heuristic(
        {"CROWD_TERMS": math.inf}, structure(plain((24, 22, 16), (3, 2), 18), drifting), (0, 1)
    ),
    "Remainder: wide holes": Heuristic({"WIDE_HOLE": 99}, filled(make.smooth_scene, hole), (4,)),
}
