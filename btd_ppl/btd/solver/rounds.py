"""The search under gaps or noise weights.

Exact sweeps learn the weights. The weights then turn the data into a full tensor with nearly white noise,
on which the ordinary search proposes a structure. The two alternate while the evidence rises.
"""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from btd_ppl.btd.factors.factor import Factor
from btd_ppl.btd.noise import NoiseModel
from btd_ppl.btd.noise.levels import SliceLevels
from btd_ppl.btd.noise.piece import Piece
from btd_ppl.btd.noise.tails import Student
from btd_ppl.btd.posterior import Posterior
from btd_ppl.btd.solver.climbs import Climb, allowance, climb_evidence, seeded
from btd_ppl.btd.solver.search import LOCAL_MOVES, Trials, improved, search
from btd_ppl.btd.solver.symptoms import Residuals, regressed_variances, without_absorbed_noise
from btd_ppl.btd.terms.limits import Limits
from btd_ppl.btd.terms.moves import Moves
from btd_ppl.btd.terms.pruning import column_strengths
from btd_ppl.btd.terms.term import Term, terms_of
from btd_ppl.core import tuning
from btd_ppl.core.ascent import Work
from btd_ppl.observations.compressed import Compressed
from btd_ppl.observations.dense import Dense
from btd_ppl.observations.errors import Errors

WEIGHTED_MOVES = (Moves.loosen, *LOCAL_MOVES)

Revision = Callable[[Posterior, set[type[Piece]]], NoiseModel]


