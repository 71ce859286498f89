"""Every heuristic of the solvers: how to switch it off, and a kind of problem on which it earns its place.

A problem takes a seed, runs a fit and returns a score, the higher the better. `ablation.py` measures each
heuristic on many seeds, and the tests on its `witnesses`.
"""

import math
from collections.abc import Callable
from contextlib import ExitStack
from functools import cache
from importlib import import_module
from typing import NamedTuple
from unittest.mock import patch

import numpy as np
import synthetic as make
from tensorly.datasets import load_covid19_serology, load_indian_pines

from btd_ppl import (
    BTDPriors,
    check_held_out,
    fit_btd,
    fit_pta,
    match_terms,
    separate,
    simulate_pta,
    simulate_recording,
    simulate_scene,
    unmix,
)
from btd_ppl.btd.solver import search
from btd_ppl.btd.terms import pruning
from btd_ppl.core import tuning
from btd_ppl.observations.dense import Dense
from btd_ppl.separation import cone, counting
from btd_ppl.simulate.scores import match_columns


class Heuristic(NamedTuple):
    """`off` maps names in `tuning`, or dotted ones in the package, to the values that switch it off."""

    off: dict
    problem: Callable[[int], float]
    witnesses: tuple[int, ...]
    saves_work: bool = False  # rather than raising the score


def measure(problem, seeds, off=None):
    """The scores, and the operations that the sweeps and the unmixing starts took."""
    work = []

    def metered(name, cost):
        module, function = f"btd_ppl.{name}".rsplit(".", 1)
        original = getattr(import_module(module), function)
        return patch(f"{module}.{function}", lambda *x: work.append(cost(out := original(*x), *x)) or out)

    with ExitStack() as stack:
        for name, value in (off or {}).items():
            stack.enter_context(patch(f"btd_ppl.{name if '.' in name else 'core.tuning.' + name}", value))
        stack.enter_context(metered("btd.solver.sweeps._cost", lambda out, *_: out))
        stack.enter_context(metered("pta.solver.search._cost", lambda out, *_: out))
        stack.enter_context(
            metered(
                "btd.terms.starts._reweighted",
                lambda _, S, *__: 4 * S[:, 0, 0].size * S[:, :, 0].size * S[0].size,
            )
        )
        stack.callback(pruning.floors.cache_clear)
        pruning.floors.cache_clear()
        return np.array([problem(seed) for seed in seeds], float), sum(work)


def structure(simulate, *spoilers, **options):
    """Whether the number of terms and every rank are right."""

    def problem(seed):
        truth = simulate(rng := np.random.default_rng([seed, 77]))
        for spoil in spoilers:
            truth = spoil(truth, rng)
        return match_terms(truth, fit_btd(truth.data, **options)).exact

    return problem


def plain(shape, ranks, snr_db):
    return lambda rng: make.plain(rng, shape, ranks, snr_db)


def added(where, size):
    return lambda truth, rng: make.added(truth, where, size, rng)


def padded(seed):
    truth = make.plain(np.random.default_rng(seed), (14, 12, 10), (3, 2), 25)
    return sorted(fit_btd(np.pad(truth.data, 8, constant_values=np.nan)).ranks) == [2, 3]


@cache
def pines():
    return np.asarray(load_indian_pines().tensor, float)


def crop(seed, side=30):
    i, j = np.random.default_rng(seed).integers(145 - side, size=2)
    return pines()[i : i + side, j : j + side, seed % 8 :: 8]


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


def materials(pure_pixels, darkest=1.0, variation=0.0, odd=0, unlit=0):
    """Minus the mean spectral angle. One material may be dark, spectra may vary, and `odd` pixels are strange.

    The first `unlit` rows hold only noise.
    """

    def problem(seed):
        rng = np.random.default_rng(seed)
        scene = simulate_scene((24, 24, 20), 4, np.inf, pure_pixels=pure_pixels, seed=seed)
        spectra = scene.endmembers * [darkest, 1, 1, 1]
        cube = np.tensordot(scene.abundances * (1 if variation else scene.brightness), spectra, (0, 1))
        cube *= 1 + variation * rng.standard_normal((24, 24, 2)) @ rng.standard_normal((2, 20))
        cube[rng.integers(24, size=odd), rng.integers(24, size=odd)] *= rng.uniform(0, 2, 20)
        cube[:unlit] = 0
        cube += cube.std() / 10 ** (25 / 20) * rng.standard_normal(cube.shape)
        try:
            return -np.arccos(match_columns(spectra, unmix(cube, 4).endmembers)[1]).mean()
        except ValueError:  # a refusal finds nothing
            return -math.pi / 2

    return problem


