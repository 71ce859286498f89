"""Changes of structure that sweeps cannot make. Each move proposes only what a cheap test leaves plausible."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from btd_ppl.btd.posterior import Posterior
from btd_ppl.btd.terms.limits import Limits
from btd_ppl.btd.terms.pruning import floors, supported_rank
from btd_ppl.btd.terms.starts import cut_at_noise, pencil_starts, unmixed_terms
from btd_ppl.btd.terms.surgery import close_pairs, halves, merged, shared_parts, with_shared_part_freed
from btd_ppl.btd.terms.term import Term, nonempty, terms_of
from btd_ppl.core import tuning
from btd_ppl.core.linalg import adjoint, eigen, may_exceed, short_gram
from btd_ppl.core.noise_edge import noise_edge
from btd_ppl.observations.compressed import Compressed

Proposals = Iterator[list[Term]]


@dataclass(frozen=True, eq=False)
class Moves:
    q: Posterior
    data: Compressed
    limits: Limits
    rng: np.random.Generator

    def grow(self) -> Proposals:
        """Give each term the singular vectors of its residual map that stand above the noise."""
        I, J, _ = self.data.shape
        edges = self.std * floors(I, J).singular_value[: self.limits.max_rank]
        units = self.q.C.mean / np.linalg.norm(self.q.C.mean, axis=0)
        extras = {}
        for r, (term, leftover) in enumerate(zip(self.terms, np.tensordot(adjoint(units), self.residual, 1))):
            if term.rank < len(edges) and self.room > 0 and may_exceed(leftover, edges[term.rank]):
                extra = Term.above(leftover, units[:, r], edges[-1])
                values = np.concatenate([term.strengths, extra.strengths])[: len(edges)] / self.std
                if count := supported_rank(values, I, J, term.rank) - term.rank:
                    extras[r] = extra.cut(count)
        if extras:
            strengths = np.sort(np.concatenate([[0], *(extra.strengths for extra in extras.values())]))
            least = strengths[max(len(strengths) - self.room - 1, 0)]
            terms = list(self.terms)
            for r, extra in extras.items():
                terms[r] = terms[r].joined(extra.cut(np.count_nonzero(extra.strengths > least)))
            yield terms

    def add(self) -> Proposals:
        """A new term from the residual's best rank-one part."""
        if not self.may_add_term or self.room <= 0:
            return
        c = best_rank_one_vector(self.residual)
        if np.linalg.norm(c) > tuning.NEW_TERM_EDGE * self.std * np.sqrt(self.data.shape).sum():
            c /= np.linalg.norm(c)
            new = Term.above(
                np.tensordot(c.conj(), self.residual, 1), c, self.std * np.sqrt(self.data.shape[:2]).sum()
            )
            limits = Limits(max_rank=self.limits.max_rank, max_columns=self.room, min_terms=1)
            yield self.terms + cut_at_noise([new], self.std, limits)

    def merge(self) -> Proposals:
        """Join terms whose vectors are parallel to within their errors: all at once, then pair by pair."""
        terms = self.terms
        while pairs := self._mergeable(terms, tuning.SURE_MERGE):
            terms = [
                *(t for n, t in enumerate(terms) if n not in pairs[0]),
                merged(*(terms[n] for n in pairs[0])),
            ]
        if len(terms) < len(self.terms) - 1:
            yield terms
        for r, s in self._mergeable(self.terms, tuning.PLAUSIBLE_MERGE)[: tuning.MOVE_TRIES]:
            yield self._replaced([r, s], [merged(self.terms[r], self.terms[s])])

    def split(self) -> Proposals:
        """Halve a term whose own row and column spaces hold a residual along another vector."""
        options = []
        for r, (term, (left, right)) in enumerate(zip(self.terms, self.bases)):
            if term.rank > 1 and self.may_add_term:
                core = adjoint(left) @ self.residual @ right.conj()
                values, directions = eigen(short_gram(core.reshape(len(core), -1), rows=True))
                excess = np.sqrt(abs(values[0])) / (self.std * noise_edge(term.rank**2, self.data.shape[2]))
                if excess > 1:
                    options.append(
                        (excess, r, np.tensordot(directions[:, 0].conj(), core, 1), directions[:, 0])
                    )
        for _, r, core, direction in sorted(options, key=lambda option: -option[0])[: tuning.MOVE_TRIES]:
            yield self._replaced([r], halves(self.terms[r], self.bases[r], core, direction))

    def loosen(self) -> Proposals:
        """Give each column of a small term its own vector, where no test on whitened data would see the need.

        Its singular vectors may be even mixtures of the true columns, so their even mixtures are tried too.
        """
        from scipy.fft import dct

        for r, (A, B, c) in enumerate(self.terms):
            rank = A.shape[1]
            if 1 < rank <= tuning.MOST_LOOSENED and len(self.terms) + rank - 1 <= self.limits.max_terms:
                for turn in (np.eye(rank), dct(np.eye(rank), norm="ortho")):
                    yield self._replaced([r], [Term(A @ t[:, None], B @ t[:, None], c) for t in turn])

    def extract(self) -> Proposals:
        """Give a vector of its own to a part that two terms both hold."""
        for r, s, left, right in self.shared[: tuning.MOVE_TRIES]:
            terms = self._replaced([r, s], with_shared_part_freed(self.terms[r], self.terms[s], left, right))
            if len(terms) <= self.limits.max_terms:
                yield terms

    def remix(self) -> Proposals:
        """Unmix the fitted maps again, when terms hold parts of each other."""
        if self.shared and len(self.terms) <= len(self.data.slices):
            basis, triangle = np.linalg.qr(self.q.C.mean)
            if np.linalg.cond(triangle / np.linalg.norm(triangle, axis=0)) > 1e6:
                return  # dependent vectors: no mixture isolates a term
            W = np.linalg.inv(triangle)
            terms = unmixed_terms(self.data.project(basis), self.std, self.limits, W)
            yield [term._replace(c=basis @ term.c) for term in terms]

    def restart(self) -> Proposals:
        """Rank-one terms from a pencil, when there are more terms than the vector mode can tell apart."""
        if len(self.terms) > self.data.scree.rank and self.may_add_term:
            yield from pencil_starts(self.data, self.q.ranks, self.std, self.rng)

    @cached_property
    def terms(self) -> list[Term]:
        return terms_of(self.q)

    @cached_property
    def bases(self) -> list[tuple[np.ndarray, np.ndarray]]:
        return [(np.linalg.qr(A)[0], np.linalg.qr(B)[0]) for A, B, _ in self.terms]

    @cached_property
    def shared(self) -> list[tuple[int, int, np.ndarray, np.ndarray]]:
        return shared_parts(self.bases, self.q.partition.members)

    @cached_property
    def residual(self) -> np.ndarray:
        return self.data.residual(self.q.maps, self.q.C.mean)

    @property
    def std(self) -> float:
        return (self.q.parts / self.q.beta) ** 0.5

    @property
    def room(self) -> int:
        return self.limits.max_columns - sum(self.q.ranks)

    @property
    def may_add_term(self) -> bool:
        return len(self.terms) < self.limits.max_terms

    def _replaced(self, old: list[int], new: list[Term]) -> list[Term]:
        return nonempty([*(term for r, term in enumerate(self.terms) if r not in old), *new])

    def _mergeable(self, terms: list[Term], slack: float) -> list[tuple[int, int]]:
        if len(terms) <= max(self.limits.min_terms, 1):
            return []
        most = self.limits.max_rank if self.limits.max_rank < min(self.data.shape[:2]) else np.inf
        pairs = close_pairs(terms, self.std, self.data.shape[2], slack)
        return [(r, s) for r, s in pairs if terms[r].rank + terms[s].rank <= most]


def best_rank_one_vector(slices: np.ndarray) -> np.ndarray:
    """The c of a best (a b') o c with unit a and b, by power steps."""
    rows = slices.reshape(len(slices), -1)
    c = eigen(short_gram(rows, rows=True))[1][:, 0]
    b = None
    for steps in tuning.POWER_STEPS:
        matrix = (c.conj() @ rows).reshape(slices.shape[1:])
        b = matrix[np.vecdot(matrix, matrix).real.argmax()] if b is None else b
        for _ in range(steps):
            a = _unit(matrix @ b.conj())
            b = _unit(a.conj() @ matrix)
        c = slices @ b.conj() @ a.conj()
    return c


def _unit(vector: np.ndarray) -> np.ndarray:
    return vector / (np.vdot(vector, vector).real ** 0.5 or 1)
