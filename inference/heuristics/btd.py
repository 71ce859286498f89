"""The heuristics of BTD's search and noise."""

import math
from unittest.mock import patch

import numpy as np
import synthetic as make
from tensorly.datasets import load_covid19_serology

from btd_ppl import (
    BTDPriors,
    check_held_out,
    fit_btd,
    separate,
    simulate_recording,
)
from btd_ppl.btd.solver import search
from btd_ppl.core import tuning
from btd_ppl.observations.dense import Dense
from heuristics.harness import Heuristic, added, crop, plain, structure, unchanged


def padded(seed):
    truth = make.plain(np.random.default_rng(seed), (14, 12, 10), (3, 2), 25)
    return sorted(fit_btd(np.pad(truth.data, 8, constant_values=np.nan)).ranks) == [2, 3]


def real(hidden=0.0, work=tuning.BASE_WORK, **options):
    """The evidence for a crop of Indian Pines, in nats an entry. A small `work` stands in for a large scene."""

    def problem(seed):
        data = np.where(np.random.default_rng(seed).random((30, 30, 25)) < hidden, np.nan, crop(seed))
        with patch.object(tuning, "BASE_WORK", work):
            fit = fit_btd(data, **options)
        return fit.elbo / fit.slice_counts.sum() - math.log(fit.scale)

    return problem


def denoising(seed):
    """Minus the log error for a crop of Indian Pines, with noise added."""
    clean = crop(seed, 80)
    noise = 0.1 * np.sqrt(np.mean(clean**2)) * np.random.default_rng(seed).standard_normal(clean.shape)
    return -np.log(np.linalg.norm(fit_btd(clean + noise, noise="gaussian").reconstruct() - clean))


def wild_value(seed):
    """Minus the relative error of the noise level."""
    truth = make.plain(np.random.default_rng(seed), (14, 12, 10), (3, 2), 25)
    truth.data[1, 2, 3] = 1e8
    return -abs(math.log(fit_btd(truth.data).noise_std / truth.noise_std))


def measurement(name, shape=(20, 18, 14), ranks=(2, 1)):
    """Minus the log error of the signal."""

    def problem(seed):
        simulate, _, options = make.MEASUREMENTS[name]
        truth = simulate(np.random.default_rng(seed), shape, ranks)
        return -np.log(np.nanmean((fit_btd(truth.data, **options(truth)).reconstruct() - truth.signal) ** 2))

    return problem


def rare_events(seed):
    """Minus the log error of small probabilities, whose terms have similar vectors."""
    rng = np.random.default_rng(seed)
    peaks = np.exp(-(((np.linspace(0, 1, 48)[:, None] - [0.25, 0.5, 0.75]) / 0.14) ** 2))
    chance = np.einsum("ir,jr,kr->ijk", rng.gamma(0.8, size=(36, 3)), peaks, rng.gamma(2, size=(32, 3)))
    chance /= chance.max()
    return -np.log(np.mean((fit_btd(rng.random(chance.shape) < chance).reconstruct() - chance) ** 2))


def quiet_frame(seed):
    """Minus the log error of the object."""
    truth = make.in_quiet_frame(np.random.default_rng(seed))
    return -np.log(np.mean((fit_btd(truth.data).reconstruct() - truth.signal)[truth.signal != 0] ** 2))


def local(kind, outliers):
    """Whether a local term is kept."""

    def problem(seed):
        truth, where = make.with_local_term(np.random.default_rng(seed), kind, outliers)
        return np.median(abs(fit_btd(truth.data).reconstruct() - truth.signal)[where]) < 2 * truth.noise_std

    return problem


def serology(seed):
    """Minus the error on hidden entries of a third of the samples."""
    samples = np.asarray(load_covid19_serology().tensor)[seed % 3 :: 3]
    return -check_held_out(samples, seed=seed).rmse


def signals(seed):
    return separate(simulate_recording((400, 4), seed=seed).data).n_terms


def without(move):
    return {"btd.solver.search.LOCAL_MOVES": tuple(m for m in search.LOCAL_MOVES if m.__name__ != move)}