def varied(sizes, apart=1.0, mixed=0, odd=0, given=False):
    """Minus the mean spectral angle, and the error in the count, for raw pixels of materials that vary.

    The last material is `apart` of the way from the first to its own spectrum. `mixed` more pixels hold the
    first two and the light that bounced between them, and `odd` ones are strange.
    """

    def problem(seed):
        rng = np.random.default_rng(seed)
        spectra = simulate_scene((4, 4, 20), len(sizes), seed=seed).endmembers.T
        spectra[-1] = apart * spectra[-1] + (1 - apart) * spectra[0]
        blend = spectra[0] + spectra[1] + 0.3 * spectra[0] * spectra[1]
        pixels = np.repeat([*spectra, blend / 2], [*sizes, mixed], 0)
        axes = rng.standard_normal((20, 20)) / np.sqrt(np.arange(1, 21))[:, None]
        pixels *= 1 + rng.uniform(0.005, 0.02) * rng.standard_normal(pixels.shape) @ axes
        pixels[rng.integers(len(pixels), size=odd)] *= rng.uniform(0.7, 1.3, (odd, 20))
        cloud = cone.Cloud.of(pixels, np.eye(20), 0)
        edges = counting.find_materials(cloud, len(sizes) if given else None, np.inf, rng).edges
        angles = np.arccos(match_columns(spectra.T, cloud.basis @ edges.T)[1])
        return -angles.mean() - abs(len(edges) - len(sizes))

    return problem


def particles(seed):
    """Whether a scene that is half dark shows its two materials, one a few pixels with a line in one band."""
    rng = np.random.default_rng(seed)
    cube = (rng.random((20, 20, 1)) < 0.03) * np.eye(20)[7] + 0.01 * rng.standard_normal((20, 20, 20))
    cube[:, :10] += 0.2
    found = unmix(cube).endmembers
    return found.shape[1] == 2 and match_columns(np.eye(20)[:, 7:8], found)[1][0] > 0.99


def without(move):
    return {"btd.solver.search.LOCAL_MOVES": tuple(m for m in search.LOCAL_MOVES if m.__name__ != move)}


def unchanged(first, *_):
    return first


def guesses(kept):
    original = cone._corner_pixels
    return {"separation.cone._corner_pixels": lambda *arguments: original(*arguments)[kept]}


CUBE, SMALL = plain((24, 24, 20), (6, 4, 3, 2), 15), plain((20, 18, 16), (3, 2), 25)
CROWDED, CP = plain((20, 20, 20), (6, 6, 5, 5, 4, 4), 5), plain((12, 12, 12), (1,) * 8, 5)
FULL, FEW_SLICES = plain((16, 16, 4), (8, 6, 5, 4), 30), plain((40, 40, 3), (4, 3, 3, 2, 2), 20)
BAD_FIBRE = structure(SMALL, added(np.s_[:, 3, 4], 3))
FACTORS = pta_uneven(300, (12,), (3,), (30,))
CAPPED = real(max_terms=4, max_rank=6, noise="gaussian")
SPARSE = structure(plain((24, 24, 24), (5, 3, 1), 15), lambda truth, rng: make.gaps(truth, rng, 0.85))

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
    "Rotation": Heuristic({"btd.solver.sweeps.rotated_freely": unchanged}, SPARSE, (3, 10, 11), True),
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
        {"HIGH_MAP_RANK": 1}, structure(plain((16, 16, 100), (3, 2), 15), added(np.s_[:, :, 3], 0.5)), (0,)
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
    "unmix: spare terms": Heuristic({"SPARE_TERMS": 0}, materials(True, odd=4), (2,)),
    "unmix: corners under even light": Heuristic(guesses(np.s_[1:]), materials(True, 0.1, 0.05), (3, 9)),
    "unmix: corners under uneven light": Heuristic(guesses(np.s_[:1]), materials(False), (9, 4)),
    "unmix: mean shift": Heuristic(
        {"separation.cone._centre_on_pure_pixels": lambda _, edges, __: edges}, materials(True), (1,)
    ),
    "unmix: faces": Heuristic(
        {"separation.cone._fit_faces": lambda _, edges, __: edges}, materials(False), (10,)
    ),
    "unmix: k-means start": Heuristic(
        {"separation.cone._cluster_centres": lambda _, edges: edges},
        varied((300, 300, 300), 0.3, odd=20, given=True),
        (1, 2),
    ),
    "unmix: starting from a crowd": Heuristic(
        {"separation.counting.fit_cone": lambda *x, rare=(): cone.fit_cone(*x[:3], (), *x[4:] or (rare,))},
        varied((900, 900, 100), 0.2, odd=20),
        (4, 14),
    ),
    "unmix: rare crowds": Heuristic({"RARE_BLURS": 1e99}, varied((900, 900, 6)), (3, 4)),
    "unmix: least scatter": Heuristic({"LEAST_SCATTER": 0}, varied((400, 400), mixed=200), (1, 2)),
    "unmix: cheap amounts between starts": Heuristic(
        {"AMOUNT_BLURS": tuning.PURE_BLURS}, varied((300, 300, 40), 0.4, mixed=600, given=True), (6, 11)
    ),
    "unmix: leaving out dark pixels": Heuristic({"DARK_SIGMAS": -math.inf}, materials(True, unlit=8), (0,)),
    "unmix: recurring spikes": Heuristic({"FALSE_LINE": 0}, particles, (0,)),
    "unmix: skewed bands": Heuristic({"LINE_SKEWNESS": 1e99}, particles, (0,)),
    "unmix: crowded faces": Heuristic({"CROWDED_FACE": 1e99}, materials(False), (0,)),
}
