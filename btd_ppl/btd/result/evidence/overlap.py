"""How far terms can stand in for each other, from the Gram matrices of their least-squares updates.

A change to B_s gives any map with rows in the span of A_s, along c_s. So it absorbs part of a change to term r, as far
as their vectors agree, and the residual is quieter there than the noise. Changes to A_s do the same for the columns.
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from btd_ppl.btd.terms.term import Term
from btd_ppl.core.linalg import adjoint
from btd_ppl.observations.moments import partition_of

LEAST_SHARE = 1e-4  # of the information in a direction, where the other terms could absorb it all


class Side(NamedTuple):
    """For one term's rows or columns: orthonormal `directions`, and the share of information that each keeps."""

    directions: np.ndarray
    shares: np.ndarray

    def times(self, matrix: np.ndarray, power: float) -> np.ndarray:
        """By this power of the information. All other directions keep the whole of theirs."""
        return matrix + (self.directions * (self.shares**power - 1)) @ (adjoint(self.directions) @ matrix)


@dataclass(frozen=True, eq=False)
class Overlap:
    """Each column's two unit directions and unit vector, its squared strength in noise variances, and its term."""

    sides: tuple[np.ndarray, np.ndarray]
    vectors: np.ndarray
    energies: np.ndarray
    term: np.ndarray

    @classmethod
    def of(cls, terms: list[Term], shape: tuple[int, int, int]) -> Self:
        """`shape` has the length of the terms' vectors last."""
        left, right, vectors = ([np.empty((size, 0))] for size in shape)
        energies = [np.empty(0)]
        for A, B, c in terms:
            (U, a), (V, b), length = np.linalg.qr(A), np.linalg.qr(B), np.linalg.norm(c)
            u, values, vh = np.linalg.svd(a @ b.T * length)
            left.append(U @ u)
            right.append(V @ vh.T)
            vectors.append(np.outer(c / length, np.ones(len(values))))
            energies.append(values**2)
        term = np.repeat(np.arange(len(terms)), [each.rank for each in terms])
        return cls((np.hstack(left), np.hstack(right)), np.hstack(vectors), np.concatenate(energies), term)

    def unshrunk(self, slices: np.ndarray) -> np.ndarray:
        """The maps, along unit vectors, with the strengths that fit best. What a prior holds back is not noise."""
        (U, V), C = self.sides, self.vectors
        gram = (adjoint(U) @ U) * (adjoint(V) @ V) * (adjoint(C) @ C) + LEAST_SHARE * np.eye(len(self.term))
        along = ((adjoint(U) @ slices) * adjoint(V)).sum(2) * C.conj()
        strengths = np.linalg.solve(gram, along.sum(0) + LEAST_SHARE * np.sqrt(self.energies))
        return partition_of(tuple(np.bincount(self.term).tolist())).maps(U * strengths, V)

    def matrix(
        self, r: int, unit: np.ndarray, own: np.ndarray, leftover: np.ndarray
    ) -> tuple[np.ndarray, ...]:
        """Term r's map and the residual along its `unit` vector, as they are once the noise is white again."""
        left, right = (self._side(axis, r, unit) for axis in (0, 1))
        # Where a direction is absorbed by rows and by columns alike, the product of the shares counts that twice.
        corner = adjoint(left.directions) @ leftover @ right.directions.conj()
        product = np.outer(left.shares, right.shares)
        variance = np.minimum(
            product + self._twice(r, unit, left, right), np.minimum.outer(left.shares, right.shares)
        )
        leftover = (
            leftover + left.directions @ (corner * (np.sqrt(product / variance) - 1)) @ right.directions.T
        )
        return tuple(
            right.times(left.times(x, power).T, power).T for x, power in ((own, 0.5), (leftover, -0.5))
        )

    @property
    def log_volume(self) -> float:
        """What the posterior gains over that of each term alone: minus the log-determinant, for each real part."""
        (I, J), cosines = map(len, self.sides), adjoint(self.vectors) @ self.vectors
        volume, weaker = 0.0, np.minimum.outer(self.energies, self.energies)
        alike = np.triu(abs(cosines).clip(max=1) ** 2 * (self.term[:, None] != self.term))
        pair = 2 * len(self.term) / (self.term.max(initial=0) + 1)  # the directions within two terms' spans
        for axis, size in enumerate((J, I)):
            volume -= max(size - pair, 0) * np.linalg.slogdet(self._gram(axis))[1]
            # One column's turn towards another term's is undone by that term, but for the angle of their vectors.
            volume -= np.log1p(-alike * self._found(weaker, size)).sum()
        return float(volume)

    def _side(self, axis: int, r: int, unit: np.ndarray) -> Side:
        others = self.term != r
        roots = np.sqrt(self._found(self.energies, len(self.sides[1 - axis])))
        basis, triangle = np.linalg.qr((self.sides[axis] * roots * (unit.conj() @ self.vectors))[:, others])
        absorbed = triangle @ np.linalg.solve(self._gram(axis)[np.ix_(others, others)], adjoint(triangle))
        values, turn = np.linalg.eigh(absorbed)
        return Side(basis @ turn, (1 - values).clip(LEAST_SHARE, 1))

    def _twice(self, r: int, unit: np.ndarray, left: Side, right: Side) -> np.ndarray:
        """For one other term at the squared cosine x, the variance is 1 - x, where the product has (1 - x)^2."""
        members = self.term[:, None] == np.setdiff1d(self.term, [r])
        alike = abs(unit.conj() @ self.vectors) ** 2
        within = [abs(adjoint(side.directions) @ own) ** 2 for side, own in zip((left, right), self.sides)]
        return (within[0] * alike) @ members @ ((within[1] * (1 - alike).clip(LEAST_SHARE)) @ members).T

    def _gram(self, axis: int) -> np.ndarray:
        """Of the regressors that this side gives the other, with their prior, at a unit diagonal."""
        roots = np.sqrt(self._found(self.energies, len(self.sides[1 - axis])))
        side = self.sides[axis] * roots
        gram = (adjoint(side) @ side) * (adjoint(self.vectors) @ self.vectors)
        np.fill_diagonal(gram, 1)
        return gram

    @staticmethod
    def _found(energies: np.ndarray, size: int) -> np.ndarray:
        """The data's share of the precision on a unit vector of this size, whose prior gives the rest."""
        return (energies / (energies + size)).clip(max=1 - LEAST_SHARE**2)
