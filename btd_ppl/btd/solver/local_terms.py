"""An outlier is unpredictable. What the noise has discounted, but could be predicted, is a term."""

import math

import numpy as np

from btd_ppl.btd.posterior import Posterior
from btd_ppl.btd.terms.limits import Limits
from btd_ppl.btd.terms.starts import cut_at_noise
from btd_ppl.btd.terms.term import Term, smoothness
from btd_ppl.core import tuning
from btd_ppl.observations.errors import Errors, weighted
from btd_ppl.observations.weighted import Weighted


def predictable_terms(q: Posterior, data: Weighted, limits: Limits) -> list[Term]:
    """One for each group of pixels whose wild residuals have one shape, if that is smooth or they repeat it."""
    pixels, residuals, sizes = _wild_pixels(q, data)
    units, free = sizes / np.linalg.norm(sizes, axis=1, keepdims=True), np.ones(len(sizes), bool)
    terms: list[Term] = []
    for seed in range(min(len(sizes), tuning.MOST_SEEDS)):
        room = limits.max_columns - sum(q.ranks) - sum(term.rank for term in terms)
        if not free[seed] or room <= 0 or len(q.ranks) + len(terms) >= limits.max_terms:
            continue
        likeness = np.abs(units @ units[seed].conj()) ** 2
        group = np.flatnonzero(free & (likeness > tuning.ALIKE))
        free[group] = False
        if _gain(sizes[group], likeness[group], len(sizes)) + _run_gain(sizes[group]) > tuning.PREDICTED:
            amounts = sizes[group] @ np.linalg.svd(sizes[group], full_matrices=False)[2][0].conj()
            c, image = amounts.conj() @ residuals[group], np.zeros(data.shape[:2], residuals.dtype)
            image.flat[pixels[group]] = amounts / np.vdot(amounts, amounts).real * np.linalg.norm(c)
            allowed = Limits(max_rank=limits.max_rank, max_columns=room)
            terms += cut_at_noise([Term.of(image, c / np.linalg.norm(c))], (q.parts / q.beta) ** 0.5, allowed)
    return terms


def _gain(sizes: np.ndarray, likeness: np.ndarray, rivals: int) -> float:
    """From predicting the first pixel by its own neighbouring values, and the others by the first.

    n wild values, of which the share r^2 is predicted, give -n log(1 - r^2) / 2 nats over noise of their own size.
    Ranks keep an outlier from hiding a smooth shape. A pixel that repeats it was picked from so many `rivals`.
    """
    wild = np.count_nonzero(np.abs(sizes) > tuning.WILD, axis=1)
    smooth = -wild[0] * math.log1p(-(smoothness(sizes[0].real.argsort().argsort()) ** 2)) / 2
    repeated = -(wild[1:].clip(max=wild[0]) - 1) * np.log1p(1e-9 - likeness[1:]) / 2 - math.log(rivals)
    return smooth + repeated.clip(0).sum() * (wild[0] >= tuning.FEWEST_REPEATED)


def _wild_pixels(q: Posterior, data: Weighted) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Those with a wild residual, wildest first; their residuals; and those in sds of the undiscounted noise."""
    others = [piece.trust for piece in q.noise.pieces if not piece.discounts]
    targets = data.tensor.array if q.noise.targets is None else q.noise.targets
    residuals = (targets - Errors(data, q.map_moments, q.C).mean) * data.seen
    sizes = weighted(residuals, [(q.beta / q.parts) ** 0.5, *(weights**0.5 for weights in others)])
    squares = data.tensor.like((abs(sizes) > tuning.WILD) * abs(sizes) ** 2)
    energy = squares.project(np.ones((data.shape[2], 1))).ravel()
    pixels = np.argsort(-energy)[: min(np.count_nonzero(energy), tuning.MOST_WILD_PIXELS)]
    place = np.unravel_index(pixels, data.shape[:2])
    return pixels, np.asarray(residuals[place]), np.asarray(sizes[place])


def _run_gain(sizes: np.ndarray) -> float:
    """The nats by which wild values follow one of their own sign more often than if each pixel's were shuffled.

    They are taken about the pixel's median, so that a stuck or offset pixel gains nothing.
    """
    from scipy.special import rel_entr

    centred = sizes - np.median(sizes.real, axis=1, keepdims=True)
    wild = np.abs(centred) > tuning.WILD
    runs = np.count_nonzero(wild[:, 1:] & wild[:, :-1] & ((centred[:, 1:] * centred[:, :-1].conj()).real > 0))
    trials = (wild.sum(1) - 1).clip(0)
    by_chance = trials @ wild.sum(1) / (2 * sizes.shape[1])
    return float(rel_entr([runs, trials.sum() - runs], [by_chance, trials.sum() - by_chance]).sum()) * (
        runs > by_chance
    )