def search_in_rounds(
    start: Posterior,
    view: Callable[[NoiseModel], Dense],
    revised: Revision,
    limits: Limits,
    budget: Work,
    rng: np.random.Generator,
    afresh: bool,
) -> Climb:
    """The best structure from `start` and, if `afresh`, from the data alone.

    `view` gives the data for a noise model. Between rounds the noise is `revised`, given the pieces that it has had.
    """

    def portion(share: float, noise: NoiseModel, used: Work) -> Work:
        return (budget - used).at_most(operations=share * allowance(view(noise), noise))

    def affordable(noise: NoiseModel) -> Limits:
        return limits.at_most(math.inf, noise.observe(view(noise)).most_columns)

    def climbed(q: Posterior, left: Work, sweeps: int = tuning.SEARCH_SWEEPS) -> Climb:
        return climb_evidence(q, view(q.noise), limits, left, sweeps)

    def proposed(q: Posterior, allowed: Limits, left: Work, restart: bool, first: bool) -> Climb:
        data = view(q.noise)
        whole, rows, columns = q.noise.observe(data).completed(q.maps, q.C.mean)
        q, whole = with_regressed_levels(q, whole) if first and not q.noise.is_by_entry else (q, whole)
        found = search(
            whole, allowed, left, rng, [term.scaled(rows, columns) for term in terms_of(q)], restart
        )
        back = inverse_gains(found.state.A, rows), inverse_gains(found.state.B, columns)
        terms = [term.scaled(*back) for term in terms_of(found.state)]
        return replace(found, state=seeded(terms, data, q.parts / max(q.beta, found.state.beta), q.noise))

    def alternated(q: Posterior) -> Climb:
        """A function of its own, since each state that it leaves behind may hold a tensor of weights."""
        q = with_first_weights(q, view(q.noise)) if afresh and q.noise.is_by_entry else q
        q = q.columns(np.sort(np.argsort(-column_strengths(q))[: affordable(q.noise).max_columns]))
        best = climbed(q, budget, tuning.ROUND_SWEEPS // 2)
        rough, restart, had = afresh, afresh, set[type[Piece]]()
        for done in range(tuning.MOST_ROUNDS):
            q = best.state
            most, misleads = affordable(q.noise), q.noise.is_far_from_white or q.noise.has_jitter
            allowed = at_most_double(q, most) if rough or misleads else most
            left = portion(tuning.ROUGH_SHARE if rough else tuning.ROUND_SHARE, q.noise, best.work)
            found = proposed(q, allowed, left, restart, afresh and not done)
            left = portion(tuning.ROUND_SHARE, q.noise, best.work + found.work)
            trial = found.then(climbed(found.state, left, tuning.ROUND_SWEEPS))
            gain, best = trial.score - best.score, best.versus(trial)
            if budget.reached(best.work):
                break
            same = (
                sorted(trial.state.ranks) == sorted(q.ranks)
                and gain < tuning.SAME_OPTIMUM * q.term_size.sum()
            )
            rough = afresh and gain > tuning.STILL_ROUGH * view(q.noise).count
            restart = rough or (
                allowed != most and allowed.is_full(trial.state.ranks if misleads else found.state.ranks)
            )
            had |= {type(piece) for piece in q.noise.pieces}
            noise = revised(best.state, had)
            grown = len(noise.pieces) > len(q.noise.pieces)
            if grown or (
                not rough and noise.name != q.noise.name
            ):  # a rough fit cannot tell what is needless
                left = portion(tuning.ROUND_SHARE, noise, best.work)
                q, restart = replace(best.state, noise=noise), restart or grown
                best = best.then(
                    climbed(without_absorbed_noise(q) if grown else q, left, tuning.ROUND_SWEEPS)
                )
            elif gain < tuning.WORTHWHILE or same:
                break
        return best

    def trials(best: Climb) -> Trials:
        q, data = best.state, view(best.state.noise)
        whole, rows, columns = q.noise.observe(data).completed(q.maps, q.C.mean)
        allowed, variance = at_most_double(q, affordable(q.noise)), q.parts / q.beta
        small = Compressed.of(whole, allowed.max_terms, rng)
        inward = [Term(A * rows, B * columns, small.inward(c[:, None])[:, 0]) for A, B, c in terms_of(q)]
        moves = Moves(seeded(inward, small, variance), small, allowed, rng)

        def climb(terms: list[Term], budget: Work) -> Climb:
            outward = [Term(A / rows, B / columns, small.outward(c[:, None])[:, 0]) for A, B, c in terms]
            return climb_evidence(
                seeded(outward, data, variance, q.noise), data, limits, budget, rival=best.score
            )

        return Trials(lambda kind: kind(moves), climb)

    best = alternated(start)
    best = best.versus(climbed(best.state, budget - best.work), -tuning.DECISIVE)
    if best.state.noise.is_far_from_white and best.state.ranks:
        best = improved(best, WEIGHTED_MOVES, budget, trials)
    return best.within(budget)


def inverse_gains(whitened: Factor, gains: np.ndarray) -> np.ndarray:
    """Zero for a row of little weight that shows only noise, which would be magnified until it set the prior."""
    size, score = whitened.mean.shape[1], (abs(whitened.mean) ** 2 / whitened.variance).sum(1, keepdims=True)
    is_noise = score < size + tuning.SIGMAS * math.sqrt(2 * size) + tuning.CHI_SQUARED_SKEW
    return np.where(is_noise & (gains < tuning.FAINT_GAIN), 0, 1 / gains)


def with_first_weights(q: Posterior, data: Dense) -> Posterior:
    """Weigh the entries before a sweep lets outliers into the factors, by a level that they have not touched."""
    errors, noise = Errors(data, q.map_moments, q.C), q.noise
    if tails := noise.get(Student):
        residuals = Residuals.of(replace(q, noise=NoiseModel()), data)
        if (
            not noise.beta
            and residuals.told.any()
            and (typical := np.median(residuals.sizes[residuals.told]))
        ):
            q = replace(q, beta=q.parts / typical**2 / 2)
        noise = noise.having(
            Student, tails.updated(errors, noise.weights_beside(tails), q.beta, not noise.beta)[0]
        )
    return replace(q, noise=noise)


def with_regressed_levels(q: Posterior, whole: Dense) -> tuple[Posterior, Dense]:
    """With slice levels that owe nothing to the fit so far, which often saves a round."""
    if not (levels := q.noise.get(SliceLevels)) or (variances := regressed_variances(whole)) is None:
        return q, whole
    weights = 1 / variances / np.mean(1 / variances)
    noise = q.noise.having(SliceLevels, replace(levels, weights=weights))
    return replace(q, noise=noise), replace(whole, slice_weights=weights)


def at_most_double(q: Posterior, limits: Limits) -> Limits:
    """What a poor fit leaves behind is far from white, and would draw in any number of columns."""
    return limits.at_most(
        max(tuning.FIRST_TERMS, 2 * len(q.ranks)), max(tuning.FIRST_COLUMNS, 2 * sum(q.ranks))
    )