CUBE, SMALL = plain((24, 24, 20), (6, 4, 3, 2), 15), plain((20, 18, 16), (3, 2), 25)
CROWDED, CP = plain((20, 20, 20), (6, 6, 5, 5, 4, 4), 5), plain((12, 12, 12), (1,) * 8, 5)
FULL, FEW_SLICES = plain((16, 16, 4), (8, 6, 5, 4), 30), plain((40, 40, 3), (4, 3, 3, 2, 2), 20)
BAD_FIBRE = structure(SMALL, added(np.s_[:, 3, 4], 3))
CAPPED = real(max_terms=4, max_rank=6, noise="gaussian")

HEURISTICS = {
    "Unmixing start": Heuristic(
        {"btd.solver.search.unmixing_starts": lambda *_: ()}, structure(CUBE), (0,), True
    ),
    "Noise level by unmixing": Heuristic(
        {"btd.terms.starts.may_all_be_signal": lambda _: False}, structure(FULL), (1, 2, 6)
    ),
    "Shrinking maps to unmix": Heuristic(
        {"SMALL_SIDE": 10**6}, structure(plain((300, 300, 8), (6, 4, 2), 5)), (0,), True
    ),
    "Pencil start": Heuristic(
        {"PENCIL_TRIES": 0}, structure(plain((24, 24, 2), (3, 2, 2, 1), 30)), (0, 2, 3)
    ),
    "Move: grow": Heuristic(without("grow"), denoising, (3,)),
    "Move: remix": Heuristic(without("remix"), structure(lambda rng: make.collinear(rng, 0.99)), (4,)),
    "Move: merge": Heuristic(without("merge"), structure(FEW_SLICES), (2, 13, 14)),
    "Move: extract": Heuristic(
        without("extract"), structure(plain((14, 14, 4), (4, 3, 3, 2, 2, 2), 30)), (3, 4, 6)
    ),
    "Move: add": Heuristic(without("add"), structure(CP), (5, 11, 15)),
    "Move: split": Heuristic(without("split"), structure(plain((30, 30, 2), (5, 3), 15)), (5,)),
    "Merging many at once": Heuristic(
        {"SURE_MERGE": 0}, structure(plain((20, 20, 8), (4, 4, 3, 3, 2, 2, 1, 1), 25)), (4,), True
    ),
    "Giving up failing moves": Heuristic({"PATIENCE": math.inf}, signals, (4,), True),
    "Regressing slices on each other": Heuristic(
        {"btd.solver.rounds.with_regressed_levels": lambda *same: same},
        structure(plain((30, 30, 30), (8, 6, 5, 4, 3), 10), make.uneven),
        (0,),
        True,
    ),
    "Giving up slow trials": Heuristic({"CATCH_UP_SWEEPS": 1e99}, structure(FULL), (0, 1, 2), True),
    "Momentum": Heuristic({"btd.solver.climbs.momentum": None}, CAPPED, (15, 5)),
    "Rotation": Heuristic(
        {"btd.solver.sweeps.rotated_freely": unchanged}, structure(FEW_SLICES), (0, 1, 2), True
    ),
    "Balancing terms under informative priors": Heuristic(
        {"btd.terms.scales._rebalance": unchanged},
        real(max_terms=3, max_rank=3, noise="gaussian", priors=BTDPriors(2, 1, 2, 1, 2, 1)),
        (8, 19),
    ),
    "Stricter floor after a gap": Heuristic(
        {"STRICT_QUANTILE": tuning.TRACY_WIDOM_QUANTILE}, structure(make.fading), (19,)
    ),
    "Credit for weak columns": Heuristic({"btd.solver.sweeps.credit": lambda _: 0}, structure(FULL), (1, 17)),
    "Cropping unseen rows": Heuristic(
        {"observations.weighted.Weighted.cropped": Dense.cropped}, padded, (0,)
    ),
    "One covariance for all rows": Heuristic(
        {"CHEAP_ROW_WORK": math.inf}, structure(plain((100, 100, 10), (60, 50), 30), make.gaps), (0,), True
    ),
    "Doubling a rough fit": Heuristic(
        {"btd.solver.rounds.at_most_double": lambda _, limits: limits},
        structure(CUBE, make.gaps, make.gaps),
        (0,),
        True,
    ),
    "Restarting a rough fit": Heuristic({"STILL_ROUGH": math.inf}, real(0.2, 5e9, noise="slices"), (9,)),
    "Portions of work for rounds": Heuristic(
        {"ROUGH_SHARE": 9, "ROUND_SHARE": 9}, real(0.2, 1e9, noise="slices"), (2,)
    ),
    "Ending rounds at the same ranks": Heuristic(
        {"SAME_OPTIMUM": 0},
        structure(plain((24, 24, 24), (3, 2, 1), 15), lambda t, rng: make.gaps(t, rng, 0.92)),
        (4,),
        True,
    ),
    "More work for the chosen noise": Heuristic({"WINNER_SHARE": 0}, real(noise="gaussian", work=2e9), (16,)),
    "Starting with slice levels": Heuristic(
        {"PLAIN_SPREAD": math.inf}, structure(CUBE, make.uneven), (0,), True
    ),
    "Suspecting noise-like columns": Heuristic(
        {"HIGH_MAP_RANK": 1},
        structure(plain((16, 16, 100), (3, 2), 15), added(np.s_[:, :, 3], 0.5)),
        (0,),
        True,
    ),
    "Suspecting spike columns": Heuristic(
        {"btd.solver.symptoms.spike_columns": lambda q: q.partition.term < 0},
        structure(SMALL, added(np.s_[1, 2, 3:4], 1e5)),
        (0,),
    ),
    "Dropping absorbed noise": Heuristic(
        {"btd.solver.symptoms.without_absorbed_noise": unchanged}, BAD_FIBRE, (0, 1)
    ),
    "Discounting outliers first": Heuristic(
        {"btd.solver.rounds.with_first_weights": unchanged},
        structure(SMALL, added(np.s_[1, 2, 3:4], 1e5)),
        (0,),
    ),
    "A bad fibre is outliers": Heuristic(
        {"btd.solver.symptoms.outliers_lie_in_fibres": lambda *_: False}, BAD_FIBRE, (0, 1)
    ),
    "Student-t from nothing too": Heuristic(
        {"FRESH_SHARE": 0}, structure(plain((60, 40, 5), (1, 1, 1), 30), make.rare_spikes), (0,)
    ),
    "Noise: suspecting crowded rows": Heuristic(
        {"CROWD": math.inf}, structure(SMALL, added(np.s_[3], 10)), (0,), True
    ),
    "Noise: a pilot on tied data": Heuristic(
        {"btd.solver.fitter.Fitter.pilot": lambda self, *given: self.fit(*given)},
        measurement("Poisson, mean 5", (30, 30, 20)),
        (0,),
        True,
    ),
    "Noise: moves judged under the weights": Heuristic(
        {"btd.solver.rounds.WEIGHTED_MOVES": ()}, rare_events, (5,)
    ),
    "Noise: the third derivative": Heuristic(
        {"btd.noise.counts.skew": lambda *_: 0}, measurement("Poisson, mean 5"), (0,)
    ),
    "Noise: exact piles are no limits": Heuristic({"NOISELESS": 0}, measurement("sparse factors"), (0,)),
    "Noise: a floor under quiet places": Heuristic({"QUIET_RULE": math.inf}, quiet_frame, (1,)),
    "Noise: plainer if that predicts better": Heuristic(
        {"btd.solver.noise_choice.NoiseChoice._plainer": lambda _, best: best}, serology, (1,)
    ),
    "Noise: restoring local terms": Heuristic({"MOST_SEEDS": 0}, local("star", 0.02), (0,)),
    "Noise: a smooth pixel is no spike": Heuristic(
        {"btd.solver.symptoms.smoothness": lambda C: 0 * C[0].real}, local("star", 0), (0,), True
    ),
    "Robust scale": Heuristic(
        {"btd.solver.strategies.on_robust_scale": lambda q, data: (q, data, 1.0)}, wild_value, (1,)
    ),
}
