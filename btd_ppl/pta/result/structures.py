"""The probabilities of a fit's ranks and of their neighbours.

With the other modes projected, a mode's fibres are a matrix of low rank plus noise. Its evidence for each rank, over
its greatest likelihood, is what that mode's loadings cost. The Fisher information does not couple the modes'
directions, so these costs add.
"""

from __future__ import annotations

import math
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple, Self

import numpy as np

from btd_ppl.core.evidence.matrix import (
    FARTHEST,
    FEWER,
    MORE,
    freedom,
    hidden_energy,
    log_evidences,
    nearby_ranks,
)
from btd_ppl.core.evidence.structures import (
    NOISE_ODDS,
    Ranks,
    Scores,
    Structures,
    combined,
    listed,
    neighbours,
    normalised,
    rank_log_prior,
)
from btd_ppl.core.threads import one_blas_thread
from btd_ppl.observations.samples import Samples
from btd_ppl.observations.samples_survey import observe_samples
from btd_ppl.pta.factors import Factors, feasible, fibre_count
from btd_ppl.pta.solver.search import RankSearch, Start
from btd_ppl.pta.solver.solution import Solver, log_units
from btd_ppl.pta.solver.strategies import joint_solver

if TYPE_CHECKING:
    from btd_ppl.pta.result.fit import PTAFit

POLISH = 0.25  # of a fit's work, to reach the greatest likelihood from the loadings of any strategy


class Mode(NamedTuple):
    """The singular values of a mode's fibres, in noise sds, and how many even fibres would be as noisy."""

    values: np.ndarray
    fibres: float
    rank: int

    @classmethod
    def of(cls, samples: Samples, factors: Factors, mode: int) -> Self:
        """A faint column shows best if fibres count by their signal. Where that leaves too few, all count alike."""
        rank, weights, matrices = factors.ranks[mode], factors.others(mode), list(factors.loadings)
        if samples.dof * weights.sum() ** 2 / (weights**2).sum() < rank + FARTHEST:
            weights, matrices = np.ones(weights.shape), factors.directions
        unit = (weights**2).sum() / weights.sum()
        values = samples.spectra(matrices, [mode])[0].values / (unit * factors.noise)
        return cls(np.sqrt(values), round(samples.dof * weights.sum() / unit, 6), rank)

    @property
    def shape(self) -> tuple[float, float]:
        return self.fibres, len(self.values)

    @property
    def energy(self) -> float:
        """Of the signal, and no less than a column at the edge has."""
        excess = self.values[: self.rank] ** 2 - sum(self.shape)
        return float(excess.clip(math.sqrt(math.prod(self.shape))).sum())

    @property
    def scale_width(self) -> float:
        """That of the likelihood of the log of `energy`."""
        return min(math.sqrt(4 * math.pi / (self.fibres * self.rank)), 1)

    def table(self) -> dict[int, float]:
        """Each nearby rank's log evidence, over the greatest likelihood at this one, with the scale not paid for."""
        ranks, squares = nearby_ranks(self.rank, self.values, self.shape), self.values**2
        variances = np.maximum(squares[: self.rank] / self.fibres, 1)
        deviance = (self.fibres * np.log(variances) + squares[: self.rank] / variances).sum()
        best = -(deviance + squares[self.rank :].sum()) / 2 + math.log(self.energy * self.scale_width)
        return dict(zip(ranks, log_evidences(self.values, self.fibres, ranks) - best))


def structures_of(fit: PTAFit) -> Structures:
    if fit.data is None:
        raise ValueError(
            "a loaded result holds no data, which the evidence needs; call with_data(samples) first"
        )
    fit._require_unchanged()
    with one_blas_thread():
        solver, none = _solver(fit), (0,) * len(fit.ranks)
        samples, noise_alone = solver.samples, -solver.empty().objective / 2
        common = _noise_volume(fit) - log_units(samples) / 2
        if not solver.as_complete(solver.empty())[0].energy:
            return Structures({fit.ranks: 1.0}, float(noise_alone + common))
        centre = tuple(max(rank, 1) for rank in fit.ranks)
        evidence = _around(solver, centre, fit.information.factors if any(fit.ranks) else None)
        for ranks in _joint_steps(centre, samples):
            evidence = _around(solver, ranks, None) | evidence
    scores = {
        ranks: score + sum(map(rank_log_prior, ranks, samples.shape)) for ranks, score in evidence.items()
    }
    chances = normalised(scores | {none: noise_alone + math.log(NOISE_ODDS)})
    return Structures(
        listed(chances, {fit.ranks, *neighbours(centre)}),
        float(evidence.get(fit.ranks, noise_alone) + common),
    )


