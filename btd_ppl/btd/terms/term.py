"""Point values of block terms: what starts and moves propose, and sweeps begin from."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from btd_ppl.btd.posterior import Posterior
from btd_ppl.core import tuning
from btd_ppl.core.linalg import adjoint, left_singular


class Term(NamedTuple):
    """(A B') o c."""

    A: np.ndarray
    B: np.ndarray
    c: np.ndarray

    @classmethod
    def of(cls, matrix: np.ndarray, c: np.ndarray) -> "Term":
        """A map by its singular vectors, strongest first, with A and B of equal size."""
        U, values, Vh = np.linalg.svd(matrix, full_matrices=False)
        roots = np.sqrt(np.maximum(values, 1e-8 * values[0]))
        return cls(U * roots, Vh.T * roots, c)

    @classmethod
    def above(cls, matrix: np.ndarray, c: np.ndarray, level: float) -> "Term":
        """`of`, cut to the singular values above the level and one more."""
        values, basis = left_singular(matrix[None], level**2)
        basis = basis[:, : np.count_nonzero(values > level**2) + 1]
        term = cls.of(adjoint(basis) @ matrix, c)
        return term._replace(A=basis @ term.A)

    @property
    def rank(self) -> int:
        return self.A.shape[1]

    @property
    def strengths(self) -> np.ndarray:
        """The singular values, if the columns are orthogonal."""
        return np.linalg.norm(self.A, axis=0) * np.linalg.norm(self.B, axis=0) * np.linalg.norm(self.c)

    @property
    def energy(self) -> float:
        return float(
            abs(((adjoint(self.A) @ self.A) * (adjoint(self.B) @ self.B)).sum() * np.vdot(self.c, self.c))
        )

    def cut(self, rank: int | np.integer) -> "Term":
        return Term(self.A[:, :rank], self.B[:, :rank], self.c)

    def lifted(self, left: np.ndarray, right: np.ndarray) -> "Term":
        """From coordinates in the two bases."""
        return Term(left @ self.A, right @ self.B, self.c)

    def scaled(self, rows: np.ndarray, columns: np.ndarray) -> "Term":
        """With the map's rows and columns multiplied by these."""
        return Term(self.A * rows, self.B * columns, self.c)

    def joined(self, other: "Term") -> "Term":
        """With the other's columns too, scaled to this term's vector."""
        along = np.vdot(self.c, other.c) / np.vdot(self.c, self.c)
        return Term(np.hstack([self.A, other.A]), np.hstack([self.B, other.B * along]), self.c)


def terms_of(q: Posterior) -> list[Term]:
    A, B, C = q.A.mean, q.B.mean, q.C.mean
    return [Term(A[:, block], B[:, block], c) for block, c in zip(q.partition.blocks, C.T)]


def maps_of(terms: Sequence[Term], shape: tuple[int, ...]) -> np.ndarray:
    return np.array([A @ B.T for A, B, _ in terms]).reshape(len(terms), *shape[:2])


def vectors_of(terms: Sequence[Term], size: int) -> np.ndarray:
    return np.array([term.c for term in terms]).reshape(len(terms), size).T


def nonempty(terms: Iterable[Term]) -> list[Term]:
    return [term for term in terms if term.rank]


def is_local(factor: np.ndarray) -> np.ndarray:
    """Which columns live mostly in one entry."""
    squares = np.abs(factor) ** 2
    return (squares.max(0) > tuning.LOCAL_SHARE * squares.sum(0)) & (len(factor) >= tuning.SHORTEST_AXIS)


def smoothness(factor: np.ndarray) -> np.ndarray:
    """The correlation of each column's neighbouring entries about its mean, from 0 to nearly 1."""
    centred = factor - factor.mean(0)
    products = (centred[1:].conj() * centred[:-1]).real.sum(0)
    return np.clip(products / ((abs(centred) ** 2).sum(0) + 1e-300), 0, 0.999)
