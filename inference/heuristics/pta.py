"""The heuristics of PTA."""

import math

import numpy as np
from tensorly.datasets import load_covid19_serology

from btd_ppl import (
    fit_pta,
    simulate_pta,
)
from heuristics.harness import Heuristic, unchanged


def pta_ranks(n, shape, ranks, snr_db, hidden=0.0):
    def problem(seed):
        truth = simulate_pta(n, shape, ranks, snr_db, seed)
        gaps = np.random.default_rng(seed).random(truth.data.shape) < hidden
        return fit_pta(np.where(gaps, np.nan, truth.data - truth.mean)).ranks == ranks

    return problem


def pta_noise(seed):
    return not any(fit_pta(np.random.default_rng(seed).standard_normal((5, 8, 8))).ranks)


def pta_real(seed):
    """Minus the BIC, for half of the serology samples."""
    samples = np.asarray(load_covid19_serology().tensor)
    return -fit_pta(samples[np.random.default_rng(seed).random(len(samples)) < 0.5]).bic


def pta_weak(hidden):
    """Whether two components are found beside one that is 80 dB higher."""

    def problem(seed):
        rng = np.random.default_rng(seed)
        U, V = (np.linalg.qr(rng.standard_normal((size, 3)))[0] for size in (12, 10))
        data = (U * rng.standard_normal((30, 1, 3)) * [3e5, 30, 30]) @ V.T + rng.standard_normal((30, 12, 10))
        return fit_pta(np.where(rng.random(data.shape) < hidden, np.nan, data)).ranks == (3, 3)

    return problem


def pta_leading_of_model(seed):
    """Whether every dimension leads, where the model's own spectrum runs down to the noise."""
    fit = fit_pta(simulate_pta(30, (12, 12), (10, 10), 15, seed).data)
    return fit.leading_ranks == fit.ranks


def pta_leading_weak(seed):
    """Whether two components lead beside one that is 80 dB higher, in noise with heavy tails."""
    rng = np.random.default_rng(seed)
    U, V = (np.linalg.qr(rng.standard_normal((size, 3)))[0] for size in (12, 10))
    data = (U * rng.standard_normal((30, 1, 3)) * [3e5, 30, 30]) @ V.T + rng.standard_t(4, (30, 12, 10))
    return fit_pta(data).leading_ranks == (3, 3)


def pta_uneven(n, shape, ranks, ratios):
    return lambda seed: (
        fit_pta(simulate_pta(n, shape, ranks, 20, seed, noise_ratios=ratios).data).ranks == ranks
    )


def pta_levels(seed):
    """Minus the error of the log noise levels, each of which has few entries to go by."""
    truth = simulate_pta(4, (60, 3), (1, 1), 10, seed, noise_ratios=(3, 1))
    return -np.log(fit_pta(truth.data, noise="mode_1").noise_std_by_entry / truth.noise_std_by_entry).std()


def pta_spoilt(spoil):
    """Minus the log error of the quietest noise level."""

    def problem(seed):
        truth = simulate_pta(100, (12,), (2,), 10, seed)
        return -abs(math.log(fit_pta(spoil(truth.data)).noise_std_by_entry.min() / truth.noise_std))

    return problem


FACTORS = pta_uneven(300, (12,), (3,), (30,))

HEURISTICS = {
    "PTA: least price of a parameter": Heuristic({"LEAST_BIC_PRICE": 0}, pta_noise, (0,)),
    "PTA: crowding penalty": Heuristic({"CROWDING": 0}, pta_ranks(1, (20, 20), (2, 2), 30, 0.5), (11, 19)),
    "PTA: moving all ranks together": Heuristic(
        {"pta.solver.search.clip_to_fibres": lambda _, ranks: ranks},
        pta_ranks(1, (10, 10), (3, 3), 30),
        (13, 18),
    ),
    "PTA: giving up slow trials": Heuristic({"PTA_CATCH_UP_SWEEPS": 1e99}, pta_real, (0,), True),
    "PTA: steps on the strengths": Heuristic({"PTA_STRENGTH_ROUNDS": 0}, pta_real, (10,)),
    "PTA: polishing cheap fits": Heuristic({"PTA_POLISH": 1}, pta_real, (11,)),
    "PTA: strengths from above": Heuristic(
        {"pta.solver.solution.revived": lambda _, start: start}, pta_weak(0), (0,)
    ),
    "PTA: doubling the ranks": Heuristic({"GROWTH": 1000}, pta_uneven(4, (30, 20), (3, 2), (30, 30)), (0,)),
    "PTA: suspecting absorbed rows": Heuristic({"ABSORBED": 0}, FACTORS, (0,)),
    "PTA: dropping a column as levels follow": Heuristic(
        {"pta.solver.noise._pruned": unchanged}, FACTORS, (0,)
    ),
    "PTA: quietest row": Heuristic({"QUIETEST_ROW": 0}, pta_spoilt(lambda x: x[:, [0, *range(12)]]), (1,)),
    "PTA: rounding of ties": Heuristic(
        {"observations.samples.rounding_variances": lambda store: list(map(np.zeros, store.shape[1:]))},
        pta_spoilt(lambda x: x == x.max(1, keepdims=True)),
        (6,),
    ),
    "PTA: a prior on the levels": Heuristic({"LEAST_SPREAD": 1e3}, pta_levels, (0,)),
    "PTA: all of a model that holds leads": Heuristic(
        {"pta.result.principal._rejects_model": lambda *_: True}, pta_leading_of_model, (0,)
    ),
    "PTA: a long plateau leads": Heuristic({"LONG_PLATEAU_DB": math.inf}, pta_leading_weak, (0,)),
}