def _around(solver: Solver, ranks: Ranks, start: Factors | None) -> Scores:
    """The log evidence of these ranks and of those nearby, for the scaled samples."""
    factors, log_likelihood = _best(solver, ranks, start)
    complete, model = _as_complete(solver, factors)
    modes = [Mode.of(complete, model, d) for d in range(len(ranks))]
    # The signal's size is a uniform share of the data's. So some signals are too faint to leave any trace.
    total, hidden = complete.energy / model.noise, hidden_energy((complete.dof, *complete.shape))
    size = np.mean([mode.scale_width * math.sqrt(min(mode.energy / total, 1)) / 2 for mode in modes])
    traceless = (math.log(min(hidden / total, 1)) - solver.empty().objective) / 2
    scores = combined([mode.table() for mode in modes], ranks)
    return {each: np.logaddexp(log_likelihood + math.log(size) + x, traceless) for each, x in scores.items()}


def _joint_steps(ranks: Ranks, samples: Samples) -> list[Ranks]:
    """Where a rank has met its count of fibres, as in a single matrix, the modes can only move together."""
    if all(rank < fibre_count(samples.dof, ranks, d) for d, rank in enumerate(ranks)):
        return []
    steps = (tuple(rank + step for rank in ranks) for step in range(-FEWER, MORE + 1) if step)
    return [each for each in steps if feasible(samples.dof, each, samples.shape)]


def _solver(fit: PTAFit) -> Solver:
    """On the samples as they were fitted: the rows that vary, over the noise's levels."""
    store, is_whole = fit._given(None)[0], tuple(map(len, fit.rows)) == fit.shape
    samples = observe_samples(store if is_whole else store.selected(fit.rows), fit.center)
    return joint_solver(samples.whitened(fit.levels) if fit.levels.modes else samples, fit.criterion)


def _best(solver: Solver, ranks: Ranks, start: Factors | None) -> tuple[Factors, float]:
    """The factors of greatest likelihood at these ranks, and its log."""
    search = RankSearch(ranks, fixed=True, share=POLISH)
    solver, found, bases = search.run(solver, Start(start) if start else search.start(solver))
    objective = solver.solution(found, bases).factors.objective
    return found.state.mapped(bases) if bases else found.state, -objective / 2


def _as_complete(solver: Solver, factors: Factors) -> tuple[Samples, Factors]:
    """With the noise that the parameters leave, and with gaps the information that the cores leave."""
    samples = solver.samples
    spent = sum(rank * (size - rank) for size, rank in zip(samples.shape, factors.ranks))
    absorbed = samples.dof * float((factors.signal / (factors.signal + factors.noise)).sum())
    left = freedom(samples.entries, absorbed)
    noise = factors.noise * left / max(left - spent, left / 2)
    if samples.counts is None:
        return samples, replace(factors, noise=noise)
    share = min(left / max(samples.entries / samples.share_seen - absorbed, left), 1)
    filled = samples.completed(factors.cores, factors.loadings, 1 / share)
    return filled, replace(factors, noise=noise / share)


def _noise_volume(fit: PTAFit) -> float:
    """Laplace's method for the levels, and for the log of the noise variance under a prior of density one."""
    information, levels = fit.information, fit.levels
    volume = math.log(4 * math.pi / max(information.entries, 1)) / 2 + levels.log_prior()
    for d in levels.modes:
        variances = information.level_variances(d, levels.spreads[d])
        volume += (np.log(2 * math.pi * variances).sum() - math.log(2 * math.pi * variances.mean())) / 2
    return volume
