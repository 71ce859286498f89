"""The best terms at each assumed noise level, from coarse to fine: a tempered search.

True structure lasts over a wide range of levels, and misfit changes at every step. The search runs on a close fit of
the data, which has no gaps or outliers and few slices, with energy added as louder white noise would add it.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import groupby
from typing import NamedTuple, Self

import numpy as np

from btd_ppl.btd.posterior import Posterior
from btd_ppl.btd.solver.search import StructureSearch
from btd_ppl.btd.terms.limits import Limits
from btd_ppl.btd.terms.starts import unmixed_terms
from btd_ppl.btd.terms.term import Term, maps_of, terms_of, vectors_of
from btd_ppl.core import tuning
from btd_ppl.core.ascent import Work
from btd_ppl.core.noise_edge import Scree
from btd_ppl.core.records import Record, record
from btd_ppl.observations.compressed import Compressed


class Level(NamedTuple):
    """Terms that are the best from one noise variance down to another, in dB, and the mean square that they miss."""

    terms: list[Term]
    from_db: float
    to_db: float
    misfit: float

    @property
    def ranks(self) -> tuple[int, ...]:
        return tuple(sorted((term.rank for term in self.terms), reverse=True))


@dataclass(frozen=True, eq=False)
class CloseFit:
    """Terms that follow the data down to its noise, that noise's variance, and the share of the entries seen."""

    terms: tuple[Term, ...]
    variance: float
    seen_share: float = 1.0

    @classmethod
    def of(cls, q: Posterior, count: int) -> Self:
        variance = q.parts / q.beta / float(np.median(1 / q.noise.variance))
        return cls(tuple(terms_of(q)), variance, count / math.prod(factor.size for factor in q.factors))

    def levels(self, limits: Limits, operations: float) -> list[Level]:
        """One for each structure in turn, as far as the work allows."""
        if not self.terms:
            return []
        levels = []
        for _, group in groupby(self._steps(limits, operations), lambda step: step.ranks):
            first, *_, last = 2 * list(group)
            levels.append(last._replace(from_db=first.from_db))
        return [level for level in levels if level.terms]

    def choice(self, levels: Sequence[Level]) -> tuple[Level, bool]:
        """The level to report, and whether it is a clear plateau. The finest of those is the true structure.

        Without one, it is the finest level that would outlast loud noise on the entries seen, and stands well above
        what it leaves. But a number of terms may last while their ranks slowly fill. Such a run counts at its fine
        end, if it is as long as a plateau or starts out loud. If a crowd of terms follows it, nothing finer counts.
        """

        def length(*run: Level) -> float:
            return min(run[0].from_db, self._baseline_db) - run[-1].to_db

        if clear := [level for level in levels if length(level) >= tuning.CLEAR_PLATEAU_DB]:
            return clear[-1], True

        def is_loud(level: Level) -> bool:
            left = _decibels(level.misfit + self.variance)
            return level.from_db >= max(self._loud_db, left + tuning.ABOVE_MISFIT_DB)

        def lasts(run: list[Level]) -> bool:
            """The close fit's own number of terms lasts only because the path can find no more."""
            is_long = length(*run) >= tuning.CLEAR_PLATEAU_DB and len(run[0].terms) < len(self.terms)
            return length(*run) >= tuning.SHORTEST_STAY_DB * len(run) and (is_long or any(map(is_loud, run)))

        def precedes_a_crowd(run: list[Level]) -> bool:
            """Noise of a few patterns along an axis gives many terms at once, far above its variance."""
            soon = [len(level.terms) for level in levels if level.from_db >= run[-1].to_db - tuning.CROWD_DB]
            is_followed = soon[-1] >= len(run[0].terms) + tuning.CROWD_TERMS
            return is_followed and length(*run) > tuning.CROWD_DB and is_loud(run[-1])

        runs = [list(run) for _, run in groupby(levels, lambda level: len(level.terms))]
        if before_crowds := list(filter(precedes_a_crowd, runs)):
            return before_crowds[0][-1], False
        top = levels[0].from_db if levels else math.inf
        loud = [Level([], math.inf, top, math.nan), *filter(is_loud, levels)]
        ends = [run[-1] for run in runs if lasts(run)]
        return min([loud[-1], *ends], key=lambda level: level.to_db), False

    def column_price(self, level: Level) -> float:
        """The mean square that one more column would have to explain at this level's fine end."""
        return 10 ** (level.to_db / 10) * self.edge / self.data.count

    def explained(self, level: Level) -> float:
        """The share of the data's sum of squares."""
        return 1 - (level.misfit + self.variance) / (self.data.energy / self.data.count + self.variance)

    def record(self) -> Record:
        return record("close fit", self, "variance seen_share", terms=tuple(map(tuple, self.terms)))

    @classmethod
    def from_record(cls, saved: Record) -> Self:
        return cls(tuple(Term(*term) for term in saved["terms"]), saved["variance"], saved["seen_share"])

    def _steps(self, limits: Limits, operations: float) -> Iterator[Level]:
        whole, rng, terms = self.data, np.random.default_rng(0), list[Term]()
        energies, budget = np.vecdot(whole._rows, whole._rows).real, Work(math.inf, operations)
        top, bottom = (
            (_decibels(variance) - self._loud_db) / tuning.PATH_STEP_DB
            for variance in (energies[0] / self.edge, self.variance / self.seen_share)
        )
        for step in range(math.floor(top), math.ceil(min(bottom, math.floor(top))) - 1, -1):
            db = self._loud_db + step * tuning.PATH_STEP_DB
            added = 10 ** (db / 10)
            loud = max(int(np.count_nonzero(energies > added * self.edge)), 1)
            depth = max([loud + tuning.SPARE_DIRECTIONS, *(len(term.c) for term in terms)])
            data = replace(whole, slices=whole.slices[:depth], energy=whole.energy + added * whole.count)
            vectors = np.zeros((data.depth, len(terms)), data.dtype)
            for vector, term in zip(vectors.T, terms):
                vector[: len(term.c)] = term.c
            std = math.sqrt(data.misfit(maps_of(terms, data.shape), vectors) / data.count)
            fresh = unmixed_terms(data.slices[: min(loud, limits.max_terms)], std, limits)
            best = StructureSearch(data, limits, rng).run([(terms, std), (fresh, std)], budget)
            terms, budget = terms_of(best.state), budget - best.work
            outward = [term._replace(c=whole.basis[:, :depth] @ term.c) for term in terms]
            yield Level(outward, db, db - tuning.PATH_STEP_DB, best.state.misfit / data.count - added)
            if budget.operations <= 0:
                return

    @cached_property
    def data(self) -> Compressed:
        A, B, c = self.terms[0]
        shape = len(A), len(B), len(c)
        basis, triangle = np.linalg.qr(vectors_of(self.terms, len(c)))
        slices = np.tensordot(triangle, maps_of(self.terms, shape), 1)
        rows = slices.reshape(len(slices), -1)
        energies, turn = (each[..., ::-1] for each in np.linalg.eigh(rows @ rows.conj().T))
        slices, scree = (
            np.tensordot(turn.conj().T, slices, 1),
            Scree(len(rows), self.variance, len(rows), False),
        )
        return Compressed(slices, basis @ turn, np.ones((len(c), 1)), shape, float(energies.sum()), scree)

    @cached_property
    def _loud_db(self) -> float:
        """A level of every path, so that where its steps happen to fall cannot change a choice."""
        offset = abs(self.data.basis.mean(0) @ self.data.slices.mean((1, 2))) ** 2
        variance = max(self.data.energy / self.data.count - offset, 0) + self.variance
        hidden = max(offset - (tuning.LOUDEST_MEAN * variance) ** 2 / (offset + 1e-300), 0)
        return tuning.LOUD_TERMS_DB + _decibels((1 - hidden / (offset + variance)) / self.seen_share)

    @property
    def edge(self) -> float:
        """The energy, in noise variances, at which a column appears."""
        return float(np.sqrt(self.data.shape[:2]).sum() ** 2)

    @cached_property
    def _baseline_db(self) -> float:
        """Above this level, a mean along each axis is all that shows. Its size says nothing of the structure."""
        data = self.data
        (I, J, K), slices, mean = data.shape, data.slices, data.basis.mean(0)
        means = np.tensordot(mean, slices, 1)
        effects = [means.mean(1), means.mean(0), data.basis @ slices.mean((1, 2))]
        held = sum(np.var(effect) for effect in effects) + abs(means.mean()) ** 2
        return _decibels(max(data.energy - held * I * J * K, 1e-300) / self.edge)


def _decibels(variance: float) -> float:
    return 10 * math.log10(variance)
