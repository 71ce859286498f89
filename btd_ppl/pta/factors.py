"""The parameters that every PTA solver passes around, and the counts that the criteria need.

Symbols: mode d has length l, rank r and loadings W (l x r) with squared column norms g. G is the outer product
of all the g: the signal variance along each entry of the core. m is the samples' degrees of freedom.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import Self

import numpy as np

from btd_ppl.core import tuning
from btd_ppl.observations.samples_products import fibres, multiply

Ranks = tuple[int, ...]


@dataclass(frozen=True, eq=False)
class Factors:
    """In scaled units. `objective` is -2 log L, or -2 times the ELBO, and is infinite until evaluated."""

    loadings: tuple[np.ndarray, ...]
    strengths: tuple[np.ndarray, ...]
    noise: float
    objective: float = math.inf
    covariances: tuple[np.ndarray, ...] = ()  # variational: of the rows of each W; with gaps, one for each
    cores: np.ndarray | None = None  # with gaps: each sample's latent tensor, as a warm start

    @classmethod
    def along(cls, bases: Sequence[np.ndarray], strengths: Sequence[np.ndarray], noise: float) -> Self:
        return cls(tuple(U * np.sqrt(g) for U, g in zip(bases, strengths)), tuple(strengths), noise)

    @classmethod
    def empty(cls, shape: Sequence[int], noise: float) -> Self:
        return cls.along(
            [np.zeros((size, 0)) for size in shape],
            [np.zeros(0)] * len(shape),
            max(noise, tuning.PTA_NOISE_FLOOR),
        )

    @property
    def ranks(self) -> Ranks:
        return tuple(map(len, self.strengths))

    @property
    def signal(self) -> np.ndarray:
        """G."""
        return outer(self.strengths)

    @property
    def directions(self) -> list[np.ndarray]:
        """The loadings' columns at unit length."""
        return [W / np.sqrt(g) for W, g in zip(self.loadings, self.strengths)]

    def __str__(self) -> str:
        return f"ranks {self.ranks}"

    def others(self, mode: int) -> np.ndarray:
        """h: G without this mode's strengths, which broadcasts against G."""
        return outer(swap(self.strengths, mode, np.ones(1)))

    def with_mode(self, mode: int, loadings: np.ndarray, strengths: np.ndarray) -> Self:
        return replace(
            self,
            loadings=swap(self.loadings, mode, loadings),
            strengths=swap(self.strengths, mode, strengths),
            objective=math.inf,
        )

    def rescaled(self, mode: int, rows: np.ndarray | float) -> Self:
        """With the rows of one mode multiplied by these, and its columns turned to be orthogonal again."""
        U, singular, turn = np.linalg.svd(
            np.reshape(rows, (-1, 1)) * self.loadings[mode], full_matrices=False
        )
        g, turns = np.maximum(singular**2, tuning.FADED), swap([None] * len(self.ranks), mode, turn.T)
        cores = None if self.cores is None else multiply(self.cores, turns)
        return replace(self.with_mode(mode, U * np.sqrt(g), g), cores=cores, covariances=())

    def orthogonal(self) -> Self:
        return reduce(lambda factors, mode: factors.rescaled(mode, 1.0), range(len(self.ranks)), self)

    def mapped(self, matrices: Sequence[np.ndarray]) -> Self:
        """The same model in other coordinates."""
        return replace(self, loadings=tuple(matrix @ W for matrix, W in zip(matrices, self.loadings)))


def swap(items: Sequence, position: int, item: object) -> tuple:
    return (*items[:position], item, *items[position + 1 :])


def outer(vectors: Sequence[np.ndarray]) -> np.ndarray:
    return reduce(np.multiply.outer, vectors)


def marginal(core: np.ndarray, mode: int) -> np.ndarray:
    """Sum an array over the core's entries on every other mode."""
    return core.sum(tuple(d for d in range(core.ndim) if d != mode))


def row_leverages(basis: np.ndarray, kept: np.ndarray, mode: int) -> np.ndarray:
    """The eigenvalues of the hat matrix within each of a mode's slices, for a core that keeps these shares."""
    return basis**2 @ fibres(kept[None], mode).T


def fibre_count(dof: int, ranks: Sequence[int], mode: int) -> int:
    """N: how many fibres inform a mode once the others are projected."""
    return dof * math.prod(swap(ranks, mode, 1))


def feasible(dof: int, ranks: Ranks, caps: Sequence[int]) -> bool:
    return all(1 <= r <= min(cap, fibre_count(dof, ranks, d)) for d, (r, cap) in enumerate(zip(ranks, caps)))


def clip_to_fibres(dof: int, ranks: Sequence[int]) -> Ranks:
    """At most one mode can exceed its fibre count, so one pass is enough."""
    return tuple(min(rank, fibre_count(dof, ranks, d)) for d, rank in enumerate(ranks))


def free_loadings(size: int, rank: "int | np.ndarray") -> "int | np.ndarray":
    """k: the entries of W, less its rotations."""
    return size * rank - rank * (rank - 1) // 2


def price(criterion: str, count: float) -> float:
    """The penalty for one parameter that so many fibres or entries inform."""
    return 2.0 if criterion == "aic" else max(math.log(max(count, 1)), tuning.LEAST_BIC_PRICE)


def penalty(criterion: str, shape: Sequence[int], dof: int, factors: Factors) -> float:
    """What AIC or BIC adds to -2 log L for the loadings. Modes can trade scale, which frees M - 1 fewer.

    BIC counts each fibre by the information that it carries. Otherwise a faint column would raise the price
    of every other mode's parameters, though it tells nothing about them.
    """
    if not all(factors.ranks):
        return 0.0
    G = factors.signal
    weights = (G / (G + factors.noise)) ** 2
    prices = [price(criterion, dof * marginal(weights, d).max()) for d in range(G.ndim)]
    paid = sum(cost * free_loadings(size, rank) for cost, size, rank in zip(prices, shape, G.shape))
    return float(paid - (G.ndim - 1) * min(prices))
