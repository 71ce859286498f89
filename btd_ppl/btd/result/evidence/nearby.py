"""The evidence for the ranks near those of some terms, on data in white noise of unit variance.

Each term sees a matrix: its map plus the residual along its vector. The vectors, and the terms' overlap, are integrated
by Laplace's method.
"""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from btd_ppl.btd.result.evidence.overlap import Overlap
from btd_ppl.btd.terms.moves import best_rank_one_vector
from btd_ppl.btd.terms.term import Term, vectors_of
from btd_ppl.core.evidence.matrix import hidden_energy, log_evidences, nearby_ranks
from btd_ppl.observations.compressed import Compressed

SWITCHED_OFF = 1.0  # noise variances; a term with less energy has no vector of its own


@dataclass(frozen=True, eq=False)
class Evidence:
    """The terms, strongest first, and then places for new ones: those that were switched off, or one of rank 0."""

    ranks: tuple[int, ...]
    order: np.ndarray  # where each of the terms stood as they were given
    values: np.ndarray  # the singular values of each one's matrix
    gram: np.ndarray  # of the maps
    misfit: float  # what the terms leave, outside those matrices
    log_volume: float  # what their overlap adds, for each real part
    energy: float  # of the data
    shape: tuple[int, ...]
    parts: int

    @classmethod
    def of(cls, terms: list[Term], data: Compressed) -> Self:
        (I, J, _), order = data.shape, np.argsort([-term.energy for term in terms])
        ranks = tuple(terms[r].rank for r in order)
        terms = [terms[r] for r in order if terms[r].energy > SWITCHED_OFF]
        ranks += (0,) * (len(terms) == len(ranks))
        overlap, units = Overlap.of(terms, (I, J, data.depth)), _unit(vectors_of(terms, data.depth))
        maps = overlap.unshrunk(data.slices)
        residual, misfit = data.residual(maps, units), data.misfit(maps, units)
        units = np.column_stack([units, _unit(best_rank_one_vector(residual))])
        maps = np.concatenate([maps, np.zeros((1, I, J))])
        values, volume = np.zeros((len(ranks), min(I, J))), overlap.log_volume
        for r, (own, unit) in enumerate(zip(maps, units.T)):
            signal, leftover = overlap.matrix(r, unit, own, np.tensordot(unit.conj(), residual, 1))
            values[r] = np.linalg.svdvals(signal + leftover)
            misfit -= np.vdot(leftover, leftover).real
            if r < len(terms):  # its table counts the overlap too, since its columns are weaker for it
                before, after = np.linalg.svdvals([own, signal])[:, : ranks[r]] ** 2
                volume += sum((n - ranks[r] / 2) * np.log((after + n) / (before + n)).sum() for n in (I, J))
        rows = maps.reshape(len(maps), -1)
        gram = np.pad(rows.conj() @ rows.T, (0, len(ranks) - len(rows)))
        return cls(
            ranks, order, values, gram, misfit, volume, data.energy, data.shape, 1 + np.iscomplexobj(residual)
        )

    @property
    def log_evidence(self) -> float:
        """For these ranks, over the likelihood of a perfect fit."""
        constant, tables = self.tables()
        return constant + sum(table[rank] for table, rank in zip(tables, self.ranks))

    def tables(self, power: float = 1.0) -> tuple[float, list[dict[int, float]]]:
        """The log evidence of any ranks, with the likelihood to this power: a constant, plus an entry of each table.

        The first term's size is a uniform share of the data's, and each later one's energy of the one before.
        """
        (I, J, K), half, hidden = self.shape, self.parts / 2, hidden_energy(self.shape)
        bounds = np.maximum(power * np.append(self.energy, self.gram.diagonal().real), hidden)
        tables: list[dict[int, float]] = []
        for rank, values, bound in zip(self.ranks, self.values * math.sqrt(power), bounds):
            ranks, nothing = nearby_ranks(rank, values, (I, J)), -half * (values**2).sum()
            shrunk = (values - (I + J) / values.clip(1)).clip(0)
            energies, exponent = np.cumsum(shrunk**2)[np.array(ranks) - 1], 1 if tables else 0.5
            found = log_evidences(values, max(I, J), ranks, self.parts) + self._vector_volumes(energies)
            found += np.log(exponent / bound) + (exponent - 1) * np.log(energies.clip(hidden) / bound)
            either = np.logaddexp(found, nothing + exponent * math.log(hidden / bound))
            tables.append({0: nothing, **dict(zip(ranks, either))})
        gram = power * self.gram + K * np.eye(len(self.gram))
        alike = np.log(gram.diagonal().real).sum() - np.linalg.slogdet(gram)[1]
        return half * (self.log_volume + (K - 1) * alike - power * self.misfit), tables

    def _vector_volumes(self, energies: np.ndarray) -> np.ndarray:
        """The log share of the unit sphere, less its signs or phases, that the vector of such a term may lie in."""
        K, half = self.shape[2], self.parts / 2
        shares = math.lgamma(half * K) - math.lgamma(half) - half * (K - 1) * np.log(half * energies.clip(K))
        return shares.clip(max=0)


def _unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.linalg.norm(vectors, axis=0).clip(1e-300)
